"""The table of child processes, and the one way in which they are started, watched and replaced."""

import math
import signal
import time
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple

from msgspec import Struct

from so101d.core.schedule import HANG_SECONDS
from so101d.ipc.channel import Channel, Incoming, socket_pair
from so101d.ipc.child import kill, spawn

_FIRST_DELAY_SECONDS = 0.1
_HEALTHY_SECONDS = 10.0
# For so long a killed process is waited for, since it may hold a port. One stuck in a driver never goes.
_DYING_SECONDS = 1.0
# If the main process itself was away for longer, that time counts against no child.
_AWAY_SECONDS = 1.0


class Process(NamedTuple):
    """It hangs without a sign of life for `start_seconds` at first, and for `silence_seconds` later."""

    module: str
    nice: int
    start_seconds: float
    silence_seconds: float
    longest_delay: float = 1.0
    own_session: bool = False


# Starting Python and saving to EEPROM both happen without ticks.
CONTROL = Process("so101d.control", 0, 15, HANG_SECONDS, own_session=True)
# The configuration sets the patience with a policy and with a camera.
POLICY = Process("so101d.policies", 2, math.inf, math.inf, longest_delay=5)
CAMERA = Process("so101d.cameras", 5, 60, math.inf)
RECORDER = Process("so101d.recording", 1, math.inf, 10)
SAVER = Process("so101d.recording.saver", 2, math.inf, math.inf)
GAMEPAD = Process("so101d.gamepad", 1, 30, 1, longest_delay=5)
WEB = Process("so101d.web", 5, 60, 5, longest_delay=10)


class Worker(Generic[Incoming]):
    """A child process and its channel.

    `launch` is given the child's end of the channel. It gives the child's first message, and the other
    descriptors that it inherits.
    """

    def __init__(
        self,
        kind: Process,
        launch: Callable[[int], tuple[Struct, Sequence[int]]],
        incoming: Any,
        output: int | None = None,
    ) -> None:
        self.kind, self._launch, self._output = kind, launch, output
        self._ends = socket_pair()
        self._delay = _FIRST_DELAY_SECONDS
        self.channel: Channel[Incoming] = Channel(self._ends[0], incoming)
        self.exit_status: int | None = None
        self._replaced_at: float | None = None
        self.started_at = self.alive_at = self._seen_at = self._patience = 0.0
        self._spawn(time.monotonic())

    @property
    def running(self) -> bool:
        return self._replaced_at is None

    def receive(self, now: float) -> list[Incoming]:
        """Call it at every turn, and then `failure`."""
        if (away := now - self._seen_at) > _AWAY_SECONDS:
            self.alive_at += away
        # Before the messages are taken, so that its last words come before its death.
        self._seen_at, self.exit_status = now, self.process.poll()
        messages = self.channel.receive()
        if self._replaced_at is None:
            return messages
        if now - self._replaced_at > max(self._delay, _DYING_SECONDS * (self.exit_status is None)):
            # What was meant for the dead one must not be taken for the new one's.
            Channel(self._ends[1], Any).receive()
            self._delay = min(self._delay * 2, self.kind.longest_delay)
            self._spawn(now)
        return []

    def alive(self, at: float, patience: float | None = None) -> None:
        if at >= self.started_at:
            self.alive_at, self._patience = max(at, self.alive_at), patience or self.kind.silence_seconds

    def failure(self, now: float) -> str | None:
        """Says once that it has ended or hangs. Another is then started, later each time that they fail."""
        status = self.exit_status
        if not self.running or (status is None and now - self.alive_at <= self._patience):
            return None
        self.replace(now)
        if status is None:
            return "hangs"
        if status >= 0:
            return f"exited with status {status}"
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"

    def replace(self, now: float) -> None:
        kill(self.process)
        self._replaced_at = now
        if now - self.started_at > _HEALTHY_SECONDS:
            self._delay = _FIRST_DELAY_SECONDS

    def close(self) -> None:
        if self.running:
            self.replace(time.monotonic())
        for end in self._ends:
            end.close()

    def _spawn(self, now: float) -> None:
        end = self._ends[1].fileno()
        kind, (message, descriptors) = self.kind, self._launch(end)
        inherited = [end, *descriptors]
        self.process = spawn(kind.module, message, inherited, kind.nice, self._output, kind.own_session)
        self.exit_status = self._replaced_at = None
        self.started_at = self.alive_at = self._seen_at = now
        self._patience = self.kind.start_seconds
