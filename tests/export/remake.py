"""Exports tiny ACTs into data/, beside the actions that LeRobot gives. Run it for each new format.

Usage, after scripts/interop: .interop/lerobot/bin/python tests/export/remake.py [FOLDER]

The weights are random. A tiny stand-in for the ResNet keeps each file small.
"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import torch
import torchvision
from lerobot.configs import FeatureType, PolicyFeature
from lerobot.policies import make_pre_post_processors
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.act.modeling_act import ACTPolicy
from lerobot.policies.utils import prepare_observation_for_inference
from torchvision.models.resnet import BasicBlock

from so101d.cli.app import app
from so101d.datasets.frames import pictures
from so101d.datasets.reader import Dataset
from so101d.policies.outside.onnx_metadata import FORMAT

STATE, ACTION = "observation.state", "action"
WIDTH, HEIGHT = 32, 24
ROWS = (0, 25, 44)
# As far from the resting arm as a test can see, and within every joint's range.
MIDDLE = [10.0, -60.0, 60.0, 50.0, 0.0, 30.0]


class TinyResNet(torch.nn.Module):
    def __init__(self, norm_layer, **_):
        super().__init__()
        self.conv1 = torch.nn.Conv2d(3, 8, 7, stride=2, padding=3, bias=False)
        self.bn1, self.relu, self.maxpool = norm_layer(8), torch.nn.ReLU(), torch.nn.MaxPool2d(3, 2, 1)
        self.layer4 = BasicBlock(8, 8, norm_layer=norm_layer)
        self.fc = torch.nn.Linear(8, 1)
        for buffer in self.buffers():
            buffer.uniform_(0.2, 1)


def so101d(*arguments):
    app(list(map(str, arguments)), standalone_mode=False)


def checkpoint(folder, arms, cameras, **settings):
    """Saves one, and gives LeRobot's way from an observation to a chunk."""
    torch.manual_seed(arms)
    keys = [f"observation.images.{name}" for name in cameras]
    config = ACTConfig(
        input_features={STATE: PolicyFeature(FeatureType.STATE, (6 * arms,))}
        | dict.fromkeys(keys, PolicyFeature(FeatureType.VISUAL, (3, HEIGHT, WIDTH))),
        output_features={ACTION: PolicyFeature(FeatureType.ACTION, (6 * arms,))},
        vision_backbone="resnet_tiny",
        pretrained_backbone_weights=None,
        device="cpu",
        **{"dim_model": 16, "n_heads": 2, "dim_feedforward": 16, "n_encoder_layers": 1, "chunk_size": 12},
        **settings,
    )
    joints = {"mean": torch.tensor(MIDDLE * arms), "std": torch.linspace(4, 9, 6 * arms)}
    colours = {"mean": torch.tensor([0.5, 0.4, 0.3]).view(3, 1, 1), "std": torch.full((3, 1, 1), 0.2)}
    stats = {STATE: joints | {"std": joints["std"] * 5}, ACTION: joints} | dict.fromkeys(keys, colours)
    model, (before, after) = ACTPolicy(config), make_pre_post_processors(config, dataset_stats=stats)
    for part in (model, before, after):
        part.save_pretrained(folder)

    def chunk(state, frames):
        arrays = {STATE: state, **dict(zip(keys, frames, strict=False))}
        batch = before(prepare_observation_for_inference(arrays, torch.device("cpu")))
        return after(model.predict_action_chunk(batch))[0].numpy()

    return chunk


def main(out, scratch):
    torchvision.models.resnet_tiny = TinyResNet
    so101d("rollout", "--policy=expert", "--trials=2", "--episode-seconds=1.5", "--record", scratch / "demos")
    demos = Dataset(scratch / "demos")
    states = demos.episode(1).states[list(ROWS)]
    films = [
        [cv2.resize(each, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA) for each in pictures(demos, 1, name)]
        for name in ("up", "side")
    ]
    frames = np.array([[film[row] for film in films] for row in ROWS])

    one = checkpoint(scratch / "one", 1, ("top", "side"), n_action_steps=8)
    options = "units=degrees&rate_hz=30&camera.top=up&resize=stretch"
    so101d("export", f"{scratch}/one#{options}", "--out", out / "one.onnx")
    so101d("export", f"{scratch}/one#{options}", "--out", out / "int8.onnx", "--int8", demos.root)
    pair = checkpoint(scratch / "pair", 2, ("up",), n_action_steps=1, temporal_ensemble_coeff=0.01)
    so101d("export", f"{scratch}/pair#units=percent", "--out", out / "pair.onnx")
    np.savez_compressed(
        out / "torch.npz",
        states=states,
        frames=frames,
        one=[one(*seen) for seen in zip(states, frames, strict=True)],
        pair=[pair(*seen) for seen in zip(np.hstack([states, -states]), frames, strict=True)],
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(
            Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / f"data/format{FORMAT}",
            Path(folder),
        )
