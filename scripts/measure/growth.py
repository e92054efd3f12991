"""How a policy's call time, load time and memory grow with the number of demonstrations.

The dataset's episodes are repeated with noise up to each size. Each policy is then measured in a fresh
process with one thread, once the libraries are imported. Memory is what it adds to the resident set.

- The linear scan is one matrix product over `nearest`'s table. It has no history and never declines.
- `mlp` is fitted on each size's episodes, but for only two rounds. That gives a network of the usual shape
  and cost, which is no good as a policy.
- At the fixed distances from the data every call searches afresh, which is the worst case. "In a run" is an
  arm that goes where it is told, so that most calls of `nearest` only follow.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import psutil

from so101d import Decline, Observation, Spec, load_policy
from so101d.datasets.episodes import Episode, read_episodes
from so101d.datasets.layout import read_info
from so101d.kinds import fit_to_file, recipe_for
from so101d.kinds.base import without_idle
from so101d.kinds.policy_file import read_fitted
from so101d.policies.answers import ask, reset, spec_of

CALLS = 2000
CASE_SECONDS = 2
NOISE = 0.5
LAG_TICKS = 4
SCAN, TREE, NETWORK = "Linear scan", "`nearest`", "`mlp`"
NEAR, FAR = "1 from the data", "Anywhere"
RECIPES = {TREE: ("nearest", {}), "`nearest -k 20`": ("nearest", {"neighbours": 20}), NETWORK: ("mlp", {})}
rng = np.random.default_rng(0)


@dataclass
class Result:
    load_s: float
    megabytes: float
    calls_ms: dict[str, list[float]]
    excess: np.ndarray | None


class Scan:
    def __init__(self, path):
        fitted = read_fitted(path)
        self.spec = Spec(units=fitted.units, rate_hz=fitted.rate_hz, start_pose=fitted.start_pose)
        self._states, self._actions = fitted.array("states", None, 6), fitted.array("actions", None, 6)
        self._half_squares = np.einsum("ij,ij->i", self._states, self._states) / 2

    def __call__(self, observation):
        return self._actions[np.argmin(self._half_squares - self._states @ np.float32(observation.state))]


def repeated(episodes, count):
    for number in range(count):
        episode = episodes[number % len(episodes)]
        noise = rng.normal(0, NOISE, episode.states.shape).astype(np.float32)
        yield Episode(number, episode.states + noise, episode.actions + noise)


def query_poses(episodes):
    states = np.concatenate([episode.states for episode in episodes])
    around = {
        f"{spread} from the data": rng.choice(states, CALLS) + rng.normal(0, spread, (CALLS, 6))
        for spread in (1, 5, 10, 20)
    }
    return around | {FAR: rng.uniform((-100,) * 5 + (0,), 100, (CALLS, 6))}


def time_calls(policy, poses=None):
    """Milliseconds for each call: afresh at each of the poses, or else along one run."""
    spec, milliseconds, deadline = spec_of(policy), [], time.monotonic() + CASE_SECONDS
    path = [np.array(spec.start_pose)] * (spec.history + 1)
    reset(policy, rng)
    for tick in range(CALLS):
        if poses is not None:
            reset(policy, rng)
            path = [poses[tick]] * (spec.history + 1)
        observation = Observation(path[-1], time=tick / spec.rate_hz, history=path[-1 - spec.history : -1])
        target, began = path[-1], time.perf_counter()
        with suppress(Decline):
            target = ask(policy, spec, observation).rows[0]
        milliseconds.append(1000 * (time.perf_counter() - began))
        path.append(path[-1] + (target - path[-1]) / LAG_TICKS)
        if time.monotonic() > deadline:
            break
    return milliseconds


def excess(policy, poses):
    """How many times further away the search's answer is than the true nearest row."""
    index = policy._bodies
    return np.array([index.closest(pose, 64)[0][0] for pose in poses]) / index.tree.query(poses)[0]


def measure(name, path, poses):
    before, began = psutil.Process().memory_info().rss, time.perf_counter()
    policy = Scan(path) if name == SCAN else load_policy(path)
    load_s = time.perf_counter() - began
    calls = {case: time_calls(policy, some) for case, some in (poses | {"In a run": None}).items()}
    megabytes = (psutil.Process().memory_info().rss - before) / 1e6
    sample = np.concatenate([some[:60] for some in poses.values()])
    return Result(load_s, megabytes, calls, excess(policy, sample) if name == TREE else None)


def measure_size(episodes, fps, poses):
    with tempfile.TemporaryDirectory() as folder, mock.patch("so101d.kinds.mlp.ROUNDS", 2):
        paths = {name: Path(folder) / str(number) for number, name in enumerate(RECIPES)}
        for name, (kind, options) in RECIPES.items():
            fit_to_file(
                paths[name], episodes, "percent", fps, recipe_for(kind, fps, keep_idle=True, **options)
            )
        for name, path in ({SCAN: paths[TREE]} | paths).items():
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                yield name, pool.apply(measure, (name, path, poses))


def print_table(results, rows):
    cases = list(results[TREE][min(rows)].calls_ms)
    print(f"| Policy | Episodes | Rows | Load | Memory | {' | '.join(cases)} |")
    print("|---" * (5 + len(cases)) + "|")
    for name, by_size in results.items():
        for size, result in by_size.items():
            calls = (f"{np.median(ms):.2f}, {np.quantile(ms, 0.99):.2f}" for ms in result.calls_ms.values())
            costs = f"{1000 * result.load_s:,.0f} ms | {result.megabytes:.0f} MB"
            print(f"| {name} | {size:,} | {rows[size]:,} | {costs} | {' | '.join(calls)} |")
    fewest = min(
        len(ms) for each in results.values() for one in each.values() for ms in one.calls_ms.values()
    )
    ratios = results[TREE][max(rows)].excess
    print(
        f"\nCalls are in ms: median, p99. Each case has {CALLS:,} calls or {CASE_SECONDS} s of them, "
        f"{fewest:,} at the fewest. At {max(rows):,} episodes the row that {TREE} finds is "
        f"{ratios.mean():.3f} times as far as the nearest on average, and {ratios.max():.2f} times at worst."
    )


def plot(results, fps, path):
    from matplotlib.figure import Figure

    def p99(case):
        return lambda result: np.quantile(result.calls_ms[case], 0.99)

    panels = {
        "Call near the data, p99 (ms)": p99(NEAR),
        "Call anywhere, p99 (ms)": p99(FAR),
        "Load (ms)": lambda result: 1000 * result.load_s,
        "Memory (MB)": lambda result: result.megabytes,
    }
    figure = Figure(figsize=(10, 2.8), layout="constrained")
    near, far, _, memory = axes = figure.subplots(1, len(panels))
    for panel, (title, value) in zip(axes, panels.items(), strict=True):
        for name in (SCAN, TREE, NETWORK):
            sizes = list(results[name])
            panel.plot(sizes, [value(each) for each in results[name].values()], "o-", label=name.strip("`"))
        panel.set(xscale="log", yscale="linear" if panel is memory else "log", xlabel="Episodes")
        panel.set_title(title, fontsize=10)
        panel.set_xticks(sizes, [f"{size:,}" for size in sizes], fontsize=8)
        panel.yaxis.set_major_formatter("{x:,g}")
        panel.minorticks_off()
    far.sharey(near)
    for panel in (near, far):
        panel.axhline(1000 / fps, color="grey", linestyle=":", label="One tick")
        panel.autoscale()
    figure.legend(*near.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", type=Path, help="a dataset in percent")
    parser.add_argument("--episodes", type=int, nargs="+", default=[40, 400, 2000, 10_000], metavar="N")
    parser.add_argument("--plot", type=Path, metavar="PATH", help="also draw it; needs the bench extra")
    options = parser.parse_args()
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    fps = read_info(options.dataset).fps
    # Trimmed before they are repeated, so that every row counted is in the policy.
    episodes = without_idle(read_episodes(options.dataset), fps)
    poses, results, rows = query_poses(episodes), {}, {}
    for size in sorted(options.episodes):
        many = list(repeated(episodes, size))
        rows[size] = sum(len(each.states) for each in many)
        for name, result in measure_size(many, fps, poses):
            results.setdefault(name, {})[size] = result
    print_table(results, rows)
    if options.plot:
        plot(results, fps, options.plot)


if __name__ == "__main__":
    main()
