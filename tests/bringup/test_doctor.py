import json
import os
import re
import subprocess
import sys
import termios
from types import SimpleNamespace

import pytest
import serial

from so101d.bringup import devices, doctor
from so101d.bringup.camera_probe import Measurement
from so101d.bringup.servo_checks import judge_block_read
from so101d.core.readings import Status
from so101d.servos import registers as reg
from so101d.servos.bus import Bus


@pytest.fixture
def findings(bench):
    """Of the follower alone, one to a line. Whatever is wrong, nothing is written."""
    bench.configure(leader=None)

    def examine():
        report = doctor.examine(bench.config)
        assert {request.instruction for request in bench.follower.requests} <= {0x01, 0x02, 0x82}
        assert report.ok == all(each.severity != "error" for each in report.findings)
        assert all(each.message in report.text() for each in report.findings)
        return "\n".join(f"{each.severity}: {each.message}" for each in report.findings)

    return examine


def test_a_sound_rig_passes_and_cameras_that_trade_places_do_not(camera_bench, cli):
    bench = camera_bench
    bench.follower.chain.faults.echo = True
    result = cli("doctor", "-c", bench.config, "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["ok"]) == (0, True)
    servos = [servo for arm in report["arms"] for servo in arm["servos"]]
    assert [(each["id"], each["volts"]) for each in servos] == [(i, v) for v in (12, 5) for i in range(1, 7)]
    assert all(s["firmware"] == "3.10" and s["celsius"] == 25 and s["round_trip_ms"] > 0 for s in servos)
    for camera in report["cameras"]:
        assert (camera["width"], camera["height"], camera["fps"] > 0) == (640, 480, True)
        assert (bench.folder / camera["snapshot"]).read_bytes().startswith(b"\xff\xd8")

    references = {path: path.read_bytes() for path in bench.rig.folder.glob("snapshots/*.ppm")}
    up, side = ({"source": str(pipe)} for pipe in bench.rig.cameras.values())
    bench.configure(cameras={"up": side, "side": up, "wrist": {"source": "absent"}})
    result = cli("doctor", "-c", bench.config)
    assert result.returncode == 1
    assert "side and up look swapped" in result.stdout
    assert re.search("error: camera wrist: .* does not exist", result.stdout)
    assert len(references) == 2
    assert all(path.read_bytes() == content for path, content in references.items())
    assert not bench.follower.writes() + bench.leader.writes()


@pytest.mark.parametrize(
    ("cut_after", "explanation"),
    [
        (0, "No servo answers: check the arm's power"),
        (1, "IDs 2-6 silent: check the cable after shoulder_pan"),
    ],
)
def test_silence(bench, findings, cut_after, explanation):
    bench.follower.chain.faults.cut_after = cut_after
    assert f"error: {explanation}" in findings()


def test_each_servos_own_trouble_is_named(bench, findings):
    tap = bench.follower
    tap["shoulder_pan"][reg.FIRMWARE_MINOR] = 9
    tap["shoulder_pan"].volts = 3.5
    tap["elbow_flex"].volts = 16
    tap["wrist_flex"].motor.celsius = 62
    tap["wrist_roll"].volts = 5
    tap["wrist_roll"][reg.MAX_POSITION] = 4000
    tap["gripper"].forced_status = Status.OVERLOAD
    tap.chain.on_request = lambda request: lose_some(tap, request)
    text = findings()
    for pattern in (
        r"warning: The firmware is mixed \(shoulder_pan 3.9, shoulder_lift 3.10",
        "error: shoulder_pan: the voltage is 3.5 V, below the servo's limit of 4.0 V",
        "error: elbow_flex: the voltage is 16.0 V, above the arm's limit of 14.0 V",
        r"warning: wrist_flex: \d+ °C is too warm",
        "warning: wrist_roll: the voltage is 5.0 V",
        "error: gripper: it answers, and reports an overload",
        "warning: .*elbow_flex.*: replies get lost",
        "warning: The servos' position limits differ .*calibration apply",
    ):
        assert re.search(pattern, text), text
    assert "silent" not in text


@pytest.mark.parametrize(
    ("limits", "volts", "finding"),
    [
        ([120, 80, 120, 120, 120, 80], 5, None),
        ([120, 80, 120, 120, 120, 80], 12.3, "above the arm's limit of 8.0 V"),
        ([120] * 6, 12, "too high"),
    ],
)
def test_the_supply_is_judged_by_the_arms_lowest_limit(bench, findings, limits, volts, finding):
    for servo, limit in zip(bench.follower.chain.servos, limits, strict=True):
        servo[reg.MAX_VOLTAGE], servo.volts = limit, volts
    lines = [line for line in findings().splitlines() if "the voltage" in line]
    assert len(lines) == bool(finding)
    assert all(re.match(f"error: shoulder_pan.*gripper: .*{finding}.*the 5 V supply", line) for line in lines)


def test_a_slow_adapter_is_judged_by_the_length_of_a_tick():
    assert judge_block_read(0.003, 30) is judge_block_read(0.0095, 30) is None
    level, message = judge_block_read(0.0185, 30)
    assert level == "warning" and "That works" in message
    level, message = judge_block_read(0.0185, 60)
    assert level == "error" and "set `rate_hz` to 37 or less" in message
    assert judge_block_read(0.0185, 37)[0] == "warning"


def test_the_read_that_a_tick_makes_is_timed(bench, findings):
    bench.configure(rate_hz=100)
    bench.follower.chain.faults.late, bench.follower.chain.faults.late_seconds = 1, 0.008
    assert re.search("error: Reading all servos takes .* of each 10.0 ms tick", findings())


def lose_some(tap, request):
    tap.requests.append(request)
    if request.servo == 3 and len(tap.requests) % 10 == 0:
        tap.chain.faults.lose_next[3] = 1


def test_servos_with_the_wrong_id_or_baud_rate_are_found(bench, findings):
    tap = bench.follower
    tap["shoulder_lift"][reg.ID] = 1
    tap["wrist_flex"][reg.BAUD_RATE] = 4
    tap["gripper"][reg.ID] = 200
    text = findings()
    assert re.search("error: Every reply from ID 1 is corrupt.*duplicate IDs", text)
    assert "error: ID 4 answers at 115200 baud" in text
    assert "error: ID 200 answers but no joint has that ID" in text
    assert "No servo has the ID of shoulder_lift, gripper" in text


@pytest.mark.parametrize(
    ("rejected", "explanation"), [(76_800, "rejects 76800 baud"), (1_000_000, "that it can do 1000000 baud")]
)
def test_a_baud_rate_that_the_adapter_rejects(bench, findings, monkeypatch, rejected, explanation):
    def open_port(adapter, real=serial.Serial.open):
        if adapter.baudrate == rejected:
            raise termios.error(22, "Invalid argument")
        real(adapter)

    monkeypatch.setattr(serial.Serial, "open", open_port)
    bench.follower["gripper"][reg.BAUD_RATE] = 5
    assert explanation in findings()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_daemon_that_has_the_port_is_named(bench, cli):
    daemon = bench.start("teleop")
    daemon.expect("Mode: engaging")
    assert f"so101d (process {daemon.child('control').pid})" in cli("doctor", "-c", bench.config).stdout


def test_swapped_arms(bench, cli):
    bench.configure(
        follower={"port": str(bench.leader.wire.port)}, leader={"port": str(bench.follower.wire.port)}
    )
    result = cli("doctor", "-c", bench.config)
    assert (result.returncode, result.stdout.count("The arms are swapped")) == (1, 2)


def test_calibration_that_differs_or_is_missing(bench, findings):
    bench.follower["elbow_flex"][reg.HOMING_OFFSET] = 85
    bench.configure(follower={"rest_pose": [170, 0, 0, 0, 0, 0]})
    text = findings()
    assert "elbow_flex: the servo holds 85, the file says -355" in text
    assert "`follower.rest_pose` puts shoulder_pan outside" in text
    (bench.rig.folder / "follower.json").unlink()
    assert "yet. Run `so101d calibrate --arm follower" in findings()


def test_a_port_that_is_busy_forbidden_or_gone_is_not_spoken_to(bench, findings, monkeypatch):
    port = bench.follower.wire.port
    with Bus(str(port)):
        assert "another program has it" in findings()
    # Like LeRobot, it takes no lock.
    holder = (
        "import os, sys; os.open(sys.argv[1], os.O_RDWR | os.O_NOCTTY); print(flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    if sys.platform == "linux":
        bench.follower.wire.unplug()
        bench.follower.wire.plug()
        with subprocess.Popen([sys.executable, "-c", holder, port], **pipes) as other:
            other.stdout.readline()
            assert re.search(f"in use by another program: .*process {other.pid}", findings())
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda *_: False)
        assert re.search("no permission .* `sudo usermod -aG", findings())
    bench.follower.wire.unplug()
    assert "There is no port" in findings()
    assert not bench.follower.requests


def test_missing_privileges_are_a_warning(findings, monkeypatch):
    monkeypatch.setattr(doctor, "_TRY_PRIVILEGES", "print(False, True, True)")
    text = findings()
    assert re.search("warning: Without real-time priority.*rtprio 40.*sudo tee", text)
    assert "error" not in text


def test_without_a_configuration_it_examines_what_it_finds(bench, tree, monkeypatch):
    assert "There is no USB serial port" in doctor.examine(None).text()

    tree.add("ttyACM0", to=bench.follower.wire.port)
    for number, socket in enumerate(["1-1/1-1.1", "1-1/1-1.2", "1-2"]):
        tree.add(f"video{number}")
        interface = tree.root / f"sys/devices/usb1/{socket}/interface"
        link = tree.root / f"sys/class/video4linux/video{number}/device"
        for folder in (interface, link.parent):
            folder.mkdir(parents=True)
        link.symlink_to(interface)
    rates = {"camera1": 30, "camera2": 0.4, "camera3": 15}
    picture = (bytearray(3 * 64 * 48), 64, 48)
    monkeypatch.setattr(
        doctor, "measure", lambda found, _: {n: Measurement(found[n], rates[n], picture) for n in rates}
    )
    monkeypatch.chdir(bench.folder)
    report = doctor.examine(None)
    assert [servo.present for arm in report.arms for servo in arm.servos] == [True] * 6
    (shared_hub,) = [each for each in report.findings if each.subject.startswith("camera")]
    assert (shared_hub.subject, "hub 1-1 with camera1" in shared_hub.message) == ("camera camera2", True)


def test_brltty_is_named_when_a_port_is_missing(tree):
    assert "brltty" not in doctor.examine(None).text()
    (rules := tree.root / "usr/lib/udev/rules.d").mkdir(parents=True)
    (rules / "85-brltty.rules").touch()
    assert "sudo apt remove brltty" in doctor.examine(None).text()


@pytest.mark.parametrize("attached", [[], ["camera1"]])
def test_on_macos_only_the_indices_that_open_are_cameras(tree, monkeypatch, tmp_path, attached):
    def measure(cameras, _):
        working, absent = (30, (bytearray(3 * 64 * 48), 64, 48)), (0, None, ["absent"])
        return {
            name: Measurement(cameras[name], *(working if name in attached else absent)) for name in cameras
        }

    monkeypatch.setattr(devices, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(doctor, "measure", measure)
    monkeypatch.chdir(tmp_path)
    report = doctor.examine(None)
    assert [camera.name for camera in report.cameras] == attached
    findings = [(f.severity, "permission" in f.message) for f in report.findings if "camera" in f.subject]
    assert findings == [("warning", True)] * (not attached)
