"""Trains a small ACT on scripted demonstrations of the physics scene, on one core.

Usage: LEROBOT_PYTHON scripts/measure/act/train.py FOLDER

The model and its loss are LeRobot's. The backbone keeps its ImageNet weights, so each picture passes it only
once. FOLDER gets the checkpoint as `small`.
"""

import sys
import time
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import torch
from checkpoints import ACTION, IMAGENET, IMAGES, STATE, new_act, save, statistics

from so101d.rollout.simulation import Simulation
from so101d.sim.arms import FOLLOWER
from so101d.sim.physics.world import Cameras
from so101d.sim.rig import CAMERAS

SIZE, CHUNK = (192, 144), 50
MODEL = {
    "dim_model": 128,
    "n_heads": 4,
    "dim_feedforward": 512,
    "n_encoder_layers": 2,
    "pre_norm": True,
    "use_vae": False,
    "dropout": 0.0,
    "chunk_size": CHUNK,
    "n_action_steps": 30,
}
EPISODES, STEPS, BATCH = 400, 6000, 32
# Most rows come from before the grasp, where the brick's place decides the action.
ROWS_BETWEEN = (0, 1, 15, 30, 42, 54, 66, 80, 100, 120, 145, 170, 200)
STATE_NOISE = 0.05


class AlreadyEncoded(torch.nn.Module):
    def forward(self, features):
        return {"feature_map": features}


def demonstrate(backbone):
    """States, chunks of actions, and the backbone's features, at some rows of each episode."""
    rng, states, chunks, features = np.random.default_rng(0), [], [], []
    with closing(Cameras()) as cameras:
        simulation = Simulation("expert", cameras)
        for number in range(EPISODES):
            shots = simulation.trial(0, number, whole=True).moments
            counts = np.array([(shot.tick.state.positions, shot.tick.state.goals) for shot in shots], float)
            degrees = np.apply_along_axis(FOLLOWER.to_values, 2, counts, "degrees")
            rows = rng.integers(ROWS_BETWEEN[:-1], ROWS_BETWEEN[1:]).clip(max=len(shots) - 1)
            states.append(degrees[rows, 0])
            chunks.append(degrees[(rows[:, None] + np.arange(CHUNK)).clip(max=len(shots) - 1), 1])
            pictures = [cameras.picture(name, shots[row].qpos) for row in rows for name in CAMERAS]
            small = np.array([cv2.resize(each, SIZE, interpolation=cv2.INTER_AREA) for each in pictures])
            pixels = (torch.from_numpy(small).permute(0, 3, 1, 2) / 255 - IMAGENET["mean"]) / IMAGENET["std"]
            with torch.no_grad():
                features.append(backbone(pixels)["feature_map"].half().unflatten(0, (len(rows), -1)))
            print(f"episode {number}: {time.process_time():.0f} s", flush=True)
    return *(torch.tensor(np.concatenate(each)).float() for each in (states, chunks)), torch.cat(features)


def scaled(values):
    stats = statistics(values)
    return (values - stats["mean"]) / stats["std"]


def train(policy, states, chunks, features):
    backbone, policy.model.backbone = policy.model.backbone, AlreadyEncoded()
    optimizer = torch.optim.AdamW(policy.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, total_steps=STEPS, pct_start=0.05)
    for step in range(STEPS):
        rows = torch.randint(len(states), (BATCH,))
        batch = {
            STATE: states[rows] + STATE_NOISE * torch.randn(BATCH, 6),
            ACTION: chunks[rows],
            "action_is_pad": torch.zeros(BATCH, CHUNK, dtype=torch.bool),
            **dict(zip(IMAGES, features[rows].float().unbind(1), strict=True)),
        }
        with torch.autocast("cpu", torch.bfloat16):
            loss, _ = policy(batch)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(policy.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step}: loss {loss.item():.4f}, {time.process_time():.0f} s", flush=True)
    policy.model.backbone = backbone


def main(folder):
    torch.set_num_threads(1)
    folder.mkdir(parents=True, exist_ok=True)
    policy, cache = new_act(SIZE, **MODEL), folder / "demonstrations.npz"
    if not cache.exists():
        np.savez(cache, *demonstrate(policy.model.backbone))
    states, chunks, features = map(torch.from_numpy, np.load(cache).values())
    train(policy, scaled(states), scaled(chunks), features)
    save(policy, states, chunks, folder / "small")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
