"""The life of a daemon that `so101d.connect` has started. It ends once its scripts have gone."""

import time
from typing import Literal

from so101d.core.supervisor.model import Finish
from so101d.daemon.daemon import Daemon
from so101d.daemon.host import Host

_FIRST_SCRIPT_SECONDS = 60.0
# A script that connects again after an error must find the stop still there, and not a new daemon.
_LINGER_SECONDS = 5.0

Departure = Literal["ends", "stays", "stopped"]


class ScriptLease(Host):
    """Scripts go by the `caller` of their requests."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._scripts: set[int] = set()
        self._last: int | None = None
        self._ends_at = time.monotonic() + _FIRST_SCRIPT_SECONDS

    def attach(self, script: int) -> None:
        self._scripts.add(script)

    def lose(self, script: int) -> None:
        self._scripts.discard(script)
        self._last, self._ends_at = script, time.monotonic() + _LINGER_SECONDS

    def leave(self, script: int) -> Departure:
        self.lose(script)
        if self._scripts:
            return "stays"
        if self._stopped_by_others():
            return "stopped"
        self._daemon.report(Finish())
        return "ends"

    def poll(self, now: float) -> None:
        s = self._daemon.supervision
        # Parking would undo somebody's hold.
        if self._scripts or (s.held and self._stopped_by_others()):
            self._ends_at = now + _LINGER_SECONDS
        elif now > self._ends_at and not s.finishing:
            self._daemon.report(Finish())

    def _stopped_by_others(self) -> bool:
        s = self._daemon.supervision
        return bool(s.stoppers - {self._last})
