"""From a camera into its ring, for as long as the process lives."""

import logging
import time
from contextlib import closing
from typing import cast

import cv2

from so101d.cameras.capture import CameraError, Capture
from so101d.core.launch import CameraLaunch
from so101d.core.messages import Heartbeat, Note
from so101d.core.policy import Image
from so101d.ipc.channel import Channel
from so101d.ipc.ring import Ring

_RETRY_SECONDS = 0.2
_JUDGE_SECONDS = 3.0
_ACCEPTABLE_SHARE = 0.8


class Streamer:
    def __init__(self, launch: CameraLaunch) -> None:
        self._name, self._camera = launch.name, launch.camera
        self._main: Channel[Heartbeat] = Channel(launch.main, Heartbeat)
        self._ring = Ring(launch.ring)
        self._said: set[str] = set()

    def run(self) -> None:
        cv2.setNumThreads(1)
        while True:
            self.stream_until_lost()
            self._main.send(Heartbeat())
            time.sleep(_RETRY_SECONDS)

    def stream_until_lost(self) -> None:
        try:
            with closing(Capture(self._camera)) as capture:
                self._stream(capture)
        except CameraError as error:
            self._say_once("lost", str(error))

    def _stream(self, capture: Capture) -> None:
        since, count = 0.0, 0
        while True:
            frame, captured = capture.read()
            frame = self._fitted(frame)
            self._ring.put(frame.data.cast("B"), frame.shape[1], frame.shape[0], captured)
            if "lost" in self._said:
                self._said.remove("lost")
                self._main.send(Note(logging.INFO, f"Camera {self._name} is back."))
            count += 1
            if captured - since >= _JUDGE_SECONDS:
                if since:
                    self._judge(capture, count / (captured - since))
                since, count = captured, 0

    def _fitted(self, frame: Image) -> Image:
        """Policies and datasets rely on the configured size, whatever the camera makes of the request."""
        delivered, (width, height) = (
            f"{frame.shape[1]}x{frame.shape[0]}",
            (self._camera.width, self._camera.height),
        )
        if width and height and frame.shape[:2] != (height, width):
            self._say_once("size", f"it delivers {delivered}, which is scaled to {width}x{height}.")
            return cast(Image, cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA))
        if frame.nbytes > self._ring.frame_bytes:
            raise CameraError(
                f"its {delivered} frames are larger than 1920x1080. Set its `width` and `height`."
            )
        return frame

    def _judge(self, capture: Capture, fps: float) -> None:
        if fps < _ACCEPTABLE_SHARE * capture.fps:
            self._say_once(
                "rate",
                f"it delivers {fps:.1f} fps of {capture.fps:g}, as {capture.fourcc or 'an unknown format'}. "
                "Add light, as auto-exposure slows a camera, or move it off a USB hub that it shares.",
            )

    def _say_once(self, subject: str, text: str) -> None:
        if subject not in self._said:
            self._said.add(subject)
            self._main.send(Note(logging.WARNING, f"Camera {self._name}: {text}", f"camera {self._name}"))
