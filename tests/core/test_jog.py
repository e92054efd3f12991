import math
from itertools import pairwise

import pytest

from so101d.core.jog import FORWARD, LEFT, OPEN, PITCH, STILL, UP, Jog
from so101d.core.jog_input import HeldKey, PadReport
from so101d.core.kinematics import end_effector, joints_for
from so101d.core.limiter import EASED
from so101d.core.rules import rules_of
from so101d.sim.arms import FOLLOWER
from so101d.sim.script import REST
from tests.virtual import VirtualArm, config_for, rules_for

POSE = (10, -20, 20, 60, 0, 30)
PERIOD = 1 / 30


def push(axis, sign=1):
    return tuple(sign * (each == axis) for each in range(6))


class Jogged:
    """Goals that follow the targets at once."""

    def __init__(self, space, pose=POSE, arms=1):
        self.jog = Jog([rules_for()] * arms, space)
        self.goals = [round(count) for count in FOLLOWER.to_counts(pose, "degrees")] * arms
        self.run(STILL, 1)

    def run(self, axes, ticks, engagement=1):
        path = []
        for _ in range(ticks):
            row = self.jog.row(axes, engagement, self.goals, [0] * len(self.goals))
            self.goals = [
                goal if new is None else round(new) for new, goal in zip(row, self.goals, strict=True)
            ]
            path.append(FOLLOWER.to_values(self.goals[:6], "degrees"))
        return path


@pytest.mark.parametrize(("axis", "part"), [(FORWARD, 0), (LEFT, 1), (UP, 2), (PITCH, 3)])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_tip_moves_along_one_axis_until_its_reach_ends(axis, part, sign):
    arm = Jogged("tip")
    start = end_effector(arm.run(STILL, 1)[0])
    path = arm.run(push(axis, sign), 400)
    for pose in map(end_effector, path):
        assert [pose[at] - start[at] for at in range(6) if at != part] == pytest.approx([0] * 5, abs=1)
    assert (end_effector(path[5])[part] - start[part]) * sign > 7
    assert arm.jog.obstacle == "out of reach"
    assert max(math.dist(a, b) for a, b in pairwise(path)) < 7
    assert arm.run(push(axis, -sign), 3)[-1] != path[-1]


@pytest.mark.parametrize(("space", "pose"), [("tip", REST), ("joints", (0, -40, 0, 0, 0, 0))])
@pytest.mark.parametrize(("axis", "part"), [(FORWARD, 0), (LEFT, 1), (UP, 2)])
def test_each_direction_leads_where_it_says(space, pose, axis, part):
    assert end_effector(Jogged(space, pose).run(push(axis), 30)[-1])[part] > end_effector(pose)[part] + 15


def test_input_that_was_held_through_a_stop_moves_nothing():
    arm = Jogged("joints")
    stopped = arm.run(push(LEFT), 5)[-1]
    # Input that has expired may still be held.
    for axes in (push(LEFT), None, push(LEFT)):
        assert arm.run(axes, 5, engagement=2)[-1] == stopped
    arm.run(STILL, 1, engagement=2)
    assert arm.run(push(LEFT), 1, engagement=2)[-1] != stopped


def test_a_target_does_not_run_on_past_a_limit():
    arm = Jogged("joints")
    for limited, most in ((EASED, 35), (0, 95)):
        rows = [arm.jog.row(push(OPEN, -1), 1, arm.goals, [limited] * 6) for _ in range(50)]
        assert all(0 < arm.goals[5] - row[5] < most and row[:5] == [None] * 5 for row in rows)


@pytest.mark.parametrize(("reach", "pitch"), [(170, 70), (300, 45)])
def test_a_tip_that_is_pushed_at_the_floor_stays_in_its_place_and_can_slide_and_leave(reach, pitch):
    arm = VirtualArm()
    (arm.rules,) = rules_of(config_for({"floor_mm": 0}))
    arm.drive_to(joints_for((reach, 40, 50, pitch, 0, 0), REST))
    jog = Jog([arm.rules], "tip")

    def tip_after(axes, ticks):
        for _ in range(ticks):
            row = jog.row(axes, 1, arm.state.goals, arm.outputs[-1].limited)
            arm.target = [old if new is None else new for new, old in zip(row, arm.target, strict=True)]
            arm.tick()
            assert jog.obstacle is None
        return end_effector(FOLLOWER.to_values(arm.state.goals, "degrees"))[:4]

    tip_after(STILL, 1)
    assert tip_after(push(UP, -1), 150) == pytest.approx((reach, 40, 11, pitch), abs=3)
    x, y, z, tilt = tip_after((0, 1, -1, 0, 0, 0), 20)
    assert x > reach + 20 and 5 < z < 20 and (y, tilt) == pytest.approx((40, pitch), abs=3)
    assert tip_after(push(UP), 5)[2] > z + 10


def test_only_the_chosen_arm_of_a_pair_moves():
    arm = Jogged("tip", arms=2)
    before, arm.jog.arm = arm.goals, 1
    arm.run(push(UP), 10)
    assert arm.goals[:6] == before[:6] and arm.goals[7:10] != before[7:10]


def forward_speeds(presses, ticks=90):
    key, speeds = HeldKey(), []
    for tick in range(1, ticks):
        for at in presses:
            if (tick - 1) * PERIOD <= at < tick * PERIOD:
                key.press("i", at)
        speeds.append(key.axes(tick * PERIOD, PERIOD)[FORWARD])
    return speeds


@pytest.mark.parametrize("hertz", [11, 25, 30, 60])
@pytest.mark.parametrize("delay", [0.26, 0.5, 0.66])
def test_a_held_key_steps_once_and_then_moves_without_a_break(hertz, delay):
    repeats = [delay + at / hertz for at in range(hertz)]
    speeds = forward_speeds([0, *repeats])
    assert sum(speeds[: int(delay * 30)]) == pytest.approx(2)
    assert min(speeds[int((delay + 0.2) * 30) : int(repeats[-1] * 30)]) == pytest.approx(1)
    assert not any(speeds[int((repeats[-1] + 0.2) * 30) :])


def test_keys_that_a_network_held_back_do_not_add_up():
    assert sum(forward_speeds([1.0] * 100)) == pytest.approx(2)
    key = HeldKey()
    key.press("i", 0)
    assert key.axes(0.3, PERIOD) == STILL


@pytest.mark.parametrize("axis", range(6))
@pytest.mark.parametrize("has_sensor", [False, True])
def test_a_pads_input_expires(axis, has_sensor):
    def is_frozen(now, read_at):
        return PadReport(read_at, "pad", push(axis), changed_at=10, has_sensor=has_sensor).is_frozen(now)

    assert not is_frozen(10.2, read_at=10) and is_frozen(10.3, read_at=10)
    assert is_frozen(10.3, read_at=10.3) == (has_sensor or axis != OPEN)
    assert is_frozen(11.1, read_at=11.1)
