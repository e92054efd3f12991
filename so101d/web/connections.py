"""What lies below the routes: bounds on connections, and the time at which a request arrived."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

MAX_CONNECTIONS = 128
# Well under the cap, so that a newcomer is heard before a burst behind it can push it out.
BACKLOG = 64
MAX_ASK_BYTES = 1024
_MAX_UNSENT_BYTES = 1024 * 1024

# The one that has been silent for longest comes first.
_open: OrderedDict[asyncio.Transport, None] = OrderedDict()
_STALL_SECONDS = 0.25
# A waiting request takes several turns of the event loop to reach its handler, however slow they are.
_TURNS = 8
_TURN_SECONDS = _STALL_SECONDS / _TURNS


class _Bounded(asyncio.Protocol):
    """uvicorn's own limit refuses the newcomer, who may be bringing a stop."""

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


def bounded_server(app: ASGIApp, streams: bool) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http=HttpConnection,
        ws=StreamConnection if streams else "none",
        ws_max_size=MAX_ASK_BYTES,
        ws_per_message_deflate=False,
        backlog=BACKLOG,
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=1,
    )
    return uvicorn.Server(config)


class Arrivals:
    """When a request may have arrived. What waits through a stall of this process is handled in any order."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._awake_at = self._caught_up_at = clock()
        self._turns_behind = 0

    async def count_turns(self) -> None:
        while True:
            self.turn()
            await asyncio.sleep(_TURN_SECONDS)

    def turn(self) -> None:
        self._wake()
        self._turns_behind = max(self._turns_behind - 1, 0)

    async def earliest(self) -> float:
        """For the request in hand. After a stall, it first lets in a stop that has waited with it."""
        self._wake()
        earliest = self._caught_up_at
        for _ in range(self._turns_behind):
            await asyncio.sleep(_TURN_SECONDS)
        return earliest

    def _wake(self) -> None:
        before, self._awake_at = self._awake_at, self._clock()
        if self._awake_at - before > _STALL_SECONDS:
            self._turns_behind = _TURNS
        elif not self._turns_behind:
            self._caught_up_at = self._awake_at
