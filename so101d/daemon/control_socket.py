"""The daemon's side of its control socket. No caller, however slow, is ever waited for."""

import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from so101d.core.errors import Error, InputError
from so101d.core.jog_input import Buttons
from so101d.core.messages import Tick
from so101d.core.requests import Request
from so101d.core.supervisor.model import ScriptSeen, Withdrawn
from so101d.core.supervisor.plans import MOTIONS, RULES
from so101d.core.validation import in_words
from so101d.daemon.daemon import Daemon
from so101d.daemon.host import Host
from so101d.daemon.jog_hosts import DashboardHost
from so101d.daemon.script_host import ScriptHost
from so101d.daemon.script_lease import ScriptLease
from so101d.ipc.calls import MAX_CALL_BYTES, Answer
from so101d.ipc.channel import Channel, socket_pair
from so101d.ipc.directory import Listing

_MAX_SUBSCRIBERS = 16
_MAX_CALLERS = 64
_PATIENCE_SECONDS = 5.0
_OPTIONS = {name: rule.options for name, rule in RULES.items()} | {"buttons": Buttons}


@dataclass(eq=False)
class _Caller:
    """`unread` is None once its call has been taken."""

    connection: socket.socket
    since: float
    unread: bytes | None = b""
    ticks: Channel[Tick] | None = None
    # What must happen when it goes.
    on_hang_up: Callable[[], None] | None = None


class ControlSocket(Host):
    def __init__(self, daemon: Daemon, listing: Listing, lease: ScriptLease | None = None) -> None:
        self._daemon, self._listing, self._lease = daemon, listing, lease
        self._scripts = daemon.add(ScriptHost(daemon))
        self._dashboard = daemon.add(DashboardHost(daemon))
        self._callers: list[_Caller] = []
        listing.socket.setblocking(False)

    def watched(self) -> list[Any]:
        return [self._listing.socket, *(caller.connection for caller in self._callers)]

    def poll(self, now: float) -> None:
        with suppress(OSError):
            connection, _ = self._listing.socket.accept()
            connection.setblocking(False)
            self._callers.append(_Caller(connection, now))
        silent = [caller for caller in self._callers if caller.unread is not None]
        # The oldest make room, so that a crowd cannot keep a `hold` out.
        for caller in silent[:-_MAX_CALLERS]:
            self._hang_up(caller)
        for caller in list(self._callers):
            if caller in self._callers:
                self._listen(caller, now)
        self.awaits_ticks = bool(self._callers)

    def on_tick(self, tick: Tick) -> None:
        for caller in self._callers:
            if caller.ticks:
                caller.ticks.send(tick)

    def close(self) -> None:
        for caller in list(self._callers):
            self._hang_up(caller)
        self._listing.close()

    def _listen(self, caller: _Caller, now: float) -> None:
        try:
            data = caller.connection.recv(MAX_CALL_BYTES)
        except BlockingIOError:
            if caller.unread is not None and now - caller.since > _PATIENCE_SECONDS:
                self._hang_up(caller)
            return
        except OSError:
            data = b""
        if not data or caller.unread is None or len(caller.unread + data) > MAX_CALL_BYTES:
            self._hang_up(caller)
        elif data.endswith(b"\n"):
            line, caller.unread = caller.unread + data, None
            self._take(caller, line)
        else:
            caller.unread += data

    def _take(self, caller: _Caller, line: bytes) -> None:
        def reply(error: Error | None) -> None:
            self._answer(caller, Answer(None, str(error), error.exit_status) if error else Answer())

        try:
            request = msgspec.json.decode(line, type=Request)
            kind = _OPTIONS.get(request.command)
            request = replace(request, options=msgspec.convert(request.options, kind))
        except (ValueError, RecursionError) as error:
            reply(InputError(f"{in_words(error, 'The command')}."))
            return
        if request.command == "status":
            self._answer(caller, Answer({"pid": self._listing.owner.pid, **self._daemon.status()}))
        elif request.command == "buttons":
            try:
                obstacle = self._dashboard.take(request.options, request.asked_at, time.monotonic())
                self._answer(caller, Answer(obstacle))
            except Error as error:
                reply(error)
        elif request.command == "attach":
            self._attach(caller, request.caller)
        elif request.command == "detach":
            self._answer(caller, Answer(self._lease.leave(request.caller) if self._lease else "stays"))
        elif request.command in MOTIONS:
            caller.on_hang_up = self._scripts.take(request, reply)
        elif request.command != "subscribe":
            caller.on_hang_up = partial(self._daemon.report, Withdrawn(self._daemon.ask(request, reply)))
        elif sum(each.ticks is not None for each in self._callers) >= _MAX_SUBSCRIBERS:
            reply(Error(f"{_MAX_SUBSCRIBERS} programs are watching this daemon already. Close one."))
        else:
            self._subscribe(caller)

    def _attach(self, caller: _Caller, script: int) -> None:
        if self._daemon.supervision.finishing:
            self._answer(caller, Answer(None, "The daemon is stopping. Connect again when it has ended."))
            return
        self._daemon.report(ScriptSeen())
        if self._lease:
            self._lease.attach(script)
            caller.on_hang_up = partial(self._lease.lose, script)
        self._answer(caller, Answer(), stays=True)

    def _subscribe(self, caller: _Caller) -> None:
        self._daemon.start_cameras()
        ours, theirs = socket_pair()
        caller.ticks = Channel(ours, Tick)
        with theirs:
            descriptors = [theirs.fileno(), *self._daemon.context.rings.values()]
            self._answer(caller, Answer(self._daemon.config), descriptors, stays=True)

    def _answer(
        self, caller: _Caller, answer: Answer, descriptors: Sequence[int] = (), stays: bool = False
    ) -> None:
        # An answer is far smaller than the socket's buffer, which is empty.
        with suppress(OSError):
            line = msgspec.json.encode(answer) + b"\n"
            if descriptors:
                socket.send_fds(caller.connection, [line], descriptors)
            else:
                caller.connection.send(line)
        if not stays:
            self._hang_up(caller)

    def _hang_up(self, caller: _Caller) -> None:
        if caller in self._callers:
            self._callers.remove(caller)
            caller.connection.close()
            if caller.ticks:
                caller.ticks.close()
            if caller.on_hang_up:
                caller.on_hang_up()
