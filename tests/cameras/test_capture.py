"""A stand-in for OpenCV's V4L2 backend, on a virtual clock, and a real video file."""

import socket
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from so101d.cameras import capture
from so101d.cameras.capture import CameraError, Capture
from so101d.cameras.streaming import Streamer
from so101d.core.launch import CameraLaunch
from so101d.core.messages import FromCamera
from so101d.core.settings import CameraSettings
from so101d.ipc.channel import Channel, socket_pair
from so101d.ipc.ring import Ring, create_ring

MJPG, YUYV = cv2.VideoWriter.fourcc(*"MJPG"), cv2.VideoWriter.fourcc(*"YUYV")


@pytest.fixture
def usb(monkeypatch):
    """Its link carries one uncompressed stream, and its devices forget their size when the format changes."""
    usb = SimpleNamespace(now=100.0, devices=[], fps=30, claimed_fps=30, size=None, frames=200)

    class Device:
        def __init__(self, source, backend):
            self.properties, self.backend, self.count = {cv2.CAP_PROP_FOURCC: YUYV}, backend, 0
            usb.devices.append(self)

        def isOpened(self):  # noqa: N802
            return True

        def set(self, name, value):
            if name == cv2.CAP_PROP_FOURCC:
                self.properties.clear()
            self.properties[name] = value
            return False

        def get(self, name):
            known = {cv2.CAP_PROP_FPS: usb.claimed_fps, cv2.CAP_PROP_POS_MSEC: (usb.now - 0.02) * 1000}
            return (self.properties | known)[name]

        def read(self):
            usb.now, self.count = usb.now + 1 / usb.fps, self.count + 1
            if (
                self.count > usb.frames
                or sum(each.get(cv2.CAP_PROP_FOURCC) == YUYV for each in usb.devices) > 1
            ):
                return False, None
            asked = [
                self.properties.get(name, 32)
                for name in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)
            ]
            width, height = usb.size or asked
            return True, np.full((height, width, 3), (255, 0, 0), np.uint8)

        def release(self):
            pass

    monkeypatch.setattr(cv2, "VideoCapture", Device)
    monkeypatch.setattr(capture, "time", SimpleNamespace(monotonic=lambda: usb.now))
    return usb


def stream():
    """Gives what a 64x48 camera's process said, and its ring."""
    ours, theirs = socket_pair()
    ring = create_ring(64 * 48 * 3)
    Streamer(
        CameraLaunch("up", CameraSettings(0, 64, 48), socket.dup(theirs.fileno()), ring)
    ).stream_until_lost()
    return [note.text for note in Channel(ours, FromCamera).receive()], Ring(ring)


def test_two_cameras_fit_on_one_link_and_give_rgb_at_the_size_asked_for(usb):
    for camera in [Capture(CameraSettings(index, 320, 240)) for index in (0, 1)]:
        frame, captured = camera.read()
        assert (frame.shape, frame[0, 0].tolist(), camera.fourcc) == ((240, 320, 3), [0, 0, 255], "MJPG")
        assert captured == pytest.approx(usb.now - 0.02)


@pytest.mark.parametrize("claimed", [29.97, 25, 0])
def test_a_camera_is_judged_by_its_frames_and_not_by_its_claims(usb, claimed):
    usb.claimed_fps = claimed
    said, ring = stream()
    assert ring.newest().number == 200
    assert len(said) == 1
    assert "delivers no frames" in said[0]


def test_a_camera_that_claims_30_and_delivers_15_is_reported(usb):
    usb.fps = 15
    assert "delivers 15.0 fps of 30, as MJPG" in stream()[0][0]


def test_one_bad_frame_does_not_lose_the_camera(usb):
    camera = Capture(CameraSettings(0, 64, 48))
    results = iter([(False, None), usb.devices[0].read()])
    usb.devices[0].read = lambda: next(results)
    assert camera.read()[0].shape == (48, 64, 3)


def test_another_size_is_scaled_and_reported(usb):
    usb.size = (128, 72)
    said, ring = stream()
    assert "delivers 128x72, which is scaled to 64x48" in said[0]
    assert ring.copy(200)[1:] == (64, 48)


def test_a_video_file_loops_at_its_own_rate(shared, monkeypatch):
    clock = SimpleNamespace(now=0.0)
    virtual = SimpleNamespace(
        monotonic=lambda: clock.now, sleep=lambda s: setattr(clock, "now", clock.now + s)
    )
    monkeypatch.setattr(capture, "time", virtual)
    camera = Capture(CameraSettings(str(shared / "video/wrist_camera.mp4"), fps=5))
    first, _ = camera.read()
    again, captured = [camera.read() for _ in range(120)][-1]
    assert first.shape == (480, 640, 3)
    assert np.array_equal(first, again)
    assert captured == pytest.approx(121 / 30)


def test_what_is_no_camera_is_named(tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    with pytest.raises(CameraError, match="does not open"):
        Capture(CameraSettings(str(tmp_path / "notes.mp4")))
    with pytest.raises(CameraError, match="does not exist"):
        Capture(CameraSettings(str(tmp_path / "video7")))
