"""Keeps the policy's process alive, and gives each new one its trial."""

import logging
import subprocess
from typing import Any

from msgspec.structs import replace

from so101d.core.errors import Error, error_with
from so101d.core.joints import Pose
from so101d.core.launch import PolicyLaunch
from so101d.core.messages import (
    Failed,
    Finished,
    Forget,
    Frames,
    FromPolicy,
    Loaded,
    Note,
    Ready,
    Tick,
    Trial,
)
from so101d.core.requests import PolicyChoice, next_seed
from so101d.daemon.attempt import Outcome
from so101d.daemon.daemon import Daemon
from so101d.daemon.parts import Part, Worker, describe_exit
from so101d.ipc.child import spawn

log = logging.getLogger("so101d")

_LONGEST_DELAY_SECONDS = 5.0


class PolicyHost(Part):
    """The first process must pass its trial, or `ended` is told why. Later ones are replaced for ever."""

    def __init__(self, daemon: Daemon, choice: PolicyChoice, ended: Outcome) -> None:
        self._daemon, self.choice, self._ended = daemon, choice, ended
        self._timeouts = daemon.config.settings.policy
        self.start: Pose | None = None
        self._proven = self._awaits_trial = self._closed = False
        self._ready_at: float | None = None
        self._unanswered_seconds = 0.0
        self._seed = choice.seed
        self._worker: Worker[FromPolicy] = Worker(self._spawn, FromPolicy, _LONGEST_DELAY_SECONDS)

    @property
    def ready(self) -> bool:
        return self._proven

    def watched(self) -> list[Any]:
        return [self._worker.channel]

    def on_tick(self, tick: Tick) -> None:
        self._unanswered_seconds = tick.policy.unanswered_seconds if tick.policy else 0.0
        seed = tick.policy.seed if tick.policy and self._ready_at and tick.time > self._ready_at else None
        if seed is not None and seed != self._seed:
            self._seed = seed
            if self.choice.episode is None:
                log.info("The policy starts afresh, with seed %d.", seed)
        if (
            self._awaits_trial
            and tick.state.positions
            and all(camera.ready for camera in self._daemon.cameras)
        ):
            self._awaits_trial = False
            self._worker.channel.send(Trial(tick.state.positions, self._frames()))

    def poll(self, now: float) -> None:
        status = self._worker.exit_status
        for message in self._worker.channel.receive():
            if not self._closed:
                self._handle(message, now)
        if self._closed:
            return
        if not self._worker.running:
            self._worker.revive(now)
        elif status is not None:
            self._fail(Error(f"The policy's process {describe_exit(status)}. Mend the policy."), now)
        elif self._ready_at is not None:
            if min(self._unanswered_seconds, now - self._ready_at) > self._timeouts.timeout_s:
                self._fail(self._timeout("answered", "timeout_s"), now)
        elif not self._awaits_trial and now - self._worker.started_at > self._timeouts.start_timeout_s:
            self._fail(self._timeout("loaded and answered", "start_timeout_s"), now)

    def close(self) -> None:
        self._closed = True
        self._worker.close()
        self._daemon.control.send(Forget())

    def _frames(self) -> Frames:
        """Newer than the last tick's, which may be from just before a camera's first frame."""
        cameras = self._daemon.cameras
        return tuple(camera.index.newest() for camera in cameras) or (None,) * len(self._daemon.rings)

    def _handle(self, message: FromPolicy, now: float) -> None:
        match message:
            case Note():
                self._daemon.narrator.say(message, limit=10 if message.level < logging.WARNING else 1)
            case Loaded():
                self._awaits_trial = True
            case Ready():
                if self.choice.episode is None:
                    log.info("The policy is ready, with seed %d.", self._seed)
                self._daemon.figures.counts_hits |= message.counts_hits
                self.start, self._ready_at, self._proven = message.start, now, True
                self._daemon.control.send(Forget())
            case Finished():
                self._ended(None)
            case Failed():
                self._fail(error_with(message.message, message.exit_status), now)

    def _timeout(self, deed: str, key: str) -> Error:
        seconds = getattr(self._timeouts, key)
        return Error(f"The policy has not {deed} in {seconds:g} s. If it is that slow, raise `policy.{key}`.")

    def _fail(self, error: Error, now: float) -> None:
        self._worker.replace(now)
        self._seed = next_seed(self._seed)
        self._ready_at, self._awaits_trial = None, False
        self._daemon.control.send(Forget())
        if not self._proven:
            self._ended(error)
            return
        text = f"{error} The arm holds while the process is replaced."
        self._daemon.narrator.say(Note(logging.ERROR, text, "restarts of the policy"), limit=2)

    def _spawn(self, main: int) -> subprocess.Popen[bytes]:
        control, rings = self._daemon.control.policy_end, self._daemon.rings
        choice = replace(self.choice, seed=self._seed)
        launch = PolicyLaunch(self._daemon.config, choice, main, control, rings)
        return spawn("so101d.policies", launch, [main, control, *rings.values()], nice=2)
