from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from so101d import Decline, Observation, Spec, end_effector
from so101d.core.errors import InputError
from so101d.core.kinematics import RANGES, UnreachableError, joints_for, link_points
from so101d.policies.answers import ask, spec_of
from tests.poses import MAKERS_POSES

JOINT_VALUES = st.tuples(*(st.floats(low + 0.01, high - 0.01) for low, high in RANGES), st.just(30.0))
STRAIGHT_ELBOW = -73.83


class Tip:
    spec = Spec(units="degrees", action_space="end_effector")

    def __init__(self, poses):
        self.poses = poses

    def __call__(self, observation):
        return self.poses


def solved(poses, state):
    return ask(Tip(poses), Tip.spec, Observation(state)).rows


@pytest.mark.parametrize(("joints", "tip"), MAKERS_POSES)
def test_the_tip_is_where_the_makers_model_has_it(joints, tip):
    assert np.linalg.norm(np.subtract(end_effector([*joints, 0])[:3], tip)) < 1


@given(JOINT_VALUES)
def test_a_pose_leads_back_to_its_joints(joints):
    assert joints_for(end_effector(joints), joints) == pytest.approx(joints, abs=0.01)


@given(JOINT_VALUES, JOINT_VALUES)
def test_a_reachable_pose_is_reached_from_anywhere(joints, near):
    found = joints_for(end_effector(joints), near)
    for value, present, (low, high) in zip(found, near, RANGES, strict=False):
        assert low <= value <= high or abs(value - present) <= 10
    assert np.linalg.norm(np.subtract(end_effector(found), end_effector(joints))[:3]) <= 1.001


@pytest.mark.parametrize(
    "pose",
    [
        (600, 0, 100, 0, 0, 0),
        (-250, 0, 0, 90, 0, 0),
        (250, 0, 50, 90, 170, 0),
        (1e308, 1e308, 0, 1e308, 0, 0),
    ],
)
def test_a_chunk_with_an_unreachable_pose_is_declined(pose):
    with pytest.raises(UnreachableError):
        joints_for(pose, [0] * 6)
    with pytest.raises(Decline, match="cannot reach"):
        solved([end_effector([0] * 6), pose], [0] * 6)


def test_at_full_stretch_a_hair_too_far_is_reached_and_more_is_refused():
    straight = [0, 76.03, STRAIGHT_ELBOW, 0, 0, 0]
    pose = np.array(end_effector(straight))
    assert solved(pose + np.eye(6)[0] * 0.8, straight)[0] == pytest.approx(straight, abs=0.2)
    with pytest.raises(Decline):
        solved(pose + np.eye(6)[0] * 2, straight)


def test_passing_over_the_base_does_not_spin_the_arm():
    poses = [(x, 0.4 * (-1) ** step, 480, -90, 0, 0) for step, x in enumerate(np.arange(65, 15, -0.5))]
    rows = solved(poses, joints_for(poses[0], [0] * 6))
    assert np.abs(np.diff(rows, axis=0)).max() < 2
    assert np.abs([end_effector(row) for row in rows] - np.array(poses)).max() < 1


def test_the_action_space_needs_degrees():
    policy = Tip([])
    policy.spec = Spec(action_space="end_effector")
    with pytest.raises(InputError, match='units="degrees"'):
        spec_of(policy)


@pytest.mark.parametrize("start", [[0, 60, -95, 30, 0, 30], [107, 56, 23, 82, -114, 30]])
@pytest.mark.parametrize("step", [*np.eye(6)[:3], *-np.eye(6)[:3]])
def test_millimetre_steps_never_flip_the_arm(start, step):
    joints, pose = np.array(start, float), np.array(end_effector(start))
    with suppress(Decline):
        for _ in range(60):
            before, joints = joints, solved(pose := pose + step, joints)[0]
            assert np.abs(joints - before).max() < 22


def test_a_small_move_that_needs_the_other_elbow_is_declined():
    joints = [0, 60, -106.5, 30, 0, 30]
    with pytest.raises(Decline, match=r"a move of 1 mm .* would turn a joint by 6\d degrees"):
        solved(end_effector(joints) - np.eye(6)[0], joints)


@pytest.mark.parametrize("millimetres", [1, 5, 20, 50])
def test_the_arm_can_draw_back_from_full_stretch(millimetres):
    straight = [0, 76.03, STRAIGHT_ELBOW, 0, 0, 0]
    pose = end_effector(straight) - np.eye(6)[0] * millimetres
    assert end_effector(solved(pose, straight)[0]) == pytest.approx(pose, abs=0.01)


@pytest.mark.parametrize("joints", [[0, -99, 97, 70, 0, 2], [0, -104, 100, 98, -175, 2]])
def test_an_arm_on_its_stops_may_stay_or_move_a_little_and_come_back(joints):
    pose = np.array(end_effector(joints))
    for step in (*np.eye(6)[:3], *-np.eye(6)[:3]):
        rows = solved([pose, pose + step, pose], joints)
        assert rows[[0, 2]] == pytest.approx(np.array([joints, joints]), abs=0.01)
        assert end_effector(rows[1]) == pytest.approx(pose + step, abs=0.01)


def test_small_steps_do_not_lead_far_beyond_a_range():
    with pytest.raises(Decline, match="cannot reach"):
        solved([end_effector([0, 0, 0, flex, 0, 0]) for flex in range(90, 110)], [0, 0, 0, 90, 0, 0])


@pytest.mark.parametrize(("joints", "tip"), MAKERS_POSES)
def test_the_drawing_puts_the_gripper_where_the_makers_model_does(joints, tip):
    assert link_points([*joints, 50])["tip"] == pytest.approx(tip, abs=0.5)
