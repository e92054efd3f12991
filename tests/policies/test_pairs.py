import numpy as np
import pytest

from so101d import Decline, Error, Observation, Spec, end_effector, load_policy
from so101d.core.messages import Sample, TrialCall
from so101d.core.requests import PolicyChoice
from so101d.core.rig import ONE_ARM, TWO_ARMS
from so101d.policies.answers import ask, checked_spec
from so101d.policies.runner import Runner
from tests.policies.playback import config_for, play

LEFT, RIGHT = [10, -40, 50, 30, 0, 5], [-20, -60, 70, 40, 15, 60]


def answering(row, **spec):
    def policy(obs):
        return row

    policy.spec = Spec(**spec)
    return policy


def try_out(policy, arms):
    config = config_for(arms)
    positions = tuple(map(round, config.calibration.to_counts((LEFT + RIGHT)[: 6 * arms], "degrees")))
    Runner(policy, PolicyChoice("it"), config, {}).try_out(TrialCall(positions, ()))


def test_a_policy_that_names_no_joints_drives_both_arms():
    seen = []

    def policy(obs):
        seen.append(obs)
        return [RIGHT + LEFT] * 10

    policy.spec = Spec(history=2, action_steps=5)
    assert np.allclose(play(policy, 40, start=LEFT + RIGHT).states[-1], RIGHT + LEFT, atol=0.1)
    assert (seen[-1].history.shape, seen[-1].unplayed.shape) == ((2, 12), (5, 12))


@pytest.mark.parametrize(
    ("policy", "arms"),
    [
        (answering(LEFT), 2),
        (answering([LEFT + RIGHT] * 3), 1),
        (answering(None, joints=ONE_ARM.joints), 2),
        (answering(None, start_pose=LEFT), 2),
        (answering(None, joints=[f"{name}.pos" for name in TWO_ARMS.joints]), 1),
    ],
)
def test_a_policy_for_the_wrong_number_of_arms_is_refused(policy, arms):
    with pytest.raises(Error, match=f"policy is for {'one arm' if arms == 2 else 'two arms'}") as refusal:
        try_out(policy, arms)
    assert refusal.value.exit_status == 2


@pytest.mark.parametrize(
    "fields",
    [
        {"joints": TWO_ARMS.joints[6:] + TWO_ARMS.joints[:6]},
        {"joints": TWO_ARMS.joints, "start_pose": LEFT},
        {"start_pose": LEFT + RIGHT[:5]},
    ],
)
def test_a_spec_that_fits_no_rig_is_refused(fields):
    with pytest.raises(Error, match=r"left_ and then|six for each arm"):
        checked_spec(Spec(**fields))


@pytest.mark.parametrize(
    ("right", "cause"),
    [
        ([0.3, -1.2, 1.1, 0.7, 0.1, 0.5], "radians"),
        ([2048] * 6, "raw encoder counts"),
        ([0, 170, 170, 60, 0, 0], "old format"),
        ([400, 0, 0, 0, 0, 0], "right_shoulder_pan is 400"),
    ],
)
def test_each_arm_s_values_are_judged(right, cause):
    try_out(answering([*LEFT[:5], 999, *RIGHT[:5], 999]), 2)
    with pytest.raises(Error, match=cause):
        try_out(answering(LEFT + right), 2)


def test_hold_keeps_the_goals_of_both_arms():
    runner = Runner(load_policy("hold"), PolicyChoice("hold"), config_for(2), {})
    runner.remember(Sample(0, 0, 0, (2100,) * 12, (), (2105,) * 12))
    assert np.allclose(runner.answer().rows, [[2100, 2105, 2105, 2105, 2100, 2100] * 2])


def test_each_arm_s_tip_is_solved_from_its_own_pose():
    def solved(poses):
        policy = answering(poses, units="degrees", action_space="end_effector")
        return ask(policy, policy.spec, Observation(np.add(LEFT + RIGHT, 2))).rows

    assert np.allclose(solved([*end_effector(LEFT), *end_effector(RIGHT)]), [LEFT + RIGHT], atol=0.1)
    with pytest.raises(Decline, match="right arm"):
        solved([*end_effector(LEFT), 900, 0, 0, 0, 0, 0])


def test_the_daemon_refuses_a_policy_for_one_arm_before_torque(pair_bench):
    (pair_bench.folder / "one.py").write_text(f"def policy(obs):\n    return {LEFT}\n")
    daemon = pair_bench.start("run", "--policy", "one.py:policy")
    daemon.expect("The policy is for one arm")
    assert daemon.wait() == 2
    assert not any(follower.goals() for follower in pair_bench.followers)
