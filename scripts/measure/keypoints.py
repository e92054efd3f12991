"""The time that `keypoints` takes to fit and to look, and its ticks and successes through the daemon.

Usage: python scripts/measure/keypoints.py FOLDER
The demonstrations are recorded into FOLDER/demos if they are not there.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from so101d import Observation, load_policy
from so101d.datasets.reader import Dataset
from so101d.datasets.video import read_frames
from so101d.sim.emulator import emulator_process

RUN_SECONDS = 50


def so101d(*arguments):
    subprocess.run([sys.executable, "-m", "so101d", *map(str, arguments)], check=True)


def first_calls(path, demos):
    """A run's first call is its longest: it registers both cameras, finds both landmarks and plans."""
    policy, cores = load_policy(str(path)), os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    for episode in Dataset(demos).episodes():
        images = {name: next(read_frames(demos, episode.index, name)) for name in policy.spec.cameras}
        policy.reset(np.random.default_rng(0))
        started = time.perf_counter()
        policy(Observation(episode.states[0], images))
        yield 1000 * (time.perf_counter() - started)
    os.sched_setaffinity(0, cores)


def main(folder):
    demos, policy = folder / "demos", folder / "brick"
    if not demos.exists():
        so101d("rollout", "--policy", "expert", "--trials", 10, "--record", demos)
    started = time.perf_counter()
    so101d("fit", demos, "--kind", "keypoints", "--out", policy)
    print(f"Fitting took {time.perf_counter() - started:.0f} s.", flush=True)
    times = list(first_calls(policy, demos))
    print(
        f"A look at two cameras took {np.median(times):.0f} ms (median), {max(times):.0f} at most.",
        flush=True,
    )
    with emulator_process(folder / f"rig-{os.getpid()}", physics=True) as config:
        so101d("run", "-c", config, "--policy", policy, "--duration", RUN_SECONDS)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
