"""LeRobot's own commands find the plug-in, and drive emulated arms through the daemon."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rig import ENGAGE_STEP, STEP, Bench, largest_step

pytestmark = pytest.mark.timeout(600)

RAISED = (10, -55, 55, 40, 20, 30)
READ = """
import json, sys
from lerobot.datasets.lerobot_dataset import LeRobotDataset

data = LeRobotDataset("me/pick", root=sys.argv[1], video_backend="pyav")
last = data[len(data) - 1]
print(json.dumps([data.meta.robot_type, last["action"].tolist(), list(last["observation.images.up"].shape)]))
"""


@pytest.fixture
def lerobot(lerobot_python, tmp_path, monkeypatch):
    """Runs Python in LeRobot's environment, with the plug-in installed as pip builds it."""
    source = shutil.copytree(Path(__file__).parents[2] / "plugins/lerobot_robot_so101d", tmp_path / "source")
    install = ["install", "--quiet", "--no-deps", "--target", tmp_path / "site", source]
    # Our pip, since an environment that uv made has none.
    subprocess.run([sys.executable, "-m", "pip", "--python", lerobot_python, *install], check=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    monkeypatch.setenv("HF_LEROBOT_HOME", str(tmp_path / "lerobot"))

    def run(*arguments):
        result = subprocess.run(
            [lerobot_python, *map(str, arguments)], stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr[-4000:]
        return result.stdout

    return run


def test_lerobot_record(lerobot, lerobot_python, cli, tmp_path):
    with Bench(tmp_path, cameras=("up",)) as bench:
        bench.configure(cameras={"up": {"source": str(bench.rig.cameras["up"]), "width": 160, "height": 120}})
        bench.hold_leader(*RAISED)
        lerobot(
            lerobot_python.with_name("lerobot-record"),
            *("--robot.type=so101d", f"--robot.config={bench.config}", "--teleop.type=so101_leader"),
            *(f"--teleop.port={bench.rig.leader.port}", "--teleop.id=leader"),
            *(f"--teleop.calibration_dir={bench.rig.folder}", "--play_sounds=false"),
            *(
                "--dataset.repo_id=me/pick",
                f"--dataset.root={tmp_path / 'data'}",
                "--dataset.single_task=Pick",
            ),
            *("--dataset.num_episodes=1", "--dataset.episode_time_s=3", "--dataset.push_to_hub=false"),
        )
        assert largest_step(bench.follower.goals()[:15]) <= ENGAGE_STEP
        assert largest_step(bench.follower.goals()) <= STEP and bench.follower.torque() == [0] * 6
        reached = [bench.rig.calibration.to_values(row.values(), "degrees") for row in bench.follower.goals()]
        assert pytest.approx(RAISED, abs=0.3) in reached
    kind, action, shape = json.loads(lerobot("-c", READ, tmp_path / "data"))
    assert (kind, action, shape) == ("so_follower", pytest.approx(RAISED, abs=0.3), [3, 120, 160])
    assert cli("dataset", "info", tmp_path / "data").returncode == 0


def test_lerobot_teleoperate_with_a_pair(lerobot, lerobot_python, pair_bench):
    bench = pair_bench
    bench.hold_leader(*RAISED, -15, *RAISED[1:])
    lerobot(
        lerobot_python.with_name("lerobot-teleoperate"),
        *("--robot.type=so101d", f"--robot.config={bench.config}", "--teleop.type=bi_so_leader"),
        *(
            f"--teleop.{side}_arm_config.port={bench.taps[f'{side}_leader'].wire.port}"
            for side in ("left", "right")
        ),
        *("--teleop.id=leader", f"--teleop.calibration_dir={bench.rig.folder}", "--teleop_time_s=3"),
    )
    for side, arm, pan in zip(("left", "right"), bench.followers, (10, -15), strict=True):
        calibration = bench.rig.stations[side].calibration
        reached = [calibration.to_values(row.values(), "degrees") for row in arm.goals()]
        assert pytest.approx((pan, *RAISED[1:]), abs=0.3) in reached
        assert largest_step(arm.goals()) <= STEP and arm.torque() == [0] * 6
