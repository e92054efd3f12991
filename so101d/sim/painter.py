"""The emulated cameras' process: it streams MJPEG into named pipes. Only physics needs GL."""

import os
import select
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from so101d.core.kinematics import PAN_AXIS, Point, link_points
from so101d.core.rig import split
from so101d.ipc.channel import Channel
from so101d.ipc.child import die_with_parent, read_launch
from so101d.sim.rig import CAMERA_FPS, CAMERA_SIZE, PainterLaunch, Scene

_PIXELS_PER_MM = 1.05
_WALL, _TABLE, _LINK, _JOINT = (235, 228, 220), (130, 165, 195), (30, 120, 240), (50, 45, 45)
# Where each arm of a pair stands, to the left of the middle, and its colour.
_PAIR = [(120, _LINK), (-120, (200, 130, 40))]

Colour = tuple[int, int, int]


def draw(view: str, degrees: Sequence[float]) -> NDArray[np.uint8]:
    """A BGR picture from above (`up`) or from the side."""
    width, height = CAMERA_SIZE
    picture = np.empty((height, width, 3), np.uint8)
    cv2.rectangle(picture, (0, 0), (width, height), _WALL, -1)
    floor = 0 if view == "up" else height - 50
    cv2.rectangle(picture, (0, floor), (width, height), _TABLE, -1)

    poses = split(degrees)
    for pose, (y_mm, colour) in zip(poses, _PAIR if len(poses) > 1 else [(0, _LINK)], strict=True):
        _draw_arm(picture, view, floor, pose, y_mm, colour)
    return picture


def _draw_arm(
    picture: NDArray[np.uint8], view: str, floor: int, degrees: Sequence[float], y_mm: int, colour: Colour
) -> None:
    width, height = CAMERA_SIZE

    def pixel(point: Point) -> tuple[int, int]:
        x, y, z = (each * _PIXELS_PER_MM for each in (point[0] - PAN_AXIS, point[1] + y_mm, point[2]))
        return round(width / 4 + x), round(height / 2 - y if view == "up" else floor - z)

    at = {name: pixel(point) for name, point in link_points(degrees).items()}
    joints = [pixel((PAN_AXIS, 0, 0)), at["lift"], at["elbow"], at["wrist"], at["roll"]]
    for start, end in pairwise(joints):
        cv2.line(picture, start, end, colour, 26, cv2.LINE_AA)
    for start, end in pairwise(at[name] for name in ("tip", "heel", "roll", "hinge", "jaw")):
        cv2.line(picture, start, end, colour, 10, cv2.LINE_AA)
    for joint in joints:
        cv2.circle(picture, joint, 15, _JOINT, -1, cv2.LINE_AA)


def _physical(view: str) -> Callable[[Scene], NDArray[np.uint8]]:
    from so101d.sim.physics.world import Cameras

    cameras = Cameras()
    return lambda scene: np.asarray(cv2.cvtColor(cameras.picture(view, scene.qpos or ()), cv2.COLOR_RGB2BGR))


class _Painter:
    def __init__(self, launch: PainterLaunch) -> None:
        self.scene = launch.scene
        self.ready = threading.Barrier(1 + len(launch.pipes))
        for view, pipe in launch.pipes.items():
            threading.Thread(target=self._serve, args=(view, Path(pipe)), daemon=True).start()

    def _serve(self, view: str, pipe: Path) -> None:
        paint = _physical(view) if self.scene.qpos else lambda scene: draw(view, scene.degrees)
        paint(self.scene)
        self.ready.wait()
        while True:
            # Opening fails while the camera is unplugged or has no reader, and writing when it leaves.
            with suppress(OSError), os.fdopen(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK), "wb") as stream:
                os.set_blocking(stream.fileno(), True)
                while os.path.samestat(pipe.stat(), os.fstat(stream.fileno())):
                    time.sleep(-time.monotonic() % (1 / CAMERA_FPS))
                    if view not in self.scene.stalled:
                        jpeg = cv2.imencode(".jpg", paint(self.scene))[1].tobytes()
                        head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                        stream.write(head.encode() + jpeg + b"\r\n")
                        stream.flush()
            time.sleep(0.05)


def main() -> None:
    die_with_parent()
    launch = read_launch(PainterLaunch)
    cv2.setNumThreads(1)
    painter = _Painter(launch)
    scenes: Channel[Scene] = Channel(launch.channel, Scene)
    painter.ready.wait()
    scenes.send(launch.scene)
    while select.select([scenes], [], []):
        for scene in scenes.receive():
            painter.scene = scene


if __name__ == "__main__":
    main()
