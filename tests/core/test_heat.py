"""A hot servo is parked, whatever happened before or happens meanwhile."""

import math
import random

import pytest
from msgspec import msgpack

from so101d.core.conditions import Condition
from so101d.core.joints import JOINTS
from so101d.core.modes import disconnect
from so101d.core.state import Command, Mode, Source, State, Verb
from so101d.sim.arms import KITS
from tests.virtual import VirtualArm

FREE = (-math.inf, math.inf)


def heat(arm, joint, seconds=0.5):
    arm[joint].motor.celsius = 66
    arm.run(seconds)
    return arm


def unplug(arm, *_):
    arm.connected = False
    arm.tick()
    arm.connected = True


def replace_control(arm, *_):
    arm.state = disconnect(msgpack.decode(msgpack.encode(arm.state), type=State))


def restart_daemon(arm, *_):
    arm.state = State()


def block(arm, joint):
    arm[joint].motor.obstacle = (arm[joint].motor.shaft,) * 2


def heat_and_cool(arm, joint):
    before = arm[joint].motor.celsius
    heat(arm, joint).tick(Verb.HOLD)
    arm[joint].motor.celsius = before


def silence(arm, joint):
    arm.silent = {JOINTS.index(joint)}
    arm.run(0.7)
    arm.silent = set()


MISHAPS = [
    unplug,
    replace_control,
    restart_daemon,
    block,
    heat_and_cool,
    silence,
    lambda arm, joint: arm[joint].trip_overcurrent(),
    lambda arm, _: arm.tick(Command(Verb.DRIVE, Source.POLICY)),
    *(lambda arm, _, verb=verb: arm.tick(verb) for verb in (Verb.HOLD, Verb.PARK, Verb.CLEAR)),
]


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.slow
def test_whatever_happens_a_hot_servo_ends_without_torque(seed):
    chance = random.Random(seed)
    arm = VirtualArm(build=chance.choice(list(KITS.values()))).drive_to()
    hot = chance.choice(JOINTS)

    def mishaps(celsius):
        for _ in range(chance.randrange(5)):
            arm[hot].motor.celsius = celsius
            chance.choice(MISHAPS)(arm, chance.choice(JOINTS))
            arm.run(chance.choice([0.03, 0.3, 1.5]))

    mishaps(30)
    heat(arm, hot)
    mishaps(66)
    for servo in arm.servos:
        servo.motor.obstacle = FREE
    for _ in range(17):
        if not arm.torque()[JOINTS.index(hot)]:
            break
        heat(arm, hot, 1)
    assert not arm.torque()[JOINTS.index(hot)]
    assert arm.state.fault is None or arm.state.fault.condition != Condition.RUNAWAY


@pytest.mark.parametrize("mishap", [unplug, replace_control])
def test_parking_goes_on_at_once_even_if_the_servo_has_cooled_a_little(mishap):
    arm = VirtualArm()
    home = arm.positions()
    heat(arm.drive_to(), "elbow_flex")
    arm["elbow_flex"].motor.celsius = 62
    mishap(arm)
    while any(arm.torque()) and arm.now < 8:
        before = arm.positions()
        arm.tick()
    assert (arm.mode, before) == (Mode.IDLE, pytest.approx(home, abs=10))


def test_a_stop_halts_that_park_for_ten_seconds():
    arm = heat(VirtualArm().drive_to(), "elbow_flex")
    for _ in range(2):
        held = arm.tick(Verb.HOLD).goals
        assert all(goals == held for goals in arm.run(9.9))
        assert "10 s" in arm.state.findings[0].message
    arm.run(4)
    assert (arm.mode, arm.torque()) == (Mode.IDLE, [0] * 6)


def test_a_halted_park_does_not_delay_the_next_hot_servo():
    arm = VirtualArm().drive_to()
    heat_and_cool(arm, "elbow_flex")
    arm.run(0.2)
    assert heat(arm, "shoulder_lift").mode == Mode.PARKING


@pytest.mark.parametrize(("hot", "torque"), [("gripper", [1, 1, 1, 1, 1, 0]), ("shoulder_lift", [1] * 6)])
def test_with_the_way_blocked_only_a_joint_that_cannot_fall_is_released(hot, torque):
    arm = VirtualArm().drive_to()
    block(arm, "elbow_flex")
    heat(arm, hot, 4)
    assert (arm.state.fault.condition, arm.torque()) == (Condition.PARK_BLOCKED, torque)


def test_without_a_rest_pose_the_arm_is_folded_first():
    arm = VirtualArm()
    home = arm.positions()
    restart_daemon(arm.drive_to())
    heat(arm, "shoulder_lift")
    while any(arm.torque()) and arm.now < 8:
        before = arm.positions()
        arm.tick()
    assert (arm.mode, before[1:4]) == (Mode.IDLE, pytest.approx(home[1:4], abs=120))


def test_a_hot_servo_that_falls_silent_is_switched_off_after_the_others():
    arm = heat(VirtualArm().drive_to(), "wrist_flex")
    arm.silent = {3}
    arm.run(5)
    assert (arm.mode, arm.outputs[-1].torque) == (Mode.HOLD, {3: 0})
