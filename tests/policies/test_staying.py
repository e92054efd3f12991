"""A policy that answers the measured pose leaves a loaded joint's goal alone."""

import numpy as np
import pytest

from so101d.core.launch import ArmConfig, Config
from so101d.core.messages import Sample
from so101d.core.requests import PolicyChoice
from so101d.core.settings import FollowerSettings, Settings
from so101d.policies.runner import Runner
from so101d.sim.arms import FOLLOWER

POSE = (2000, 2011, 2023, 2037, 2000, 2200)
LIFT = 1


def runner_of(policy):
    config = Config(Settings(FollowerSettings("port", "file")), (ArmConfig("", FOLLOWER),))
    return Runner(policy, PolicyChoice("it"), config, {})


def lift_rows(runner, goal, engagement=1):
    runner.remember(Sample(0, engagement, 0, POSE, (), (POSE[0], goal, *POSE[2:])))
    return [round(row[LIFT]) for row in runner.answer().rows]


@pytest.mark.parametrize(
    "stay", [lambda obs: obs.state, lambda obs: obs.state.astype("float32"), lambda obs: obs.state.round(2)]
)
def test_an_answer_that_rounds_to_the_measured_count_keeps_the_goal(stay):
    assert lift_rows(runner_of(stay), 1950) == [1950]


def test_a_late_answer_does_not_alternate_between_two_goals():
    runner = runner_of(lambda obs: obs.state)
    assert [lift_rows(runner, goal) for goal in (1950, 2040, 1950, 2040)] == [[1950]] * 4
    assert lift_rows(runner, 1970, engagement=2) == [1970]


def test_a_move_ends_the_stay():
    steps = iter([0, 1, 0])
    runner = runner_of(lambda obs: obs.state + next(steps))
    assert [lift_rows(runner, goal) for goal in (1950, 1950, 1980)] == [[1950], [2022], [1980]]


def test_a_chunk_that_passes_the_measured_pose_later_gets_no_kink():
    runner = runner_of(lambda obs: obs.state + np.array([[0], [1], [0], [-1]]))
    assert lift_rows(runner, 1950) == [1950, 2022, 2011, 2000]


def test_a_goal_that_is_too_far_to_be_sag_is_given_up():
    assert lift_rows(runner_of(lambda obs: obs.state), 1500) == [POSE[LIFT]]


def test_a_joint_that_a_dict_leaves_out_keeps_its_goal_and_so_its_grip():
    runner = runner_of(lambda obs: {"shoulder_pan.pos": obs.state[0]})
    goals = (POSE[0], 1950, *POSE[2:5], 2150)
    runner.remember(Sample(0, 1, 0, POSE, (), goals))
    assert runner.answer().rows == [pytest.approx(goals)]
