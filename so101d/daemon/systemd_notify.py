"""Tells systemd that the daemon is ready, alive and stopping. Only a tick counts as a sign of life."""

import math
import socket

from so101d.core.messages import Tick
from so101d.core.state import Mode, State
from so101d.daemon.daemon import Daemon
from so101d.daemon.host import Host

_BEAT_SECONDS = 0.25
# Asked for again at each beat, since a slow `limits.engage_deg_s` can make parking outlast any timeout.
_PARKING_SECONDS = 60
# Asked for at the last tick, after which episodes may still be waiting to be encoded.
_SAVING_SECONDS = 600


class Notifier(Host):
    """`address` is the value of NOTIFY_SOCKET."""

    def __init__(self, daemon: Daemon, address: str) -> None:
        self._daemon = daemon
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        self._said: dict[str, object] = {}
        self._beat_at = -math.inf

    def on_tick(self, tick: Tick) -> None:
        if tick.time - self._beat_at < _BEAT_SECONDS and not tick.output.done:
            return
        self._beat_at = tick.time
        stopping = self._daemon.supervision.finishing is not None
        facts = {"STOPPING" if stopping else "READY": 1, "STATUS": _describe(tick.state)}
        news = {key: value for key, value in facts.items() if self._said.get(key) != value}
        if not stopping:
            # Never while stopping: it would arm the watchdog again, and saving goes on after the last tick.
            news["WATCHDOG"] = 1
        elif tick.output.done:
            news["EXTEND_TIMEOUT_USEC"] = _SAVING_SECONDS * 10**6
        elif tick.state.mode == Mode.PARKING:
            news["EXTEND_TIMEOUT_USEC"] = _PARKING_SECONDS * 10**6
        if news and self._send(news):
            self._said |= news

    def close(self) -> None:
        self._socket.close()

    def _send(self, fields: dict[str, object]) -> bool:
        text = "".join(f"{key}={value}\n" for key, value in fields.items())
        try:
            self._socket.sendto(text.encode(errors="replace"), self._address)
        except OSError:
            return False
        return True


def _describe(state: State) -> str:
    worst = state.fault or max(state.findings, key=lambda finding: finding.severity, default=None)
    text = state.mode + (f", source {state.source}" if state.source else "")
    # On one line, since each line is a field of its own.
    return " ".join(f"{text}: {worst.message}".split()) if worst else text
