"""Cameras at a URL, against an MJPEG server on loopback such as a phone's."""

import base64
import json
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest

from so101d.cameras import network
from so101d.cameras.capture import CameraError
from so101d.cameras.network import NetworkCapture
from so101d.core.settings import CameraSettings
from so101d.sim.painter import draw
from so101d.sim.script import REST
from tests.rig import wait_until

SECRET = "sesame"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        phone = self.server
        if self.headers["Authorization"] != "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode():
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="phone"')
            self.end_headers()
            return
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        session = phone.session
        with suppress(OSError):
            while session == phone.session:
                if phone.picture is not None:
                    jpeg = cv2.imencode(".jpg", phone.picture)[1].tobytes()
                    head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
                    self.wfile.write(head + jpeg + b"\r\n")
                    phone.sent += 1
                time.sleep(1 / 30)

    def log_message(self, *_):
        pass


def view(name):
    return cv2.resize(draw(name, REST), (160, 120))


@pytest.fixture
def phone():
    """It sends its `picture`, unless that is None. A change of `session` ends the connections."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.picture, server.session, server.sent = view("up"), 0, 0
        server.address = f"http://127.0.0.1:{server.server_port}"
        server.url = f"http://me:{SECRET}@127.0.0.1:{server.server_port}/video?token={SECRET}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.session += 1
        server.shutdown()


@pytest.mark.slow
def test_a_reader_that_has_fallen_behind_gets_the_newest_frame(phone):
    def send(picture):
        phone.picture, enough = picture, phone.sent + 10
        wait_until(lambda: phone.sent > enough)

    with closing(NetworkCapture(CameraSettings(phone.url))) as camera:
        send(view("side"))
        send(np.full((120, 160, 3), (255, 0, 0), np.uint8))
        frame, _ = camera.read()
    assert frame.shape == (120, 160, 3)
    assert np.abs(frame - np.array([0, 0, 255])).max() < 5


@pytest.mark.slow
def test_each_failure_is_named_without_the_secrets(phone, monkeypatch):
    def failure(url, after_opening=lambda: None):
        with pytest.raises(CameraError) as error, closing(NetworkCapture(CameraSettings(url))) as camera:
            after_opening()
            while True:
                camera.read()
        assert str(error.value).startswith(f"{phone.address} ")
        assert SECRET not in str(error.value)
        return str(error.value)

    assert "401 Unauthorized" in failure(phone.url.replace("me:", "you:"))
    assert "delivers no frames" in failure(phone.url, lambda: setattr(phone, "session", 1))
    assert "no answer in time" in failure(phone.url, lambda: setattr(phone, "picture", None))
    monkeypatch.setattr(network, "_OPEN_SECONDS", 0.2)
    assert "does not open: no answer in time" in failure(phone.url)


def test_init_and_doctor_take_a_url_and_a_dotted_name(bench, cli, phone):
    config = bench.folder / "new.yaml"
    init = cli(
        "init", "-c", config, "--follower", bench.follower.wire.port, "--camera", f"top.rgb={phone.url}"
    )
    size = "width: 160, height: 120"
    assert size in config.read_text()
    config.write_text(config.read_text().replace(size, "rotation: 90, focus: 30"))
    doctor = cli("doctor", "-c", config, "--json")
    report = json.loads(doctor.stdout)
    (camera,) = report["cameras"]
    assert [camera[key] for key in ("name", "source", "width")] == ["top.rgb", phone.address, 120]
    assert camera["snapshot"].endswith("snapshots/top.rgb.jpg")
    assert [each["severity"] for each in report["findings"] if "`focus`" in each["message"]] == ["warning"]
    assert SECRET not in init.stdout + init.stderr + doctor.stdout + doctor.stderr


def test_a_policy_holds_while_another_camera_answers_at_the_address(bench, phone):
    bench.configure(cameras={"top.rgb": {"source": phone.url, "exposure": 100}})
    run = bench.run_policy("def policy(obs):\n    obs.images['top.rgb']\n    return obs.state\n")
    run.expect("Camera top.rgb: ignored `exposure`")
    bench.follower.wait_for_goals(20)
    phone.picture, phone.session = view("side"), 1
    run.expect("(?s)needs the camera top.rgb, which is stale.*may be another camera")
    assert "is back" not in run.log
    phone.picture = view("up")
    run.expect("Camera top.rgb is back")
    assert run.stop() == 0
    assert SECRET not in run.log
