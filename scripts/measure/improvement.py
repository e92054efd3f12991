"""What `improve` makes of clumsy demonstrations, in simulation: the tables of docs/measurements/policies.md.

Usage: python scripts/measure/improvement.py FOLDER [ROW...]

A row is `unimproved`, `explorer` or a method, which is made greedy. `METHOD@N` learns from the first N trials
only. `METHOD+softmax` goes on exploring, and checks the estimate. Datasets, policies and results stay in
FOLDER, so that a second run takes up where the first ended.
"""

import json
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from typing import get_args

from so101d.cli.improve import Method
from so101d.improvement.methods import LEARNERS, Improver
from so101d.kinds.policy_file import write_fitted

# Seed 1 was used while choosing the constants and the default.
DEMONSTRATION_SEED, EXPLORATION_SEED, FINAL_SEED = 0, 3, 2
DEMONSTRATIONS, EXPLORATIONS, TRIALS = 80, 200, 200
FEWER_TRIALS = [f"{method}@{trials}" for method in LEARNERS for trials in (50, 100)]
ESTIMATES = ("reinforce+softmax", "value-iteration+softmax")


def so101d(*arguments):
    command = [sys.executable, "-m", "so101d", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def rollout(policy, trials, seed, *options):
    return json.loads(
        so101d("rollout", "--policy", policy, "--trials", trials, "--seed", seed, "--json", *options)
    )


def prepare(folder):
    demos, trials = folder / "demos", folder / "trials"
    if not demos.exists():
        # One attempt takes under ten seconds.
        rollout(
            "clumsy-expert", DEMONSTRATIONS, DEMONSTRATION_SEED, "--episode-seconds", 10, "--record", demos
        )
    for name, select in (("unimproved", "greedy"), ("explorer", "softmax")):
        if not (folder / name).exists():
            so101d(
                "fit",
                demos,
                "--kind",
                "vision",
                "--keep-failures",
                "--select",
                select,
                "--out",
                folder / name,
            )
    if not trials.exists():
        rollout(folder / "explorer", EXPLORATIONS, EXPLORATION_SEED, "--record", trials, "--no-cameras")
    return [demos, trials]


def measure(folder, datasets, row):
    learner, _, softmax = row.partition("+")
    method, _, trials = learner.partition("@")
    estimate = None
    if method in get_args(Method):
        improver = Improver(folder / "explorer", datasets)
        del improver.evidence.trials[int(trials or EXPLORATIONS) :]
        improved = improver.improve(method, greedy=not softmax)
        write_fitted(folder / row, improved.fitted)
        estimate = improved.estimate and asdict(improved.estimate)
    return rollout(folder / row, TRIALS, FINAL_SEED) | {"estimate": estimate}


def main(folder, *rows):
    datasets = prepare(Path(folder))
    for row in rows or ("unimproved", *get_args(Method), *FEWER_TRIALS, *ESTIMATES):
        file = Path(folder) / f"{row}.json"
        if not file.exists():
            file.write_text(json.dumps(measure(Path(folder), datasets, row)))
        result = json.loads(file.read_text())
        del result["results"]
        print(row, result, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
