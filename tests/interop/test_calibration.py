"""LeRobot itself judges our calibration, and our emulator."""

import json
import signal
import subprocess
from contextlib import closing
from functools import partial

import pytest

from so101d.cameras.capture import Capture
from so101d.core.settings import CameraSettings
from so101d.files.calibration_file import load_calibration
from so101d.sim.painter import draw
from so101d.sim.script import PickAndPlace
from tests.bringup.hands import Hand, make_new
from tests.rig import wait_until

pytestmark = pytest.mark.timeout(600)

CONNECT = """
import json, sys
from pathlib import Path
from lerobot.robots.so_follower import SO101Follower, SO101FollowerConfig

rig = Path(sys.argv[1])
robot = SO101Follower(SO101FollowerConfig(port=str(rig / "follower"), id="follower", calibration_dir=rig))
robot.connect()
print(json.dumps([robot.is_calibrated, list(robot.get_observation().values())]))
robot.disconnect()
"""


def test_lerobot_connects_to_our_calibration_without_a_prompt(lerobot_python, bench):
    make_new(bench.follower)
    hand = Hand(bench.follower)
    program = bench.start("calibrate", terminal=True)
    program.expect("Move each joint")
    hand.sweep()
    program.type("\n")
    program.expect("rest pose")
    program.type("\n")
    assert program.wait() == 0
    for servo in bench.follower.servos:
        servo.reboot()
        # LeRobot turns torque on without setting a goal, which would move the arm as we compare.
        servo.motor.obstacle = (servo.motor.shaft, servo.motor.shaft)

    command = [lerobot_python, "-c", CONNECT, bench.rig.folder]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    is_calibrated, degrees = json.loads(result.stdout)
    ours = load_calibration(bench.rig.folder / "follower.json").to_values(
        bench.follower.positions(), "degrees"
    )
    assert is_calibrated
    assert degrees == pytest.approx(ours, abs=0.1)


def test_lerobot_teleoperate_runs_against_the_emulator(lerobot_python, bench):
    rig = bench.folder / "emulated"
    emulator = bench.start("emulate", "--dir", rig, config=False)
    emulator.expect("Emulating")
    command = [lerobot_python.with_name("lerobot-teleoperate"), "--fps=30"]
    for kind, role in (("robot", "follower"), ("teleop", "leader")):
        settings = {"type": f"so101_{role}", "port": rig / role, "id": role, "calibration_dir": rig}
        command += [f"--{kind}.{key}={value}" for key, value in settings.items()]
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}

    with (
        subprocess.Popen(command, **quiet) as lerobot,
        closing(Capture(CameraSettings(str(rig / "side.mjpeg")))) as camera,
    ):

        def shows(pose):
            assert lerobot.poll() is None
            seen, wanted = arm_in(camera.read()[0]), arm_in(draw("side", pose)[..., ::-1])
            return (seen & wanted).sum() / (seen | wanted).sum() > 0.85

        try:
            # The camera draws the follower. The scripted leader dwells where it picks and places.
            for seconds in (3.7, 6.85, 0.5):
                wait_until(partial(shows, PickAndPlace()(seconds)), 300)
        finally:
            lerobot.send_signal(signal.SIGINT)
    assert lerobot.returncode == 0


def arm_in(picture):
    return (picture[..., 0] > 200) & (picture[..., 2] < 80)
