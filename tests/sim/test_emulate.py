import re

import numpy as np
import pytest

from so101d.core.errors import InputError
from so101d.sim.faults import inject
from so101d.sim.painter import draw
from so101d.sim.script import REST, motion_of
from tests.rig import wait_until


def test_what_it_prints_is_a_configuration_and_faults_go_in_by_a_pipe(bench):
    emulator = bench.start("emulate", "--dir", "own", config=False)
    emulator.expect("Emulating")
    (bench.folder / "printed.yaml").write_text(wait_until(lambda: "cameras" in emulator.out and emulator.out))
    teleop = bench.start("teleop", "-c", "printed.yaml", config=False)
    teleop.expect("Mode: active")
    (bench.folder / "own/faults").write_text("nonsense\nFollower cut 3\n")
    emulator.expect("'nonsense' is not a fault")
    teleop.expect("IDs 4-6 silent: check the cable after elbow_flex")
    assert emulator.stop() == 0
    assert not (bench.folder / "own/follower").exists()


def test_it_does_not_write_over_a_real_arms_files(cli, tmp_path):
    (tmp_path / "follower.json").write_text("precious")
    result = cli("emulate", "--dir", ".")
    assert (result.returncode, (tmp_path / "follower.json").read_text()) == (2, "precious")


def test_its_cameras_show_the_pose():
    for view in ("up", "side"):
        assert np.mean(draw(view, [0] * 6) != draw(view, [40, 30, 0, 0, 0, 0])) > 0.01


def test_its_cameras_show_both_arms_of_a_pair():
    still, moved = [0] * 6, [40, 30, 0, 0, 0, 0]
    for view in ("up", "side"):
        for pose in (still + moved, moved + still):
            assert np.mean(draw(view, still * 2) != draw(view, pose)) > 0.01


def test_the_arms_of_a_pair_differ_in_every_offset_and_in_their_motion(pair_bench):
    stations = pair_bench.rig.stations.values()
    offsets = [each.offsets for s in stations for each in (s.calibration, s.leader_calibration)]
    assert [len(set(joint)) for joint in zip(*offsets, strict=True)] == [4] * 6
    left, right = motion_of("left"), motion_of("right")
    assert left(0) == right(0) == list(REST)
    assert left(3.5)[0] < -10 and right(3.5)[0] > 10


def test_a_fault_reaches_only_the_arm_that_it_names(pair_bench, tmp_path):
    rig = pair_bench.rig
    for line in ("follower cut 1", "Left Leader cut 2", "right_follower cut 3", "right-leader cut 4"):
        inject(rig, line)
    assert [tap.chain.faults.cut_after for tap in pair_bench.taps.values()] == [1, 2, 3, 4]
    inject(rig, "right_gripper heat 90")
    assert [tap["gripper"].motor.celsius > 80 for tap in pair_bench.followers] == [False, True]
    with pytest.raises(InputError, match="right_leader"):
        inject(rig, "right unplug")


@pytest.mark.parametrize("option", [("--physics",), ("--leader-calibration", "one.json")])
def test_what_cannot_serve_a_pair_says_so(cli, option):
    result = cli("emulate", "--arms", "2", *option)
    assert result.returncode == 2 and option[0] in result.stderr and "pair" in result.stderr


def test_the_demo_runs_the_whole_job_with_a_live_view(bench):
    demo = bench.start("demo", "--duration", "3", config=False, terminal=True)
    assert demo.wait(120) == 0
    assert "scripted demonstrations" in demo.log
    assert re.search(r"shoulder_lift .*●", demo.log)
    assert "of 33.3 ms" in demo.log
    assert re.search(r"frame age +up \d+ ms +side \d+ ms", demo.log)
    assert "answers from a demonstration" in demo.log
