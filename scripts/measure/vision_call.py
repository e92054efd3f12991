"""The time of a `vision` policy's calls on one core, over a dataset's last five episodes.

Usage: python scripts/measure/vision_call.py POLICY DATASET
"""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from so101d import Decline, Observation, load_policy
from so101d.datasets.episodes import read_episodes
from so101d.datasets.video import read_frames


class Watched(dict):
    looked = False

    def __getitem__(self, name):
        self.looked = True
        return super().__getitem__(name)


def main(path, dataset):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    policy, times = load_policy(path), {True: [], False: []}
    for episode in read_episodes(Path(dataset))[-5:]:
        films = {name: list(read_frames(Path(dataset), episode.index, name)) for name in policy.spec.cameras}
        policy.reset(np.random.default_rng(0))
        for row, state in enumerate(episode.states):
            images = Watched({name: film[row] for name, film in films.items()})
            observation = Observation(state, images, time=row / policy.spec.rate_hz)
            began = time.perf_counter()
            with suppress(Decline):
                policy(observation)
            times[images.looked].append(1000 * (time.perf_counter() - began))
    print(f"the first call, which in the daemon is the trial before torque: {times[True].pop(0):.2f} ms")
    for looked, ms in times.items():
        kind = "that look and choose" if looked else "in between"
        print(f"{len(ms)} calls {kind}: median {np.median(ms):.2f} ms, longest {max(ms):.2f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
