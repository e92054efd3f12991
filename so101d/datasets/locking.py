"""One writer to a dataset at a time. The kernel drops the lock when its holders die."""

import fcntl
import os
import select
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from so101d.core.errors import Error, InputError


@contextmanager
def locked(root: Path) -> Iterator[int]:
    """Yields the descriptor that holds the lock, which a child process can inherit."""
    try:
        descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise InputError(f"Cannot open {root}: {error.strerror}. Give a dataset's folder.") from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # `dataset drop` may have put another folder at this path meanwhile.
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
