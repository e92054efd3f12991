import math
from random import Random

import pytest

from so101d.core.conditions import Condition
from so101d.core.joints import COUNTS_PER_DEGREE
from so101d.core.readings import Status
from so101d.core.settings import LimitSettings
from so101d.core.state import Command, Mode, Source, Verb
from so101d.servos import registers as reg
from so101d.sim.arms import KITS
from so101d.sim.motor import DUTY_PER_COUNT
from tests.rig import ENGAGE_STEP, largest_step
from tests.virtual import RAISED, VirtualArm, rules_for


def gripping():
    arm = VirtualArm().drive_to()
    gripper = arm["gripper"]
    gripper.motor.obstacle = (gripper.shaft_at(arm.counts_of((0, 0, 0, 0, 0, 40))[5]), math.inf)
    arm.target = arm.counts_of((*RAISED[:5], 0))
    arm.run(2)
    return arm, gripper


@pytest.mark.slow
def test_the_gripper_holds_an_object_for_minutes_at_bounded_effort():
    arm, gripper = gripping()
    for _ in range(18):
        arm.run(10)
        assert 150 < -gripper[reg.LOAD] < 250
    assert gripper.motor.celsius < 35
    assert (arm.mode, arm.conditions, gripper.status) == (Mode.ACTIVE, set(), 0)


def test_a_ramp_ends_although_the_gripper_holds_something():
    arm, _ = gripping()
    arm.tick(Verb.HOLD)
    arm.tick(Command(Verb.DRIVE))
    arm.run(0.5)
    assert arm.mode == Mode.ACTIVE


def test_the_gripper_opens_again_at_once():
    arm, gripper = gripping()
    arm.target = arm.counts_of((*RAISED[:5], 90))
    arm.run(0.7)
    assert gripper.position == pytest.approx(arm.target[5], abs=10)


@pytest.mark.parametrize("closed", [0, 37.5])
def test_parking_does_not_open_a_gripper_that_holds_something(closed):
    arm = VirtualArm(rest=(2047, 920, 3120, 2840, 2047, 3400)).drive_to()
    gripper = arm["gripper"]
    gripper.motor.obstacle = (gripper.shaft_at(2600), math.inf)
    arm.target = arm.counts_of((*RAISED[:5], closed))
    arm.run(2)
    arm.tick(Verb.PARK)
    arm.run(4)
    assert (arm.mode, round(gripper.position)) == (Mode.IDLE, 2600)


def test_a_blocked_joint_stops_pushing_and_ramps_when_freed():
    arm = VirtualArm().drive_to()
    pan = arm["shoulder_pan"]
    pan.motor.obstacle = (-math.inf, pan.motor.shaft + 100)
    arm.target = arm.counts_of((90, *RAISED[1:]))
    arm.run(10)
    assert "shoulder_pan is blocked" in arm.state.findings[0].message
    assert (abs(pan[reg.LOAD]) < 300, pan.status) == (True, 0)
    pan.motor.obstacle = (-math.inf, math.inf)
    assert largest_step(arm.run(3)) <= ENGAGE_STEP
    assert pan.position == pytest.approx(arm.target[0], abs=3)


def test_sag_under_load_is_no_block():
    arm = VirtualArm()
    arm["shoulder_lift"].motor.weight = 0.25
    arm.drive_to().run(5)
    assert arm.target[1] - arm["shoulder_lift"].position > 50
    assert not arm.conditions


@pytest.mark.parametrize("kit", ["5v", "5v-weak"])
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow
def test_a_heavy_joint_that_arrives_at_speed_never_gets_less_drive_than_it_needs(kit, seed):
    random = Random(seed)
    arm, sag = VirtualArm(build=KITS[kit]).drive_to(), random.uniform(145, 180)
    lift = arm["shoulder_lift"]
    lift.motor.weight = sag * 16 * DUTY_PER_COUNT
    arm.target = arm.counts_of((10, random.uniform(10, 50), *RAISED[2:]))
    arm.run(random.uniform(0.2, 0.6))
    arm.tick(*[Verb.HOLD] * (seed % 2))
    goal = arm.state.goals[1] if seed % 2 else arm.target[1]
    for _ in range(120):
        before = lift.position
        arm.tick()
        assert not arm.conditions
        assert lift.position >= min(before, goal - sag) - 2
    assert lift.position == pytest.approx(goal - sag, abs=2)


def test_heat_warns_then_parks_and_refuses_until_it_has_cooled():
    arm = VirtualArm().drive_to()
    motor = arm["elbow_flex"].motor
    motor.celsius = 58
    arm.run(1)
    assert (arm.mode, arm.conditions) == (Mode.ACTIVE, {Condition.WARM})
    motor.celsius = 67
    arm.run(4)
    assert (arm.mode, arm.torque()) == (Mode.IDLE, [0] * 6)
    motor.celsius = 60
    assert "elbow_flex is hot (60 °C)" in arm.tick(Verb.DRIVE).refused.message
    motor.celsius = 50
    arm.tick()
    assert not arm.tick(Verb.DRIVE).refused


@pytest.mark.parametrize("status", Status)
def test_one_absurd_sample_changes_nothing(status):
    arm = VirtualArm().drive_to()
    elbow = arm["elbow_flex"]
    elbow.forced_status, elbow.motor.celsius, elbow[reg.MAX_TEMPERATURE] = status, 150, 200
    arm.tick()
    elbow.forced_status, elbow.motor.celsius = 0, 30
    arm.run(1)
    assert (arm.mode, arm.conditions, arm.torque()) == (Mode.ACTIVE, set(), [1] * 6)


def test_a_wrong_supply_refuses_torque_and_shows_the_volts():
    arm = VirtualArm()
    arm["gripper"].volts = 16.2
    refused = arm.tick(Command(Verb.DRIVE, Source.LEADER)).refused
    assert "gripper: voltage 16.2 V, against the servo's limits of 4.0 to 14.0 V" in refused.message
    assert not any(arm.torque())


def test_a_dip_in_motion_is_reported_and_does_not_drop_the_arm():
    arm = VirtualArm().drive_to()
    arm["wrist_flex"].volts = 3.5
    arm.run(1)
    assert (arm.mode, arm.conditions) == (Mode.ACTIVE, {Condition.VOLTAGE})


@pytest.mark.parametrize(
    ("trip", "condition"), [("reboot", Condition.REBOOTED), ("trip_overcurrent", Condition.TORQUE_LOST)]
)
def test_a_servo_that_switched_itself_off_gets_no_goal_until_it_is_told(trip, condition):
    arm = VirtualArm().drive_to()
    getattr(arm["elbow_flex"], trip)()
    assert all(list(goals) == [0, 1, 3, 4, 5] for goals in arm.run(2))
    assert (arm.state.fault.condition, arm.torque()) == (condition, [1, 1, 0, 1, 1, 1])
    arm.configure()
    fallen = arm.positions()[2]
    first = arm.tick(Verb.DRIVE).goals
    assert first[2] == fallen
    assert largest_step([first, *arm.run(3)]) <= ENGAGE_STEP
    assert arm.mode == Mode.ACTIVE


def test_a_servo_that_restarts_while_silent_is_not_switched_on():
    arm = VirtualArm().drive_to()
    arm.silent = {2}
    arm.run(0.2)
    arm["elbow_flex"].reboot()
    arm.silent = set()
    arm.run(1)
    assert (arm.state.fault.condition, arm.torque()[2]) == (Condition.REBOOTED, 0)


@pytest.mark.parametrize("lost_offset", [0, 900, -700])
def test_a_servo_that_restarts_between_its_reply_and_our_goal_stays_where_it_is(lost_offset):
    arm = VirtualArm().drive_to()
    pan = arm["shoulder_pan"]
    start = pan.motor.shaft
    pan.reboot()
    pan[reg.HOMING_OFFSET] += lost_offset
    arm.configure()
    pan[reg.ACCELERATION] = 0
    pan.forget_turns()
    arm.wait(0.017)
    arm.write(arm.outputs[-1])
    arm.target = arm.counts_of((60, *RAISED[1:]))
    for _ in range(30):
        arm.tick()
        assert abs(pan.motor.shaft - start) <= (10 * COUNTS_PER_DEGREE if lost_offset else 1)
    assert (arm.state.fault.condition, arm.torque()) == (Condition.REBOOTED, [1] * 6)


def test_an_overheated_servo_does_not_start_again_by_itself():
    arm = VirtualArm().drive_to()
    elbow = arm["elbow_flex"]
    elbow.motor.celsius = 75
    arm.run(2)
    fallen, elbow.motor.celsius = elbow.position, 40
    arm.run(2)
    assert (arm.state.fault.condition, elbow.position) == (Condition.OVERHEAT, fallen)


def test_an_overload_bit_is_a_fault_that_names_the_joint():
    arm = VirtualArm().drive_to()
    arm["shoulder_lift"].forced_status = Status.OVERLOAD
    arm.run(1)
    assert arm.state.fault.message.startswith("shoulder_lift has tripped its overload protection")


def test_a_wrist_turned_across_the_seam_by_hand_is_not_unwound():
    arm = VirtualArm()
    roll = arm["wrist_roll"]
    roll.place(4096 + 400)
    arm.target = (*arm.positions()[:4], 400, arm.positions()[5])
    arm.tick()
    arm.tick(Command(Verb.DRIVE, Source.LEADER))
    arm.run(3)
    assert abs(roll.position - 4496) < 350
    assert roll[reg.TORQUE_ENABLE] == 0
    assert arm.state.fault.condition == Condition.RUNAWAY


def test_a_joint_lying_across_the_seam_refuses_torque():
    arm = VirtualArm()
    arm["gripper"].motor.stops = (-math.inf, math.inf)
    arm["gripper"].place(30)
    assert arm.tick(Command(Verb.DRIVE, Source.LEADER)).refused.condition == Condition.ACROSS_SEAM


@pytest.mark.parametrize(("sag", "commands"), [(40, []), (100, [Verb.DRIVE])])
def test_a_sagging_joint_goes_on_when_its_obstacle_has_gone(sag, commands):
    arm = VirtualArm()
    lift = arm["shoulder_lift"]
    lift.motor.weight = sag * 16 * DUTY_PER_COUNT
    arm.drive_to()
    lift.motor.obstacle = (-math.inf, lift.motor.shaft + 50)
    arm.target = arm.counts_of((10, 40, *RAISED[2:]))
    arm.run(2)
    assert arm.conditions == {Condition.BLOCKED}
    lift.motor.obstacle = (-math.inf, math.inf)
    assert largest_step([arm.tick(*commands).goals, *arm.run(3)]) <= ENGAGE_STEP
    assert (arm.mode, lift.position) == (Mode.ACTIVE, pytest.approx(arm.target[1] - sag, abs=5))


def test_a_hot_servo_is_parked_even_through_a_fault():
    arm = VirtualArm()
    home = arm.positions()
    arm.drive_to()["gripper"].trip_overcurrent()
    arm.run(1)
    arm["shoulder_lift"].motor.celsius = 67
    arm.run(4)
    assert [servo[reg.GOAL_POSITION] for servo in arm.servos[:5]] == home[:5]
    assert (arm.mode, arm.state.fault.condition, arm.torque()) == (Mode.FAULT, Condition.TORQUE_LOST, [0] * 6)


@pytest.mark.parametrize("kit", KITS)
@pytest.mark.parametrize("engage", [10, 60])
@pytest.mark.parametrize("commands", [[], [Verb.HOLD]])
@pytest.mark.slow
def test_a_block_never_becomes_an_overload_and_the_joint_stays_up(kit, engage, commands):
    arm = VirtualArm(build=KITS[kit]).drive_to()
    arm.rules = rules_for(limits=LimitSettings(engage_deg_s=engage))
    lift = arm["shoulder_lift"]
    lift.motor.obstacle = (-math.inf, lift.motor.shaft + 200)
    arm.target = arm.counts_of((10, 80, *RAISED[2:]))
    arm.run(0.3)
    arm.tick(*commands)
    arm.run(4)
    for _ in range(90):
        arm.tick()
        assert lift.motor.shaft == pytest.approx(lift.motor.obstacle[1], abs=2)
    assert (arm.conditions, arm.state.fault, lift.status) == ({Condition.BLOCKED}, None, 0)


@pytest.mark.parametrize("seconds", [1.4, 1.6, 1.8, 2])
def test_a_hold_during_the_relief_of_a_blocked_joint_does_not_leave_it_low(seconds):
    arm = VirtualArm(build=KITS["5v-weak"]).drive_to()
    lift = arm["shoulder_lift"]
    lift.motor.obstacle = (-math.inf, lift.motor.shaft + 100)
    arm.target = arm.counts_of((10, 80, *RAISED[2:]))
    arm.run(seconds)
    arm.tick(Verb.HOLD)
    arm.run(2)
    assert (lift.motor.shaft, lift.status) == (pytest.approx(lift.motor.obstacle[1], abs=2), 0)


@pytest.mark.parametrize(("degrees", "conditions"), [(12.3, {Condition.BLOCKED}), (15, set())])
def test_the_threshold_of_a_block_is_a_setting(degrees, conditions):
    arm = VirtualArm(limits=LimitSettings(blocked_deg=degrees)).drive_to()
    arm["shoulder_pan"].motor.obstacle = (-math.inf, arm["shoulder_pan"].motor.shaft)
    arm.target = arm.counts_of((24, *RAISED[1:]))
    arm.run(1)
    assert arm.conditions == conditions


@pytest.mark.parametrize(("degrees", "mode"), [(6, Mode.FAULT), (9, Mode.IDLE)])
def test_the_tolerance_of_parking_is_a_setting(degrees, mode):
    arm = VirtualArm(limits=LimitSettings(park_tolerance_deg=degrees))
    short = arm["shoulder_lift"].motor.shaft + 85
    arm.drive_to()["shoulder_lift"].motor.obstacle = (short, math.inf)
    arm.tick(Verb.PARK)
    arm.run(5)
    assert arm.mode == mode
