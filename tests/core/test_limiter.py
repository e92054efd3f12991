import math

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from so101d.core import limiter
from so101d.core.conditions import Condition
from so101d.core.joints import COUNTS_PER_DEGREE, WRIST_ROLL
from so101d.core.modes import step
from so101d.core.readings import Reading
from so101d.core.state import Command, Inputs, Mode, Source, State, Verb
from so101d.datasets.episodes import read_episodes
from so101d.files.calibration_file import load_calibration
from so101d.servos import registers as reg
from tests.rig import ENGAGE_STEP, STEP, largest_step
from tests.virtual import RAISED, VirtualArm, rules_for

RULES = rules_for()
ticks = st.integers(0, 4095)
values = st.floats() | st.floats(-500, 4600)
targets = st.none() | st.lists(values, min_size=6, max_size=6) | st.lists(values, max_size=8)
readings = st.none() | st.builds(Reading, position=ticks, torque=st.just(True), load=st.integers(-1000, 1000))
commands = st.lists(st.sampled_from([Verb.DRIVE, Verb.DRIVE, Verb.HOLD, Verb.PARK, Verb.CLEAR]), max_size=1)


def outside(joint, goal):
    return max(RULES.low[joint] - goal, goal - RULES.high[joint], 0)


@given(st.integers(0, 5), values, ticks, st.none() | ticks, st.integers(0, 5000))
@example(0, 1e308, 3300, 0, 5000)
def test_one_goal_never_moves_outward_or_too_far(joint, target, last, measured, asked_step):
    goal, _ = limiter.limit(RULES, joint, target, last, measured, asked_step)
    assert outside(joint, goal) <= outside(joint, last)
    assert abs(goal - last) <= (ENGAGE_STEP if outside(joint, last) else STEP)


@given(
    st.tuples(*[ticks] * 6), st.lists(st.tuples(targets, st.tuples(*[readings] * 6), commands), max_size=25)
)
def test_no_sequence_takes_a_goal_out_of_range_or_too_fast(start, sequence):
    limp = tuple(Reading(position) for position in start)
    state, _ = step(RULES, State(), Inputs(readings=limp))
    state, _ = step(RULES, state, Inputs(readings=limp, commands=(Command(Verb.DRIVE, Source.POLICY),)))
    for target, seen, verbs in sequence:
        before = state
        state, output = step(RULES, state, Inputs(True, seen, target, tuple(map(Command, verbs))))
        for joint, goal in output.goals.items():
            if (last := before.goals[joint]) is None:
                assert goal == seen[joint].position
            else:
                assert outside(joint, goal) <= outside(joint, last)
                assert abs(goal - last) <= (STEP if before.mode == Mode.ACTIVE else ENGAGE_STEP)


@pytest.mark.parametrize(
    "target", [(math.nan,) * 6, (2000,) * 5 + (math.inf,), (2000,) * 5, (2000,) * 7, (), ("a",) * 6]
)
def test_an_unusable_target_holds_every_joint_and_is_reported(target):
    arm = VirtualArm().drive_to()
    held, arm.target = arm.outputs[-1].goals, target
    assert arm.run(0.2) == [held] * 6
    assert Condition.BAD_TARGET in arm.conditions


def test_a_wild_target_ends_at_the_calibration():
    arm = VirtualArm().drive_to()
    arm.target = (5000, -5000, 1e30, -1e30, 2047, 5000)
    goals = arm.run(3)
    assert largest_step(goals) == STEP
    assert list(goals[-1].values()) == [3300, 870, 3150, 890, 2047, 3480]


def test_the_goal_leads_the_arm_by_no_more_than_the_limit():
    goal, bits = limiter.limit(RULES, 0, 3200, 2500, 2000, STEP)
    assert (goal, bits) == (2000 + int(45 * COUNTS_PER_DEGREE), limiter.LEAD)


def test_a_full_turn_wrist_roll_stays_off_the_seam():
    ends = [
        RULES.calibration.to_value(WRIST_ROLL, end[WRIST_ROLL], "degrees") for end in (RULES.low, RULES.high)
    ]
    assert ends == pytest.approx([-160, 160], abs=0.1)


def test_no_goal_passes_the_encoders_last_tick(shared):
    calibration = load_calibration(shared / "calibration/real/b_leader_range_4120.json")
    assert max(rules_for(calibration).high) == 4095


def test_a_joint_resting_outside_its_range_comes_in_slowly():
    arm = VirtualArm()
    arm["shoulder_pan"].place(735)
    arm.target = (0, *arm.counts_of(RAISED)[1:])
    arm.tick()
    first = arm.tick(Command(Verb.DRIVE, Source.POLICY))
    assert first.goals[0] == 735
    # The servo's own limits would pull it in at full speed.
    assert 0 < first.speed_caps[0] <= int(60 * COUNTS_PER_DEGREE)
    pans = [goals[0] for goals in arm.run(1.5)]
    assert list(dict.fromkeys(pans)) == [735, 735 + ENGAGE_STEP, 735 + 2 * ENGAGE_STEP, 790]
    assert arm["shoulder_pan"][reg.GOAL_VELOCITY] == 0


@pytest.mark.slow
def test_the_default_limits_leave_real_demonstrations_alone(shared):
    calibration = load_calibration(shared / "calibration/real/a_follower.json")
    arm, limited, total = VirtualArm(calibration), 0, 0
    for episode in read_episodes(shared / "datasets/pick_place_tape")[::5]:
        arm.drive_to(calibration.to_values(calibration.to_counts(episode.actions[0], "percent"), "degrees"))
        for action in episode.actions.tolist():
            arm.target = calibration.to_counts(action, "percent")
            limited += any(arm.tick().limited)
            total += 1
    assert limited / total < 0.01
