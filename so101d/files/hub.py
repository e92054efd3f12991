"""Names on the Hugging Face Hub: telling them from paths, and fetching what they name."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

from so101d.core.errors import Error, InputError

Kind = Literal["dataset", "model"]
_WORD = r"\w[\w.-]{0,95}"
# `Path` turns hf:// into hf:/.
_NAME = re.compile(
    rf"(?P<scheme>(?:hf://?|https://?huggingface\.co/)(?:datasets/)?)?(?P<repo>{_WORD}/{_WORD})"
    rf"(?:@(?P<revision>{_WORD}))?(?P<inner>(?:/{_WORD})*)/?",
    re.ASCII,
)
_IN_CACHE = re.compile(r"/(?:models|datasets)--([\w.-]+?)--([\w.-]+)/snapshots/[0-9a-f]{40}")
# Running a policy needs none of these, and nothing is ever unpickled.
_UNUSED = ["*training_state/*", "*.bin", "*.pt", "*.pth", "*.ckpt", "*.pkl", "*.mp4", "*.gif"]


class HubName(NamedTuple):
    """It `may_be_a_typo` if it begins with a folder that is here. The Hub is then not asked."""

    typed: str
    repo: str
    revision: str | None
    inner: str
    explicit: bool
    may_be_a_typo: bool


def parse(text: str) -> HubName | None:
    if not (match := _NAME.fullmatch(text.strip())):
        return None
    repo, inner, explicit = match["repo"], match["inner"].lstrip("/"), bool(match["scheme"])
    if not explicit and (repo.endswith((".py", ".onnx")) or (inner and not inner.endswith(".onnx"))):
        return None
    near = not explicit and os.path.lexists(repo.partition("/")[0])
    return HubName(text.strip(), repo, match["revision"], inner, explicit, near)


def hub_name(text: str) -> HubName | None:
    """A path that exists always wins."""
    return None if os.path.lexists(text) else parse(text)


def lerobot_home() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    home = Path(os.environ.get("HF_HOME") or cache / "huggingface") / "lerobot"
    return Path(os.environ.get("HF_LEROBOT_HOME") or home).expanduser().absolute()


def lerobot_folder(name: HubName) -> Path | None:
    """Where LeRobot records. It also leaves there the metadata alone of datasets that it has looked at."""
    folder = lerobot_home() / name.repo
    return folder if not (name.explicit or name.revision) and os.path.lexists(folder / "data") else None


def folder_to_write(text: str) -> Path:
    """The user's own dataset of that name, or the place for a new one. It is never a download."""
    name = hub_name(text)
    return refuse_cache(str((name and lerobot_folder(name)) or text))


def refuse_cache(text: str) -> Path:
    if (name := hub_name(text)) and name.explicit:
        raise _read_only(name.repo)
    if cached := _IN_CACHE.search(os.path.realpath(text)):
        raise _read_only("/".join(cached.groups()))
    return Path(text)


def _read_only(repo: str) -> InputError:
    return InputError(
        f"{repo} is on the Hub, and its copy in the cache is never changed. "
        f"Make your own with `so101d dataset pull {repo}`, and use that folder."
    )


@contextmanager
def ids_in_errors() -> Iterator[None]:
    """Shows each path into the cache as the ID that the user typed."""
    try:
        yield
    except InputError as error:
        error.args = (re.sub(rf"/[^\s'`]*{_IN_CACHE.pattern}", r"\1/\2", str(error)),)
        raise


def local_policy(spec: str, **options: Any) -> str:
    """`spec` with its Hub ID, if it has one, replaced by a path. `options` are for the download."""
    place, mark, suffix = spec.strip().partition("#")
    if os.path.lexists(spec) or not hub_name(place):
        return spec
    return f"{policy_path(place, **options)}{mark}{suffix}"


def policy_path(text: str, **options: Any) -> Path:
    """A checkpoint's folder, or a model's file."""
    if not (name := hub_name(text)):
        return Path(text)
    if not name.explicit and not name.revision and os.path.lexists(own := lerobot_home() / text):
        return own
    return _downloaded_policy(name, options)


def numbered_checkpoints(run: Path) -> list[str]:
    """Those of a training run, as paths inside its folder. The newest comes first."""
    steps = [each.name for each in run.glob("checkpoints/*") if each.name.isdecimal()]
    return [f"checkpoints/{step}" for step in sorted(steps, key=int, reverse=True)]


def _downloaded_policy(name: HubName, options: dict[str, Any]) -> Path:
    if name.inner:
        patterns = {"allow_patterns": [name.inner, f"{name.inner}/*"], "ignore_patterns": _UNUSED}
    else:
        # Of each checkpoint, only enough to see that it is there.
        patterns = {"ignore_patterns": [*_UNUSED, "checkpoints/[0-9]*.safetensors"]}
    path = download(name, "model", **options | patterns) / name.inner
    files = [file for file in path.glob("[!.]*") if file.is_file() and file.suffix not in (".md", ".json")]
    finished = files or (path / "checkpoints/last").exists() or (path / "pretrained_model").exists()
    if not (name.inner or finished) and (steps := numbered_checkpoints(path)):
        return _downloaded_policy(name._replace(inner=steps[0]), options)
    if not path.exists():
        raise InputError(f"{name.repo} holds no policy at `{name.inner or '.'}`. Check its files on the Hub.")
    if not path.is_dir() or any(path.rglob("*.safetensors")):
        return path
    files = [file for file in files if file.suffix == ".onnx"] or files
    if len(files) > 1:
        place = Path(f"{name.repo}@{name.revision}" if name.revision else name.repo, name.inner)
        listed = ", ".join(f"hf://{place / file.name}" for file in sorted(files)[:5])
        raise InputError(f"{name.repo} holds no LeRobot checkpoint, and several files. Name one: {listed}.")
    return files[0] if files else path


def download(name: HubName, kind: Kind, **options: Any) -> Path:
    """The repository's folder in the cache."""
    from huggingface_hub import errors, snapshot_download

    absent = f"There is no {'policy' if kind == 'model' else kind} at `{name.typed}`"
    absent += "." if name.explicit else ": no such file or folder is here."
    with hub_errors(f"download {name.repo}"):
        try:
            options |= {"repo_type": kind, "revision": name.revision, "local_files_only": name.may_be_a_typo}
            return Path(str(snapshot_download(name.repo, **options)))
        except errors.GatedRepoError:
            cause = "On the Hub it is gated. Ask for access on its page, and log in with `hf auth login`."
        except errors.RevisionNotFoundError:
            cause = f"On the Hub, {name.repo} has no revision {name.revision}. Check it."
        except (errors.RepositoryNotFoundError, errors.HFValidationError):
            cause = "The Hub has none of that name, or it is private. Check the name, or run `hf auth login`."
        except errors.LocalEntryNotFoundError as error:
            if name.may_be_a_typo:
                cause = f"Check the path. If you mean the Hub, write hf://{name.typed}."
            elif isinstance(error.__cause__, errors.OfflineModeIsEnabled):
                cause = "The Hub's cache lacks it, and HF_HUB_OFFLINE is set. Check the name, or unset that."
            else:
                cause = "The cache lacks it, and the Hub does not answer. Check the name and the network."
    raise InputError(f"{absent} {cause}")


@contextmanager
def hub_errors(deed: str) -> Iterator[None]:
    """The library passes on the exceptions of its HTTP clients, which differ between its releases."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = getattr(error, "server_message", None) or str(error).partition("\n")[0] or repr(error)
        remedy = (
            "Log in with `hf auth login`, or set HF_TOKEN, with a token that has the right to do this."
            if status in (401, 403)
            else "Check the network and the free space, and try again."
        )
        raise Error(f"Cannot {deed}: {cause[:300].rstrip('.')}. {remedy}") from error
