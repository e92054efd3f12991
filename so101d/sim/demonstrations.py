"""Scripted demonstrations, for the demo."""

import numpy as np

from so101d.datasets.episodes import Episode
from so101d.sim.script import SECONDS, PickAndPlace

RATE_HZ = 30
# How far the arm trails its command.
_LAG_ROWS = 3


def scripted_episodes(count: int) -> list[Episode]:
    """In degrees."""
    episodes = []
    for index in range(count):
        motion = PickAndPlace(seed=index)
        actions = np.array([motion(row / RATE_HZ) for row in range(int(SECONDS * RATE_HZ))], dtype=np.float32)
        states = actions[np.maximum(np.arange(len(actions)) - _LAG_ROWS, 0)]
        episodes.append(Episode(index, states, actions))
    return episodes
