"""LeRobot's `bi_so_follower` and `bi_so_leader` judge our files, names and values for a pair."""

import json
import subprocess

import pytest

from so101d import Client
from so101d.bringup.configured_arm import sections
from so101d.files.config import load_settings
from tests.rig import wait_until

pytestmark = pytest.mark.timeout(600)

# It reads our files, and then saves them for the id `desk`, wherever it keeps a pair's.
CONNECT = """
import json, sys
from pathlib import Path
from lerobot.robots.bi_so_follower import BiSOFollower, BiSOFollowerConfig
from lerobot.robots.so_follower import SOFollowerConfig
from lerobot.teleoperators.bi_so_leader import BiSOLeader, BiSOLeaderConfig
from lerobot.teleoperators.so_leader import SOLeaderConfig

rig, files = map(Path, sys.argv[1:])
kinds = {
    "follower": (BiSOFollower, BiSOFollowerConfig, SOFollowerConfig, BiSOFollower.get_observation),
    "leader": (BiSOLeader, BiSOLeaderConfig, SOLeaderConfig, BiSOLeader.get_action),
}
result = {}
for role, (kind, config, arm, read) in kinds.items():
    arms = {f"{side}_arm_config": arm(port=str(rig / f"{side}_{role}")) for side in ("left", "right")}
    pair = kind(config(id=role, calibration_dir=files, **arms))
    pair.connect()
    assert pair.is_calibrated
    result[role] = read(pair)
    pair.disconnect()
    desk = kind(config(id="desk", **arms))
    for theirs, ours in ((desk.left_arm, pair.left_arm), (desk.right_arm, pair.right_arm)):
        theirs.calibration = ours.calibration
        theirs._save_calibration()
print(json.dumps(result))
"""
LEADERS = (-20, -80, 70, 60, 15, 10, 25, -70, 60, 50, -30, 40)


def test_lerobot_reads_our_files_alike_and_we_find_its_files(lerobot_python, pair_bench, monkeypatch):
    bench, home = pair_bench, pair_bench.folder / "lerobot"
    monkeypatch.setenv("HF_LEROBOT_CALIBRATION", str(home))
    ports = [f"--{name.replace('_', '-')}={tap.wire.port}" for name, tap in bench.taps.items()]
    assert bench.start("init", *ports, config=False).wait() == 0
    bench.hold_leader(*LEADERS)
    for place, servo in enumerate(servo for tap in bench.followers for servo in tap.servos):
        servo.place(1500 + 60 * place + 700 * (place % 6 == 5))
        # LeRobot turns torque on without setting a goal, which would move the arms as we compare.
        servo.motor.obstacle = (servo.motor.shaft, servo.motor.shaft)

    command = [lerobot_python, "-c", CONNECT, bench.rig.folder, bench.folder / "calibration"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
    theirs = json.loads(done.stdout)

    daemon = bench.start("serve", "-c", "so101d.yaml", config=False)
    daemon.expect("Mode: ")
    client = Client(bench.folder / "so101d.yaml")
    joints = wait_until(lambda: (status := client.status())["mode"] != "disconnected" and status["joints"])
    ours = {f"{name}.pos": joint["position"] for name, joint in joints.items()}
    daemon.kill()
    assert list(theirs["follower"]) == list(theirs["leader"]) == list(ours) and len(ours) == 12
    assert theirs["follower"] == pytest.approx(ours, abs=0.1)
    assert list(theirs["leader"].values()) == pytest.approx(LEADERS, abs=0.1)

    assert bench.start("init", *ports, "-c", "elsewhere/so101d.yaml", config=False).wait() == 0
    found = sections(load_settings(bench.folder / "elsewhere/so101d.yaml"))
    for (side, role), section in found.items():
        (file,) = home.glob(f"*/*{role}/desk_{side}.json")
        assert section.calibration == str(file)
