"""Every command that moves the arm is one daemon, given a different first job."""

import logging
import os
import signal
import sys

from so101d.core.errors import Error
from so101d.core.jog import Space
from so101d.core.launch import Config
from so101d.core.messages import Tick
from so101d.core.state import Source
from so101d.core.supervisor.model import Finish, Start
from so101d.daemon.control_socket import ControlSocket
from so101d.daemon.daemon import Daemon
from so101d.daemon.host import Host
from so101d.daemon.jog_hosts import GamepadHost, KeyboardHost, check_device
from so101d.daemon.script_lease import ScriptLease
from so101d.daemon.sounds import Sounds
from so101d.daemon.systemd_notify import Notifier
from so101d.daemon.web_host import Listener, WebHost
from so101d.ipc.child import await_the_killed
from so101d.ipc.directory import Listing
from so101d.monitoring.status_text import targets_as_text

log = logging.getLogger("so101d")


def run_daemon(
    name: str,
    config: Config,
    job: Start | None,
    duration: float | None = None,
    dry_run: bool = False,
    http: str | None = None,
    log_json: bool = False,
    for_scripts: bool = False,
    device: str = "leader",
    jog: Space | None = None,
    quiet: bool = False,
) -> None:
    """It ends when its `job` does, or `duration` after the arm engages. With no job it waits for commands."""
    check_device(operator := Source(device), jog)
    listing = Listing(name, config.settings)
    address = config.settings.web.address if http is None else http
    try:
        listener = None if address is None else Listener(str(address), config.settings.web)
    except Error:
        listing.close()
        raise
    daemon = Daemon(name, config, dry_run, log_json)
    offsets = [each.offsets for each in config.calibrations.values()]
    if len(config.arms) > 1 and len(set(offsets)) < len(offsets):
        log.warning(
            "Two of the arms have the same homing offsets, so swapped ports would not be noticed. Give each "
            "arm its own calibration file."
        )
    daemon.add(ControlSocket(daemon, listing, daemon.add(ScriptLease(daemon)) if for_scripts else None))
    if not quiet:
        daemon.add(Sounds(lambda: daemon.context.narrator.cues))
    if manager := os.environ.get("NOTIFY_SOCKET"):
        daemon.add(Notifier(daemon, manager))
    wish = config.settings.tick_log
    if wish.enabled or (wish.enabled is None and (job is None or wish.folder)):
        daemon.add(_TickLogHost(daemon))
    if listener:
        daemon.add(WebHost(daemon.context, listener, listing.owner.socket))
    if operator == Source.KEYBOARD:
        daemon.add(KeyboardHost(daemon, jog or "tip"))
    elif operator == Source.GAMEPAD:
        daemon.add(GamepadHost(daemon, jog or "tip", awaited=job is not None))
    if duration is not None:
        daemon.add(_Timer(daemon, duration))
    if job:
        daemon.report(job)
    else:
        daemon.start_cameras()
    try:
        daemon.run()
    finally:
        await_the_killed()
        # Printing waits for its reader, and must not be the one thing that cannot be ended.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        _print_summary(daemon)


def _print_summary(daemon: Daemon) -> None:
    try:
        if daemon.control.state.source:
            print(daemon.figures.summary(), flush=True)
            if daemon.supervision.dry_run:
                targets = targets_as_text(daemon.ranges.by_joint(), daemon.config.settings.units)
                print(
                    "This was a dry run: nothing was written to the servos.", *targets, sep="\n", flush=True
                )
    except OSError:
        # The terminal has hung up, which must not turn a clean stop into a failure.
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class _Timer(Host):
    def __init__(self, daemon: Daemon, duration: float) -> None:
        self._daemon, self._duration = daemon, duration
        self._end: float | None = None

    def on_tick(self, tick: Tick) -> None:
        if tick.state.source and self._end is None:
            self._end = tick.time + self._duration
        if self._end is not None and tick.time >= self._end:
            self._daemon.report(Finish(by_itself=True))


class _TickLogHost(Host):
    def __init__(self, daemon: Daemon) -> None:
        from so101d.ticklog.tick_log import TickLog

        self._daemon, self._log = daemon, TickLog(daemon.config, daemon.command)

    def on_tick(self, tick: Tick) -> None:
        self._log.on_tick(tick, self._daemon.control.worker.process.pid, self._daemon.figures.privileges)

    def close(self) -> None:
        self._log.close()
