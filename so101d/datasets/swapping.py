"""Replacing a whole dataset at once by a changed copy, made beside it of hard links."""

import ctypes
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from so101d.core.errors import Error, InputError
from so101d.datasets.appending import check_whole
from so101d.datasets.layout import list_entries
from so101d.datasets.locking import locked
from so101d.datasets.reading import beside, read_info
from so101d.files.disk import sync_folder

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def replacement(root: Path) -> Iterator[Path]:
    """Yields the copy. Unlink a file there before changing it, and sync it all before leaving."""
    root = root.resolve()
    draft, old = beside(root, "draft"), beside(root, "old")
    for path in root.rglob("*"):
        # The copy would share such a folder with the original, and so would every change to it.
        if path.is_dir() and (path.is_symlink() or path.is_mount()):
            raise InputError(
                f"{path} is a link or a mount point, so {root} cannot be changed safely. "
                "Make a plain copy with `cp -RL`, and change that."
            )
    try:
        shutil.copytree(root, draft, symlinks=True, copy_function=_link)
        with locked(draft):
            yield draft
            if not _exchange(root, draft):
                root.replace(old)
                draft.replace(root)
                sync_folder(root.parent)
                # Half-deleted, it must not pass for a dataset to restore.
                old.replace(draft)
            sync_folder(root.parent)
            shutil.rmtree(draft, ignore_errors=True)
    except BaseException:
        restore(root)
        if not old.exists():
            shutil.rmtree(draft, ignore_errors=True)
        raise


def restore(root: Path) -> None:
    """Undoes a swap that stopped between its two renames, on a system that cannot exchange folders."""
    root, old = root.resolve(), beside(root, "old")
    if not old.exists() or root.is_file():
        return
    # LeRobot makes empty folders where it looks for a dataset.
    inside = sorted(root.rglob("*"), reverse=True)
    if all(path.is_dir() and not path.is_symlink() for path in inside):
        try:
            for folder in inside:
                folder.rmdir()
            old.replace(root)
        except OSError as error:
            raise Error(f"Cannot move {old} back to {root}: {error.strerror}. Move it yourself.") from None


def clear_leftovers(root: Path) -> None:
    draft, old = beside(root, "draft"), beside(root, "old")
    if old.exists():
        # While the draft is there too, it never became `root`, so whatever is there came from elsewhere.
        if draft.exists() or not _is_whole(root):
            raise Error(
                f"A drop was interrupted, and left the dataset in {old}, but {root} holds something else. "
                f"Move {root} out of the way, then run `so101d dataset recover {root}`."
            )
        old.replace(draft)
    shutil.rmtree(draft, ignore_errors=True)


def _is_whole(root: Path) -> bool:
    try:
        info = read_info(root)
        check_whole(root, info)
        entries = list_entries(root, info)
    except InputError:
        return False
    return bool(entries) and all(clip.file.exists() for entry in entries for clip in entry.clips.values())


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        # FAT and exFAT, usual on USB drives, have no hard links.
        shutil.copy2(source, target)


def _exchange(one: Path, other: Path) -> bool:
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    return bool(rename and rename(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE) == 0)
