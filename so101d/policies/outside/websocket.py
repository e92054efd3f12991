"""One websocket to a policy server, on which nothing waits past a deadline."""

import asyncio
import base64
import contextlib
import functools
import logging
import os
import threading
import time
from collections.abc import Coroutine, Iterator
from typing import TypeVar
from urllib.parse import SplitResult, unquote, unquote_plus, urlsplit

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.frames import CloseCode

from so101d.core.addresses import without_secrets
from so101d.core.errors import Error, InputError
from so101d.policies.outside.protocol import API_KEY_VARIABLE, MIB, api_key, is_loopback, library_log

T = TypeVar("T")
_CLOSE_S = 0.1

log = logging.getLogger(__name__)


class ServerError(Error):
    """The server sent text, which is how the protocol reports a failed call."""


class ServerLink:
    """`name` is the address without the password or query that it may hold, and so is safe to show."""

    def __init__(self, url: str, max_reply_mib: int) -> None:
        try:
            parts = urlsplit(url)
            if not parts.hostname or parts.port == 0 or "@" in parts.path:
                raise ValueError
        except ValueError:
            raise InputError(
                "The policy server's address is wrong. Write ws://HOST:PORT. In a password or a path, "
                "write # as %23, / as %2F, ? as %3F and @ as %40."
            ) from None
        self.name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        self._url, self._max_reply_mib = url, max_reply_mib
        self._is_local = is_loopback(parts.hostname)
        self._key = api_key()
        self._secrets = sorted({*_secrets_in(parts), self._key or ""} - {""}, key=len, reverse=True)
        if self._key and parts.scheme == "ws" and not self._is_local:
            log.warning("The API key travels unencrypted to %s. Prefer wss:// or an SSH tunnel.", self.name)
        self._connection: ClientConnection | None = None

    @property
    def is_open(self) -> bool:
        """A forked child inherits the connection, but not the thread that tends it."""
        return self._connection is not None and self._connection.loop is _loop()

    def open(self, deadline: float) -> bytes:
        """Connects, and returns the metadata with which the server opens."""
        with self._explained():
            return _finish(self._open(), deadline)

    def exchange(self, request: bytes, deadline: float) -> bytes:
        with self._explained():
            return _finish(self._exchange(request), deadline)

    def close(self) -> None:
        connection = self._connection if self.is_open else None
        self._connection = None
        if connection:
            with contextlib.suppress(TimeoutError):
                _finish(connection.close(), time.monotonic() + _CLOSE_S)
            _loop().call_soon_threadsafe(connection.transport.abort)

    async def _open(self) -> bytes:
        self._connection = await connect(
            self._url,
            additional_headers={"Authorization": f"Api-Key {self._key}"} if self._key else None,
            compression=None,
            proxy=None if self._is_local else True,
            open_timeout=None,
            close_timeout=_CLOSE_S,
            # openpi's server answers no ping while it computes.
            ping_interval=None,
            max_size=self._max_reply_mib * MIB,
            max_queue=1,
            logger=library_log,
        )
        return await self._receive(self._connection)

    async def _exchange(self, request: bytes) -> bytes:
        assert self._connection
        await self._connection.send(request)
        return await self._receive(self._connection)

    async def _receive(self, connection: ClientConnection) -> bytes:
        reply = await connection.recv()
        if isinstance(reply, bytes):
            return reply
        last_line = reply.strip().rpartition("\n")[2]
        raise ServerError(f"The policy server {self.name} failed: {self.safe(last_line)}")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, WebSocketException) as error:
            raise Error(f"The policy server {self.name} {self._cause(error)}") from None

    def _cause(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return "did not answer in time. Check it, or raise the option timeout_s or start_timeout_s."
        if isinstance(error, InvalidStatus) and error.response.status_code in (401, 403):
            return f"denied access (HTTP {error.response.status_code}). Put its key in {API_KEY_VARIABLE}."
        if isinstance(error, ConnectionClosed):
            if error.sent and error.sent.code == CloseCode.MESSAGE_TOO_BIG and not error.rcvd_then_sent:
                return f"sent over {self._max_reply_mib} MiB. If that is right, raise max_reply_mib."
            return f"closed the connection ({self.safe(str(error))}). Check its log."
        if isinstance(error, ConnectionResetError) and self.name.startswith("wss:"):
            return "disconnected before it answered. If it has no TLS, write ws:// for wss://."
        reason = "connection refused" if isinstance(error, ConnectionRefusedError) else self.safe(str(error))
        return f"cannot be reached: {reason}. Check that it runs, and the address."

    def safe(self, text: str) -> str:
        """A server's words, without our secrets or anything that would steer a terminal."""
        text = without_secrets(text[:10_000].replace(self._url, self.name))
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return "".join(filter(str.isprintable, text[:300]))


def _secrets_in(url: SplitResult) -> set[str]:
    """In each form in which a server may repeat them. Hiding a very short one would only garble the text."""
    written = {url.password or "", url.query, *(pair.split("=", 1)[-1] for pair in url.query.split("&"))}
    forms = {form for each in written for form in (each, unquote(each), unquote_plus(each))}
    if url.password:
        forms.add(base64.b64encode(unquote(f"{url.username}:{url.password}").encode()).decode())
    return {form for form in forms if len(form) > 3}


def _finish(work: Coroutine[None, None, T], deadline: float) -> T:
    limited = asyncio.wait_for(work, deadline - time.monotonic())
    return asyncio.run_coroutine_threadsafe(limited, _loop()).result()


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    """The one thread that touches the sockets. It also answers a server's pings between calls.

    websockets' blocking client reads and writes from two threads, which now and then breaks a TLS session.
    """
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="policy link", daemon=True).start()
    return loop


os.register_at_fork(after_in_child=_loop.cache_clear)
