"""From a camera into its ring, for as long as the process lives."""

import logging
import time
from contextlib import closing
from pathlib import Path
from typing import Protocol, cast

import cv2

from so101d.cameras.capture import CameraError, Capture
from so101d.core.addresses import is_url
from so101d.core.launch import CameraLaunch
from so101d.core.messages import Heartbeat, Note, Opening
from so101d.core.policy import Image
from so101d.core.settings import CameraSettings
from so101d.files.references import SETTLED_FRAME, is_same_view, load_reference, thumbnail
from so101d.ipc.channel import Channel
from so101d.ipc.ring import SLOTS, Ring

_RETRY_SECONDS = 0.2
_JUDGE_SECONDS = 3.0
_ACCEPTABLE_SHARE = 0.8
_RECOGNISE_SECONDS, _RECOGNISE_INTERVAL = 2.0, 0.2
# Such a name cannot lead to another camera, so a view that has changed is no cause for doubt.
_NAMED_BY_DEVICE = "/dev/v4l/by-id/"
_ROTATIONS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


class _Source(Protocol):
    fps: float
    fourcc: str
    ignored: str
    slow_advice: str

    def read(self) -> tuple[Image, float]: ...

    def close(self) -> None: ...


class _AnotherCameraError(CameraError):
    pass


def _open(camera: CameraSettings) -> _Source:
    if not is_url(camera.source):
        return Capture(camera)
    # A second copy of FFmpeg, which only these cameras need.
    from so101d.cameras.network import NetworkCapture

    return NetworkCapture(camera)


class Streamer:
    def __init__(self, launch: CameraLaunch) -> None:
        self._name, self._camera = launch.name, launch.camera
        self._main: Channel[Heartbeat] = Channel(launch.main, Heartbeat)
        self._ring = Ring(launch.ring)
        self._said: set[str] = set()

    def run(self) -> None:
        cv2.setNumThreads(1)
        self._main.send(Opening())
        while True:
            self.stream_until_lost()
            self._main.send(Heartbeat())
            time.sleep(_RETRY_SECONDS)

    def stream_until_lost(self) -> None:
        try:
            with closing(_open(self._camera)) as capture:
                self._recognise(capture)
                self._stream(capture)
        except CameraError as error:
            self._say_once("another" if isinstance(error, _AnotherCameraError) else "lost", str(error))

    def _recognise(self, capture: _Source) -> None:
        """After an unplug, an index or an address can lead to another camera. Its frames must not be used."""
        # The ring outlives this process, so a restart counts as a reopening too.
        if not (last := self._ring.newest()) or str(self._camera.source).startswith(_NAMED_BY_DEVICE):
            return
        rotation = self._camera.rotation
        # A camera on the arm has moved since its reference, and the very last frame may be damaged.
        numbers = [number for number in (last.number, last.number - SLOTS // 2) if number >= SETTLED_FRAME]
        known = [thumbnail(*picture, rotation) for number in numbers if (picture := self._ring.copy(number))]
        if reference := load_reference(Path(self._camera.reference)):
            known.append(reference)
        frame, captured = capture.read()
        deadline = captured + _RECOGNISE_SECONDS
        while captured < deadline:
            frame = self._fitted(frame)
            if is_same_view(thumbnail(frame.tobytes(), frame.shape[1], frame.shape[0], rotation), known):
                return
            due = captured + _RECOGNISE_INTERVAL
            while captured < due:
                frame, captured = capture.read()
        raise _AnotherCameraError(
            "it may be another camera now, so its frames are not used. It shows neither its reference "
            "picture nor what it showed before it was lost. Plug the right camera in, or bring back its view "
            "(for a camera on the arm, go to the rest pose). To accept the new view, restart so101d."
        )

    def _stream(self, capture: _Source) -> None:
        since, count = 0.0, 0
        while True:
            frame, captured = capture.read()
            frame = self._fitted(frame)
            self._ring.put(frame.data.cast("B"), frame.shape[1], frame.shape[0], captured)
            if absences := self._said & {"lost", "another"}:
                self._said -= absences
                self._main.send(
                    Note(logging.INFO, f"Camera {self._name} is back.", f"returns of camera {self._name}")
                )
            if capture.ignored:
                self._say_once(capture.ignored, capture.ignored)
            count += 1
            if captured - since >= _JUDGE_SECONDS:
                if since:
                    self._judge(capture, count / (captured - since))
                since, count = captured, 0

    def _fitted(self, frame: Image) -> Image:
        """Policies and datasets rely on the configured size, whatever the camera makes of the request."""
        if rotation := self._camera.rotation % 360:
            frame = cast(Image, cv2.rotate(frame, _ROTATIONS[rotation]))
        delivered, (width, height) = (
            f"{frame.shape[1]}x{frame.shape[0]}",
            (self._camera.width, self._camera.height),
        )
        if width and height and frame.shape[:2] != (height, width):
            turned = " after `rotation`" if rotation % 180 else ""
            self._say_once("size", f"it delivers {delivered}{turned}, which is scaled to {width}x{height}.")
            return cast(Image, cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA))
        if frame.nbytes > self._ring.frame_bytes:
            raise CameraError(
                f"its {delivered} frames are larger than 1920x1080. Set its `width` and `height`."
            )
        return frame

    def _judge(self, capture: _Source, fps: float) -> None:
        if fps < _ACCEPTABLE_SHARE * capture.fps:
            self._say_once(
                "rate",
                f"it delivers {fps:.1f} fps of {capture.fps:g}, as {capture.fourcc or 'an unknown format'}. "
                + capture.slow_advice,
            )

    def _say_once(self, subject: str, text: str) -> None:
        if subject not in self._said:
            self._said.add(subject)
            self._main.send(Note(logging.WARNING, f"Camera {self._name}: {text}", f"camera {self._name}"))
