"""Changing a dataset safely: one writer at a time, a whole copy swapped in, and recovery after a crash."""

import ctypes
import fcntl
import os
import select
import shutil
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from so101d.core.errors import Error, InputError
from so101d.datasets.commit import commit_all, finish_commits
from so101d.datasets.journal import WORK_FOLDER, damage_reports, journals
from so101d.datasets.layout import beside, is_started, list_entries, read_info
from so101d.datasets.schema import check_whole
from so101d.files.disk import sync_folder

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def replacement(root: Path) -> Iterator[Path]:
    """Yields an empty folder, which then replaces the dataset at once. Sync it all before leaving."""
    root = root.resolve()
    draft, old = beside(root, "draft"), beside(root, "old")
    for path in root.rglob("*"):
        # What lies there would be neither replaced nor moved along.
        if path.is_dir() and (path.is_symlink() or path.is_mount()):
            raise InputError(
                f"{path} is a link or a mount point, so {root} cannot be changed safely. "
                "Make a plain copy with `cp -RL`, and change that."
            )
    try:
        draft.mkdir()
        shutil.copymode(root, draft)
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


@contextmanager
def creation(root: Path) -> Iterator[Path]:
    """Yields an empty folder, which then becomes `root` at once. Sync it all before leaving."""
    root, draft = root.resolve(), beside(root, "draft")
    draft.mkdir(parents=True, exist_ok=True)
    with locked(draft):
        try:
            # A killed command may have left these.
            for path in draft.iterdir():
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
            yield draft
            draft.replace(root)
            sync_folder(root.parent)
        except BaseException:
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
                f"An edit was interrupted, and left the dataset in {old}, but {root} holds something else. "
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


def _exchange(one: Path, other: Path) -> bool:
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    return bool(rename and rename(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE) == 0)


@contextmanager
def locked(root: Path) -> Iterator[int]:
    """Yields the descriptor that holds the lock, until every process that inherited it has died."""
    try:
        descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise InputError(f"Cannot open {root}: {error.strerror}. Give a dataset's folder.") from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # An edit may have put another folder at this path meanwhile.
            ours = os.path.samestat(os.fstat(descriptor), root.stat())
        except BlockingIOError:
            ours = False
        if not ours:
            raise Error(f"Another so101d is writing to {root}. Let it finish, or use another folder.")
        yield descriptor
    finally:
        os.close(descriptor)


def lock_into(root: Path, slot: int, safe: int) -> None:
    """Locks `root` for as long as any process has `safe` open, unless that has been done already.

    `slot` and `safe` are the ends of a socket pair. The lock's descriptor is sent, and never received.
    """
    if not select.select([safe], [], [], 0)[0]:
        with locked(root) as descriptor, socket.socket(fileno=os.dup(slot)) as sender:
            socket.send_fds(sender, [b"lock"], [descriptor])


def open_for_writing(root: Path, lock: Callable[[], object]) -> None:
    """Makes the folder, has it locked, and finishes whatever was interrupted. Raises OSError."""
    restore(root)
    root.mkdir(parents=True, exist_ok=True)
    lock()
    clear_leftovers(root)
    finish_commits(root)


def recover(root: Path) -> Iterator[str]:
    """Yields a line for each episode that it saves, and for each journal that is damaged."""
    root = root.resolve()
    restore(root)
    with locked(root):
        clear_leftovers(root)
        if not (root / WORK_FOLDER).exists():
            read_info(root)
        if finish_commits(root):
            yield f"Episode {read_info(root).total_episodes - 1}: its interrupted save is complete."
        if is_started(root):
            info = read_info(root)
            if journals(root):
                check_whole(root, info)
        for saved in commit_all(root):
            how = "salvaged from an unfinished recording" if saved.salvaged else "saved from its journal"
            yield f"Episode {saved.episode}: {saved.rows} rows {how}."
        yield from damage_reports(root)
