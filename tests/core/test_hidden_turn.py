"""A servo that has counted a turn which it does not report, whoever left it so."""

import random

import pytest

from so101d.core.conditions import Condition
from so101d.core.joints import COUNTS_PER_DEGREE, JOINTS
from so101d.core.settings import LimitSettings
from so101d.core.state import Command, Mode, Source, State, Verb
from so101d.sim.arms import KITS
from tests.virtual import RAISED, VirtualArm

DRIVE = Command(Verb.DRIVE, Source.LEADER)
TARGETS = {
    "the measured pose": lambda arm, start: [position % 4096 for position in arm.positions()],
    "constant": lambda arm, start: start,
    "rising": lambda arm, start: [position + 700 * arm.now for position in start],
    "falling": lambda arm, start: [position - 700 * arm.now for position in start],
}


def assert_caught(arm, joint, *commands, target=TARGETS["constant"], seconds=1.5):
    start, shafts = arm.positions(), [arm[joint].motor.shaft]
    for tick in range(arm.rules.ticks(seconds)):
        arm.target = target(arm, start)
        arm.tick(*(() if tick else commands))
        shafts.append(arm[joint].motor.shaft)
        if arm.torque()[JOINTS.index(joint)]:
            assert abs(shafts[-1] - shafts[-2]) * arm.rules.rate_hz <= arm.rules.engage_speed + 1
    assert max(abs(shaft - shafts[0]) for shaft in shafts) <= 10 * COUNTS_PER_DEGREE
    assert (arm.state.fault.condition, arm.torque()[JOINTS.index(joint)]) == (Condition.RUNAWAY, 0)
    assert arm.state.fault.message.startswith(joint)
    assert "power off and on" in arm.state.fault.message


@pytest.mark.parametrize("kit", KITS)
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.slow
def test_any_joint_is_switched_off_within_ten_degrees(kit, target):
    for joint in JOINTS:
        for turns in (-1, 2):
            arm = VirtualArm(build=KITS[kit])
            arm[joint].hide_turns(turns)
            arm.tick()
            assert_caught(arm, joint, DRIVE, target=TARGETS[target], seconds=0.7)


@pytest.mark.parametrize(("rate", "speed"), [(2, 60), (10, 60), (200, 60), (30, 5)])
@pytest.mark.parametrize("turns", [-1, 1])
@pytest.mark.slow
def test_at_any_rate_and_engaging_speed(rate, speed, turns):
    arm = VirtualArm(rate_hz=rate, limits=LimitSettings(engage_deg_s=speed))
    arm["shoulder_pan"].hide_turns(turns)
    arm.tick()
    assert_caught(arm, "shoulder_pan", DRIVE, target=TARGETS["rising"], seconds=6)


@pytest.mark.parametrize("turns", [-1, 1])
@pytest.mark.parametrize("place", [735, 790, 3360])
def test_at_or_beyond_the_end_of_its_range(place, turns):
    arm = VirtualArm()
    arm["shoulder_pan"].place(place)
    arm["shoulder_pan"].hide_turns(turns)
    arm.tick()
    assert_caught(arm, "shoulder_pan", DRIVE)


@pytest.mark.parametrize("joint", JOINTS)
@pytest.mark.parametrize("turns", [-1, 1])
@pytest.mark.slow
def test_when_a_fault_is_cleared(joint, turns):
    arm = VirtualArm().drive_to()
    arm[joint].trip_overcurrent()
    arm.run(2)
    arm[joint].hide_turns(turns)
    assert_caught(arm, joint, Verb.CLEAR)


@pytest.mark.parametrize("joint", JOINTS)
@pytest.mark.parametrize("turns", [-1, 1])
@pytest.mark.slow
def test_when_a_live_servo_is_adopted(joint, turns):
    arm = VirtualArm()
    arm.drive_to(arm.rules.calibration.to_values(arm.positions(), "degrees"))
    arm.state = State()
    arm[joint].hide_turns(turns)
    assert_caught(arm, joint)


@pytest.mark.parametrize("kit", KITS)
@pytest.mark.parametrize("ticks", (0, 3, 7))
@pytest.mark.slow
def test_a_sound_arm_that_is_adopted_in_full_swing_or_caught_falling_is_not_suspected(kit, ticks):
    arm = VirtualArm(build=KITS[kit]).drive_to()
    arm.target = arm.counts_of((-80, 60, -60, -50, -100, 0))
    arm.run((ticks + 1) / 30)
    arm.state = State()
    arm.run(3)
    assert (arm.mode, arm.torque()) == (Mode.HOLD, [1] * 6)
    arm.tick(Verb.RELEASE)
    arm.run((ticks + 1) / 30)
    assert arm.drive_to(RAISED).state.fault is None


def losing(arm, is_lost):
    """The servos still hear. `is_lost` takes the number of the read, and the joint."""
    read, first = arm.read, len(arm.outputs)
    arm.read = lambda: tuple(
        None if is_lost(len(arm.outputs) - first, joint) else each for joint, each in enumerate(read())
    )
    return arm


@pytest.mark.parametrize(("rate", "speed"), [(30, 60), (4, 60), (30, 5)])
@pytest.mark.parametrize("heard", [{0}, {0, 1, 2}, {0, 2, 7, 12}, {0, 5, 10}])
def test_a_joint_that_falls_silent_is_switched_off_before_the_bus_is_given_up(heard, rate, speed):
    arm = VirtualArm(rate_hz=rate, limits=LimitSettings(engage_deg_s=speed))
    motor = arm["shoulder_pan"].motor
    arm["shoulder_pan"].hide_turns(1)
    start = motor.shaft
    arm.tick()
    losing(arm, lambda tick, joint: tick not in heard).tick(DRIVE)
    while arm.state.watches[0].silent_for < rate / 2:
        arm.tick()
    assert not arm.torque()[0] and abs(motor.shaft - start) <= 10 * COUNTS_PER_DEGREE
    assert "shoulder_pan" in arm.state.fault.message and "power off and on" in arm.state.fault.message


def test_only_the_silent_joint_is_switched_off_and_it_can_be_resumed():
    arm = VirtualArm()
    arm.tick()
    losing(arm, lambda tick, joint: joint == 3 and 1 < tick < 14).tick(DRIVE)
    arm.run(1)
    assert (arm.state.fault.condition, arm.torque()) == (Condition.UNCHECKED, [1, 1, 1, 0, 1, 1])
    assert arm.drive_to().state.fault is None


@pytest.mark.parametrize("seed", range(1, 6))
def test_a_short_stall_or_a_few_lost_replies_do_not_stop_the_start(seed):
    chance = random.Random(seed).random
    for is_lost in (lambda tick, _: seed < tick <= seed + 4, lambda tick, _: tick and chance() < 0.05):
        assert losing(VirtualArm(), is_lost).drive_to().state.fault is None


def test_a_joint_that_was_found_holding_is_not_dropped_for_silence():
    arm = VirtualArm().drive_to()
    arm.state = State()
    losing(arm, lambda tick, joint: tick > 0).run(1)
    assert (arm.state.fault, arm.torque()) == (None, [1] * 6)


def test_a_weak_loaded_joint_that_unwinds_inward_from_outside_its_range():
    arm = VirtualArm(build=KITS["5v-weak"])
    arm["wrist_flex"].place(arm.rules.calibration.joints[3].range_max + 60)
    arm["wrist_flex"].motor.falls_to = arm["wrist_flex"].motor.shaft
    arm["wrist_flex"].hide_turns(1)
    arm.tick()
    assert_caught(arm, "wrist_flex", DRIVE)


def test_a_sound_arm_waits_only_a_moment():
    arm = VirtualArm()
    arm.target = arm.counts_of(RAISED)
    arm.tick()
    first = arm.tick(DRIVE).goals
    assert arm.run(0.2)[-1] != first
