"""One websocket to a policy server, on which nothing waits past a deadline."""

import contextlib
import logging
import socket
import threading
import time
from collections.abc import Iterator
from urllib.parse import urlsplit

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.frames import CloseCode
from websockets.sync.client import ClientConnection, connect

from so101d.core.errors import Error, InputError
from so101d.policies.outside.protocol import API_KEY_VARIABLE, MIB, api_key, is_loopback, library_log

log = logging.getLogger(__name__)


class ServerError(Error):
    """The server sent text, which is how the protocol reports a failed call."""


class Link:
    """`name` is the address without the password or query that it may hold, and so is safe to show."""

    def __init__(self, url: str, max_reply_mib: int) -> None:
        try:
            parts = urlsplit(url)
            if not parts.hostname or parts.port == 0:
                raise ValueError
        except ValueError:
            raise InputError("The policy server's address is wrong. Write ws://HOST:PORT.") from None
        self.name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        self._url, self._max_reply_mib = url, max_reply_mib
        self._is_local = is_loopback(parts.hostname)
        self._key = api_key()
        if self._key and parts.scheme == "ws" and not self._is_local:
            log.warning("The API key travels unencrypted to %s. Prefer wss:// or an SSH tunnel.", self.name)
        self._connection: ClientConnection | None = None
        self._closer = contextlib.ExitStack()

    @property
    def is_open(self) -> bool:
        return self._connection is not None

    def open(self, deadline: float) -> bytes:
        """Connects, and returns the metadata with which the server opens."""
        with self._explained():
            opening = connect(
                self._url,
                additional_headers={"Authorization": f"Api-Key {self._key}"} if self._key else None,
                compression=None,
                proxy=None if self._is_local else True,
                open_timeout=deadline - time.monotonic(),
                close_timeout=0.1,
                # openpi's server answers no ping while it computes.
                ping_interval=None,
                max_size=self._max_reply_mib * MIB,
                max_queue=1,
                logger=library_log,
            )
            self._connection = self._closer.enter_context(opening)
            return self._receive(self._connection, deadline)

    def exchange(self, request: bytes, deadline: float) -> bytes:
        connection = self._connection
        assert connection
        # Sending has no timeout of its own, and blocks when the server stops reading.
        watchdog = threading.Timer(deadline - time.monotonic(), _cut, [connection])
        watchdog.daemon = True
        watchdog.start()
        with self._explained():
            try:
                connection.send(request)
                return self._receive(connection, deadline)
            except ConnectionClosed:
                if time.monotonic() >= deadline:
                    raise TimeoutError from None
                raise
            finally:
                watchdog.cancel()

    def close(self) -> None:
        self._connection = None
        self._closer.close()

    def _receive(self, connection: ClientConnection, deadline: float) -> bytes:
        reply = connection.recv(deadline - time.monotonic())
        if isinstance(reply, bytes):
            return reply
        last_line = reply.strip().rpartition("\n")[2]
        raise ServerError(f"The policy server {self.name} failed: {self._safe(last_line)}")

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
            return f"refused us (HTTP {error.response.status_code}). Put its key in {API_KEY_VARIABLE}."
        if isinstance(error, ConnectionClosed):
            if error.sent and error.sent.code == CloseCode.MESSAGE_TOO_BIG and not error.rcvd_then_sent:
                return f"sent over {self._max_reply_mib} MiB. If that is right, raise max_reply_mib."
            return f"closed the connection ({self._safe(str(error))}). Check its log."
        return f"cannot be reached: {self._safe(str(error))}. Check that it runs, and the address."

    def _safe(self, text: str) -> str:
        """A server's words, without our secrets or anything that would steer a terminal."""
        text = text.replace(self._url, self.name)
        if self._key:
            text = text.replace(self._key, "***")
        return "".join(filter(str.isprintable, text[:300]))


def _cut(connection: ClientConnection) -> None:
    with contextlib.suppress(OSError):
        # A TLS socket's own method would drop the encryption under the sending thread.
        socket.socket.shutdown(connection.socket, socket.SHUT_RDWR)
