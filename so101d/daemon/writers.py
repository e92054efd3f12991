"""Keeps a dataset's recorder and saver alive, until every journal of its recordings is an episode."""

import logging
import os
import select
import signal
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from so101d.core.errors import Error, error_with
from so101d.core.messages import Act, Acted, Failed, Note, Progress
from so101d.core.requests import RecordingOrder
from so101d.core.supervisor.model import EpisodeEnded, Event, RecorderLost
from so101d.daemon.host import Context, Host
from so101d.daemon.processes import RECORDER, SAVER, Worker
from so101d.daemon.unsaved import Unsaved
from so101d.datasets.journal import Codec, Setup
from so101d.ipc.channel import socket_pair
from so101d.recording.assignment import (
    Admitted,
    Assignment,
    Committed,
    FromRecorder,
    FromSaver,
    Kept,
    RecorderLaunch,
    SaverLaunch,
)

log = logging.getLogger("so101d")

# A policy must not drive on unrecorded for longer.
_SILENT_SECONDS = 1.5
_END = Act(-1, "end")
_MAX_DEATHS = 3
_POLL_SECONDS = 0.1


class Writers(Host):
    """It outlives a recording while there is a backlog, and the next recording to its folder joins it.

    `codec` is known once the folder has been admitted. Whoever takes the `failure` must report it.
    `remove` is called when there is nothing left to do.
    """

    def __init__(
        self,
        context: Context,
        order: RecordingOrder,
        setup: Setup,
        unsaved: Unsaved,
        remove: Callable[[Host], None],
    ) -> None:
        self._context, self._unsaved, self._remove = context, unsaved, remove
        self.root, self.setup = Path(order.dataset), setup
        self.codec: Codec | None = None
        self._failure: Error | None = None
        self._progress: Progress | None = None
        self._queue: deque[str] = deque()
        self._episodes = self._deaths = self._rests = 0
        self._in_use, self._existed = True, os.path.lexists(self.root)
        # Whether the recorder works for the recording that uses us now.
        self._assigned = False
        self._saver_is_free = self._saver_failed = self._answers = False
        self._recorder: Worker[FromRecorder] | None = None
        # The saver puts the folder's lock in here, where it lasts as long as we or either child do.
        self._lock = socket_pair()
        lock = self._lock[0].fileno(), self._lock[1].fileno()
        self._saver: Worker[FromSaver] = Worker(
            SAVER, lambda main: (SaverLaunch(order, setup, main, lock), lock), FromSaver
        )
        unsaved.remember(self.root)

    @property
    def backlog(self) -> int:
        """The episode of a recording that has just ended is still with the recorder."""
        return len(self._queue) or int(self._recorder is not None and not self._in_use)

    @property
    def can_record(self) -> bool:
        return bool(self.codec) and not (self._assigned or self._recorder or self._saver_failed)

    @property
    def is_saving(self) -> bool:
        return self._assigned and self._progress is not None and self._progress.phase == "saving"

    def join(self, root: Path) -> bool:
        self._in_use |= (joined := root == self.root and not self._saver_failed)
        return joined

    def leave(self) -> None:
        self._in_use = self._assigned = False
        self.act(_END)

    def record(self, assignment: Assignment) -> None:
        def launch(main: int) -> tuple[RecorderLaunch, list[int]]:
            # One that replaces a dead recorder begins with a reset, which ends no trial.
            first, self._rests = (self._progress.first, 1) if self._progress else (None, 0)
            descriptors = [self._lock[1].fileno(), assignment.control, *assignment.rings.values()]
            return RecorderLaunch(assignment, main, self._episodes, list(self._queue), first), descriptors

        self._progress, self._assigned = None, True
        self._recorder = Worker(RECORDER, launch, FromRecorder)

    def act(self, act: Act) -> None:
        if self._recorder:
            self._recorder.channel.send(act)

    def take_failure(self) -> Error | None:
        failure, self._failure = self._failure, None
        return failure

    def watched(self) -> list[Any]:
        return [worker.channel for worker in (self._saver, self._recorder) if worker]

    def poll(self, now: float) -> None:
        self._tend(now)
        if not self._in_use and not self._busy:
            self._remove(self)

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
            self._unsaved.in_use.discard(self.root)
            if not self._existed:
                # Only if it is empty, as after a recording that was refused.
                with suppress(OSError):
                    self.root.rmdir()
        if self._failure:
            raise self._failure

    @property
    def _busy(self) -> bool:
        return self._recorder is not None or (bool(self._queue) and not self._saver_failed)

    def _drain(self) -> None:
        recover = f"`so101d dataset recover {self.root}`"
        log.info("Saving the last episodes. Ctrl-C leaves them for %s.", recover)
        interrupted: list[int] = []
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda received, _: interrupted.append(received))
        self.leave()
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
        for message in recorder.receive(now):
            recorder.alive(now)
            self._handle(message)
        cause = None if recorder.exit_status == 0 else recorder.failure(now)
        if cause or (self._answers and now - recorder.alive_at > _SILENT_SECONDS):
            self._answers = False
            self._report(
                RecorderLost(f"The recorder's process {cause or 'does not answer'}", died=bool(cause))
            )
        if recorder.exit_status == 0 or (cause and not self._may_replace("recorder", cause)):
            recorder.close()
            self._recorder, self._answers = None, False

    def _tend_saver(self, now: float) -> None:
        for message in self._saver.receive(now):
            self._saver_failed |= isinstance(message, Failed)
            self._handle(message)
        if cause := self._saver.failure(now):
            self._saver_is_free = False
            self._saver_failed |= not self._may_replace("saver", cause)
        elif self._saver_is_free and self._queue:
            self._saver_is_free = not self._saver.channel.send(Kept(self._queue[0]))

    def _handle(self, message: FromRecorder | FromSaver) -> None:
        match message:
            case Note():
                self._context.narrator.say(message)
            case Progress():
                self._progress, self._answers = message, message.phase != "saving"
                self._context.narrator.cues = message.cues or self._context.narrator.cues
                self._context.last_recording.update(
                    dataset=str(self.root),
                    episodes=message.done,
                    successes=message.successes,
                    failures=message.failures,
                )
                self._report(message)
                if message.rests != self._rests:
                    self._rests = message.rests
                    self._report(EpisodeEnded())
                # One that replaces a dead recorder has not heard it.
                if self._answers and not self._assigned:
                    self.act(_END)
            case Acted():
                self._report(message)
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
                self._failure = self._failure or error_with(message.message, message.exit_status)

    def _report(self, event: Event) -> None:
        if self._assigned:
            self._context.report(event)

    def _may_replace(self, name: str, cause: str) -> bool:
        """False if they keep dying."""
        self._deaths += 1
        if self._deaths > _MAX_DEATHS:
            text = f"The {name}'s process {cause}, repeatedly. Run `so101d dataset recover {self.root}`."
            self._failure = self._failure or Error(text)
            return False
        log.error("The %s's process %s. A new one continues from the journal.", name, cause)
        return True
