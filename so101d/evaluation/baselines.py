"""The baselines that `so101d eval` fits and scores, on all the demonstrations or on subsets."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from so101d.evaluation.scores import Score, score
from so101d.evaluation.splits import Split
from so101d.kinds import policy_of
from so101d.kinds.base import fit
from so101d.kinds.nearest import Nearest
from so101d.kinds.policy_file import Array
from so101d.kinds.recipe import Recipe

BASELINES = {
    "lookup": Recipe("lookup"),
    "mean": Recipe("mean"),
    "hold": Recipe("hold"),
    "nearest": Recipe("nearest"),
    "nearest scaled": Recipe("nearest", scaled=True),
    "nearest k=5": Recipe("nearest", neighbours=5),
    "nearest k=20": Recipe("nearest", neighbours=20),
    "nearest k=20 delta": Recipe("nearest", neighbours=20, action_space="delta"),
}
SWEPT = ("hold", "nearest", "nearest k=20", "nearest k=20 delta")
SUBSETS = 3


@dataclass(frozen=True)
class SweepPoint:
    """Each policy's error on each random subset of so many demonstrations."""

    demonstrations: int
    errors: dict[str, list[float]]


def score_baselines(split: Split, fps: float, names: Iterable[str] = BASELINES) -> list[Score]:
    scores = []
    for name in names:
        fitted = fit(split.fitted, None, fps, BASELINES[name])
        # Declining would score as `hold`, and flatter a policy with too little data.
        fitted.arrays["reach"] = Array.of(np.finfo(np.float32).max)
        policy = Nearest(fitted, exact=True) if fitted.recipe.kind == "nearest" else policy_of(fitted)
        scores.append(score(name, policy, split.held_out, fps))
    return scores


def sweep_sizes(available: int) -> list[int]:
    steps = (step * 10**power for power in range(7) for step in (1, 2, 5))
    return [*(size for size in steps if size < available), available]


def sweep_point(split: Split, fps: float, size: int) -> SweepPoint:
    rng = np.random.default_rng(size)
    draws = [tuple(sorted(rng.choice(len(split.fitted), size, replace=False))) for _ in range(SUBSETS)]
    scores = {
        draw: score_baselines(Split([split.fitted[at] for at in draw], split.held_out), fps, SWEPT)
        for draw in set(draws)
    }
    return SweepPoint(
        size, {name: [scores[draw][at].error for draw in draws] for at, name in enumerate(SWEPT)}
    )
