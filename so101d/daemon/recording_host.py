"""One recording, as the operator meets it: its checks, its keys and its status."""

import logging
import math
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from so101d.core.errors import Error, InputError
from so101d.core.messages import Tick
from so101d.core.requests import RecordingOrder, RecordingWord
from so101d.daemon.attempt import Outcome
from so101d.daemon.parts import Part
from so101d.daemon.trials import Trials
from so101d.daemon.writers import Writers
from so101d.datasets.journal import Setup
from so101d.recording.messages import Assignment, Progress, Subject
from so101d.recording.space import megabytes

if TYPE_CHECKING:
    from so101d.daemon.jobs import Jobs

log = logging.getLogger("so101d")

_KEYS: dict[str, RecordingWord] = {
    "n": "next",
    "right": "next",
    "r": "redo",
    "left": "redo",
    "s": "success",
    "f": "failure",
}
# A second press this soon is a bounce or a held key, and would skip the reset.
_BOUNCE_SECONDS = 0.4
_CAMERA_PATIENCE_SECONDS = 3.0


class RecordingHost(Part):
    def __init__(self, jobs: "Jobs", order: RecordingOrder, ended: Outcome) -> None:
        self._jobs, self._daemon, self._order, self._ended = jobs, jobs.daemon, order, ended
        rate = self._daemon.config.settings.rate_hz
        if self._daemon.dry_run:
            raise InputError("A dry run sends no goals, so it cannot be recorded. Leave out --dry-run.")
        if not order.task.strip():
            raise InputError("A recording needs a task. Give the sentence that says what is to be done.")
        if rate % 1:
            raise InputError(f"A dataset needs a whole rate, not {rate:g} Hz. Change `rate_hz`.")
        self._choice = choice = jobs.policy.choice if jobs.policy else None
        self._subject: Subject = "leader" if not choice else "policy" if choice.episode is None else "replay"
        self._trials = Trials(jobs) if self._subject == "policy" else None
        self._since = time.monotonic()
        self._pressed: dict[RecordingWord, float] = {}
        self._writers: Writers | None = None
        self._setup: Setup
        self._assigned = False

    @property
    def ready(self) -> bool:
        return self._progress is not None

    def act(self, word: RecordingWord) -> None:
        progress = self._progress or Progress()
        if word == "end":
            if self._daemon.finishing_since is None:
                self._ended(None)
        elif not self._writers or (word == "next" and progress.phase in ("starting", "saving")):
            raise Error(f"No episode or reset is under way, so `{word}` does not apply.")
        elif word != "next" and not progress.open:
            raise Error(f"No episode is open, so `{word}` does not apply. A saved one can still be dropped.")
        else:
            self._writers.act(word)

    def status(self) -> dict[str, Any]:
        progress, wanted = self._progress or Progress(), self._order.episodes
        timer = f" {progress.seconds:.1f} of {progress.seconds_wanted:g} s" if progress.seconds_wanted else ""
        done = f"{progress.done} of {wanted}" if wanted else progress.done
        return {
            "summary": f"episode {progress.episode}, {progress.phase}{timer}, {done} done",
            "dataset": self._order.dataset,
            "task": self._order.task,
            "phase": progress.phase,
            "episode": progress.episode,
            "episodes_done": progress.done,
            "episodes_wanted": wanted,
            "seconds": progress.seconds,
            "seconds_wanted": progress.seconds_wanted,
            "free_bytes": progress.free_bytes,
            "backlog": self._writers.backlog if self._writers else 0,
            "verdict": progress.verdict,
            "outcome": progress.outcome,
        }

    def poll(self, now: float) -> None:
        if self._daemon.finishing_since is not None:
            self.close()
            return
        try:
            self._advance(now)
        except Error as error:
            self._ended(error)

    def on_tick(self, tick: Tick) -> None:
        if self._trials:
            self._trials.on_tick(tick)

    def on_key(self, key: str) -> None:
        if word := _KEYS.get(key):
            before, self._pressed[word] = self._pressed.get(word, -math.inf), time.monotonic()
            if self._pressed[word] - before > _BOUNCE_SECONDS:
                with suppress(Error):
                    self.act(word)

    def lines(self) -> list[str]:
        if not self.ready:
            return [f"Checking the cameras and {self._order.dataset}"]
        status = self.status()
        marked = f"; marked a {status['outcome']}" if status["outcome"] else ""
        return [
            f"recording       {status['summary']}",
            f"disk            {megabytes(status['free_bytes'])} free, {status['backlog']} to encode",
            f"verdict         {status['verdict'] or '-'}{marked}",
        ]

    def key_help(self) -> list[str]:
        return ["n or → next   r or ← redo   s success   f failure"]

    def close(self) -> None:
        """The writers go on by themselves."""
        if self._writers and self._writers.in_use:
            self._writers.in_use = False
            self._writers.act("end")

    @property
    def _progress(self) -> Progress | None:
        return self._writers.progress if self._writers and self._assigned else None

    def _advance(self, now: float) -> None:
        if self._choice and self._jobs.policy is None:
            self._ended(None)
        elif self._writers is None:
            if (sizes := self._camera_sizes(now)) is not None:
                self._setup = self._describe(sizes)
                self._writers = self._join_writers()
        elif failure := self._writers.take_failure():
            raise failure
        elif not self._assigned:
            if self._writers.can_record:
                self._assign(self._writers)
        elif (progress := self._progress) and progress.phase == "saving":
            self._ended(None)
        elif progress and self._trials:
            self._trials.follow(progress)

    def _camera_sizes(self, now: float) -> dict[str, tuple[int, int]] | None:
        """None while they warm up."""
        sizes = {}
        for name, camera in zip(self._daemon.rings, self._daemon.cameras, strict=True):
            frame = camera.index.newest()
            if frame and frame.captured > self._since:
                sizes[name] = camera.index.size(frame.number)
            elif camera.ready and now - self._since > _CAMERA_PATIENCE_SECONDS:
                raise Error(f"Camera {name} delivers no frames. Check it, or take it out of `cameras`.")
        return sizes if len(sizes) == len(self._daemon.rings) else None

    def _describe(self, cameras: dict[str, tuple[int, int]]) -> Setup:
        config, choice = self._daemon.config, self._choice
        return Setup(
            self._order.task,
            int(config.settings.rate_hz),
            config.settings.units,
            cameras,
            calibration=config.follower,
            leader_calibration=config.leader,
            policy=choice.spec if choice else None,
        )

    def _join_writers(self) -> Writers:
        for part in self._daemon.parts:
            if isinstance(part, Writers) and part.root == Path(self._order.dataset) and not part.broken:
                part.in_use = True
                return part
        writers = Writers(self._daemon, self._order, self._setup)
        # The first part is closed last, so the arm and the cameras are free while it saves.
        self._daemon.parts.insert(0, writers)
        return writers

    def _assign(self, writers: Writers) -> None:
        daemon, order = self._daemon, self._order
        if order.codec not in (None, writers.codec) or self._setup.cameras != writers.setup.cameras:
            raise InputError(
                f"{writers.root} holds {writers.codec} video of the last recording's sizes. Keep to those, "
                "or record to a new folder."
            )
        setup = replace(self._setup, codec=writers.codec)
        writers.record(
            Assignment(order, setup, self._subject, daemon.grid, daemon.rings, daemon.control.recorder_end)
        )
        self._assigned = True
