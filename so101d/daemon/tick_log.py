"""Ties the tick log to the daemon."""

from so101d.core.messages import Tick
from so101d.daemon.daemon import Daemon
from so101d.daemon.parts import Part
from so101d.ticklog import tick_log


class TickLog(Part):
    def __init__(self, daemon: Daemon, command: str) -> None:
        self._daemon, self._log = daemon, tick_log.TickLog(daemon.config, command)

    def on_tick(self, tick: Tick) -> None:
        self._log.on_tick(tick, self._daemon.control.worker.process.pid, self._daemon.figures.privileges)

    def close(self) -> None:
        self._log.close()
