import signal
import termios
import time

import pytest

from so101d.servos import registers as reg
from tests.rig import ENGAGE_STEP, largest_step, wait_until
from tests.stalls import SAFETY


def assert_parked(bench, pose):
    """By the goals, since a dropped arm falls to the same place."""
    wait_until(lambda: not any(bench.follower.torque()))
    assert [servo[reg.GOAL_POSITION] for servo in bench.follower.servos] == list(pose)
    assert largest_step(bench.follower.goals()) <= ENGAGE_STEP, SAFETY


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_parks_and_releases(bench, raised, number):
    teleop = raised()
    teleop.children()
    assert teleop.stop(number) == 0
    assert_parked(bench, bench.lying)
    assert teleop.children() == []


def test_the_configured_rest_pose_is_where_it_parks(bench, raised):
    rest = [-10, -99, 95, 70, 5, 10]
    bench.configure(follower={"rest_pose": rest})
    assert raised().stop() == 0
    assert_parked(bench, map(round, bench.rig.calibration.to_counts(rest, "degrees")))


def test_a_lost_terminal_parks(bench, raised):
    teleop = raised(terminal=True)
    teleop.hang_up()
    assert teleop.wait() == 0
    assert_parked(bench, bench.lying)


def test_a_second_ctrl_c_halts_the_arm_in_the_air(bench, raised):
    bench.configure(limits={"engage_deg_s": 20})
    teleop = raised(terminal=True)
    teleop.type("\x03")
    teleop.expect("Mode: parking")
    time.sleep(0.15)
    teleop.type("\x03")
    assert teleop.wait() == 1
    assert "Parking was stopped. The arm is still holding" in teleop.log
    assert bench.follower.torque() == [1] * 6
    assert bench.rig.degrees()[1] > -95


def test_a_blocked_way_home_leaves_the_arm_holding(bench, raised):
    teleop = raised()
    motor = bench.follower["elbow_flex"].motor
    motor.obstacle = (-9999, motor.shaft + 30)
    assert teleop.stop() == 1
    assert "blocked at elbow_flex" in teleop.log
    assert bench.follower.torque() == [1] * 6, SAFETY


def test_keys_pause_resume_and_stop_and_the_terminal_is_restored(bench, raised):
    teleop = raised(terminal=True)
    teleop.type(" ")
    teleop.expect("Mode: hold")
    bench.hold_leader(-40, -55, 55, 40, 20, 30)
    bench.follower.wait_for_goals(10)
    assert bench.rig.degrees()[0] == pytest.approx(10, abs=0.3)
    teleop.type("C")
    wait_until(lambda: bench.rig.degrees()[0] < -39)
    teleop.type("q")
    assert teleop.wait() == 0
    assert_parked(bench, bench.lying)
    assert termios.tcgetattr(teleop._terminal)[3] & termios.ECHO


def test_one_key_cuts_torque_at_once(bench, raised):
    teleop = raised(terminal=True)
    teleop.type("!")
    teleop.expect("Mode: idle")
    wait_until(lambda: not any(bench.follower.torque()))
    assert "Mode: parking" not in teleop.log


def test_a_pose_found_under_torque_is_never_released(bench, raised):
    raised().kill()
    again = bench.start("run", "--policy", "hold", "--duration", 0.5)
    assert again.wait() == 0
    assert "still holding" in again.log
    assert bench.follower.torque() == [1] * 6, SAFETY
    assert bench.rig.degrees()[1] == pytest.approx(-55, abs=1)
    assert not [write for write in bench.follower.writes() if write[1:] == (40, b"\0")]


def test_ctrl_z_holds_the_arm_and_the_keys_go_on_working(bench, raised):
    teleop = raised(terminal=True)
    teleop.type("\x1a")
    teleop.expect("Mode: hold")
    teleop.type("q")
    assert teleop.wait() == 0


def test_the_signal_of_a_restart_leaves_the_arm_where_it_is(bench, raised):
    teleop = raised()
    bench.follower.wait_for_goals(3)
    held = len(bench.follower.goals())
    assert teleop.stop(signal.SIGUSR1) == 0
    assert (largest_step(bench.follower.goals()[held - 2 :]), bench.follower.torque()) == (0, [1] * 6)
