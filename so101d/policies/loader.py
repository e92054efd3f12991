"""From what `--policy` takes to a callable."""

import importlib
import importlib.metadata
import importlib.util
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import cast

from so101d.core.addresses import shown_spec
from so101d.core.errors import InputError, needing_extra
from so101d.core.policy import Floats, Observation, Policy
from so101d.files import hub
from so101d.policies.answers import describe_exception

ENTRY_POINTS = "so101d.policies"


def load_policy(spec: str | os.PathLike[str]) -> Policy:
    """The callable for anything that `--policy` takes. Raises `so101d.Error` when there is none."""
    with hub.ids_in_errors():
        return _load(hub.local_policy(os.fspath(spec).strip()))


def _load(text: str) -> Policy:
    if text == "hold":
        return _hold
    if address := re.fullmatch(r"([\w.+-]+)://(.*)", text, re.DOTALL):
        kind, rest = address.groups()
        if kind.lower() not in ("ws", "wss"):
            return _from_package(kind, rest)
        from so101d.policies.outside.remote import RemotePolicy

        url, _, options = text.partition("#")
        return RemotePolicy(url, options)
    # A path may hold a # too.
    place, mark, options = text.rpartition("#")
    if path := _existing(text):
        return _from_path(path, "")
    if path := _existing(place):
        return _from_path(path, options)
    has_options = mark and "=" in options and ".py:" not in options
    home, colon, name = (place if has_options else text).rpartition(":")
    if colon and home and "://" not in home and name.isidentifier():
        _refuse_options(f"{home}:{name}", options if has_options else "")
        return _from_code(home, name)
    shown = shown_spec(place if has_options else text)
    raise InputError(
        f"There is no policy at `{shown}`. Give the path of a fitted policy, an "
        ".onnx file or a LeRobot checkpoint, a Hub ID, file.py:name, module:name, ws://HOST:PORT or hold."
    )


def _hold(observation: Observation) -> Floats:
    return observation.state


def _existing(text: str) -> Path | None:
    try:
        path = Path(text).expanduser()
        return path if text and path.exists() else None
    except (OSError, RuntimeError):
        return None


def _from_path(path: Path, options: str) -> Policy:
    if path.is_dir():
        with needing_extra("lerobot", "A folder is a LeRobot checkpoint, which takes Python 3.12 and"):
            from so101d.policies.outside.checkpoint import CheckpointPolicy

            return CheckpointPolicy(path, options)
    if path.suffix.lower() == ".onnx":
        with needing_extra("onnx", "An ONNX policy"):
            from so101d.policies.outside.onnx_model import OnnxPolicy

            return OnnxPolicy(path, options)
    if path.suffix == ".py":
        raise InputError(f"Name the function in {path} too, as in {path}:policy.")
    _refuse_options(str(path), options)
    from so101d.kinds import load_fitted

    return load_fitted(path)


def _refuse_options(name: str, options: str) -> None:
    if options:
        raise InputError(
            f"{name} takes no options, so not `{options.partition('=')[0]}`. Leave out the # and all after."
        )


def _from_package(kind: str, argument: str) -> Policy:
    installed = importlib.metadata.entry_points(group=ENTRY_POINTS)
    if kind not in installed.names:
        kinds = ", ".join(f"{name}://" for name in ("ws", "wss", *sorted(installed.names)))
        raise InputError(f"No installed package adds policies of the kind {kind}://. There are: {kinds}.")
    return _built(f"{kind}://", lambda: installed[kind].load()(argument), "Check it against its package.")


def _from_code(home: str, name: str) -> Policy:
    def build() -> object:
        module = _import_file(Path(home).expanduser()) if home.endswith(".py") else _import_module(home)
        if not hasattr(module, name):
            raise InputError(f"it defines no `{name}`")
        policy = getattr(module, name)
        return policy() if isinstance(policy, type) else policy

    return _built(f"{home}:{name}", build, "Check the name and fix the code.")


def _built(name: str, build: Callable[[], object], remedy: str) -> Policy:
    try:
        policy = build()
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot load {name}: {describe_exception(error).rstrip('.')}. {remedy}") from error
    if not callable(policy):
        raise InputError(f"{name} is not callable. A policy is a function that takes an observation.")
    return cast(Policy, policy)


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError("there is no such file")
    # As for a script, the file can import its neighbours.
    sys.path.append(str(path.absolute().parent))
    spec = importlib.util.spec_from_file_location(f"so101d_policy_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import_module(name: str) -> ModuleType:
    sys.path.append(str(Path.cwd()))
    return importlib.import_module(name)
