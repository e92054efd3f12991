"""What every request passes first: its Host, its Origin, its token and its size."""

import hmac
import re
from collections.abc import Iterable
from urllib.parse import unquote

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 16 * 1024
TOO_LARGE = f"The body is over {MAX_BODY_BYTES // 1024} KiB. Shorten it."
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d{1,5})?")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# The page holds no secret, and has to load before it can ask for the token.
_PAGE = re.compile(r"/|/episodes|/static/(episodes/)?[\w.-]+")
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


def refusal(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status, {"www-authenticate": "Bearer"} if status == 401 else None)


class Guard:
    def __init__(self, app: ASGIApp, hosts: Iterable[str], token: str | None) -> None:
        self._app, self._token = app, token
        self._hosts = {*_LOOPBACK, *(host.lower() for host in hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._objection(scope) or self._app)(scope, receive, send_with_headers)

    def _objection(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        named = _HOST.fullmatch(host)
        # A foreign name that resolves to this machine would make a foreign page's Origin look like ours.
        if not named or (named[1] or named[2]) not in (*self._hosts, scope["server"][0]):
            return refusal(
                403, "This Host is not known. Use the machine's address, or add it to `web.hosts`."
            )
        if any(
            each.lower() not in (f"http://{host}", f"https://{host}") for each in headers.getlist("origin")
        ):
            return refusal(403, "Requests from another Origin are refused. Use the dashboard's own page.")
        if self._token and not _PAGE.fullmatch(scope["path"]):
            offered = _offered_token(headers, scope.get("subprotocols", ()))
            if not hmac.compare_digest(offered.encode(), self._token.encode()):
                return refusal(401, "The token is missing or wrong. Send `Authorization: Bearer TOKEN`.")
        if scope["type"] == "http" and int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return refusal(413, TOO_LARGE)
        return None


def _offered_token(headers: Headers, subprotocols: Iterable[str]) -> str:
    # A browser cannot set a WebSocket's headers, and a URL ends up in logs.
    for protocol in subprotocols:
        if protocol.startswith("bearer."):
            return unquote(protocol.removeprefix("bearer."))
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""
