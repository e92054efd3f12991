"""Opening a dataset for a page: which version it is, and what may be done to it."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from so101d.core.errors import Error, InputError
from so101d.core.text import printable
from so101d.datasets import layout
from so101d.datasets.location import dataset_path
from so101d.datasets.reader import Dataset
from so101d.files.hub import refuse_cache
from so101d.web.episodes.jobs import Place


class StaleError(Error):
    pass


class ForbiddenError(Error):
    pass


def version_of(root: Path) -> str:
    """It changes with whatever can renumber episodes or rows, since all of that writes info.json anew."""
    with suppress(OSError):
        info = (root / layout.INFO).stat()
        facts = (root.stat().st_ino, info.st_ino, info.st_mtime_ns, layout.read_bytes(root / layout.INFO))
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
    return ""


def require_version(root: Path, version: str) -> None:
    if version_of(root) != version:
        raise StaleError(
            "The dataset has changed since it was listed, and its episodes may have new numbers. "
            "Nothing was done. List it again."
        )


def read_anew(place: Place) -> tuple[Dataset, str]:
    """Files may have been restored or fetched since the last look, which changes no version."""
    _opened.cache_clear()
    version = version_of(_root(place))
    return _opened(place, version), version


def as_listed(place: Place, version: str) -> Dataset:
    require_version(_root(place), version)
    return _opened(place, version)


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


@lru_cache(2)
def _opened(place: Place, _version: str) -> Dataset:
    root = _root(place)
    folders = [Path(os.path.realpath(folder)) for folder in place.within]
    for link in _links(str(root)) if folders else ():
        if not any(Path(os.path.realpath(link)).is_relative_to(folder) for folder in folders):
            raise ForbiddenError(
                f"{printable(link)} is a link out of the folders in `web.datasets`. Add its real folder "
                "there, or use `so101d dataset view`."
            )
    return Dataset(root)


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
