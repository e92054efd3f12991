"""Makes what `speed.py` and `success.py` need, apart from the training. What is there already is kept.

Usage: LEROBOT_PYTHON scripts/measure/act/prepare.py FOLDER
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
from checkpoints import new_act, save

from so101d.datasets.reader import Dataset
from so101d.sim.rig import CAMERA_SIZE

OPTIONS = {"small": "units=degrees&rate_hz=30&resize=stretch", "default": "units=degrees&rate_hz=30"}


def so101d(*arguments):
    subprocess.run([sys.executable, "-m", "so101d", *map(str, arguments)], check=True)


def main(folder):
    demos = folder / "demos"
    if not demos.exists():
        # The training saw seed 0, and the trials are of seed 2.
        so101d("rollout", "--policy=expert", "--trials=8", "--seed=1", "--record", demos)
    if not (folder / "default").exists():
        episodes = Dataset(demos).episodes()
        states = np.concatenate([episode.states for episode in episodes])
        actions = np.concatenate([episode.actions for episode in episodes])
        save(new_act(CAMERA_SIZE), states, actions, folder / "default")
    for name, options in OPTIONS.items():
        for precision, more in (("float32", ()), ("int8", ("--int8", demos))):
            out = folder / f"{name}-{precision}.onnx"
            if (folder / name).exists() and not out.exists():
                so101d("export", f"{folder / name}#{options}&threads=1", "--out", out, *more)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
