"""A camera's newest frame, as a JPEG."""

import time

import cv2
import numpy as np

from so101d.ipc.ring import Ring

_LONGEST_SIDE = 960
_QUALITY = 75
STALE_SECONDS = 2.0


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
