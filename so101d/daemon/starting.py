"""Every command that moves the arm is one daemon, given different first requests."""

import logging
import os
from collections.abc import Sequence

from msgspec.structs import replace

from so101d.core.errors import Error
from so101d.core.joints import TICKS_PER_DEGREE
from so101d.core.launch import Config
from so101d.core.messages import Tick
from so101d.core.requests import PolicyChoice, Request
from so101d.core.state import Mode
from so101d.daemon.attempt import OvertakenError
from so101d.daemon.daemon import Daemon
from so101d.daemon.jobs import Jobs
from so101d.daemon.notifying import Notifier
from so101d.daemon.parts import Part
from so101d.daemon.switchboard import Switchboard
from so101d.daemon.web_host import Listener, WebHost
from so101d.ipc.directory import Listing

log = logging.getLogger("so101d")

_PATIENCE_SECONDS = 2.0


def foreground(
    name: str,
    config: Config,
    requests: Sequence[Request],
    duration: float | None = None,
    dry_run: bool = False,
    http: str | None = None,
) -> Jobs:
    """It ends when its job does, or fails to start. `duration` runs from the moment that the arm engages."""
    choice = next((each for each in requests if isinstance(each, PolicyChoice)), None)
    jobs = _assemble(name, _slowed(config, choice.speed) if choice else config, dry_run, http)
    daemon = jobs.daemon
    daemon.needed_arms = {"follower"} if choice else {"follower", "leader"}

    def started(error: Error | None) -> None:
        if error and not isinstance(error, OvertakenError):
            daemon.finish(error)

    for request in requests:
        jobs.obey(request, started, daemon.finish)
    if duration is not None:
        daemon.add(_Timer(daemon, duration))
    return jobs


def service(config: Config, http: str | None = None) -> Jobs:
    """It moves nothing until it is told to, and waits for an absent arm."""
    jobs = _assemble("serve", config, dry_run=False, http=http)
    jobs.daemon.start_cameras()
    jobs.daemon.add(_Waiting())
    return jobs


def _assemble(name: str, config: Config, dry_run: bool, http: str | None) -> Jobs:
    listing = Listing(name, config.settings)
    address = config.settings.web.address if http is None else http
    try:
        listener = None if address is None else Listener(str(address), config.settings.web)
    except Error:
        listing.close()
        raise
    daemon = Daemon(config, dry_run)
    jobs = daemon.add(Jobs(daemon))
    daemon.add(Switchboard(jobs, listing))
    if manager := os.environ.get("NOTIFY_SOCKET"):
        daemon.add(Notifier(daemon, manager))
    wish = config.settings.tick_log
    if wish.enabled or (wish.enabled is None and (name == "serve" or wish.folder)):
        from so101d.daemon.tick_log import TickLog

        daemon.add(TickLog(daemon, name))
    if listener:
        daemon.add(WebHost(daemon, listener))
    return jobs


def _slowed(config: Config, speed: float) -> Config:
    """Slowing a policy's clock does not slow one that ignores it, so the speed limit shrinks too."""
    settings = config.settings
    one_step = 1.01 * settings.rate_hz / TICKS_PER_DEGREE
    limits = replace(settings.limits, speed_deg_s=max(settings.limits.speed_deg_s * speed, one_step, 1))
    return replace(config, settings=replace(settings, limits=limits))


class _Timer(Part):
    def __init__(self, daemon: Daemon, duration: float) -> None:
        self._daemon, self._duration = daemon, duration
        self._end: float | None = None

    def on_tick(self, tick: Tick) -> None:
        if tick.state.source and self._end is None:
            self._end = tick.time + self._duration
        if self._end is not None and tick.time >= self._end:
            self._daemon.finish()


class _Waiting(Part):
    """Says once why an arm that is absent from the start is absent."""

    def __init__(self) -> None:
        self._since: float | None = None
        self._done = False

    def on_tick(self, tick: Tick) -> None:
        self._since = self._since or tick.time
        self._done |= tick.state.mode != Mode.DISCONNECTED
        if not self._done and tick.state.findings and tick.time - self._since > _PATIENCE_SECONDS:
            self._done = True
            log.warning("%s Waiting for it.", tick.state.findings[0].message)
