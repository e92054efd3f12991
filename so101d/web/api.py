"""The routes. docs/dashboard.md describes them; within /api/v1, keys are added and never change."""

import asyncio
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from so101d.core.errors import Error, InputError
from so101d.core.state import Verb
from so101d.ipc.calling import Subscription, call
from so101d.web.choices import COMMANDS, NotAllowedError, request_for
from so101d.web.guard import MAX_BODY_BYTES, TOO_LARGE, refusal
from so101d.web.live import Recent, describe_rig
from so101d.web.metrics import Metrics
from so101d.web.pictures import Pictures
from so101d.web.sharing import Shared
from so101d.web.stops import Stops

MAX_STREAMS = 64
MAX_COMMANDS = 8
_PATIENCE_SECONDS = 10.0
_INTERVAL = 1 / 15
_SUBPROTOCOL = "so101d.v1"
_SECRETS_OF_URL = re.compile(r"(?<=://)[^/]*@|\?.*", re.DOTALL)
_MEDIA = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


class Api:
    def __init__(self, daemon: str, feed: Subscription, stops: Stops) -> None:
        self._daemon, self._feed, self._stops = daemon, feed, stops
        self._recent, self._metrics = Recent(feed.config), Metrics(feed.config, self._status)
        self._cameras = {name: Shared(Pictures(ring).newest, _INTERVAL) for name, ring in feed.rings.items()}
        self._live = Shared(self._state, _INTERVAL)
        self._stop = Shared(lambda: call(daemon, "hold"))
        self._callers = ThreadPoolExecutor(MAX_COMMANDS)
        self._streams = self._commands = 0
        routes = [
            *_page(),
            _view("/api/v1/status", Shared(lambda: msgspec.json.encode(self._status()), _INTERVAL)),
            _view("/api/v1/rig", Shared(lambda: msgspec.json.encode(describe_rig(feed.config)), _INTERVAL)),
            _view("/metrics", Shared(self._metrics.text, _INTERVAL), CONTENT_TYPE_PLAIN_0_0_4),
            Route("/api/v1/commands/{name}", self._command, methods=["POST"]),
            Route("/api/v1/cameras/{name}", self._picture),
            WebSocketRoute("/api/v1/cameras/{name}", self._camera_stream),
            WebSocketRoute("/api/v1/live", self._state_stream),
        ]
        self.app = Starlette(routes=routes, exception_handlers={HTTPException: _refuse})

    def take_ticks(self) -> None:
        for tick in self._feed.ticks.receive():
            if any(each.verb == Verb.HOLD for each in tick.inputs.commands):
                self._stops.note_tick()
            self._recent.add(tick)
            self._metrics.add(tick)

    def _status(self) -> dict[str, Any]:
        status: dict[str, Any] = call(self._daemon, "status")
        if policy := status["policy"]:
            allowed = self._feed.config.settings.web.policies
            policy["name"] = next((name for name, spec in allowed.items() if spec == policy["spec"]), None)
            policy["spec"] = _SECRETS_OF_URL.sub("", policy["spec"])
        return status

    def _state(self) -> str:
        return msgspec.json.encode({"status": self._status(), "recent": self._recent.describe()}).decode()

    async def _command(self, request: Request) -> Response:
        name = request.path_params["name"]
        with _as_http():
            if name in ("hold", "stop"):
                self._stops.note_request()
                await self._stop.fresh()
            elif name in COMMANDS:
                await self._pass_on(name, request)
            else:
                raise HTTPException(404, f"There is no such command. There are: {', '.join(COMMANDS)}.")
        return JSONResponse({})

    async def _pass_on(self, name: str, request: Request) -> None:
        arrived = await self._stops.arrival()
        wanted = request_for(name, await _body(request), self._feed.config.settings.web)
        if self._stops.came_since(arrived):
            raise Error("A stop came while this command was still arriving. Send it again.")
        if self._commands >= MAX_COMMANDS:
            raise HTTPException(429, f"{MAX_COMMANDS} commands are under way. Wait for them, or send `hold`.")
        self._commands += 1
        try:
            await asyncio.wrap_future(self._callers.submit(call, self._daemon, wanted))
        finally:
            self._commands -= 1

    def _camera(self, connection: HTTPConnection) -> Shared[bytes]:
        if (camera := self._cameras.get(connection.path_params["name"])) is None:
            raise HTTPException(
                404, f"There is no such camera. There are: {', '.join(self._cameras) or 'none'}."
            )
        return camera

    async def _picture(self, request: Request) -> Response:
        if not (jpeg := await self._camera(request).fresh()):
            raise HTTPException(503, "The camera delivers no frames. Check its cable.")
        return Response(jpeg, media_type="image/jpeg")

    async def _camera_stream(self, socket: WebSocket) -> None:
        await self._stream(socket, self._camera(socket), "bytes")

    async def _state_stream(self, socket: WebSocket) -> None:
        await self._stream(socket, self._live, "text")

    async def _stream(self, socket: WebSocket, source: Shared[Any], kind: str) -> None:
        """Each message after the first is asked for, so not even the kernel can queue up old ones."""
        if self._streams >= MAX_STREAMS:
            raise HTTPException(503, f"{MAX_STREAMS} streams are open already. Close one.")
        self._streams += 1
        try:
            with suppress(WebSocketDisconnect, OSError, Error):
                await socket.accept(_SUBPROTOCOL if _SUBPROTOCOL in socket.scope["subprotocols"] else None)
                while True:
                    async with asyncio.timeout(_PATIENCE_SECONDS):
                        await socket.send({"type": "websocket.send", kind: await source.fresh()})
                        if (await socket.receive())["type"] == "websocket.disconnect":
                            return
        finally:
            self._streams -= 1


def _page() -> Iterator[Route]:
    """From memory, so that no request ever names a file."""

    def route(path: str, file: Path) -> Route:
        content = file.read_bytes()

        async def answer(_: Request) -> Response:
            return Response(content, media_type=_MEDIA[file.suffix])

        return Route(path, answer)

    for file in (Path(__file__).parent / "static").iterdir():
        if file.suffix in _MEDIA:
            yield route("/" if file.name == "index.html" else f"/static/{file.name}", file)


def _view(path: str, source: Shared[bytes], media_type: str = "application/json") -> Route:
    async def answer(_: Request) -> Response:
        with _as_http(503):
            return Response(await source.fresh(), media_type=media_type)

    return Route(path, answer)


async def _body(request: Request) -> bytes:
    body = b""
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            async for piece in request.stream():
                if len(body := body + piece) > MAX_BODY_BYTES:
                    raise HTTPException(413, TOO_LARGE)
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"The body did not arrive in {_PATIENCE_SECONDS:g} s.") from None
    return body


@contextmanager
def _as_http(failed: int = 409) -> Iterator[None]:
    try:
        yield
    except Error as error:
        status = (
            403 if isinstance(error, NotAllowedError) else 400 if isinstance(error, InputError) else failed
        )
        raise HTTPException(status, str(error)) from None


async def _refuse(_: HTTPConnection, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return refusal(error.status_code, error.detail)
