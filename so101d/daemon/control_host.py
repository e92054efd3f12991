"""Keeps the control process alive, and carries its commands and ticks."""

import logging
import subprocess
import time
from collections.abc import Iterator

from so101d.core.errors import Error
from so101d.core.launch import Config, ControlLaunch
from so101d.core.messages import FromControl, Heartbeat, Tick, ToControl
from so101d.core.schedule import Grid
from so101d.core.state import Mode, State
from so101d.daemon.parts import Worker, describe_exit
from so101d.ipc.channel import socket_pair
from so101d.ipc.child import spawn

log = logging.getLogger("so101d")

_HEARTBEAT_SECONDS = 0.5
_HANG_SECONDS = 2.0
# Starting Python and saving to EEPROM both happen without ticks.
_CONNECTING_SECONDS = 15.0
_MAX_FAILED_STARTS = 3


class ControlHost:
    """`policy_end` and `recorder_end` are the descriptors by which those processes reach control."""

    def __init__(self, config: Config, grid: Grid, rings: dict[str, int], dry_run: bool) -> None:
        self._config, self._grid, self._rings, self._dry_run = config, grid, rings, dry_run
        self._policy_ends, self._recorder_ends = socket_pair(), socket_pair()
        self.policy_end, self.recorder_end = self._policy_ends[1].fileno(), self._recorder_ends[1].fileno()
        self.tick: Tick | None = None
        self._patience = _CONNECTING_SECONDS
        self._heard_at = self._beat_at = time.monotonic()
        self._failed_starts = 0
        self.worker: Worker[FromControl] = Worker(self._spawn, FromControl)

    def send(self, message: ToControl) -> None:
        self.worker.channel.send(message)

    def receive(self, now: float) -> Iterator[FromControl]:
        """Raises when there is no control process to be had any more."""
        status = self.worker.exit_status
        for message in self.worker.channel.receive():
            self._heard_at = now
            if isinstance(message, Tick):
                self.tick, self._failed_starts = message, 0
                connecting = message.state.mode == Mode.DISCONNECTED
                self._patience = _CONNECTING_SECONDS if connecting else _HANG_SECONDS + self._grid.period
            yield message
        if now - self._beat_at > _HEARTBEAT_SECONDS:
            self._beat_at = now
            self.send(Heartbeat())
        if self.tick and self.tick.output.done:
            return
        if status == 0:
            raise Error(
                "The daemon was suspended for too long, so the arm was parked if it could be. Run it again."
            )
        if status is not None:
            self._replace(describe_exit(status), now)
        elif self.worker.running and now - self._heard_at > self._patience:
            self._replace("hangs", now)
        self.worker.revive(now)

    def close(self) -> None:
        """Without a last tick, control is left to park the arm, which it does when we are gone."""
        if self.tick and self.tick.output.done:
            try:
                self.worker.process.wait(_HANG_SECONDS)
            except subprocess.TimeoutExpired:
                self.worker.close()

    def _replace(self, cause: str, now: float) -> None:
        self._failed_starts += 1
        self.worker.replace(now)
        if self._failed_starts > _MAX_FAILED_STARTS:
            raise Error(f"The control process {cause}, again and again. The servos keep their last goal.")
        log.error("The control process %s. The servos keep their goal, and a new one will hold there.", cause)
        self._heard_at, self._patience = now, _CONNECTING_SECONDS

    def _spawn(self, main: int) -> subprocess.Popen[bytes]:
        policy, recorder = self._policy_ends[0].fileno(), self._recorder_ends[0].fileno()
        state = self.tick.state if self.tick else State()
        launch = ControlLaunch(
            self._config, self._grid, self._dry_run, state, main, policy, recorder, self._rings
        )
        return spawn("so101d.control", launch, [main, policy, recorder, *self._rings.values()])
