"""One piece of blocking work, done once for all who are waiting for it."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

Result = TypeVar("Result")


class Shared(Generic[Result]):
    """It runs only when asked for, at most once in `interval`, and in a thread of its own."""

    def __init__(self, work: Callable[[], Result], interval: float = 0.0) -> None:
        self._work, self._interval = work, interval
        self._thread = ThreadPoolExecutor(1)
        self._turn = asyncio.Lock()
        self._next: asyncio.Task[Result] | None = None
        self._began = -interval

    async def fresh(self) -> Result:
        """The result of a run that begins after this call."""
        self._next = self._next or asyncio.create_task(self._run())
        return await asyncio.shield(self._next)

    async def _run(self) -> Result:
        async with self._turn:
            await asyncio.sleep(self._began + self._interval - time.monotonic())
            self._next, self._began = None, time.monotonic()
            return await asyncio.wrap_future(self._thread.submit(self._work))
