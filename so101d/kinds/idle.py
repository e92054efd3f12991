"""Taking the waiting out of a demonstration. A policy that copies stillness stays still for ever."""

import numpy as np
from numpy.typing import NDArray

from so101d.datasets.reading import Episode

SMOOTHING_S = 0.2
# As shares of the episode's own brisk speed and of its own extent, so that units do not matter.
SLOW = 0.15
AT_REST = 0.01


def moving_rows(episode: Episode, fps: float) -> NDArray[np.intp]:
    """The rows to keep: none of the stillness at either end, and fewer the slower the arm moves.

    Thinning, unlike cutting, leaves no jump where the arm crept.
    """
    poses = np.stack([episode.actions, episode.states], axis=1)
    from_first, from_last = (np.linalg.norm(poses - poses[end], axis=2).max(axis=1) for end in (0, -1))
    if not from_first.any():
        return np.empty(0, np.intp)
    first = np.flatnonzero(from_first > AT_REST * from_first.max())[0] - 1
    last = np.flatnonzero(from_last > AT_REST * from_last.max())[-1] + 1
    rows = np.arange(first, last + 1)
    half = max(1, round(SMOOTHING_S * fps / 2))
    change = poses[np.minimum(rows + half, last)] - poses[np.maximum(rows - half, first)]
    speed = np.linalg.norm(change, axis=2).max(axis=1).astype(np.float64)
    slow = SLOW * np.quantile(speed[speed > 0], 0.9) if speed.any() else 1.0
    progress = np.floor(np.cumsum(np.minimum(speed / slow, 1)))
    keep = np.diff(progress, prepend=-1) > 0
    keep[-1] = True
    return np.compress(keep, rows)


def without_idle(episodes: list[Episode], fps: float) -> list[Episode]:
    kept = ((episode, moving_rows(episode, fps)) for episode in episodes)
    return [
        Episode(whole.index, whole.states[rows], whole.actions[rows]) for whole, rows in kept if len(rows)
    ]
