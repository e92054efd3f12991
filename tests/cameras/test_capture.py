"""A stand-in for OpenCV's V4L2 backend, on a virtual clock, and a real video file."""

import socket
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from so101d.cameras import capture
from so101d.cameras.capture import CameraError, Capture
from so101d.cameras.streamer import Streamer
from so101d.core.launch import CameraLaunch
from so101d.core.messages import FromCamera
from so101d.core.settings import CameraSettings
from so101d.files.references import save_reference, thumbnail
from so101d.ipc.channel import Channel, socket_pair
from so101d.ipc.ring import Ring, create_ring
from so101d.sim.painter import draw
from so101d.sim.script import REST

MJPG, YUYV = cv2.VideoWriter.fourcc(*"MJPG"), cv2.VideoWriter.fourcc(*"YUYV")
# V4L2 takes each of these only while its automatic mode is off.
MODES = {
    cv2.CAP_PROP_EXPOSURE: (cv2.CAP_PROP_AUTO_EXPOSURE, 1),
    cv2.CAP_PROP_WB_TEMPERATURE: (cv2.CAP_PROP_AUTO_WB, 0),
    cv2.CAP_PROP_FOCUS: (cv2.CAP_PROP_AUTOFOCUS, 0),
}
FIXED = {"exposure": 150, "white_balance": 4600, "focus": 0}


@pytest.fixture
def usb(monkeypatch):
    """Its link carries one uncompressed stream, and its devices forget their size when the format changes."""
    usb = SimpleNamespace(now=100.0, devices=[], fps=30, claimed_fps=30, size=None, frames=200)
    usb.picture, usb.stuck = None, {}

    class Device:
        def __init__(self, source, backend):
            self.properties, self.backend, self.count = {cv2.CAP_PROP_FOURCC: YUYV}, backend, 0
            usb.devices.append(self)

        def isOpened(self):  # noqa: N802
            return True

        def set(self, name, value):
            if name == cv2.CAP_PROP_FOURCC:
                self.properties.clear()
            if name in MODES and self.properties.get(MODES[name][0]) != MODES[name][1]:
                return False
            self.properties[name] = value
            return name in MODES

        def get(self, name):
            known = {cv2.CAP_PROP_FPS: usb.claimed_fps, cv2.CAP_PROP_POS_MSEC: (usb.now - 0.02) * 1000}
            return (self.properties | known | usb.stuck).get(name, -1)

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
            if usb.picture is not None:
                return True, cv2.resize(usb.picture, (width, height), interpolation=cv2.INTER_AREA)
            return True, np.full((height, width, 3), (255, 0, 0), np.uint8)

        def release(self):
            pass

    monkeypatch.setattr(cv2, "VideoCapture", Device)
    monkeypatch.setattr(capture, "time", SimpleNamespace(monotonic=lambda: usb.now))
    return usb


def stream(ring=None, width=64, height=48, **keys):
    """Gives what a camera's process said, and its ring."""
    ours, theirs = socket_pair()
    ring = ring or create_ring(64 * 48 * 3)
    camera = CameraSettings(0, width, height, **keys)
    Streamer(CameraLaunch("up", camera, socket.dup(theirs.fileno()), ring)).stream_until_lost()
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


@pytest.mark.parametrize(
    ("rotation", "size", "corner"),
    [(90, (48, 64), (0, -1)), (180, (64, 48), (-1, -1)), (270, (48, 64), (-1, 0)), (-90, (48, 64), (-1, 0))],
)
def test_rotation_is_clockwise_and_the_size_is_that_of_the_result(usb, rotation, size, corner):
    usb.picture = np.zeros((48, 64, 3), np.uint8)
    usb.picture[0, 0] = 255
    said, ring = stream(None, *size, rotation=rotation)
    pixels, width, height = ring.copy(200)
    assert (width, height) == size
    assert np.frombuffer(pixels, np.uint8).reshape(height, width, 3)[corner].tolist() == [255] * 3
    assert not any("scaled" in text for text in said)


def test_controls_are_fixed_after_their_automatic_modes_are_off(usb):
    assert len(stream(**FIXED)[0]) == 1
    assert [usb.devices[0].get(name) for name in MODES] == [150, 4600, 0]


@pytest.mark.parametrize(
    ("stuck", "complaint"),
    [
        ({cv2.CAP_PROP_EXPOSURE: 156}, "`exposure: 150` (it has 156)"),
        ({cv2.CAP_PROP_AUTO_WB: 1}, "`white_balance: 4600` (it stays automatic)"),
        ({cv2.CAP_PROP_FOCUS: -1, cv2.CAP_PROP_AUTOFOCUS: -1}, "`focus: 0` (not accepted)"),
    ],
)
def test_a_control_that_the_device_ignores_is_reported(usb, stuck, complaint):
    usb.stuck = stuck
    (ignored, _), ring = stream(**FIXED)
    assert f"the device ignored {complaint}. " in ignored
    assert ring.newest()


@pytest.mark.parametrize("rotation", [0, 180])
@pytest.mark.slow
def test_a_camera_that_comes_back_as_another_gives_no_frames(usb, tmp_path, rotation):
    descriptor, reference, usb.frames = create_ring(64 * 48 * 3), tmp_path / "up.ppm", 100
    up, side = draw("up", REST), draw("side", REST)
    save_reference(reference, thumbnail(up[..., ::-1].tobytes(), 640, 480))

    def is_used(picture):
        before, usb.picture = Ring(descriptor).newest(), picture
        said, ring = stream(descriptor, reference=str(reference), rotation=rotation)
        assert ("may be another camera" in said[0]) == (ring.newest() == before)
        return ring.newest() != before

    assert is_used(side), "it has moved away from its reference"
    assert is_used(side // 2), "what it saw last, in less light"
    assert is_used(up), "its reference"
    assert not is_used(side)
    assert not is_used(side)
    assert is_used(up)
