"""Keeps a dataset's recorder and saver alive, until every journal of its recordings is an episode."""

import logging
import select
import signal
import subprocess
import time
from collections import deque
from pathlib import Path
from typing import Any

from so101d.core.errors import Error, error_with
from so101d.core.messages import Failed, Note
from so101d.core.requests import RecordingOrder, RecordingWord
from so101d.daemon.daemon import Daemon
from so101d.daemon.parts import Part, Worker, describe_exit
from so101d.datasets.journal import Codec, Setup
from so101d.ipc.channel import socket_pair
from so101d.ipc.child import spawn
from so101d.recording.messages import (
    Act,
    Admitted,
    Assignment,
    Committed,
    FromRecorder,
    FromSaver,
    Kept,
    Progress,
    RecorderLaunch,
    SaverLaunch,
)

log = logging.getLogger("so101d")

_HANG_SECONDS = 10.0
_MAX_DEATHS = 3
_POLL_SECONDS = 0.1


class Writers(Part):
    """It outlives a recording while there is a backlog, and the next recording to its folder joins it.

    `codec` is known once the folder has been admitted. Whoever takes the `failure` must report it.
    """

    def __init__(self, daemon: Daemon, order: RecordingOrder, setup: Setup) -> None:
        self._daemon, self._order = daemon, order
        self.root, self.setup = Path(order.dataset), setup
        self.codec: Codec | None = None
        self.progress: Progress | None = None
        self.failure: Error | None = None
        self.in_use = True
        self._queue: deque[str] = deque()
        self._episodes = self._deaths = 0
        self._saver_is_free = self._saver_failed = self._ending = False
        self._heard_at: float | None = None
        self._recorder: Worker[FromRecorder] | None = None
        # The saver puts the folder's lock in here, where it lasts as long as we or either child do.
        self._lock = socket_pair()
        self._saver: Worker[FromSaver] = Worker(self._spawn_saver, FromSaver)

    @property
    def backlog(self) -> int:
        return len(self._queue)

    @property
    def broken(self) -> bool:
        return self._saver_failed

    @property
    def can_record(self) -> bool:
        return self.codec is not None and self._recorder is None and not self._saver_failed

    def record(self, assignment: Assignment) -> None:
        def start(main: int) -> subprocess.Popen[bytes]:
            first = self.progress.first if self.progress else None
            launch = RecorderLaunch(assignment, main, self._episodes, list(self._queue), first)
            fds = [main, self._lock[1].fileno(), assignment.control, *assignment.rings.values()]
            return spawn("so101d.recording", launch, fds, nice=1)

        self.progress, self._heard_at, self._ending = None, None, False
        self._recorder = Worker(start, FromRecorder)

    def act(self, word: RecordingWord) -> None:
        self._ending |= word == "end"
        if self._recorder:
            self._recorder.channel.send(Act(word))

    def take_failure(self) -> Error | None:
        failure, self.failure = self.failure, None
        return failure

    def watched(self) -> list[Any]:
        return [worker.channel for worker in (self._saver, self._recorder) if worker]

    def poll(self, now: float) -> None:
        self._tend(now)
        if self.in_use or self._daemon.finishing_since is not None:
            return
        if failure := self.take_failure():
            log.error("%s", failure)
        if not self._busy:
            self._daemon.remove(self)

    def lines(self) -> list[str]:
        return [] if self.in_use or not self._busy else [f"Saving to {self.root}: {self.backlog} to encode"]

    def close(self) -> None:
        try:
            if self._busy:
                self._drain()
        finally:
            self._saver.close()
            if self._recorder:
                self._recorder.close()
            for end in self._lock:
                end.close()
        if self.failure:
            raise self.failure

    @property
    def _busy(self) -> bool:
        return self._recorder is not None or (bool(self._queue) and not self._saver_failed)

    def _drain(self) -> None:
        recover = f"`so101d dataset recover {self.root}`"
        log.info("Saving the last episodes. Ctrl-C leaves them for %s.", recover)
        interrupted: list[int] = []
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda received, _: interrupted.append(received))
        self.act("end")
        while self._busy:
            if interrupted:
                raise Error(f"Not every episode is in the dataset yet. Run {recover} to save them.")
            select.select(self.watched(), [], [], _POLL_SECONDS)
            self._tend(time.monotonic())

    def _tend(self, now: float) -> None:
        if self._recorder:
            self._tend_recorder(self._recorder, now)
        if not self._saver_failed:
            self._tend_saver(now)

    def _tend_recorder(self, recorder: Worker[FromRecorder], now: float) -> None:
        status = recorder.exit_status
        for message in recorder.channel.receive():
            self._heard_at = now
            self._handle(message)
        hangs = self._heard_at is not None and now - self._heard_at > _HANG_SECONDS
        if status == 0 or ((status or hangs) and not self._replace(recorder, "recorder", status, now)):
            recorder.close()
            self._recorder = None
        elif not recorder.running:
            self._heard_at = None
            recorder.revive(now)
            if self._ending:
                self.act("end")

    def _tend_saver(self, now: float) -> None:
        status = self._saver.exit_status
        for message in self._saver.channel.receive():
            self._saver_failed |= isinstance(message, Failed)
            self._handle(message)
        if status is not None:
            self._saver_is_free = False
            self._saver_failed |= not self._replace(self._saver, "saver", status, now)
        elif self._saver_is_free and self._queue:
            self._saver_is_free = not self._saver.channel.send(Kept(self._queue[0]))
        self._saver.revive(now)

    def _handle(self, message: FromRecorder | FromSaver) -> None:
        match message:
            case Note():
                self._daemon.narrator.say(message)
            case Progress():
                self.progress = message
            case Kept():
                self._queue.append(message.journal)
                self._episodes += 1
            case Admitted():
                if self.codec is None:
                    self.codec, self._episodes = message.codec, message.episodes
                self._saver_is_free = True
            case Committed():
                self._queue.popleft()
                self._saver_is_free, self._deaths = True, 0
            case Failed():
                self._fail(error_with(message.message, message.exit_status))

    def _replace(self, worker: Worker[Any], name: str, status: int | None, now: float) -> bool:
        """False if they keep dying."""
        cause = f"The {name}'s process {'hangs' if status is None else describe_exit(status)}"
        worker.replace(now)
        self._deaths += 1
        if self._deaths > _MAX_DEATHS:
            self._fail(Error(f"{cause}, again and again. Run `so101d dataset recover {self.root}`."))
            return False
        log.error("%s. A new one goes on from the journal.", cause)
        return True

    def _fail(self, error: Error) -> None:
        self.failure = self.failure or error

    def _spawn_saver(self, main: int) -> subprocess.Popen[bytes]:
        lock = self._lock[0].fileno(), self._lock[1].fileno()
        launch = SaverLaunch(self._order, self.setup, main, lock)
        return spawn("so101d.recording.saver", launch, [main, *lock], nice=2)
