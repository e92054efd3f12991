"""One camera through OpenCV: a device, an index, a stream in a named pipe, or a looped video file."""

import sys
import time
from pathlib import Path
from typing import cast

import cv2

from so101d.cameras.controls import fix_controls, unavailable_controls
from so101d.core.errors import Error
from so101d.core.policy import Image
from so101d.core.settings import CameraSettings

_DEFAULT_SIZE = (640, 480)
_RETRIES = 3


class CameraError(Error):
    pass


class Capture:
    """`fps` is the rate to expect, `fourcc` the claimed encoding, and `ignored` a warning about settings."""

    slow_advice = "Add light, as auto-exposure slows a camera, or move it off a USB hub that it shares."

    def __init__(self, camera: CameraSettings) -> None:
        self._source = source = camera.source
        if isinstance(source, str) and not Path(source).exists():
            raise CameraError(f"{source} does not exist. Check the cable, or the camera's `source`.")
        self._is_device = isinstance(source, int) or Path(source).is_char_device()
        self._is_file = isinstance(source, str) and Path(source).is_file()
        if self._is_device:
            # Left to choose, OpenCV may take FFmpeg for a device's path, and ignore every setting.
            self._video = cv2.VideoCapture(source, cv2.CAP_V4L2 if sys.platform == "linux" else cv2.CAP_ANY)
        else:
            self._video = cv2.VideoCapture(source, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
        if not self._video.isOpened():
            permission = (
                "the `video` group"
                if sys.platform == "linux"
                else "your terminal's permission in System Settings > Privacy & Security > Camera"
            )
            raise CameraError(
                f"{source} does not open as a camera or video. Check that no other program has it, and that "
                f"you may read it ({permission})."
            )
        self.fps = (self._video.get(cv2.CAP_PROP_FPS) if self._is_file else 0) or camera.fps
        if self._is_device:
            self._request(camera)
        self.ignored = fix_controls(self._video, camera) if self._is_device else unavailable_controls(camera)
        code = int(self._video.get(cv2.CAP_PROP_FOURCC)) & 0xFFFFFFFF
        self.fourcc = code.to_bytes(4, "little").decode("ascii", "replace").strip("\0")
        self._due = time.monotonic()

    def read(self) -> tuple[Image, float]:
        """Waits for the next frame. Gives it in RGB, with its capture time on the monotonic clock."""
        delivered, frame = self._video.read()
        # One corrupt frame is no reason to open a device again, which can take a second.
        for _ in range(_RETRIES if self._is_device else 0):
            if not delivered:
                delivered, frame = self._video.read()
        if self._is_file:
            if not delivered:
                self._video.set(cv2.CAP_PROP_POS_FRAMES, 0)
                delivered, frame = self._video.read()
            self._due = max(self._due + 1 / self.fps, time.monotonic())
            time.sleep(max(self._due - time.monotonic(), 0))
        if not delivered:
            raise CameraError(
                f"{self._source} delivers no frames. Check its cable; cameras that work alone but not "
                "together share a USB hub, and need separate ports."
            )
        now = time.monotonic()
        stamp = self._video.get(cv2.CAP_PROP_POS_MSEC) / 1000 if self._is_device else now
        # V4L2 stamps frames on our clock. Other drivers use other clocks.
        captured = stamp if now - 1 < stamp <= now else now
        return cast(Image, cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)), captured

    def close(self) -> None:
        self._video.release()

    def _request(self, camera: CameraSettings) -> None:
        """The order matters, and the driver's answers do not: only the frames tell what it does."""
        # Two uncompressed streams do not fit on one USB 2 link.
        self._video.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
        # As in LeRobot, the configured size is that of the rotated picture.
        width, height = (
            (camera.height, camera.width) if camera.rotation % 180 else (camera.width, camera.height)
        )
        self._video.set(cv2.CAP_PROP_FRAME_WIDTH, width or _DEFAULT_SIZE[0])
        self._video.set(cv2.CAP_PROP_FRAME_HEIGHT, height or _DEFAULT_SIZE[1])
        self._video.set(cv2.CAP_PROP_FPS, camera.fps)
