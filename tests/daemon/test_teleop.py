import statistics
from itertools import pairwise

import pytest

from so101d.servos import registers as reg
from tests.rig import ENGAGE_STEP, STEP, largest_step, wait_until

POSE = (30, -60, 60, 40, -20, 50)


def test_the_follower_ramps_to_the_leader_which_is_never_driven(bench):
    bench.hold_leader(*POSE)
    bench.leader["elbow_flex"][reg.GOAL_POSITION] = bench.leader.positions()[2]
    bench.leader["elbow_flex"][reg.TORQUE_ENABLE] = 1
    teleop = bench.start("teleop")
    wait_until(lambda: bench.rig.degrees() == pytest.approx(POSE, abs=0.3))
    assert largest_step(bench.follower.goals()) == ENGAGE_STEP
    assert bench.leader.torque() == [0] * 6
    assert not bench.leader.goals()
    for process in [teleop.child("control"), teleop.child("control").parent()]:
        assert not [each for each in process.memory_maps() if "numpy" in each.path or "torch" in each.path]
    assert teleop.stop() == 0


def test_the_leaders_wrap_does_not_swing_the_wrist_round(bench):
    bench.hold_leader(0, -99, 95, 70, 60, 2)
    bench.start("teleop").expect("Mode: active")
    for roll in (150, 175, 185, 200):
        bench.hold_leader(0, -99, 95, 70, roll, 2)
        bench.follower.wait_for_goals(8)
    wait_until(lambda: bench.rig.degrees()[4] == pytest.approx(160, abs=0.3))
    rolls = [row[5] for row in bench.follower.goals() if 5 in row]
    assert rolls == sorted(rolls)


def test_sixty_hertz_keeps_the_same_speed_limits(bench):
    bench.configure(rate_hz=60)
    bench.hold_leader(*POSE)
    bench.start("teleop").expect("Mode: active")
    assert largest_step(bench.follower.goals()) == ENGAGE_STEP // 2
    bench.hold_leader(-30, *POSE[1:])
    bench.follower.wait_for_goals(60)
    assert largest_step(bench.follower.goals()) == STEP // 2
    times = [moment for moment, _ in bench.follower.timed_goals()]
    assert round(1 / statistics.median(b - a for a, b in pairwise(times)) / 30) == 2


def test_swapped_cables_are_named_and_nothing_is_written(bench):
    ports = bench.rig.leader.port, bench.rig.follower.port
    bench.configure(follower={"port": str(ports[0])}, leader={"port": str(ports[1])})
    teleop = bench.start("teleop")
    assert teleop.wait() == 1
    assert "swapped" in teleop.log
    assert bench.follower.writes() == bench.leader.writes() == []


def test_a_mismatch_shows_the_values_and_the_command_that_mends_it(bench):
    bench.follower["elbow_flex"][reg.HOMING_OFFSET] = -300
    teleop = bench.start("teleop")
    assert teleop.wait() == 1
    assert "elbow_flex: the servo holds -300, the file says -355" in teleop.log
    assert "so101d calibration apply --arm follower" in teleop.log
    assert bench.follower.writes() == []


@pytest.mark.parametrize("role", ["follower", "leader"])
def test_an_arm_that_never_answers_ends_the_command(bench, role):
    getattr(bench, role).chain.faults.cut_after = 0
    teleop = bench.start("teleop")
    assert teleop.wait() == 1
    assert f"No contact with the {role}" in teleop.log
    assert "power supply, and the cable" in teleop.log
    assert not bench.follower.goals()


def test_without_a_leader_it_says_what_to_add(bench):
    bench.configure(leader=None)
    teleop = bench.start("teleop")
    assert teleop.wait() == 2
    assert "no `leader`" in teleop.log


def test_a_policy_runs_although_the_leader_is_absent_or_another(bench):
    bench.leader["gripper"][reg.HOMING_OFFSET] = 1
    run = bench.start("run", "--policy", "hold")
    run.expect("Mode: active")
    bench.rig.leader.unplug()
    bench.follower.wait_for_goals(30)
    assert (run.stop(), "Mode: hold" in run.log) == (0, False)
