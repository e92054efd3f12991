import random

import pytest
from msgspec.structs import replace

from so101d.core.conditions import TABLE, Condition, Finding, Severity
from so101d.core.state import Command, Mode, Source, State, Verb
from so101d.servos import registers as reg
from tests.rig import ENGAGE_STEP, largest_step
from tests.virtual import RAISED, VirtualArm

IDLE, HOLD, ENGAGING, ACTIVE, PARKING, FAULT = MODES = [mode for mode in Mode if mode != Mode.DISCONNECTED]
AFTER_CONDITION = {
    Severity.WARN: MODES,
    Severity.REFUSE: MODES,
    Severity.DISENGAGE: [IDLE, HOLD, HOLD, HOLD, PARKING, FAULT],
    Severity.PARK: [IDLE, PARKING, PARKING, PARKING, PARKING, FAULT],
    Severity.FAULT: [FAULT] * 6,
}
AFTER_VERB = {
    Verb.DRIVE: [ENGAGING, ENGAGING, ENGAGING, ACTIVE, ENGAGING, ENGAGING],
    Verb.HOLD: [IDLE, HOLD, HOLD, HOLD, HOLD, FAULT],
    Verb.LEAVE: [IDLE, HOLD, HOLD, HOLD, HOLD, FAULT],
    Verb.PARK: [IDLE, PARKING, PARKING, PARKING, PARKING, PARKING],
    Verb.FINISH: [IDLE, PARKING, PARKING, PARKING, PARKING, FAULT],
    Verb.CLEAR: [IDLE, HOLD, ENGAGING, ACTIVE, PARKING, HOLD],
    Verb.RELEASE: [IDLE] * 6,
}


def arm_in(mode):
    arm = VirtualArm()
    if mode == IDLE:
        arm.state = State(source=Source.LEADER)
        arm.tick()
        return arm
    arm.drive_to()
    if mode != ACTIVE:
        arm.target = arm.counts_of((80, *RAISED[1:]))
        arm.findings = (Finding(Condition.PARK_BLOCKED),) if mode == FAULT else ()
        verbs = {ENGAGING: [Verb.HOLD, Verb.DRIVE], PARKING: [Verb.PARK]}
        arm.tick(*verbs.get(mode, [Verb.HOLD]))
        arm.findings = ()
    assert arm.mode == mode
    return arm


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_against_every_condition(mode):
    arm = arm_in(mode)
    start = arm.state
    for condition in Condition:
        severity = TABLE[condition][0]
        arm.state, arm.findings = start, (Finding(condition, detail="x"),)
        output = arm.tick()
        assert arm.mode == AFTER_CONDITION[severity][MODES.index(mode)], condition
        assert len(output.goals) == (0 if mode == IDLE else 6), condition
        assert 0 not in output.torque.values(), condition
        if mode != IDLE:
            arm.state = start
            assert bool(arm.tick(Verb.DRIVE).refused) == (severity > Severity.WARN), condition


def test_a_disconnected_arm_gets_nothing_whatever_happens():
    arm = VirtualArm()
    arm.silent = {3}
    for condition in Condition:
        arm.findings = (Finding(condition),)
        for verb in Verb:
            arm.state = State(source=Source.LEADER)
            output = arm.tick(verb)
            assert (arm.mode, output.goals, output.torque) == (Mode.DISCONNECTED, {}, {})


@pytest.mark.parametrize("verb", Verb)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.slow
def test_every_mode_against_every_command(mode, verb):
    arm = arm_in(mode)
    arm.tick(verb)
    assert arm.mode == AFTER_VERB[verb][MODES.index(mode)]
    assert any(arm.torque()) == (arm.mode != IDLE)


def test_every_message_can_be_worded():
    for condition in Condition:
        message = Finding(condition, (1,), "so").message
        assert message.endswith((".", "so"))
        assert "{" not in message


def test_torque_comes_on_where_the_arm_lies_and_it_ramps_from_there():
    arm = VirtualArm()
    arm["shoulder_pan"][reg.GOAL_POSITION] = 3000
    lying = arm.positions()
    arm.drive_to()
    goals = [output.goals for output in arm.outputs if output.goals]
    assert list(goals[0].values()) == lying
    assert largest_step(goals) == ENGAGE_STEP


@pytest.mark.parametrize("change", [[Verb.HOLD, Verb.DRIVE], [Command(Verb.DRIVE, Source.POLICY)]])
def test_a_resumption_or_a_new_source_ramps(change):
    arm = VirtualArm().drive_to()
    before, arm.target = arm.outputs[-1].goals, arm.counts_of((-80, 0, 0, 0, 0, 0))
    assert largest_step([before, arm.tick(*change).goals, *arm.run(2)]) == ENGAGE_STEP
    assert arm.mode == ACTIVE


def test_a_source_that_comes_back_after_a_gap_ramps():
    arm = VirtualArm().drive_to()
    arm.target = None
    goals = arm.run(0.1)
    arm.target = arm.counts_of((-80, 0, 0, 0, 0, 0))
    assert largest_step(goals + arm.run(2)) == ENGAGE_STEP


def test_the_start_pose_is_reached_before_the_source_is_asked():
    arm = VirtualArm()
    start = tuple(round(tick) for tick in arm.counts_of(RAISED))
    arm.tick()
    arm.tick(Command(Verb.DRIVE, Source.POLICY, start))
    while not arm.state.wants_targets:
        arm.tick()
    assert arm.positions() == pytest.approx(start, abs=8)


@pytest.mark.parametrize("rest", [None, (1500, 900, 3100, 2900, 2047, 2100)])
def test_finishing_parks_slowly_and_only_then_releases(rest):
    arm = VirtualArm(rest=rest)
    home = rest or arm.positions()
    arm.drive_to()
    del arm.outputs[:-1]
    arm.tick(Verb.FINISH)
    while all(arm.torque()):
        assert not arm.outputs[-1].done
        arm.tick()
    assert arm.positions() == pytest.approx(home, abs=8)
    assert largest_step([output.goals for output in arm.outputs]) <= ENGAGE_STEP
    assert arm.tick().done
    assert arm.run(0.2) == [{}] * 6


def test_a_blocked_way_home_stops_the_motion_and_holds():
    arm = VirtualArm().drive_to()
    elbow = arm["elbow_flex"]
    elbow.motor.obstacle = (0, elbow.motor.shaft + 100)
    arm.tick(Verb.FINISH)
    arm.run(4)
    assert (arm.state.fault.condition, arm.state.fault.joints) == (Condition.PARK_BLOCKED, (2,))
    assert arm.torque() == [1] * 6
    assert abs(elbow[reg.LOAD]) < 300
    assert arm.outputs[-1].done


def test_a_pose_found_under_torque_is_held_and_never_released():
    arm = VirtualArm().drive_to()
    held, arm.state = arm.outputs[-1].goals, State()
    assert arm.run(0.5) == [held] * 15
    assert arm.mode == HOLD
    arm.drive_to((0,) * 6)
    assert arm.tick(Verb.FINISH).done
    assert arm.torque() == [1] * 6


def test_a_fault_keeps_its_first_cause():
    arm = VirtualArm().drive_to()
    arm["wrist_flex"].trip_overcurrent()
    arm.run(0.5)
    arm["elbow_flex"].reboot()
    arm.run(0.5)
    assert (arm.state.fault.condition, arm.state.fault.joints) == (Condition.TORQUE_LOST, (3,))


def test_clearing_a_fault_grips_the_fallen_joint_where_it_now_is():
    arm = VirtualArm().drive_to()
    arm["wrist_flex"].trip_overcurrent()
    arm.run(1)
    fallen = arm.positions()
    arm.tick(Verb.CLEAR)
    arm.run(1)
    assert (arm.mode, arm.torque()) == (HOLD, [1] * 6)
    assert arm.positions() == pytest.approx(fallen, abs=3)


def test_a_silent_servo_does_not_keep_the_others_from_parking():
    arm = VirtualArm()
    home = arm.positions()
    arm.drive_to()
    arm.silent = {4}
    arm.run(1)
    assert arm.mode == HOLD
    arm.tick(Verb.FINISH)
    arm.run(4)
    assert arm.torque() == [0, 0, 0, 0, 1, 0]
    assert arm.positions()[:4] == pytest.approx(home[:4], abs=8)
    assert "The state of wrist_roll is unknown" in arm.state.findings[0].message


def test_step_does_not_change_its_arguments():
    arm = VirtualArm().drive_to()
    before = arm.state
    copy = replace(
        before, watches=tuple(replace(each, symptoms=dict(each.symptoms)) for each in before.watches)
    )
    arm["gripper"].motor.celsius = 60
    arm.run(1)
    assert before == copy


def test_a_restless_target_does_not_keep_the_arm_ramping():
    arm, noise = VirtualArm(), random.Random(0)
    arm.tick()
    arm.tick(Command(Verb.DRIVE, Source.POLICY))
    for _ in range(60):
        arm.target = arm.counts_of([value + noise.gauss(0, 3) for value in RAISED])
        arm.tick()
    assert arm.mode == ACTIVE


def test_an_arm_that_rested_far_outside_its_range_is_not_dropped_from_the_end_of_it():
    arm = VirtualArm()
    arm["elbow_flex"].motor.stops = (-9999, 9999)
    arm["elbow_flex"].place(3400)
    arm["elbow_flex"].motor.falls_to = None
    arm.drive_to().tick(Verb.FINISH)
    arm.run(5)
    assert (arm.state.fault.condition, arm.torque()) == (Condition.REST_OUT_OF_RANGE, [1] * 6)


def test_an_arm_caught_as_it_falls_does_not_rest_there():
    arm = VirtualArm()
    home = tuple(arm.positions())
    arm.drive_to().tick(Verb.RELEASE)
    arm.run(0.1)
    arm.tick(Verb.DRIVE)
    assert arm.state.limp_pose == home


def test_a_joint_found_limp_beside_live_ones_is_a_fault():
    arm = VirtualArm().drive_to()
    arm["shoulder_lift"][reg.TORQUE_ENABLE], arm.state = 0, State()
    arm.run(0.5)
    assert (arm.state.fault.condition, arm.torque()) == (Condition.FOUND_LIMP, [1, 0, 1, 1, 1, 1])
