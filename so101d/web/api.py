"""The routes. docs/reference/http-api.md describes them; within /api/v1, keys are added and never change."""

import asyncio
import math
import socket
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Annotated, Any, TypeVar
from urllib.parse import quote

import msgspec
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from so101d.core import requests
from so101d.core.errors import Error, InputError
from so101d.core.jog_input import Buttons
from so101d.core.validation import in_words
from so101d.ipc.calls import Subscription, call
from so101d.ipc.commands import ALIASES, COMMANDS, MOTIONS
from so101d.web.assets import STATIC, file_routes
from so101d.web.choices import NotAllowedError, name_of, request_for
from so101d.web.connections import Arrivals
from so101d.web.episodes.routes import episode_routes
from so101d.web.fits import Fits, FitWish
from so101d.web.guard import MAX_BODY_BYTES, TOO_LARGE, refusal
from so101d.web.live import Recent, describe_rig
from so101d.web.metrics import Metrics
from so101d.web.snapshots import Pictures, Shared

MAX_STREAMS = 64
MAX_COMMANDS = 8
_PATIENCE_SECONDS = 10.0
_INTERVAL = 1 / 15
_SUBPROTOCOL = "so101d.v1"
# The code with which a stream is closed when the daemon ends. The reason is how it leaves the arm.
_ENDED = 4000
_Body = TypeVar("_Body")
_Stamp = Annotated[float, msgspec.Meta(ge=0)]


class Api:
    def __init__(self, daemon: str, feed: Subscription, arrivals: Arrivals) -> None:
        self._daemon, self._feed, self._arrivals = daemon, feed, arrivals
        self._recent, self._metrics = Recent(feed.config), Metrics(feed.config, self._status)
        self._cameras = {name: Shared(Pictures(ring).newest, _INTERVAL) for name, ring in feed.rings.items()}
        self._live = Shared(self._state, _INTERVAL)
        self._statuses = Shared(self._status)
        self._stop = Shared(lambda: call(daemon, requests.Request("hold")))
        self._callers = ThreadPoolExecutor(MAX_COMMANDS)
        self._jogger = ThreadPoolExecutor(1)
        self._streams: set[WebSocket] = set()
        self._commands = 0
        self.fits = Fits(feed.config.settings.web)
        routes = [
            *file_routes(STATIC, "/static", "/"),
            *episode_routes(feed.config.settings.web),
            _view("/api/v1/status", Shared(lambda: msgspec.json.encode(self._status()), _INTERVAL)),
            _view("/api/v1/rig", Shared(lambda: msgspec.json.encode(describe_rig(feed.config)), _INTERVAL)),
            _view("/api/v1/observation", Shared(self._observation)),
            _view("/metrics", Shared(self._metrics.text, _INTERVAL), CONTENT_TYPE_PLAIN_0_0_4),
            Route("/api/v1/commands/{name}", self._command, methods=["POST"]),
            Route("/api/v1/jog", self._jog, methods=["POST"]),
            Route("/api/v1/fit", self._fit, methods=["GET", "POST", "DELETE"]),
            Route("/api/v1/cameras/{name}", self._picture),
            WebSocketRoute("/api/v1/cameras/{name}", self._camera_stream),
            WebSocketRoute("/api/v1/live", self._state_stream),
        ]
        self.app = Starlette(routes=routes, exception_handlers={HTTPException: _refuse})

    def take_ticks(self) -> None:
        for tick in self._feed.ticks.receive():
            self._recent.add(tick)
            self._metrics.add(tick)

    async def bid_farewell(self, posture: str) -> None:
        await asyncio.gather(*(each.close(_ENDED, posture) for each in self._streams), return_exceptions=True)

    def _status(self) -> dict[str, Any]:
        status: dict[str, Any] = call(self._daemon, requests.Request("status"))
        if policy := status["policy"]:
            policy["name"] = name_of(policy["spec"], self._feed.config.settings.web)
        return status

    def _observation(self) -> bytes:
        status = self._status()
        state = [joint["position"] for joint in status["joints"].values()]
        if None in state:
            raise Error("The arm's position is not known. Check its cable and power.")
        images = {
            name: f"/api/v1/cameras/{quote(name)}" for name, each in status["cameras"].items() if each["live"]
        }
        facts = {"joints": list(status["joints"]), "units": status["units"], "stamp": status["stamp"]}
        return msgspec.json.encode({"state": state, "images": images, **facts})

    def _state(self) -> str:
        return msgspec.json.encode(
            {
                "status": self._status(),
                "recent": self._recent.describe(time.monotonic()),
                "fit": self.fits.describe(),
            }
        ).decode()

    async def _command(self, request: Request) -> Response:
        name = ALIASES.get(request.path_params["name"], request.path_params["name"])
        with _as_http():
            if name == "hold":
                await self._stop.fresh()
            elif name in COMMANDS:
                await self._pass_on(name, request)
            else:
                raise HTTPException(404, f"There is no such command. There are: {', '.join(COMMANDS)}.")
        return JSONResponse({})

    async def _pass_on(self, name: str, request: Request) -> None:
        asked_at = min(await self._arrivals.earliest(), _stamp(request))
        wanted = request_for(name, await _body(request), self._feed.config.settings.web, asked_at)
        if seen := {key: text for key, text in request.query_params.items() if key in ("phase", "episode")}:
            recording = (await self._statuses.fresh())["recording"]
            if not recording or any(str(recording[key]) != text for key, text in seen.items()):
                raise Error(f"The recording had already moved on, so `{name}` was not done.")
        if self._commands >= MAX_COMMANDS:
            raise HTTPException(429, f"{MAX_COMMANDS} commands are under way. Wait for them, or send `hold`.")
        self._commands += 1
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                done = asyncio.wrap_future(self._callers.submit(call, self._daemon, wanted, connection))
                # A move ends when its caller has gone.
                while name in MOTIONS and not (await asyncio.wait([done], timeout=_INTERVAL))[0]:
                    if await request.is_disconnected():
                        with suppress(OSError):
                            connection.shutdown(socket.SHUT_RDWR)
                await done
        finally:
            self._commands -= 1

    async def _jog(self, request: Request) -> Response:
        with _as_http():
            seen_at = min(await self._arrivals.earliest(), _stamp(request))
            wanted = requests.Request("buttons", seen_at, _decoded(await _body(request), Buttons))
            obstacle = await asyncio.wrap_future(self._jogger.submit(call, self._daemon, wanted))
        return JSONResponse({"obstacle": obstacle})

    async def _fit(self, request: Request) -> Response:
        with _as_http():
            if request.method == "POST":
                self.fits.start(_decoded(await _body(request), FitWish), await self._statuses.fresh())
            elif request.method == "DELETE":
                self.fits.cancel()
        return JSONResponse({"fit": self.fits.describe()})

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
        if len(self._streams) >= MAX_STREAMS:
            raise HTTPException(503, f"{MAX_STREAMS} streams are open already. Close one.")
        self._streams.add(socket)
        try:
            with suppress(WebSocketDisconnect, OSError, Error):
                await socket.accept(_SUBPROTOCOL if _SUBPROTOCOL in socket.scope["subprotocols"] else None)
                while True:
                    async with asyncio.timeout(_PATIENCE_SECONDS):
                        await socket.send({"type": "websocket.send", kind: await source.fresh()})
                        if (await socket.receive())["type"] == "websocket.disconnect":
                            return
        finally:
            self._streams.remove(socket)


def _view(path: str, source: Shared[bytes], media_type: str = "application/json") -> Route:
    async def answer(_: Request) -> Response:
        with _as_http(503):
            return Response(await source.fresh(), media_type=media_type)

    return Route(path, answer)


def _stamp(request: Request) -> float:
    """Of the status that the sender had seen. Only so can a command that the network held up be dated."""
    try:
        return msgspec.convert(request.query_params.get("stamp", math.inf), _Stamp, strict=False)
    except msgspec.ValidationError:
        raise InputError("`stamp` must be the number that a status gave.") from None


def _decoded(body: bytes, kind: type[_Body]) -> _Body:
    try:
        return msgspec.json.decode(body.strip() or b"{}", type=kind)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{in_words(error, 'The body', kind)}.") from None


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
