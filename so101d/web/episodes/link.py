"""The web process's end of the worker, which runs only while it is used."""

import asyncio
import subprocess
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection, Pipe

import msgspec
from starlette.exceptions import HTTPException

from so101d.ipc.child import kill, spawn
from so101d.web.episodes import jobs

# A browser opens six connections to a host, and STOP must find one of them free.
MAX_WAITING = 4
# On top of the web process's own.
_NICE = 5
_IDLE_SECONDS = 300
_HANG_SECONDS = 60
_WATCH_SECONDS = 0.1


class WorkerLink:
    def __init__(self) -> None:
        self._thread, self._waiting = ThreadPoolExecutor(1), 0
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._idle: asyncio.TimerHandle | None = None

    async def ask(self, order: Callable[[], jobs.Order], gone: Callable[[], Awaitable[bool]]) -> jobs.Answer:
        """`order` may touch the disk. A job that has not begun is forgotten once its client is `gone`."""
        if self._waiting >= MAX_WAITING:
            raise HTTPException(429, f"{MAX_WAITING} requests for episodes are under way. Try again soon.")
        self._waiting += 1
        try:
            submitted = self._thread.submit(lambda: self._exchange(order()))
            done = asyncio.wrap_future(submitted)
            while not (await asyncio.wait([done], timeout=_WATCH_SECONDS))[0]:
                if await gone() and submitted.cancel():
                    raise HTTPException(408, "The client has disconnected.")
            return await done
        finally:
            self._waiting -= 1
            if self._idle:
                self._idle.cancel()
            self._idle = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._thread.submit, self.close)

    def prepare(self, place: jobs.Place) -> None:
        """Has the dataset read while the page is still loading."""
        self._thread.submit(self._exchange, jobs.Order(place, jobs.Listing(quick=True)))

    def close(self) -> None:
        running, self._running = self._running, None
        if running:
            kill(running[0])

    def _connection(self) -> Connection:
        """Only in our one thread, since a child dies with the thread that made it."""
        if self._running is None or self._running[0].poll() is not None:
            ours, theirs = Pipe()
            with theirs:
                end = theirs.fileno()
                process = spawn(__package__, jobs.Launch(end), [end], _NICE, subprocess.DEVNULL)
            self._running = process, ours
        return self._running[1]

    def _exchange(self, order: jobs.Order) -> jobs.Answer:
        # An edit or a download takes as long as it takes.
        patience = _HANG_SECONDS if isinstance(order.job, jobs.Detail | jobs.Pictures) else None
        try:
            connection = self._connection()
            connection.send_bytes(msgspec.msgpack.encode(order))
            if not connection.poll(patience):
                raise TimeoutError
            return msgspec.msgpack.decode(connection.recv_bytes(), type=jobs.Answer)
        except (OSError, EOFError):
            self.close()
            raise HTTPException(
                503, "The process that reads datasets died or hung. Try again, or run `so101d dataset check`."
            ) from None
