"""Gymnasium's own checker is the judge."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import so101d
from so101d.sim.physics.expert import Expert
from tests import simulation  # noqa: F401

pytestmark = pytest.mark.slow
ID = "so101d.gym:so101d/BrickInBox-v0"


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized", "error:.*WARN(?!.*symmetric)")
def test_it_passes_check_env():
    with gymnasium.make(ID, cameras=["up"]) as env:
        before = env.reset(seed=1)[0]["pixels"]["up"]
        check_env(env.unwrapped)
        # The checker has opened and closed other environments, each with its own renderer.
        assert np.array_equal(env.reset(seed=1)[0]["pixels"]["up"], before) and before.std() > 5


def test_the_scripted_expert_is_rewarded_once():
    with gymnasium.make(ID, cameras=[]) as env:
        seen, _ = env.reset(seed=1)
        expert, rewards, terminated, truncated = Expert(env.unwrapped._world), [], False, False
        expert.reset(np.random.default_rng(0))
        while not (terminated or truncated):
            action = expert(so101d.Observation(seen["agent_pos"], time=len(rewards) / 30))
            seen, reward, terminated, truncated, info = env.step(action)
            rewards.append(reward)
    assert (sum(rewards), rewards[-1], terminated, info["outcome"]) == (1, 1, True, "success")


def test_a_wild_action_passes_the_limiter_and_a_bad_one_is_refused():
    with gymnasium.make(ID, cameras=[]) as env:
        env.reset(seed=1)
        pans = [env.step({"shoulder_pan": 1000})[0]["agent_pos"][0] for _ in range(45)]
        assert max(np.diff(pans)) < 10 and pans[-1] == pytest.approx(env.action_space.high[0], abs=2)
        with pytest.raises(so101d.Error, match="gripper is nan"):
            env.step([0, 0, 0, 0, 0, np.nan])
