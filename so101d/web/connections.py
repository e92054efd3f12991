"""Bounds on connections. uvicorn's own limit refuses the newcomer, who may be bringing a stop."""

import asyncio
from collections import OrderedDict
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

MAX_CONNECTIONS = 128
# Well under the cap, so that a newcomer is heard before a burst behind it can push it out.
BACKLOG = 64
MAX_ASK_BYTES = 1024
_MAX_UNSENT_BYTES = 1024 * 1024

# The one that has been silent for longest comes first.
_open: OrderedDict[asyncio.Transport, None] = OrderedDict()


class _Bounded(asyncio.Protocol):
    transport: asyncio.Transport

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        _open[transport] = None
        if len(_open) > MAX_CONNECTIONS:
            _open.popitem(last=False)[0].abort()

    def data_received(self, data: bytes) -> None:
        if self.transport.get_write_buffer_size() > _MAX_UNSENT_BYTES:
            self.transport.abort()
        else:
            _open.move_to_end(self.transport)
            super().data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        _open.pop(self.transport, None)
        super().connection_lost(exc)


class HttpConnection(_Bounded, H11Protocol):
    pass


class StreamConnection(_Bounded, WebSocketsSansIOProtocol):
    _greeted = False

    def data_received(self, data: bytes) -> None:
        # Each tiny message of a flood would be queued as a far larger object.
        if self._greeted and len(data) > MAX_ASK_BYTES:
            self.transport.abort()
        else:
            self._greeted = True
            super().data_received(data)
