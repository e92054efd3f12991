"""Keeps the control process alive, and carries its commands and ticks."""

import logging
import subprocess
from collections.abc import Iterator

from so101d.core.errors import Error
from so101d.core.messages import ControlLaunch, FromControl, Heartbeat, Tick, ToControl
from so101d.core.state import POLICY_FEEDS, Mode, State
from so101d.core.supervisor.model import ControlLost
from so101d.daemon.host import Context
from so101d.daemon.processes import CONTROL, Worker
from so101d.ipc.channel import socket_pair

log = logging.getLogger("so101d")

_HEARTBEAT_SECONDS = 0.5
_MAX_FAILED_STARTS = 3


class ControlHost:
    """`ends` has the descriptor by which each policy's feed, and the recorder, reaches control."""

    def __init__(self, context: Context, dry_run: bool) -> None:
        self._context, self._dry_run = context, dry_run
        self._pairs = {name: socket_pair() for name in (*POLICY_FEEDS, "recorder")}
        self.ends = {name: pair[1].fileno() for name, pair in self._pairs.items()}
        self.state, self.done = State(), False
        self._states = (State(),) * len(context.config.arms)
        self._beat_at, self._failed_starts = 0.0, 0
        self.worker: Worker[FromControl] = Worker(CONTROL, self._launch, FromControl)

    def send(self, message: ToControl) -> None:
        self.worker.channel.send(message)

    def receive(self, now: float) -> Iterator[FromControl]:
        """Raises when there is no control process to be had any more."""
        for message in self.worker.receive(now):
            if isinstance(message, Tick):
                self.state, self.done, self._failed_starts = message.state, message.output.done, 0
                self._states = message.states
                patience = (
                    CONTROL.start_seconds if self.state.mode == Mode.DISCONNECTED else CONTROL.silence_seconds
                )
                self.worker.alive(now, patience + self._context.grid.period)
            yield message
        if now - self._beat_at > _HEARTBEAT_SECONDS:
            self._beat_at = now
            self.send(Heartbeat())
        if self.done:
            return
        if self.worker.exit_status == 0:
            raise Error(
                "The daemon was suspended for too long, so the arm was parked if it could be. Run it again."
            )
        if cause := self.worker.failure(now):
            self._failed_starts += 1
            if self._failed_starts > _MAX_FAILED_STARTS:
                raise Error(f"The control process {cause}, repeatedly. The servos keep their last goal.")
            log.error(
                "The control process %s. The servos keep their goal, and a new one will hold there.", cause
            )
            self._context.report(ControlLost(f"The control process {cause}"))

    def close(self) -> None:
        """Without a last tick, control is left to park the arm, which it does when we are gone."""
        if self.done:
            try:
                self.worker.process.wait(CONTROL.silence_seconds)
            except subprocess.TimeoutExpired:
                self.worker.close()

    def _launch(self, main: int) -> tuple[ControlLaunch, list[int]]:
        context, policies = self._context, {name: pair[0].fileno() for name, pair in self._pairs.items()}
        recorder = policies.pop("recorder")
        launch = ControlLaunch(
            context.config, context.grid, self._dry_run, self._states, main, policies, recorder, context.rings
        )
        return launch, [*policies.values(), recorder, *context.rings.values()]
