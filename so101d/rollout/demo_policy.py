"""Scripted demonstrations for the demo, kept in memory. Only the pictures that a fit asks for are drawn."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from so101d.core.policy import Image
from so101d.datasets.episodes import Episode
from so101d.kinds import fit, recipe_for
from so101d.kinds.base import Footage
from so101d.kinds.policy_file import write_fitted
from so101d.rollout.lockstep import RATE_HZ
from so101d.rollout.simulation import Simulation, Trial
from so101d.sim.arms import FOLLOWER
from so101d.sim.physics.world import Cameras
from so101d.sim.rig import CAMERA_SIZE, CAMERAS


def fit_to_the_expert(path: Path, count: int) -> None:
    """Writes a `vision` policy."""
    with closing(Cameras()) as cameras:
        simulation = Simulation("expert", cameras)
        trials = [simulation.trial(0, number, whole=True) for number in range(count)]

        def pictures(episode: int, camera: str, rows: Sequence[int]) -> Iterable[Image]:
            return (cameras.picture(camera, trials[episode].moments[row].qpos) for row in rows)

        episodes = [_episode(*each) for each in enumerate(trials)]
        footage = Footage(dict.fromkeys(CAMERAS, CAMERA_SIZE), pictures)
        write_fitted(path, fit(episodes, "degrees", RATE_HZ, recipe_for("vision", RATE_HZ), footage))


def _episode(index: int, trial: Trial) -> Episode:
    ticks = np.array([(each.tick.state.positions, each.tick.state.goals) for each in trial.moments], float)
    degrees = np.apply_along_axis(FOLLOWER.to_values, 2, ticks, "degrees").astype(np.float32)
    return Episode(index, degrees[:, 0], degrees[:, 1])
