"""Run in LeRobot's environment: the targets that we play from a checkpoint, against those that LeRobot plays.

Both get the same states and frames, tick by tick, and the same noise. Ours runs locally, and then served.
"""

import json
import shutil
import sys
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from lerobot.configs import PreTrainedConfig
from lerobot.policies import get_policy_class, make_pre_post_processors
from lerobot.policies.rtc.configuration_rtc import RTCConfig
from lerobot.policies.utils import prepare_observation_for_inference

import so101d
from so101d.policies.outside.server import open_server

# One of LeRobot's dependencies installs a package called `tests`.
sys.path.append(str(Path(__file__).parents[1] / "policies"))
from playback import play

TASK = "pick the tape"
# In percent. LeRobot computes its ensemble in float32.
TOLERANCE = 1e-3


def images(tick):
    rng = np.random.default_rng(tick)
    patches = {name: rng.integers(0, 256, (3, 4, 3), np.uint8) for name in ("up", "side")}
    return {name: each.repeat(80, axis=0).repeat(80, axis=1) for name, each in patches.items()}


class LeRobot:
    def __init__(self, folder, rtc=False):
        config = PreTrainedConfig.from_pretrained(folder)
        config.pretrained_backbone_weights = None
        config.rtc_config = RTCConfig() if rtc else None
        self.model = get_policy_class(config.type).from_pretrained(folder, config=config)
        self.before, self.after = make_pre_post_processors(policy_cfg=config, pretrained_path=str(folder))
        torch.manual_seed(0)

    def batch(self, run, tick):
        arrays = {f"observation.images.{name}": frame for name, frame in images(tick).items()}
        arrays["observation.state"] = run.states[tick].astype(np.float32)
        return self.before(
            prepare_observation_for_inference(arrays, torch.device("cpu"), TASK, "so_follower")
        )


@contextmanager
def ours(folder, served, options=""):
    policy = so101d.load_policy(f"{folder}#units=percent&threads=1&{options}")
    policy.reset = lambda rng: torch.manual_seed(0)
    if not served:
        yield policy
        return
    with open_server(policy, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield so101d.load_policy(f"ws://127.0.0.1:{server.socket.getsockname()[1]}")


def agree(case, played, expected):
    difference = np.abs(played - expected).max()
    print(f"{case}: largest difference {difference:.2g}")
    assert difference < TOLERANCE and np.ptp(expected, axis=0).max() > 100 * TOLERANCE, case


def judge_select_action(folder, served, ticks, **changes):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(folder, f"{scratch}/model"))
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | changes))
        with ours(folder, served) as policy:
            run = play(policy, ticks, images=images, task=TASK)
        theirs = LeRobot(folder)
    actions = [theirs.after(theirs.model.select_action(theirs.batch(run, tick))) for tick in range(ticks)]
    agree(f"{config['type']} {changes} {served=}", run.targets, torch.cat(actions).numpy())


def judge_real_time_chunking(folder, served, latency=4):
    """LeRobot is given what is left of its own last chunk, before scaling, as its RTC engine does."""
    with ours(folder, served, "action_steps=20") as policy:
        run = play(policy, 64, latency, images=images, task=TASK)
    theirs, chunk, origin = LeRobot(folder, rtc=True), None, latency
    assert len(run.asked_at) == 4 and not run.missed[latency:].any()
    for number, tick in enumerate(run.asked_at[:3]):
        takeover = latency + 20 * number
        left = None if chunk is None else chunk[0, tick - origin :][:10]
        chunk = theirs.model.predict_action_chunk(
            theirs.batch(run, tick), inference_delay=takeover - tick, prev_chunk_left_over=left
        )
        origin = tick if number else latency
        # From where the blend with the chunk before has ended.
        ticks = np.arange(takeover + 14, takeover + 20)
        agree(
            f"rtc chunk {number} {served=}",
            run.targets[ticks],
            theirs.after(chunk)[0].numpy()[ticks - origin],
        )
    with ours(folder, served, "action_steps=20&rtc=false") as policy:
        unguided = play(policy, 64, latency, images=images, task=TASK)
    assert np.abs(unguided.targets[ticks] - run.targets[ticks]).max() > 10 * TOLERANCE


def judge_spare_rows(folder, served):
    """LeRobot's diffusion answers only its 8 action steps, which leaves none to make up for a delay."""
    with ours(folder, served) as policy:
        run = play(policy, 50, 3, images=images)
    assert not run.missed[3:].any() and set(np.diff(run.asked_at[2:])) == {8}, run.asked_at


def main(folder):
    kind = json.loads((folder / "config.json").read_text())["type"]
    for served in (False, True):
        judge_select_action(folder, served, 110 if kind == "smolvla" else 45)
        judge_select_action(folder, served, 16, n_action_steps=5)
        if kind == "act":
            judge_select_action(folder, served, 25, n_action_steps=1, temporal_ensemble_coeff=0.1)
        if kind == "diffusion":
            judge_spare_rows(folder, served)
        if kind == "smolvla":
            judge_real_time_chunking(folder, served)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
