"""Paths of the hand: cut from demonstrations, and bent to other ends."""

import numpy as np

from so101d.core.joints import GRIPPER
from so101d.core.policy import Floats
from so101d.kinds.keypoints.grasps import Demonstration
from so101d.kinds.keypoints.poses import place_of, tips_of

# The hand leaves and approaches as it was shown within these distances. A path is bent between them.
_LEAVING_MM, HOVER_MM = 30, 45
# For each term of a pose, a second: the top speed, and the speed below which the hand dawdles.
_FASTEST = np.array([80, 220, 220, 100, 120, 120])
_SLOWEST = np.array([12, 45, 45, 20, 25, 30])
_SMOOTHING_S = 0.06


def path_to(shown: Demonstration, event: int, fps: float) -> Floats:
    """From the event before to the first try at this one, or to the end. Pauses are left out."""
    events, poses = shown.events, shown.poses.copy()
    first = events[event - 1].row if event else 0
    last = events[event].arrival if event < len(events) else len(poses) - 1
    widths = poses[:, GRIPPER]
    if event % 2:
        widths[:] = widths[first]
    else:
        # The gripper's own moves are made at a standstill, and so are no part of a path.
        if event:
            widths[first : events[event - 1].end] = widths[events[event - 1].end]
        if event < len(events):
            near = np.linalg.norm(tips_of(poses[first : last + 1]) - tips_of(poses[last]), axis=1) < HOVER_MM
            arrived = first + int(np.flatnonzero(~near).max(initial=0))
            widths[arrived : last + 1] = np.maximum.accumulate(widths[arrived : last + 1])
    path = _smoothed(poses[first : last + 1], 2 * _SMOOTHING_S * fps)
    return _retimed(path, np.minimum(_ticks_needed(path, _SLOWEST, fps), 1))


def hover_row(path: Floats) -> int:
    """Where the final approach begins."""
    distances = np.linalg.norm(tips_of(path) - tips_of(path[-1]), axis=1)
    return int(np.flatnonzero(distances >= min(HOVER_MM, distances.max()))[-1])


def bent(path: Floats, start: Floats, end: Floats) -> tuple[Floats, Floats]:
    """The way from `start` to above `end`, and the approach from there."""
    hover = hover_row(path)
    distances = np.linalg.norm(tips_of(path) - tips_of(path[0]), axis=1)
    clear = min(int(np.flatnonzero(distances >= min(_LEAVING_MM, distances.max()))[0]), hover)
    between = np.vstack([path[clear], path[clear : hover + 1]])
    steps = np.abs(np.diff(place_of(between))) + 0.2 * np.linalg.norm(
        np.diff(tips_of(between), axis=0), axis=1
    )
    shares = np.concatenate([np.zeros(clear + 1), np.cumsum(steps + 1e-6) / (steps + 1e-6).sum()])[:, None]
    travel = np.vstack([path[:clear], between]) + (1 - shares) * (start - path[0]) + shares * (end - path[-1])
    return travel, path[hover:] + end - path[-1]


def shifted(path: Floats, change: Floats, fps: float) -> Floats:
    """It begins as before, and ends `change` away."""
    rows = max(len(path), int(1.5 * (np.abs(change) / _FASTEST).max() * fps), int(0.3 * fps), 2)
    shares = np.linspace(0, 1, rows)[:, None]
    return np.pad(path, ((0, rows - len(path)), (0, 0)), "edge") + shares**2 * (3 - 2 * shares) * change


def paced(path: Floats, fps: float) -> Floats:
    """One pose a tick, never too fast, from a standstill to a standstill."""
    return _smoothed(_retimed(path, np.maximum(_ticks_needed(path, _FASTEST, fps), 1)), _SMOOTHING_S * fps)


def _ticks_needed(path: Floats, speeds: Floats, fps: float) -> Floats:
    return np.asarray((np.abs(np.diff(path, axis=0)) / speeds).max(axis=1) * fps)


def _retimed(path: Floats, ticks: Floats) -> Floats:
    times = np.concatenate([[0], np.cumsum(ticks + 1e-9)])
    wanted = np.linspace(0, times[-1], max(round(times[-1]), 1) + 1)
    return np.column_stack([np.interp(wanted, times, column) for column in path.T])


def _smoothed(path: Floats, deviation: float) -> Floats:
    """Longer than before, since it keeps both ends."""
    half = max(round(2 * deviation), 1)
    kernel = np.exp(-0.5 * (np.arange(-half, half + 1) / deviation) ** 2)
    padded = np.pad(path, ((2 * half, 2 * half), (0, 0)), "edge")
    return np.column_stack([np.convolve(column, kernel / kernel.sum(), "valid") for column in padded.T])
