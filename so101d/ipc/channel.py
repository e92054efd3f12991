"""Typed messages between processes: whole, bounded, and never blocking their sender.

A channel is a pair of datagram sockets. The main process keeps both ends open, so a replaced
process takes over the same end, and nobody ever sees half a message.
"""

import select
import socket
import time
from typing import Any, Generic, TypeVar

import msgspec

MAX_MESSAGE_BYTES = 128 * 1024
_BUFFER_BYTES = 1024 * 1024
_MAX_BATCH = 2000

Incoming = TypeVar("Incoming")


def socket_pair() -> tuple[socket.socket, socket.socket]:
    ends = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
    for end in ends:
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
    return ends


class Channel(Generic[Incoming]):
    def __init__(self, end: socket.socket | int, incoming: Any) -> None:
        """`end` is a socket or an inherited descriptor, and `incoming` the type of what arrives."""
        self._socket = socket.socket(fileno=end) if isinstance(end, int) else end
        self._socket.setblocking(False)
        self._decoder = msgspec.msgpack.Decoder(incoming)
        self._buffer = memoryview(bytearray(MAX_MESSAGE_BYTES))

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def send(self, message: msgspec.Struct | msgspec.Raw) -> bool:
        """False if the message was dropped, because the reader is far behind or gone."""
        try:
            self._socket.send(msgspec.msgpack.encode(message))
        except OSError:
            return False
        return True

    def wait(self, until: float) -> bool:
        """Whether something has arrived by that time on the monotonic clock."""
        return (left := until - time.monotonic()) > 0 and bool(select.select([self], [], [], left)[0])

    def receive(self) -> list[Incoming]:
        """What has arrived, oldest first, without waiting."""
        messages = []
        for _ in range(_MAX_BATCH):
            try:
                size = self._socket.recv_into(self._buffer)
                messages.append(self._decoder.decode(self._buffer[:size]))
            except OSError:
                break
            except msgspec.DecodeError:
                # A policy's process runs foreign code, and must not be able to end its reader.
                continue
        return messages
