"""Opening a dataset for a page: which version it is, and what may be done to it."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from so101d.core.errors import Error, InputError
from so101d.core.text import printable
from so101d.datasets import file_io, layout
from so101d.datasets.location import dataset_path
from so101d.datasets.reader import Dataset
from so101d.files.hub import refuse_cache
from so101d.web.episodes.jobs import Place

_QUICK_FILES = 25
_listed: dict[object, list[layout.Entry]] = {}


class StaleError(Error):
    pass


class ForbiddenError(Error):
    pass


def version_of(root: Path) -> str:
    """It changes with whatever can renumber episodes or rows, since all of that writes info.json anew."""
    with suppress(OSError):
        info = (root / layout.INFO).stat()
        facts = (root.stat().st_ino, info.st_ino, info.st_mtime_ns, file_io.read_bytes(root / layout.INFO))
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
    return ""


def require_version(root: Path, version: str) -> None:
    if version_of(root) != version:
        raise StaleError(
            "The dataset has changed since it was listed, and its episodes may have new numbers. "
            "Nothing was done. List it again."
        )


def read_anew(place: Place, quick: bool) -> tuple[str, Dataset, bool]:
    """Files may have been restored or fetched since the last look, which changes no version."""
    _opened.cache_clear()
    version = version_of(_root(place))
    return version, *_opened(place, version, quick)


def as_listed(place: Place, version: str, episode: int) -> Dataset:
    require_version(_root(place), version)
    dataset, complete = _opened(place, version, True)
    return dataset if complete or episode < len(dataset.entries) else _opened(place, version, False)[0]


def refusals(place: Place, dataset: Dataset) -> dict[str, str]:
    """For each edit that cannot be made, the reason."""
    root, edits = dataset.root, ("label", "trim", "drop")
    if place.read_only:
        return dict.fromkeys(edits, "It was opened with --read-only.")
    try:
        refuse_cache(str(root))
    except InputError as error:
        return dict.fromkeys(edits, str(error))
    if not os.access(root / "meta", os.W_OK):
        return dict.fromkeys(edits, "Its folder is read-only. To change it, make a copy.")
    if (version := dataset.info.codebase_version) != "v3.0":
        remedy = f"`so101d dataset convert {layout.quoted(root)} --out NEW` makes a copy that can."
        return dict.fromkeys(edits[1:], f"Format {version} cannot be trimmed or dropped from. {remedy}")
    if not os.access(root.parent, os.W_OK):
        return dict.fromkeys(edits[1:], "To trim or drop, the folder above the dataset must be writable.")
    return {"drop": "The only episode cannot be dropped."} if len(dataset.entries) == 1 else {}


@lru_cache(16)
def _root(place: Place) -> Path:
    return dataset_path(place.location)


@lru_cache(3)
def _opened(place: Place, _version: str, quick: bool) -> tuple[Dataset, bool]:
    """Also whether all its episodes are listed."""
    root = _root(place)
    folders = [Path(os.path.realpath(folder)) for folder in place.within]
    for link in _links(str(root)) if folders else ():
        if not any(Path(os.path.realpath(link)).is_relative_to(folder) for folder in folders):
            raise ForbiddenError(
                f"{printable(link)} is a link out of the folders in `web.datasets`. Add its real folder "
                "there, or use `so101d dataset view`."
            )
    dataset = Dataset(root)
    files = layout.episode_files(root) if dataset.info.codebase_version == "v3.0" else []
    return dataset, not files or _list(dataset, files, quick)


def _list(dataset: Dataset, files: list[Path], quick: bool) -> bool:
    """Whether it listed all. A recording has a file for each episode, and 500 of them take over a second."""
    info, found, unread = dataset.info, {}, 0
    for file in files:
        with file_io.reading(file):
            stat = file.stat()
        key: object = (
            file,
            stat.st_ino,
            stat.st_mtime_ns,
            stat.st_size,
            info.data_path,
            info.video_path,
            *info.cameras,
        )
        unread += key not in _listed
        if quick and unread > _QUICK_FILES:
            break
        found[key] = _listed.get(key) or list(layout.entries_in(dataset.root, info, file))
    dataset.listing = [entry for entries in found.values() for entry in entries]
    if complete := len(found) == len(files):
        _listed.clear()
    else:
        dataset.entries = dataset.listing
    _listed.update(found)
    return complete


def _links(root: str) -> Iterator[str]:
    """Also those in the folders that links lead to."""
    waiting, seen = [root], set()
    while waiting:
        if (folder := os.path.realpath(waiting.pop())) not in seen:
            seen.add(folder)
            with suppress(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    if entry.is_symlink():
                        yield entry.path
                    if os.path.isdir(entry):  # noqa: PTH112
                        waiting.append(entry.path)
