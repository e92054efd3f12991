"""`so101d export` in LeRobot's environment, and its files run here, without torch."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from so101d import Observation, load_policy
from so101d.datasets.frames import pictures
from so101d.datasets.reader import Dataset

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.timeout(900)

# A chunk by LeRobot's own `select_action`, for frames of the training's size and of another.
REFERENCE = """
import numpy as np, torch
from lerobot.policies import make_pre_post_processors
from lerobot.policies.act.modeling_act import ACTPolicy
from lerobot.policies.utils import prepare_observation_for_inference

folder = "run/checkpoints/last/pretrained_model"
model, seen, chunks = ACTPolicy.from_pretrained(folder), np.load("seen.npz"), []
before, after = make_pre_post_processors(policy_cfg=model.config, pretrained_path=folder)
for cut in (0, 50):
    model.reset()
    arrays = {f"observation.images.{name}": seen[name][cut:] for name in ("up", "side")}
    arrays["observation.state"] = seen["state"]
    batch = prepare_observation_for_inference(arrays, torch.device("cpu"))
    chunks.append([after(model.select_action(before(dict(batch))))[0].numpy() for _ in range(15)])
np.save("theirs.npy", chunks)
"""
# An export that has drifted from the model, as after a change in LeRobot.
DRIFTED = """
from so101d.cli.app import main
from so101d.export import graph
chunk = graph._Act._chunk
graph._Act._chunk = lambda *arguments: chunk(*arguments) + 0.002
main()
"""


@pytest.fixture
def python(lerobot_python, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))

    def run(*arguments, status=0):
        result = subprocess.run([lerobot_python, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == status, result.stderr[-3000:]
        return result

    return run


def test_a_checkpoint_that_lerobot_trained(python, shared, tmp_path):
    root = shared / "datasets/numbered_v30"
    policy = (
        "type=act device=cpu push_to_hub=false pretrained_backbone_weights=null dim_model=32 n_heads=2 "
        "dim_feedforward=64 n_encoder_layers=1 n_decoder_layers=2 n_vae_encoder_layers=1 chunk_size=20 "
        "n_action_steps=15"
    )
    training = "steps=2 batch_size=2 num_workers=0 output_dir=run dataset.video_backend=pyav"
    python(
        *(
            "-m",
            "lerobot.scripts.lerobot_train",
            "--dataset.repo_id=local/numbered",
            f"--dataset.root={root}",
        ),
        *(f"--{option}" for option in training.split()),
        *(f"--policy.{option}" for option in policy.split()),
    )
    dataset = Dataset(root)
    state, images = (
        dataset.episode(0).states[0],
        {name: next(pictures(dataset, 0, name)) for name in ("up", "side")},
    )
    np.savez(tmp_path / "seen.npz", state=state, **images)
    python("-c", REFERENCE)
    theirs = np.load(tmp_path / "theirs.npy")

    def exported(options, *more):
        result = python(
            "-m", "so101d", "export", f"run#units=percent{options}", "--out=act.onnx", "--json", *more
        )
        return load_policy(tmp_path / "act.onnx"), json.loads(result.stdout)

    model, report = exported("")
    assert (model.spec.units, model.spec.rate_hz, model.spec.action_steps) == ("percent", 30, 15)
    assert model.spec.cameras == {"up": (320, 240), "side": (320, 240)}
    assert np.abs(model(Observation(state, images))[:15] - theirs[0]).max() < 0.005

    model, _ = exported("&resize=none")
    cut = {name: frame[50:] for name, frame in images.items()}
    assert np.abs(model(Observation(state, cut))[:15] - theirs[1]).max() < 0.005

    model, small = exported("", "--int8", root)
    assert small["bytes"] < report["bytes"] / 3
    assert set(small["int8"]["calibration_episodes"]).isdisjoint(small["int8"]["held_out_episodes"])
    assert np.abs(model(Observation(state, images))[:15] - theirs[0]).mean() < 1

    kept = (tmp_path / "act.onnx").read_bytes()
    result = python("-c", DRIFTED, "export", "run#units=percent", "--out=act.onnx", status=1)
    assert "differs from the original" in result.stderr
    assert (tmp_path / "act.onnx").read_bytes() == kept
    assert not list(tmp_path.glob(".*"))


def test_the_stored_models_can_be_made_again(python, tmp_path):
    python(ROOT / "tests/export/remake.py", "again")
    made = np.load(tmp_path / "again/torch.npz")
    seen = Observation(np.hstack([made["states"][0], -made["states"][0]]), {"up": made["frames"][0, 0]})
    assert np.abs(load_policy(tmp_path / "again/pair.onnx")(seen) - made["pair"][0]).max() < 0.001
