"""Measuring cameras all at once, through the processes that the daemon uses."""

import logging
import os
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from so101d.cameras.camera_launch import WARM_UP_SECONDS, launch_for, patience_with, ring_for
from so101d.core.messages import FrameRef, FromCamera, Heartbeat, Note
from so101d.core.settings import CameraSettings
from so101d.files.disk import write_atomically
from so101d.ipc.channel import Channel, socket_pair
from so101d.ipc.child import kill_and_wait, spawn
from so101d.ipc.ring import Ring

# The camera's process judges its own rate after three.
_MEASURE_SECONDS = 3.3
_NO_CAMERA_ON_MACOS = (
    "No camera opens. If one is attached, allow your terminal to use it in System Settings > Privacy & "
    "Security > Camera, and run this again. The first attempt fails while macOS asks for that permission."
)


@dataclass
class Measurement:
    """`picture` is the last frame's RGB bytes, width and height, if the camera kept delivering."""

    camera: CameraSettings
    fps: float = 0.0
    picture: tuple[bytearray, int, int] | None = None
    complaints: list[str] = field(default_factory=list)


def measure(cameras: Mapping[str, CameraSettings], pause: Callable[[], None]) -> dict[str, Measurement]:
    with ExitStack() as cleanup:
        probes = {name: _Probe(name, camera, cleanup) for name, camera in cameras.items()}
        deadline = time.monotonic() + WARM_UP_SECONDS
        while time.monotonic() < deadline and not all(probe.has_tried() for probe in probes.values()):
            pause()
        firsts = {name: probe.ring.newest() for name, probe in probes.items()}
        deadline = time.monotonic() + _MEASURE_SECONDS
        while time.monotonic() < deadline and any(firsts.values()):
            pause()
        return {name: probe.result(firsts[name]) for name, probe in probes.items()}


def attached(tried: dict[str, Measurement], warn: Callable[[str], None]) -> dict[str, Measurement]:
    """macOS has no list of cameras, so `find_cameras` gives indices to try, and most lead to nothing."""
    found = {
        name: seen for name, seen in tried.items() if seen.picture or isinstance(seen.camera.source, str)
    }
    if tried and not found:
        warn(_NO_CAMERA_ON_MACOS)
    return found


def save_snapshot(path: Path, pixels: bytearray, width: int, height: int) -> None:
    import cv2
    import numpy as np

    rgb = np.frombuffer(pixels, np.uint8).reshape(height, width, 3)
    write_atomically(path, cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes())


class _Probe:
    def __init__(self, name: str, camera: CameraSettings, cleanup: ExitStack) -> None:
        self._name, self._camera = name, camera
        descriptor = ring_for(camera)
        cleanup.callback(os.close, descriptor)
        self.ring = Ring(descriptor)
        ours, theirs = map(cleanup.enter_context, socket_pair())
        self._channel: Channel[FromCamera] = Channel(ours, FromCamera)
        self._messages: list[FromCamera] = []
        launch, inherited = launch_for(name, camera, descriptor, theirs.fileno())
        cleanup.callback(kill_and_wait, spawn("so101d.cameras", launch, [launch.main, *inherited]))

    def has_tried(self) -> bool:
        self._messages += self._channel.receive()
        return Heartbeat() in self._messages or bool(self.ring.newest())

    def result(self, first: FrameRef | None) -> Measurement:
        notes = [each for each in self._messages + self._channel.receive() if isinstance(each, Note)]
        complaints = [
            note.text.removeprefix(f"Camera {self._name}: ") for note in notes if note.level > logging.INFO
        ]
        last = self.ring.newest()
        if not (first and last) or time.monotonic() - last.captured > patience_with(self._camera):
            stalled = "It delivers no frames. Check its cable, and that no other program has it."
            return Measurement(self._camera, complaints=complaints or [stalled])
        fps = (last.number - first.number) / max(last.captured - first.captured, 1e-3)
        return Measurement(self._camera, fps, self.ring.copy(last.number), complaints)
