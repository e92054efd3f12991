"""Binds the dashboard's address, and keeps the web process alive."""

import errno
import ipaddress
import logging
import os
import re
import socket
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from so101d.core.errors import Error, InputError
from so101d.core.launch import WebLaunch
from so101d.core.messages import Farewell, Heartbeat, Note, Tick
from so101d.core.settings import WebSettings
from so101d.core.state import Mode
from so101d.daemon.host import Context, Host
from so101d.daemon.processes import WEB, Worker
from so101d.files.disk import read_small

log = logging.getLogger("so101d")

_FAREWELL_SECONDS = 0.5
_TOKEN_VARIABLE = "SO101D_TOKEN"
_TOKEN = re.compile(r"[\w.~+/=-]{16,256}", re.ASCII)
_MAKE_TOKEN = "`openssl rand -hex 16` makes one"
_ADDRESS = re.compile(r"(?:(?:\[([0-9a-f:.]+)\]|([\w.-]*)):)?(\d{1,5})", re.ASCII)


class Listener:
    """The main process keeps it, so the port is never lost between one web process and the next."""

    def __init__(
        self, address: str, web: WebSettings, shows: str = "the dashboard, which moves the arm"
    ) -> None:
        host, family, place = _resolve(address)
        local = ipaddress.ip_address(place[0]).is_loopback
        self.token = _read_token(web)
        if self.token is None and (web.hosts or not local):
            cause = (
                "`web.hosts` lets other machines reach" if local else f"At {address}, other machines reach"
            )
            raise InputError(
                f"{cause} {shows}, so it needs a token. Put one in "
                f"{_TOKEN_VARIABLE}, or in a file named by `web.token_file`; {_MAKE_TOKEN}."
            )
        try:
            self.socket = socket.create_server(place, family=family)
        except OSError as error:
            reason = os.strerror(error.errno or errno.EINVAL)
            raise Error(f"Cannot listen on {address}: {reason}. Give --http another address.") from None
        machine = socket.gethostname()
        self.hosts = (host, *web.hosts, *(() if local else (machine, f"{machine}.local")))
        shown = machine if ipaddress.ip_address(place[0]).is_unspecified else host
        self.url = f"http://{f'[{shown}]' if ':' in shown else shown}:{self.socket.getsockname()[1]}/"


def _resolve(address: str) -> tuple[str, socket.AddressFamily, Any]:
    found = _ADDRESS.fullmatch(address.strip().lower().removeprefix("http://").removesuffix("/"))
    if not found or int(found[3]) > 65535:
        raise InputError(
            f"{address!r:.80} is not an address for the dashboard. Give PORT or HOST:PORT, as in 8101."
        )
    host = found[1] or found[2] or "127.0.0.1"
    try:
        # IPv4 first, since `localhost` is both and most tools mean that one.
        family, *_, place = min(socket.getaddrinfo(host, int(found[3]), type=socket.SOCK_STREAM))
    except (OSError, UnicodeError):
        raise InputError(f"The host in {address} is unknown. Give one of this machine's addresses.") from None
    return host, family, place


def _read_token(web: WebSettings) -> str | None:
    # Taken out, so that no child inherits it: a policy is foreign code.
    token, origin = os.environ.pop(_TOKEN_VARIABLE, ""), _TOKEN_VARIABLE
    if not token and web.token_file:
        token = read_small(Path(web.token_file), "token file").decode("utf-8-sig", "replace")
        origin = web.token_file
    elif not token:
        return None
    if not _TOKEN.fullmatch(token.strip()):
        raise InputError(
            f"The token in {origin} must be 16 to 256 plain letters, digits or . _ ~ + / = -; {_MAKE_TOKEN}."
        )
    return token.strip()


class WebHost(Host):
    """The first motion waits until the stop button works, or its process has failed."""

    def __init__(self, context: Context, listener: Listener, control_socket: str) -> None:
        self._narrator, self._listener, self._control_socket = context.narrator, listener, control_socket
        self.unready, self._announced, self._replacing = "the dashboard", False, False
        self._farewell = Farewell("unknown")
        self._worker: Worker[Heartbeat | Note] = Worker(WEB, self._launch, Heartbeat | Note)

    def watched(self) -> list[Any]:
        return [self._worker.channel]

    def poll(self, now: float) -> None:
        if not self._announced:
            self._announced = True
            log.info("Dashboard: %s", self._listener.url)
        for message in self._worker.receive(now):
            if isinstance(message, Note):
                self._narrator.say(message)
            else:
                self._worker.alive(now)
                self.unready = None
        if cause := self._worker.failure(now):
            text = f"The dashboard's process {cause}. Restarting it; `so101d ctl hold` still stops the arm."
            self._narrator.say(Note(logging.WARNING, text, "restarts of the dashboard"))
            self.unready, self._replacing = None, True

    def on_tick(self, tick: Tick) -> None:
        known = all(arm.mode in (Mode.IDLE, Mode.HOLD, Mode.FAULT) for arm in tick.states)
        limp = all(arm.mode == Mode.IDLE or arm.is_limp for arm in tick.states)
        self._farewell = Farewell("unknown" if not known else "limp" if limp else "holding")

    def close(self) -> None:
        # Without this, a page cannot tell the daemon's end from a lost connection.
        if self._worker.running and not self.unready and self._worker.channel.send(self._farewell):
            with suppress(subprocess.TimeoutExpired):
                self._worker.process.wait(_FAREWELL_SECONDS)
        self._worker.close()
        self._listener.socket.close()

    def _launch(self, main: int) -> tuple[WebLaunch, list[int]]:
        listener, descriptor = self._listener, self._listener.socket.fileno()
        launch = WebLaunch(
            self._control_socket, listener.hosts, listener.token, self._replacing, main, descriptor
        )
        return launch, [descriptor]
