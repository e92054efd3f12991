"""The recorder's only way to the disk: a queue that never blocks, and a thread that empties it."""

import queue
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from so101d.datasets.journal import JournalWriter, Setup, Slot, TrialOutcome, next_journal

SYNC_EVERY_S = 0.4
# About ten seconds of two 640x480 cameras.
MAX_WAITING_BYTES = 32 * 1024 * 1024
_LEAST_RESERVE_BYTES = 10_000_000
# A busy picture, as a JPEG.
_BYTES_PER_PIXEL = 0.2
_RESERVE_SECONDS = 30


class Spool:
    """`kept` is called, on the spool's thread, with each journal that is to be saved.

    After a failure nothing more is written, so the journal stays a whole prefix of its episode.
    """

    def __init__(self, root: Path, kept: Callable[[Path], None]) -> None:
        self.failure: OSError | None = None
        self.free_bytes = shutil.disk_usage(root).free
        self._root, self._kept = root, kept
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        # Each thread adds to one of these, so neither needs a lock.
        self._queued_bytes = self._written_bytes = 0
        self._journal: JournalWriter
        self._unsynced = False
        self._thread = threading.Thread(target=self._run, name="spool", daemon=True)
        self._thread.start()

    @property
    def full(self) -> bool:
        """Whether the disk is so far behind that only rows, and no pictures, should be added."""
        return self._queued_bytes - self._written_bytes > MAX_WAITING_BYTES

    def begin(self, setup: Setup) -> None:
        def job() -> None:
            self._journal = JournalWriter(next_journal(self._root), setup)

        self._jobs.put(job)

    def add(self, slot: Slot) -> None:
        size = sum(len(picture) for picture in slot.pictures if picture)

        def job() -> None:
            self._journal.append(slot)
            self._written_bytes += size
            self._unsynced = True

        self._queued_bytes += size
        self._jobs.put(job)

    def finish(self) -> None:
        def job() -> None:
            self._journal.finish()
            self._unsynced = False

        self._jobs.put(job)

    def mark(self, outcome: TrialOutcome) -> None:
        self._jobs.put(lambda: self._journal.mark(outcome))

    def keep(self) -> None:
        """Hands on the journal last finished."""
        self._jobs.put(lambda: self._kept(self._journal.path))

    def discard(self) -> None:
        """Deletes the journal last finished."""
        self._jobs.put(lambda: self._journal.discard())

    def close(self) -> None:
        self._jobs.put(None)

    @property
    def closed(self) -> bool:
        return not self._thread.is_alive()

    def _run(self) -> None:
        due = time.monotonic()
        try:
            while True:
                with suppress(queue.Empty):
                    job = self._jobs.get(timeout=max(0.0, due - time.monotonic()))
                    if job is None:
                        return
                    job()
                if time.monotonic() >= due:
                    self._sync()
                    due = time.monotonic() + SYNC_EVERY_S
        except OSError as error:
            self.failure = error

    def _sync(self) -> None:
        if self._unsynced:
            self._journal.sync()
            self._unsynced = False
        self.free_bytes = shutil.disk_usage(self._root).free


def reserve_bytes(setup: Setup) -> int:
    """How much of the disk a recording leaves free, so that its journals can still be encoded."""
    pixels = sum(width * height for width, height in setup.cameras.values())
    return _LEAST_RESERVE_BYTES + int(pixels * _BYTES_PER_PIXEL * setup.fps * _RESERVE_SECONDS)


def megabytes(count: int) -> str:
    return f"{count / 1e6:,.0f} MB"
