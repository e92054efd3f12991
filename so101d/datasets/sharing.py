"""Datasets to and from the Hugging Face Hub."""

import re
import shutil
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import DatasetCardData, HfApi, errors, get_token, is_offline_mode

from so101d.core.errors import InputError
from so101d.core.text import counted, printable
from so101d.datasets import file_io, layout
from so101d.datasets.commit import sync_tree
from so101d.datasets.editing import check_new, writing
from so101d.datasets.journal import journals
from so101d.datasets.location import missing_file
from so101d.datasets.reader import Dataset
from so101d.datasets.transaction import creation, locked
from so101d.files import hub
from so101d.files.progress import progress

_CARD = "README.md"
_MARK = b"<!-- so101d writes this card again at each push. Delete this line to keep your own changes. -->"
_PARTS = ["meta/*", "data/*", "videos/*", "images/*"]
_MAX_TASKS = 50


def repository(text: str) -> hub.HubName:
    if not (name := hub.parse(text if "://" in text else f"hf://{text.strip()}")):
        raise InputError(f"`{printable(text)}` is not a Hub ID. Give one as OWNER/NAME.")
    return name._replace(typed=text)


def push(root: Path, repo: str, public: bool, licence: str | None) -> str:
    """The repository then holds this dataset and no other. Gives its address."""
    name, dataset = repository(repo), Dataset(root, show_progress=True)
    if name.revision or name.inner:
        raise InputError(f"A dataset goes to the main branch of a repository. Give just {name.repo}.")
    with locked(root):
        _require_whole(dataset)
        own = _own_card(root, licence)
        if is_offline_mode():
            raise InputError("HF_HUB_OFFLINE is set, so nothing can be uploaded. Unset it.")
        if not get_token():
            raise InputError("Uploading needs a token. Log in with `hf auth login`, or set HF_TOKEN.")
        api = HfApi()
        where: dict[str, Any] = {"repo_id": name.repo, "repo_type": "dataset"}
        with hub.hub_errors(f"upload to {name.repo}"):
            url = api.create_repo(name.repo, repo_type="dataset", private=not public, exist_ok=True)
            found = api.dataset_info(name.repo)
            if not (found.private or public):
                raise InputError(f"{name.repo} exists, and is public. Add --public, or give another ID.")
            earlier = b""
            if any(file.rfilename == _CARD for file in found.siblings or ()):
                earlier = Path(str(api.hf_hub_download(name.repo, _CARD, repo_type="dataset"))).read_bytes()
            kept = not own and earlier and _MARK not in earlier
            if kept and licence:
                raise InputError(
                    f"{name.repo} has a card of its own. State the licence there, not with --license."
                )
            card = own
            if not (kept or own.startswith(b"---")):
                card = _header(licence or _licence_in(earlier)) + (own or _card(dataset, name.repo))
            # LeRobot reads every file under data/, so those of an earlier upload must go.
            api.upload_folder(
                **where,
                folder_path=root,
                allow_patterns=[*_PARTS, "LICENSE*"],
                ignore_patterns=["*/.*"],
                delete_patterns=_PARTS,
                commit_message=f"Upload {counted(len(dataset.entries), 'episode')}",
            )
            if card:
                api.upload_file(**where, path_or_fileobj=card, path_in_repo=_CARD)
            # LeRobot downloads the commit that has its format's version as a tag.
            with suppress(errors.RevisionNotFoundError):
                api.delete_tag(**where, tag=dataset.info.codebase_version)
            api.create_tag(**where, tag=dataset.info.codebase_version)
            if public and found.private:
                api.update_repo_settings(**where, private=False)
    return str(url)


def _require_whole(dataset: Dataset) -> None:
    root = dataset.root
    if journals(root):
        raise InputError(
            f"{root} has unsaved episodes. Save them with `so101d dataset recover {layout.quoted(root)}`."
        )
    if not dataset.entries or dataset.absent or missing_file(root):
        raise InputError(f"{root} lacks episodes or files. `so101d dataset check` says what to do.")
    for entry in dataset.entries:
        for file in filter(
            file_io.is_lfs_pointer, (entry.data, *(clip.file for clip in entry.clips.values()))
        ):
            raise file_io.FileError(file, "is only a Git LFS pointer, without its content", file_io.LFS_PULL)
    for part in _PARTS:
        for path in (root / part[:-2], *(root / part[:-2]).rglob("*")):
            if path.is_symlink() and path.is_dir():
                raise InputError(
                    f"{path} is a link, which would not be uploaded. Push a copy made with `cp -RL`."
                )


def _own_card(root: Path, licence: str | None) -> bytes:
    """The user's README.md. Empty if there is none, or it is one of ours."""
    own = file_io.read_bytes(root / _CARD).removeprefix(b"\xef\xbb\xbf") if (root / _CARD).exists() else b""
    if _MARK in own:
        return b""
    if licence and own.startswith(b"---"):
        raise InputError(f"{root / _CARD} is your own card. State the licence there, not with --license.")
    return own


def _licence_in(card: bytes) -> str | None:
    found = re.search(rb"^license: *([\w.-]+)\s*$", card, re.MULTILINE)
    return found[1].decode() if found else None


def _header(licence: str | None) -> bytes:
    configs = [{"config_name": "default", "data_files": "data/*/*.parquet"}]
    data = DatasetCardData(
        license=licence, tags=["LeRobot", "so101d"], task_categories=["robotics"], configs=configs
    )
    return f"---\n{data.to_yaml()}\n---\n\n".encode()


def _card(dataset: Dataset, repo: str) -> bytes:
    rows = sum(entry.length for entry in dataset.entries)
    sizes = ((name, "x".join(map(str, camera.size or ()))) for name, camera in dataset.cameras.items())
    tasks = Counter(task for entry in dataset.entries for task in entry.tasks)
    facts = [
        f"Robot     {dataset.info.robot_type or 'not stated'}",
        f"Format    LeRobot {dataset.info.codebase_version}",
        f"Episodes  {len(dataset.entries)}, with {rows} rows at {dataset.fps:g} Hz",
        f"Units     {dataset.stored_units or 'not stated'}",
        *(f"Camera    {name}, {size}" for name, size in sizes),
        *(f"Task      {task} ({counted(n, 'episode')})" for task, n in tasks.most_common(_MAX_TASKS)),
    ]
    # Indented, the users' text is never taken for Markdown or HTML.
    table = "\n".join(f"    {printable(line)}" for line in facts)
    text = (
        f"\n\n# {repo.partition('/')[2]}\n\nA dataset in LeRobot's format.\n\n{table}\n\n"
        f'Load it with `LeRobotDataset("{repo}")`, or get it with `so101d dataset pull {repo}`.\n'
    )
    return _MARK + text.encode()


def download(name: hub.HubName) -> Path:
    root = hub.download(name, "dataset") / name.inner
    if not (root / layout.INFO).exists():
        raise InputError(f"{name.repo} is not a LeRobot dataset: it has no {layout.INFO}. Check the ID.")
    return root


def copy(root: Path, out: Path) -> None:
    """With files of its own in place of the cache's links."""
    check_new(out)
    with writing(out), creation(out) as draft:
        for file in progress([path for path in root.rglob("*") if path.is_file()], "Copying"):
            (target := draft / file.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)
        sync_tree(draft)
