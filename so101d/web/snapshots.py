"""What many clients ask for at once, such as a camera's JPEG, is made once for all of them."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

import cv2
import numpy as np

from so101d.ipc.ring import Ring

Result = TypeVar("Result")
_LONGEST_SIDE = 960
_QUALITY = 75
STALE_SECONDS = 2.0


class Shared(Generic[Result]):
    """Blocking work that runs only when asked for, at most once in `interval`, in a thread of its own."""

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


class Pictures:
    def __init__(self, ring: int) -> None:
        cv2.setNumThreads(1)
        self._ring = Ring(ring)
        self._number, self._jpeg = 0, b""

    def newest(self) -> bytes:
        """Empty while the camera delivers nothing, since an old picture would pass for a live one."""
        frame = self._ring.newest()
        if frame is None or time.monotonic() - frame.captured > STALE_SECONDS:
            return b""
        if frame.number != self._number and (copied := self._ring.copy(frame.number)):
            self._number, self._jpeg = frame.number, _encode(*copied)
        return self._jpeg


def _encode(pixels: bytearray, width: int, height: int) -> bytes:
    image = cv2.cvtColor(np.frombuffer(pixels, np.uint8).reshape(height, width, 3), cv2.COLOR_RGB2BGR)
    if (scale := _LONGEST_SIDE / max(width, height)) < 1:
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1].tobytes()
