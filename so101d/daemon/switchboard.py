"""The daemon's side of its control socket. No caller, however slow, is ever waited for."""

import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from so101d.core.errors import Error, InputError
from so101d.core.messages import Tick
from so101d.daemon.attempt import Outcome
from so101d.daemon.jobs import Jobs
from so101d.daemon.parts import Part
from so101d.ipc.calling import MAX_CALL_BYTES, Answer, Call
from so101d.ipc.channel import Channel, socket_pair
from so101d.ipc.directory import Listing
from so101d.monitoring.status import describe

_MAX_SUBSCRIBERS = 16
_MAX_CALLERS = 64
_PATIENCE_SECONDS = 5.0


@dataclass(eq=False)
class _Caller:
    """`unread` is None once its call has been taken."""

    connection: socket.socket
    since: float
    unread: bytes | None = b""
    ticks: Channel[Tick] | None = None
    reply: Outcome | None = None


class Switchboard(Part):
    def __init__(self, jobs: Jobs, listing: Listing) -> None:
        self._jobs, self._daemon, self._listing = jobs, jobs.daemon, listing
        self._callers: list[_Caller] = []
        self._daemon.address = listing.owner.socket
        listing.socket.setblocking(False)

    @property
    def awaits_ticks(self) -> bool:
        return bool(self._callers)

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
            self._listen(caller, now)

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
            request: Call = msgspec.json.decode(line, type=Call)
        except (ValueError, RecursionError) as error:
            reply(InputError(f"The daemon cannot take this command: {str(error).replace('$.', ''):.200}."))
            return
        if request == "status":
            self._answer(caller, Answer(self._status()))
        elif request != "subscribe":
            caller.reply = reply
            self._jobs.obey(request, reply)
        elif sum(each.ticks is not None for each in self._callers) >= _MAX_SUBSCRIBERS:
            reply(Error(f"{_MAX_SUBSCRIBERS} programs are watching this daemon already. Close one."))
        else:
            self._subscribe(caller)

    def _subscribe(self, caller: _Caller) -> None:
        self._daemon.start_cameras()
        ours, theirs = socket_pair()
        caller.ticks = Channel(ours, Tick)
        with theirs:
            self._answer(caller, Answer(self._daemon.config), [theirs.fileno(), *self._daemon.rings.values()])

    def _status(self) -> dict[str, Any]:
        daemon, policy, recording = self._daemon, self._jobs.policy, self._jobs.recording
        return {
            "pid": self._listing.owner.pid,
            "command": self._listing.owner.command,
            **describe(daemon.config, daemon.control.tick, daemon.figures, policy.choice if policy else None),
            "recording": recording.status() if recording else None,
        }

    def _answer(self, caller: _Caller, answer: Answer, descriptors: Sequence[int] = ()) -> None:
        # An answer is far smaller than the socket's buffer, which is empty.
        with suppress(OSError):
            line = msgspec.json.encode(answer) + b"\n"
            if descriptors:
                socket.send_fds(caller.connection, [line], descriptors)
            else:
                caller.connection.send(line)
        if caller.ticks is None:
            self._hang_up(caller)

    def _hang_up(self, caller: _Caller) -> None:
        if caller in self._callers:
            self._callers.remove(caller)
            caller.connection.close()
            if caller.ticks:
                caller.ticks.close()
            if caller.reply:
                self._jobs.withdraw(caller.reply)
