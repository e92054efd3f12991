import numpy as np

from so101d.datasets import stats
from so101d.datasets.episodes import read_episodes


def test_real_actions_lie_within_the_pooled_quantiles(shared):
    episodes = read_episodes(shared / "datasets/pick_place_tape")
    parts = [{"action": stats.of_column(each.actions)} for each in episodes]
    pooled = stats.pooled(parts)["action"]
    actions = np.concatenate([each.actions for each in episodes])
    assert ((actions < pooled["q01"]) | (actions > pooled["q99"])).mean(axis=0).max() <= 0.02
    assert pooled["q50"] == np.min([part["action"]["q50"] for part in parts], axis=0).tolist()
    # A recording adds one episode at a time.
    assert stats.pooled([stats.pooled(parts[:-1]), parts[-1]])["action"]["q90"] == pooled["q90"]
