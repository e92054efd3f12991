"""The caller's side of a daemon's control socket: one line of JSON each way, for each connection."""

import os
import socket
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import msgspec

from so101d.core.errors import Error, InputError, error_with
from so101d.core.launch import Config
from so101d.core.messages import Tick
from so101d.core.requests import Request
from so101d.ipc.channel import Channel

MAX_CALL_BYTES = 256 * 1024
_MAX_DESCRIPTORS = 32
_PROMPT_SECONDS = 10.0


class Answer(msgspec.Struct):
    result: Any = None
    error: str | None = None
    exit_status: int = 1


def call(address: str, request: Request, connection: socket.socket | None = None) -> Any:
    """Waits until the request has taken effect, which for a policy includes loading it.

    Another thread can withdraw the request by shutting down `connection`, which is a new socket.
    """
    connection, result, _ = _exchange(address, request, connection)
    connection.close()
    return result


def attach(address: str, caller: int) -> socket.socket:
    """Tells the daemon of a script, for as long as this is open. It becomes readable at the daemon's end."""
    return _exchange(address, Request("attach", caller=caller))[0]


class Subscription:
    """Every tick from now on, and the cameras' rings. Ticks are dropped for a reader that is far behind.

    `connection` becomes readable when the daemon has ended.
    """

    def __init__(self, address: str) -> None:
        self.connection, result, descriptors = _exchange(address, Request("subscribe"))
        self.config = msgspec.convert(result, Config)
        self._end = socket.socket(fileno=descriptors[0])
        self.ticks: Channel[Tick] = Channel(self._end, Tick)
        self.rings = dict(zip(self.config.settings.cameras, descriptors[1:], strict=True))

    def close(self) -> None:
        self.connection.close()
        self._end.close()
        for ring in self.rings.values():
            os.close(ring)


def _exchange(
    address: str, request: Request, connection: socket.socket | None = None
) -> tuple[socket.socket, Any, Sequence[int]]:
    connection = connection or socket.socket(socket.AF_UNIX)
    try:
        answer, descriptors = _converse(connection, address, request)
        if answer.error is not None:
            raise error_with(answer.error, answer.exit_status)
    except BaseException:
        connection.close()
        raise
    return connection, answer.result, descriptors


def _plain_number(value: object) -> float:
    """NumPy's numbers, without importing NumPy."""
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    raise InputError(f"A command cannot hold a {type(value).__name__}. Give text or a number.")


def _converse(connection: socket.socket, address: str, request: Request) -> tuple[Answer, Sequence[int]]:
    try:
        line = msgspec.json.encode(request, enc_hook=_plain_number) + b"\n"
    except UnicodeEncodeError:
        raise InputError("The command holds text that is not valid UTF-8. Type it again.") from None
    if len(line) > MAX_CALL_BYTES:
        raise InputError(f"The command is over {MAX_CALL_BYTES // 1024} KiB. Shorten it.")
    try:
        connection.settimeout(_PROMPT_SECONDS)
        connection.connect(address)
        connection.sendall(line)
        if request.command not in ("status", "subscribe", "hold"):
            connection.settimeout(None)
        received, descriptors, _, _ = socket.recv_fds(connection, 65536, _MAX_DESCRIPTORS)
        while not received.endswith(b"\n"):
            if not (more := connection.recv(65536)):
                raise ConnectionResetError
            received += more
    except TimeoutError:
        raise Error(f"The daemon has not answered in {_PROMPT_SECONDS:g} s. Check its log.") from None
    except OSError:
        raise Error("The daemon has ended, or cannot be reached. Check its log.") from None
    return msgspec.json.decode(received, type=Answer), descriptors
