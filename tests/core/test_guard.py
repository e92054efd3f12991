"""The guard's logic on a virtual clock. In tests/sim/physics/test_guard.py, MuJoCo judges it."""

import math
import random

import pytest

from so101d.core import boundaries
from so101d.core.conditions import Condition
from so101d.core.kinematics import end_effector, joints_for
from so101d.core.rules import rules_of
from so101d.core.state import Command, Mode, Source, Verb
from so101d.core.workspace import check_path
from so101d.servos import registers as reg
from so101d.sim.arms import FOLLOWER
from so101d.sim.script import REST
from tests.rig import ENGAGE_STEP, STEP, largest_step
from tests.virtual import VirtualArm, config_for

pytestmark = pytest.mark.slow

FLOOR = {"floor_mm": 20}
WORKSPACES = ({"floor_mm": 0}, {"floor_mm": 80}, {"box": {"x_mm": [180, 400], "y_mm": [-150, 150]}})


def at(x, y, z, pitch=80):
    return joints_for((x, y, z, pitch, 0, 0), REST)


def guarded(workspace, **options):
    arm = VirtualArm()
    (arm.rules,) = rules_of(config_for(workspace, **options))
    return arm


def tip(arm):
    return end_effector(FOLLOWER.to_values(arm.positions(), "degrees"))[:3]


def test_it_is_off_unless_configured_and_idle_far_from_a_boundary():
    assert rules_of(config_for(None))[0].workspace is None
    goals = []
    for workspace in (None, {"floor_mm": -100}):
        arm = guarded(workspace).drive_to((10, -20, -10, 30, 40, 50))
        arm.target = arm.counts_of((60, -25, -15, 20, -40, 0))
        goals.append(arm.run(1))
    assert goals[0] == goals[1]


@pytest.mark.parametrize("rate_hz", [10, 30, 100])
def test_the_hand_stops_over_its_target_and_slides(rate_hz):
    arm = guarded(FLOOR, rate_hz=rate_hz).drive_to(at(200, 0, 60))
    for x, y in ((200, 0), (260, 60), (170, -90)):
        arm.target = arm.counts_of(at(x, y, -10))
        # Inside the margin, the last slide takes 3 s.
        arm.run(3.5)
        # The damping leaves it 7 mm off, and at 100 Hz the last steps are less than half a count.
        assert tip(arm)[:2] == pytest.approx((x, y), abs=12)
        assert tip(arm)[2] == pytest.approx(29, abs=2) and arm.mode == Mode.ACTIVE
    arm.target = arm.counts_of(at(170, -90, 60))
    arm.run(1)
    assert tip(arm)[2] == pytest.approx(60, abs=1) and not any(arm.outputs[-1].limited)


def test_it_says_which_boundary_stops_the_arm():
    for workspace, target, name in (
        (FLOOR, at(200, 0, 0), "floor"),
        ({"box": {"y_mm": [-300, 60]}}, at(200, 120, 60), "box"),
        ({}, (0, -50, 95, 95, 0, 0), "base"),
    ):
        arm = guarded(workspace).drive_to(at(200, 0, 60))
        arm.target = arm.counts_of(target)
        arm.run(2)
        assert boundaries.named(arm.outputs[-1].limited) == [name]
        assert Condition.AT_BOUNDARY in arm.conditions


def test_a_ramp_to_a_forbidden_place_is_slow_and_ends():
    for start in (None, tuple(map(round, FOLLOWER.to_counts(at(250, 50, -60), "degrees")))):
        arm = guarded({"floor_mm": -20})
        arm.target = arm.counts_of(at(250, 50, -80))
        arm.tick()
        goals = [arm.tick(Command(Verb.DRIVE, Source.POLICY, start)).goals]
        while arm.mode == Mode.ENGAGING and len(goals) < 300:
            goals.append(arm.tick().goals)
            assert tip(arm)[2] > -20
        assert arm.mode == Mode.ACTIVE and largest_step(goals) <= ENGAGE_STEP
        assert tip(arm) == pytest.approx((250, 50, -12), abs=60)


@pytest.mark.parametrize("workspace", WORKSPACES)
@pytest.mark.parametrize("rest", [REST, None])
def test_the_arm_leaves_a_forbidden_rest_pose_and_returns_to_it(workspace, rest):
    arm = guarded(workspace, rest=rest)
    lying = arm.positions()
    arm.drive_to(REST)
    assert arm.positions() == pytest.approx(lying, abs=1)
    for target in (at(300, 50, 120, 40), REST, at(300, -50, 120, 40)):
        arm.target = arm.counts_of(target)
        arm.run(4)
        assert arm.positions() == pytest.approx(arm.target, abs=2)
    arm.tick(Verb.PARK)
    arm.run(5)
    assert arm.mode == Mode.IDLE and arm.positions() == pytest.approx(lying, abs=2)
    assert largest_step([output.goals for output in arm.outputs]) <= STEP


def parked_from(pose, workspace):
    """Whether an arm that is found holding gets to rest, and the lowest that its tip comes far from there."""
    arm = guarded(workspace)
    for servo, count in zip(arm.servos, arm.counts_of(pose), strict=True):
        servo.place(count)
        servo.write(reg.GOAL_POSITION.address, reg.GOAL_POSITION.encode(round(count)))
        servo._target = count
    arm.run(0.5)
    arm.tick(Verb.PARK)
    heights = []
    while arm.mode == Mode.PARKING and len(heights) < 450:
        x, _, z = arm.tick() and tip(arm)
        heights.append(z if x > 215 else math.inf)
    return arm.mode == Mode.IDLE, min(heights)


def test_parking_goes_over_the_floor_where_a_straight_line_would_go_through_it():
    start = at(330, 0, 110, 50)
    assert parked_from(start, None)[1] < 100
    parked, lowest = parked_from(start, {"floor_mm": 100})
    assert parked and lowest > 100


def test_a_hand_that_is_tucked_under_the_arm_gets_to_rest():
    assert parked_from((0, 87, 88, -8, 0, 0), {"floor_mm": -10})[0]


@pytest.mark.parametrize("workspace", WORKSPACES)
def test_the_arm_parks_from_anywhere(workspace):
    rng = random.Random(0)
    for _ in range(8):
        pose = [*(rng.uniform(-95, 95) for _ in range(5)), rng.uniform(0, 100)]
        assert parked_from(pose, workspace)[0], pose


def test_a_hold_moves_nothing_even_in_a_forbidden_place():
    arm = guarded({"floor_mm": 80}).drive_to(REST)
    arm.target = arm.counts_of((20, *REST[1:]))
    arm.run(0.1)
    held = arm.tick(Verb.HOLD).goals
    assert all(goals == held for goals in arm.run(1))


def line(*poses):
    counts = [[count for arm in pose for count in FOLLOWER.to_counts(arm, "degrees")] for pose in poses]
    return [[a + (b - a) * step / 50 for a, b in zip(*counts, strict=True)] for step in range(51)]


def test_a_whole_move_is_checked():
    config, high = config_for(FLOOR), at(200, 0, 80)
    assert check_path(config_for(None), line([high], [at(200, 0, -50)])) is None
    assert "below the floor" in check_path(config, line([high], [at(200, 0, 0)]))
    assert "below the floor" in check_path(config, line([REST], [at(200, 0, 0)]))
    for start, end in ((high, at(220, 30, 26)), (REST, high), (high, REST)):
        assert check_path(config, line([start], [end])) is None
    pair = config_for({}, ({"y_mm": 100}, {"y_mm": -100}))
    assert "other arm" in check_path(pair, line([high, high], [at(200, -95, 80), at(200, 95, 80)]))
    assert "the right " in check_path(pair, line([high, high], [high, at(200, 195, 80)]))
    assert check_path(pair, line([high, high], [at(200, 95, 80), at(200, -95, 80)])) is None
