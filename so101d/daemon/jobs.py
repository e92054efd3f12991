"""The foreground jobs: start driving as soon as all is ready, and end after a time."""

import math
from collections.abc import Callable

from msgspec.structs import replace

from so101d.core.errors import Error, InputError
from so101d.core.joints import TICKS_PER_DEGREE
from so101d.core.launch import Config, PolicyChoice
from so101d.core.messages import Tick
from so101d.core.modes import obstacle_to_driving
from so101d.core.state import Command, Source, Verb
from so101d.daemon.daemon import Daemon
from so101d.daemon.parts import Part
from so101d.daemon.policy_host import PolicyHost

_PATIENCE_SECONDS = 2.0
_RETRY_SECONDS = 0.25


class FirstCommand(Part):
    """Fails the job if the arm cannot be engaged. `duration` runs from the moment that it is."""

    def __init__(self, daemon: Daemon, command: Callable[[], Command], duration: float | None) -> None:
        self._daemon, self._command, self._duration = daemon, command, duration
        self._engaged_at: float | None = None
        self._hindered_since = self._hindered_at = -math.inf
        self._send_at = 0.0

    def on_key(self, key: str) -> None:
        if key in (" ", "p") and self._engaged_at is None:
            self._send_at = math.inf
        elif key == "c":
            self._send_at = 0.0

    def on_tick(self, tick: Tick) -> None:
        if tick.state.source and self._engaged_at is None:
            self._engaged_at = tick.time
        if self._engaged_at is not None:
            if self._duration is not None and tick.time - self._engaged_at >= self._duration:
                self._daemon.finish()
        elif self._daemon.finishing_since is None:
            self._try_to_engage(tick)

    def _try_to_engage(self, tick: Tick) -> None:
        if obstacle := obstacle_to_driving(tick.state):
            # A missing leader shows only in the ticks that ask for it, so short gaps are bridged.
            if tick.time - self._hindered_at > _PATIENCE_SECONDS:
                self._hindered_since = tick.time
            self._hindered_at = tick.time
            if tick.time - self._hindered_since > _PATIENCE_SECONDS:
                raise Error(obstacle.message)
        elif tick.time >= self._send_at and all(part.ready for part in self._daemon.parts):
            self._send_at = tick.time + _RETRY_SECONDS
            self._daemon.control.send(self._command())


def teleoperation(config: Config, duration: float | None = None, *, cameras: bool = False) -> Daemon:
    if config.leader is None:
        raise InputError("The configuration has no `leader`. Add its `port` and `calibration`.")
    daemon = Daemon(config, cameras=cameras, leader=True)
    daemon.add(FirstCommand(daemon, lambda: Command(Verb.DRIVE, Source.LEADER), duration))
    return daemon


def policy_run(
    config: Config,
    choice: PolicyChoice,
    duration: float | None = None,
    *,
    dry_run: bool = False,
    module: str = "so101d.policies",
) -> Daemon:
    daemon = Daemon(_slowed(config, choice.speed), cameras=True, leader=False, dry_run=dry_run)
    policy = daemon.add(PolicyHost(daemon, choice, module))
    daemon.add(FirstCommand(daemon, lambda: Command(Verb.DRIVE, Source.POLICY, policy.start), duration))
    return daemon


def _slowed(config: Config, speed: float) -> Config:
    """Slowing a policy's clock does not slow one that ignores it, so the speed limit shrinks too."""
    settings = config.settings
    one_step = 1.01 * settings.rate_hz / TICKS_PER_DEGREE
    limits = replace(settings.limits, speed_deg_s=max(settings.limits.speed_deg_s * speed, one_step, 1))
    return replace(config, settings=replace(settings, limits=limits))
