"""What the camera process, whose complaints `doctor` passes on, makes of awkward USB cameras."""

import os
from contextlib import ExitStack
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from so101d.cameras import capture, streamer
from so101d.core.launch import CameraLaunch
from so101d.core.messages import FromCamera
from so101d.core.settings import CameraSettings
from so101d.ipc.channel import Channel, socket_pair
from so101d.ipc.ring import Ring, create_ring

MJPG, YUYV = (cv2.VideoWriter.fourcc(*code) for code in ("MJPG", "YUYV"))
FOURCC, WIDTH, HEIGHT, FPS = (
    cv2.CAP_PROP_FOURCC,
    cv2.CAP_PROP_FRAME_WIDTH,
    cv2.CAP_PROP_FRAME_HEIGHT,
    cv2.CAP_PROP_FPS,
)


class Driver:
    """Eight virtual seconds of a camera on a busy hub. A new format resets its size, and a size its rate."""

    def __init__(self, highest_fps=30.0, formats=(MJPG, YUYV), sizes=True):
        self.now, self._highest_fps, self._formats, self._sizes = 100.0, highest_fps, formats, sizes
        self._state = {FOURCC: YUYV, WIDTH: 160, HEIGHT: 120, FPS: 5}

    def set(self, key, value):
        if key == FPS:
            self._state[FPS] = value
        elif key == FOURCC and value in self._formats:
            self._state |= {FOURCC: value, WIDTH: 160, HEIGHT: 120, FPS: 5}
        elif key in (WIDTH, HEIGHT) and self._sizes:
            self._state |= {key: value, FPS: 5}
        return False

    def get(self, key):
        return self._state.get(key, 0)

    def read(self):
        self.now += 1 / (min(self._state[FPS], self._highest_fps) if self._state[FOURCC] == MJPG else 0.4)
        return self.now < 108, np.zeros((self._state[HEIGHT], self._state[WIDTH], 3), np.uint8)

    def isOpened(self):  # noqa: N802
        return True

    def release(self):
        pass


@pytest.mark.parametrize(
    ("quirks", "complaint"),
    [
        ({}, None),
        ({"highest_fps": 29.97}, None),
        ({"highest_fps": 15}, "15.0 fps of 30, as MJPG. Add light"),
        ({"formats": [YUYV]}, "0.4 fps of 30, as YUYV"),
        ({"sizes": False}, "160x120, which is scaled to 320x240"),
    ],
)
def test_a_camera_is_judged_by_the_frames_that_it_delivers(monkeypatch, quirks, complaint):
    driver = Driver(**quirks)
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: driver)
    monkeypatch.setattr(capture, "time", SimpleNamespace(monotonic=lambda: driver.now))
    with ExitStack() as cleanup:
        ours, theirs = map(cleanup.enter_context, socket_pair())
        cleanup.callback(os.close, descriptor := create_ring(3 * 320 * 240))
        launch = CameraLaunch("up", CameraSettings(0, 320, 240), theirs.detach(), descriptor)
        streamer.Streamer(launch).stream_until_lost()
        *complaints, lost = (note.text for note in Channel(ours, FromCamera).receive())
        ring = Ring(descriptor)
        assert ring.copy(ring.newest().number)[1:] == (320, 240)
    assert "delivers no frames" in lost
    assert [complaint in text for text in complaints] == [True] * bool(complaint)
