"""Load time and time per call of `nearest` at 2.3 million rows: python nearest_deadline.py DATASET

The dataset is tiled with noise. At the fixed distances every call searches afresh, which is the worst case.
"in a run" is an arm that goes where it is told, so most calls only follow.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from so101d import Decline, Observation, load_policy
from so101d.datasets.reading import Episode, read_episodes, read_info
from so101d.learning.fitting import fit_to_file
from so101d.learning.idle import without_idle
from so101d.policies.calling import ask, reset, spec_of
from so101d.policies.fitted.recipe import recipe_for

ROWS = 2_300_000
CALLS = 3000
NOISE = 0.5
LAG_TICKS = 4
rng = np.random.default_rng(0)


def tiled(episodes):
    rows, number = 0, 0
    while rows < ROWS:
        episode = episodes[number % len(episodes)]
        noise = rng.normal(0, NOISE, episode.states.shape).astype(np.float32)
        yield Episode(number, episode.states + noise, episode.actions + noise)
        rows, number = rows + len(noise), number + 1


def time_calls(policy, poses):
    spec, milliseconds, declined = spec_of(policy), [], 0
    for pose in poses:
        reset(policy, rng)
        observation = Observation(pose, history=np.tile(pose, (spec.history, 1)))
        began = time.perf_counter()
        try:
            ask(policy, spec, observation)
        except Decline:
            declined += 1
        milliseconds.append(1000 * (time.perf_counter() - began))
    return f"{quantiles(milliseconds)}, declined {declined / len(poses):.0%}"


def time_run(policy, fps):
    spec, milliseconds = spec_of(policy), []
    reset(policy, rng)
    path = [spec.start_pose] * (spec.history + 1)
    for tick in range(CALLS):
        observation = Observation(path[-1], time=tick / fps, history=path[-1 - spec.history : -1])
        began = time.perf_counter()
        answer = ask(policy, spec, observation)
        milliseconds.append(1000 * (time.perf_counter() - began))
        path.append(path[-1] + (answer.rows[0] - path[-1]) / LAG_TICKS)
    return quantiles(milliseconds)


def quantiles(milliseconds):
    p50, p99, worst = np.quantile(milliseconds, (0.5, 0.99, 1))
    return f"p50 {p50:.3f} ms, p99 {p99:.3f} ms, worst {worst:.2f} ms"


def excess(policy, poses):
    """How much further away the search's answer is than the true nearest row."""
    tree: KDTree = policy._bodies.tree
    ratios = tree.query(poses, 64, eps=policy._bodies._slack)[0][:, 0] / tree.query(poses)[0]
    return f"found/true distance: mean {ratios.mean():.3f}, worst {ratios.max():.2f}"


def main(root):
    fps = read_info(root).fps
    # Trimmed before tiling, so that all 2.3 million rows are in the policy.
    episodes = without_idle(read_episodes(root), fps)
    states = np.concatenate([episode.states for episode in episodes])
    poses = {
        f"{spread:>2} from the data": rng.choice(states, CALLS) + rng.normal(0, spread, (CALLS, 6))
        for spread in (1, 5, 10, 20)
    }
    poses["anywhere"] = rng.uniform((-100,) * 5 + (0,), 100, (CALLS, 6))
    large = list(tiled(episodes))
    rows = sum(len(each.states) for each in large)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "large"
        for label, options in (("default", {}), ("-k 20", {"neighbours": 20})):
            began = time.perf_counter()
            fit_to_file(path, large, "percent", fps, recipe_for("nearest", fps, keep_idle=True, **options))
            fitted = time.perf_counter()
            policy = load_policy(path)
            print(
                f"{label}: {rows:,} rows, {path.stat().st_size / 1e6:.0f} MB, "
                f"fit {fitted - began:.1f} s, load {time.perf_counter() - fitted:.2f} s"
            )
            for name, some in poses.items():
                print(f"  {name:<17} {time_calls(policy, some)}; {excess(policy, some[:100])}")
            print(f"  {'in a run':<17} {time_run(policy, fps)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
