"""A served policy is played exactly as a local one."""

import numpy as np
import pytest

from so101d import Error, Observation, Spec, load_policy
from so101d.core.policy import Traits
from so101d.core.rig import TWO_ARMS
from so101d.policies.outside.server import open_server
from tests.policies.playback import play


class Model(Traits):
    """Its answer depends on everything that it is shown."""

    def __init__(self, **spec):
        self.spec = Spec(units="degrees", cameras=["up"], history=1, image_history=2, **spec)

    def __call__(self, obs):
        frames = np.dot([each["up"].mean() for each in (*obs.image_history, obs.images)], [1, 2, 3])
        level = (frames + obs.unplayed.sum() / 100 + obs.delay) / 100 + obs.history[0] / 2
        return level + np.arange(40)[:, None] / 4


def images(tick):
    return {"up": np.full((2, 2, 3), tick, np.uint8)}


@pytest.fixture
def served(running):
    return lambda policy, options="": load_policy(f"{running(open_server(policy, '127.0.0.1', 0))}#{options}")


@pytest.mark.parametrize(
    ("stated", "options", "played", "width"),
    [
        ({"action_steps": 20}, "", {"action_steps": 20}, 6),
        ({"action_steps": 20}, "", {"action_steps": 20}, 12),
        ({"temporal_ensemble": 0.01}, "", {"temporal_ensemble": 0.01}, 6),
        ({"temporal_ensemble": 0.01}, "action_steps=9", {"action_steps": 9}, 6),
        ({"joints": TWO_ARMS.joints}, "temporal_ensemble=0", {"temporal_ensemble": 0}, 12),
    ],
)
def test_the_same_targets_come_through_a_server(served, stated, options, played, width):
    local, remote = (
        play(policy, 70, 3, (0,) * width, images=images)
        for policy in (Model(**played), served(Model(**stated), options))
    )
    assert remote.asked_at == local.asked_at
    assert np.array_equal(remote.targets, local.targets, equal_nan=True)


def test_a_served_policy_for_the_wrong_number_of_arms_is_refused(served):
    with pytest.raises(Error, match="policy is for two arms"):
        play(served(Model(joints=TWO_ARMS.joints)), 1, images=images)
    with pytest.raises(Error, match="policy is for one arm"):
        served(lambda obs: [0] * 6)(Observation(np.zeros(12)))


def test_a_model_that_follows_a_task_warns_once_beside_the_arm_when_it_has_none(served, caplog):
    model = Model()
    model.needs_task = True
    remote = served(model)
    play(remote, 2, images=images, task="Pick up the tape")
    assert "--task" not in caplog.text
    play(remote, 3, images=images, task=" ")
    assert caplog.text.count("--task") == 1
