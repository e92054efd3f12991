"""For `speed.py`, in LeRobot's environment: the time from frames to actions, in turns. Prints JSON.

Usage: LEROBOT_PYTHON scripts/measure/act/calls.py FOLDER THREADS
"""

import json
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from lerobot.configs import PreTrainedConfig
from lerobot.policies import get_policy_class, make_pre_post_processors
from lerobot.policies.utils import prepare_observation_for_inference

from so101d import Observation, load_policy
from so101d.datasets.frames import pictures
from so101d.datasets.reader import Dataset
from so101d.policies.answers import ask

ROUNDS = 9


def lerobot(folder):
    """The steps of its synchronous rollout, on a tick that needs a new chunk."""
    config = PreTrainedConfig.from_pretrained(folder)
    model = get_policy_class(config.type).from_pretrained(folder, config=config).eval()
    before, after = make_pre_post_processors(policy_cfg=config, pretrained_path=str(folder))

    def call(seen):
        model.reset()
        arrays = {f"observation.images.{name}": frame for name, frame in seen.images.items()}
        arrays["observation.state"] = seen.state.astype(np.float32)
        with torch.inference_mode():
            batch = before(prepare_observation_for_inference(arrays, torch.device("cpu"), "", "so_follower"))
            return after(model.select_action(batch))[0].numpy()

    return call


def so101d(spec):
    policy = load_policy(spec)
    return lambda seen: ask(policy, policy.spec, seen).rows[0]


def main(folder, threads):
    torch.set_num_threads(threads)
    demos = Dataset(folder / "demos")
    images = {name: next(pictures(demos, 0, name)) for name in demos.cameras}
    seen = Observation(demos.episode(0).states[0], images)
    calls = {"LeRobot": lerobot(folder / "default")}
    calls |= {name: so101d(f"{folder}/default-{name}.onnx#threads={threads}") for name in ("float32", "int8")}
    first = {name: call(seen) for name, call in calls.items()}
    assert np.abs(first["float32"] - first["LeRobot"]).max() < 0.01
    times = defaultdict(list)
    for _ in range(ROUNDS):
        for name, call in calls.items():
            # torch's workers spin for a while after a call.
            time.sleep(0.05)
            began = time.perf_counter()
            call(seen)
            times[name].append(1000 * (time.perf_counter() - began))
    print(json.dumps({name: np.median(ms) for name, ms in times.items()}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
