"""Checkpoints that LeRobot trains here, loaded by us in LeRobot's environment."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

SMALL = {
    "act": "dim_model=32 n_heads=2 dim_feedforward=64 n_encoder_layers=1 n_vae_encoder_layers=1 "
    "chunk_size=20 n_action_steps=20",
    "diffusion": "down_dims=[16,32] horizon=16 n_action_steps=8 num_inference_steps=3 "
    "diffusion_step_embed_dim=16 use_separate_rgb_encoder_per_camera=false",
}

# Theirs is the loop of LeRobot's rollout: one `select_action` a tick, on frames from its own reader.
COMPARE = """
import pickle, sys
import numpy as np, torch
from lerobot.configs import PreTrainedConfig
from lerobot.datasets import LeRobotDataset
from lerobot.policies import get_policy_class, make_pre_post_processors
from lerobot.policies.utils import prepare_observation_for_inference
import so101d
from so101d.policies.answers import ask, spec_of

run, root, out = sys.argv[1:]
folder = run + "/checkpoints/last/pretrained_model"
config = PreTrainedConfig.from_pretrained(folder)
model = get_policy_class(config.type).from_pretrained(folder, config=config)
before, after = make_pre_post_processors(policy_cfg=config, pretrained_path=folder)
dataset = LeRobotDataset("local/numbered", root=root, video_backend="pyav")

def forbidden(*arguments, **settings):
    raise AssertionError("something was unpickled")

# A backbone that training would have downloaded must not be fetched again.
if config.type == "act":
    config.pretrained_backbone_weights = "ResNet18_Weights.IMAGENET1K_V1"
    config.save_pretrained(folder)
kept = torch.load, pickle.load, pickle.loads
torch.load = pickle.load = pickle.loads = forbidden
policy = so101d.load_policy(run + "#units=percent&camera.up=top")
torch.load, pickle.load, pickle.loads = kept
spec = spec_of(policy)
assert (spec.cameras, spec.rate_hz) == ({"top": (320, 240), "side": (320, 240)}, 30), spec

def batch(state, frames):
    arrays = {"observation.state": state, **{f"observation.images.{k}": v for k, v in frames.items()}}
    return before(prepare_observation_for_inference(arrays, torch.device("cpu"), "task", "so_follower"))

ours, theirs = [], []
for index in (5, 70, 130):
    row = dataset[index]
    state = row["observation.state"].numpy()
    frames = {
        name: (row[f"observation.images.{name}"].permute(1, 2, 0) * 255).round().byte().numpy()
        for name in ("up", "side")
    }
    history = np.array([state - 3] * spec.history).reshape(-1, 6)
    policy.reset(np.random.default_rng(index))
    seen = so101d.Observation(state, {"top": frames["up"], "side": frames["side"]}, "task", 0, history)
    ours.append(ask(policy, spec, seen).rows)
    model.reset()
    with torch.inference_mode():
        for earlier in history:
            model.select_action(batch(earlier, frames))
            model._queues["action"].clear()
        torch.manual_seed(int(np.random.default_rng(index).integers(2**63)))
        steps = range(config.n_action_steps)
        theirs.append([after(model.select_action(batch(state, frames)))[0].numpy() for _ in steps])
np.savez(out, ours=ours, theirs=theirs)
"""


@pytest.fixture
def python(lerobot_python, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))

    def run(*arguments, status=0):
        result = subprocess.run([lerobot_python, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert status in (None, result.returncode), result.stderr[-3000:]
        return result

    return run


@pytest.mark.timeout(900)
@pytest.mark.parametrize("kind", SMALL)
def test_our_actions_equal_those_of_lerobot(python, shared, tmp_path, kind):
    if kind == "diffusion" and python("-c", "import diffusers", status=None).returncode:
        pytest.skip("needs lerobot[diffusion]")
    dataset = shared / "datasets/numbered_v30"
    policy = f"type={kind} device=cpu push_to_hub=false pretrained_backbone_weights=null {SMALL[kind]}"
    training = "steps=3 batch_size=2 num_workers=0 output_dir=run dataset.video_backend=pyav"
    python(
        *("-m", "lerobot.scripts.lerobot_train", "--dataset.repo_id=local/numbered"),
        f"--dataset.root={dataset}",
        *(f"--{option}" for option in training.split()),
        *(f"--policy.{option}" for option in policy.split()),
    )
    folder = tmp_path / "run/checkpoints/last/pretrained_model"

    python("-c", COMPARE, "run", dataset, "actions.npz")
    actions = np.load(tmp_path / "actions.npz")
    print(f"largest difference: {np.abs(actions['ours'] - actions['theirs']).max()}")
    assert np.array_equal(actions["ours"], actions["theirs"])
    assert not np.allclose(actions["ours"][0], actions["ours"][1])

    print(python(Path(__file__).with_name("playback_judge.py"), folder).stdout)

    def refusal():
        load = "import so101d; so101d.load_policy('run#units=percent')"
        return python("-c", load, status=1).stderr.rpartition("InputError: ")[2]

    weights = load_file(folder / "model.safetensors")
    weights.popitem()
    save_file(weights, folder / "model.safetensors")
    assert "Missing key" in refusal()

    step = json.loads((folder / "policy_postprocessor.json").read_text())["steps"][0]
    statistics = load_file(folder / step["state_file"])
    save_file({f"so100.{key}": value for key, value in statistics.items()}, folder / step["state_file"])
    assert "do not cover `action`" in refusal()


@pytest.mark.timeout(900)
def test_a_smolvla_fine_tune_is_played_as_lerobot_plays_it(python, shared, tmp_path):
    if python("-c", "import transformers, num2words", status=None).returncode:
        pytest.skip("needs lerobot[smolvla]")
    python(Path(__file__).with_name("small_smolvla.py"), tmp_path)
    names = {"up": "camera1", "side": "camera2"}
    renames = {f"observation.images.{old}": f"observation.images.{new}" for old, new in names.items()}
    training = "steps=2 batch_size=2 num_workers=0 output_dir=run dataset.video_backend=pyav"
    python(
        *("-m", "lerobot.scripts.lerobot_train", "--dataset.repo_id=local/numbered"),
        f"--dataset.root={shared / 'datasets/numbered_v30'}",
        *("--policy.path=base", "--policy.push_to_hub=false", f"--rename_map={json.dumps(renames)}"),
        *(f"--{option}" for option in training.split()),
    )
    print(
        python(Path(__file__).with_name("playback_judge.py"), "run/checkpoints/last/pretrained_model").stdout
    )
