"""Success in simulation, beside held-out action error: the tables of docs/measurements/simulation.md.

Usage: python scripts/measure/rollouts.py FOLDER [ROW...]

A row is a kind and a number of demonstrations, such as vision-10, or a condition, such as noise. Datasets,
policies and results stay in FOLDER, so that a second run takes up where the first ended.
"""

import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from msgspec.structs import replace
from scipy.spatial.transform import Rotation

from so101d.datasets.episodes import read_episodes
from so101d.evaluation.scores import score_given
from so101d.kinds.policy_file import Array, read_fitted, write_fitted
from so101d.rollout.keepers import dataset_keeper
from so101d.rollout.simulation import Scoreboard, Simulation
from so101d.sim.physics.world import Cameras

# Seed 1 was used while choosing the method and its constants.
DEMONSTRATION_SEED, FINAL_SEED, TRIALS = 0, 2, 100
SIZES, HELD_OUT = (5, 10, 20, 50), 10


class GreenBrick(Cameras):
    def __init__(self):
        super().__init__()
        self.model.geom("brick").rgba = (0.2, 0.7, 0.3, 1)


class Moved(Cameras):
    def __init__(self):
        super().__init__()
        self._aim("up", (0.42, 0.12, 0.5))
        self._aim("side", (0.58, -0.1, 0.22))

    def _aim(self, name, place):
        back = np.subtract(place, (0.22, 0, 0.02))
        right = np.cross((0, 0, 1), back)
        axes = np.column_stack([each / np.linalg.norm(each) for each in (right, np.cross(back, right), back)])
        self.model.camera(name).pos = place
        self.model.camera(name).quat = np.roll(Rotation.from_matrix(axes).as_quat(), 1)


class Noisy(Cameras):
    def picture(self, camera, qpos):
        picture = super().picture(camera, qpos)
        noise = cv2.randn(np.empty(picture.shape, np.int16), (0, 0, 0), (12, 12, 12))
        return cv2.add(picture, noise, dtype=cv2.CV_8U)


def lit(share):
    cameras = Cameras()
    cameras.model.light_diffuse *= share
    cameras.model.vis.headlight.ambient *= share
    cameras.model.vis.headlight.diffuse *= share
    return cameras


# The cameras of the trials, and whether the ten demonstrations are made afresh with them.
CONDITIONS = {
    "green": (GreenBrick, False),
    "green-afresh": (GreenBrick, True),
    "moved-afresh": (Moved, True),
    "noise": (Noisy, False),
    "brighter": (lambda: lit(1.2), False),
    "darker": (lambda: lit(0.8), False),
    "delay": (Cameras, False),
    "unbent": (Cameras, False),
    "pictures-only": (Cameras, False),
}
KINDS = [f"{kind}-{size}" for kind in ("nearest", "mlp", "vision") for size in SIZES]


def demonstrate(dataset, cameras, count):
    if not dataset.exists():
        simulation = Simulation("expert", cameras)
        with dataset_keeper(dataset, "expert", cameras) as keep:
            for number in range(count):
                keep(simulation.trial(DEMONSTRATION_SEED, number, whole=True))


def fitted(dataset, kind, size):
    path = dataset.with_name(f"{dataset.name}-{kind}-{size}")
    if not path.exists():
        options = ["--kind", kind, "--episodes", f"0:{size}", "--out", path]
        subprocess.run([sys.executable, "-m", "so101d", "fit", dataset, *options], check=True, stdout=2)
    return str(path)


def simplified(path, row):
    """`vision` as plain retrieval: the one nearest demonstration, by its objects or by its thumbnails."""
    whole = read_fitted(Path(path))
    arrays = whole.arrays | {"slopes": Array.of(whole.array("slopes", None, None, 6) * 1e-6)}
    if row == "pictures-only":
        del arrays["things"]
    simple = replace(whole, recipe=replace(whole.recipe, neighbours=1), arrays=arrays)
    write_fitted(Path(f"{path}-{row}"), simple)
    return f"{path}-{row}"


def measure(folder, row):
    make_cameras, afresh = CONDITIONS.get(row, (Cameras, False))
    dataset = folder / (row if afresh else "demos")
    with closing(make_cameras() if afresh else Cameras()) as cameras:
        demonstrate(dataset, cameras, 10 if afresh else max(SIZES) + HELD_OUT)
    policy = (
        row
        if row in ("expert", "hold")
        else fitted(dataset, *(row if row in KINDS else "vision-10").split("-"))
    )
    if row in ("unbent", "pictures-only"):
        policy = simplified(policy, row)
    scoreboard = Scoreboard()
    with closing(make_cameras()) as cameras:
        simulation = Simulation(policy, cameras, delay_s=0.1 if row == "delay" else 0)
        for number in range(TRIALS):
            scoreboard.add(simulation.trial(FINAL_SEED, number))
    result = scoreboard.document()
    if row in (*KINDS, "hold"):
        score = score_given(policy, dataset, read_episodes(dataset)[max(SIZES) :], "degrees")
        result |= {"error": round(score.error, 2), "declined": score.declined}
    return result


def main(folder, *rows):
    for row in rows or ("expert", "hold", *KINDS, *CONDITIONS):
        file = Path(folder) / f"{row}.json"
        if not file.exists():
            file.write_text(json.dumps(measure(Path(folder), row)))
        result = json.loads(file.read_text())
        # A second attempt cannot succeed as soon as this.
        early = sum(each["outcome"] == "success" and each["seconds"] < 9 for each in result.pop("results"))
        print(row, result, f"within 9 s: {early}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
