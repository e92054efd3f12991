import shutil

import pytest

from so101d.files.calibration_file import load_calibration
from so101d.servos import registers as reg
from so101d.sim import arms
from tests.bringup.hands import make_new, rows, saved


@pytest.fixture
def apply(bench, cli):
    return lambda: cli("calibration", "apply", "--arm", "follower", "-c", bench.config)


def hold(servo):
    servo.write(reg.GOAL_POSITION.address, reg.GOAL_POSITION.encode(round(servo.position)))


def test_the_file_outlives_the_power_even_where_the_servo_only_seemed_to_have_it(bench, apply):
    make_new(bench.follower)
    # As LeRobot leaves it, by writing while locked.
    bench.follower["gripper"].write(reg.HOMING_OFFSET.address, reg.HOMING_OFFSET.encode(915))
    assert apply().returncode == 0
    assert all(servo[reg.LOCK] for servo in bench.follower.servos)
    assert not any(bench.follower.torque())
    assert saved(bench.follower.servos) == rows(arms.FOLLOWER)


def test_no_hidden_turn_outlives_it_and_a_power_cycle_is_advised(bench, apply):
    make_new(bench.follower)
    bench.follower["shoulder_pan"].hide_turns(1)
    bench.follower.chain.faults.delay_seconds = 0.016
    result = apply()
    assert (result.returncode, "power off and on" in result.stdout + result.stderr) == (0, True)
    assert [servo.hidden_turns for servo in bench.follower.servos] == [0] * 6
    assert saved(bench.follower.servos) == rows(arms.FOLLOWER)


def test_a_calibration_that_only_the_servos_knew_is_kept(bench, apply):
    bench.follower["elbow_flex"][reg.HOMING_OFFSET] = -300
    assert apply().returncode == 0
    (backup,) = bench.rig.folder.glob("follower.servos.json.*.bak")
    assert load_calibration(backup).offsets[2] == -300


def test_a_servo_with_torque_is_never_written_to(bench, apply):
    tap = bench.follower
    hold(tap["shoulder_lift"])
    tap["gripper"][reg.MAX_POSITION] = 4095
    assert apply().returncode == 0
    assert 2 not in {servo for servo, _, _ in tap.writes()}
    assert tap.torque() == [0, 1, 0, 0, 0, 0]

    tap.requests.clear()
    tap["shoulder_lift"][reg.MAX_POSITION] = 4095
    result = apply()
    assert (result.returncode, "shoulder_lift has torque on" in result.stderr) == (1, True)
    assert not tap.writes()


@pytest.mark.parametrize("cause", ["swapped", "is a copy", "another arm's"])
def test_the_other_arms_file_is_refused(bench, apply, cause):
    folder = bench.rig.folder
    if cause == "swapped":
        bench.configure(follower={"port": str(folder / "leader")}, leader={"port": str(folder / "follower")})
    else:
        shutil.copy(folder / "leader.json", folder / "follower.json")
    if cause == "another arm's":
        bench.configure(leader=None)
    result = apply()
    assert (result.returncode, cause in result.stderr) == (1, True)
    assert not bench.follower.writes() + bench.leader.writes()
