from so101d import Observation
from tests.kinds.sweeps import fitted_policy, line, pose

EPISODES = [line(4), line(5, lift=2)]
MEAN = pose(31.5, 1).tolist()


def test_hold_and_mean():
    seen = Observation(pose(3, 9))
    assert fitted_policy(EPISODES, "hold")(seen).tolist() == seen.state.tolist()
    assert fitted_policy(EPISODES, "mean")(seen).targets.tolist() == MEAN


def test_lookup_names_a_hit_and_gives_the_mean_on_a_miss():
    policy = fitted_policy(EPISODES, "lookup")
    for state, targets, source in [
        (pose(10, 2), pose(12, 2).tolist(), 5),
        (pose(10, -0.0), pose(12).tolist(), 4),
        (pose(10, 2.001), MEAN, None),
        (-pose(1e9, 1e9), MEAN, None),
    ]:
        action = policy(Observation(state))
        assert (action.targets.tolist(), action.source) == (targets, source)
