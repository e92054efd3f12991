"""Replacing a whole dataset at once by a changed copy, made beside it of hard links."""

import ctypes
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from so101d.datasets.locking import locked
from so101d.files.disk import sync_folder

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def replacement(root: Path) -> Iterator[Path]:
    """Yields the copy. Unlink a file there before changing it, and sync it all before leaving."""
    root = root.resolve()
    draft = _beside(root, "draft")
    try:
        shutil.copytree(root, draft, symlinks=True, copy_function=_link)
        with locked(draft):
            yield draft
            if not _exchange(root, draft):
                root.replace(_beside(root, "old"))
                draft.replace(root)
            sync_folder(root.parent)
            clear_leftovers(root)
    except BaseException:
        restore(root)
        shutil.rmtree(draft, ignore_errors=True)
        raise


def restore(root: Path) -> None:
    """Undoes a swap that stopped between its two renames, on a system that cannot exchange folders."""
    root = root.resolve()
    if not root.exists() and _beside(root, "old").exists():
        _beside(root, "old").replace(root)


def clear_leftovers(root: Path) -> None:
    for kind in ("draft", "old"):
        shutil.rmtree(_beside(root.resolve(), kind), ignore_errors=True)


def _beside(root: Path, kind: str) -> Path:
    return root.parent / f".{root.name}.so101d-{kind}"


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        # FAT and exFAT, usual on USB drives, have no hard links.
        shutil.copy2(source, target)


def _exchange(one: Path, other: Path) -> bool:
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    return bool(rename and rename(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE) == 0)
