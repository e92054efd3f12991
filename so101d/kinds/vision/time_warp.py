"""Demonstrations on one time line, and how the motion at each moment depends on where the things lay."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from so101d.core.policy import Floats
from so101d.kinds.base import Episodes

MAX_PHASES = 300
# The cost of going on by 0, 1, 2 or 3 phases in one step.
_STEP_COSTS = np.array([0.3, 0.0, 0.3, 0.9])
_SPEED_WEIGHT = 1.0
_ROUNDS = 60
# The noise is never taken to be under this share of a joint's spread, however few the demonstrations.
_MIN_NOISE = 0.1


def align(episodes: Episodes) -> tuple[list[Floats], Floats]:
    """Each row's phase, by dynamic time warping, and the actions by demonstration and phase."""
    count = int(np.clip(np.median([len(each.actions) for each in episodes]), 2, MAX_PHASES))
    steps = np.arange(count)
    paths = np.array([_at(each.actions, np.linspace(0, len(each.actions) - 1, count)) for each in episodes])
    speeds = gaussian_filter1d(paths, 1.5, axis=1, order=1, mode="nearest")
    # Speeds tell the moment of the task better than poses, which differ with where the things lie.
    signs = np.concatenate([_scaled(paths, 1.0), _SPEED_WEIGHT * _scaled(speeds, 0.05)], axis=2)
    reference = signs[np.abs(signs - np.median(signs, axis=0)).sum(axis=(1, 2)).argmin()]
    for _ in range(2):
        warps = [_warp(each, reference) for each in signs]
        inverses = [np.interp(steps, warp, steps) for warp in warps]
        reference = np.mean([_at(*pair) for pair in zip(signs, inverses, strict=True)], axis=0)
    phases = [
        np.interp(np.linspace(0, count - 1, len(episode.actions)), steps, warp)
        for episode, warp in zip(episodes, warps, strict=True)
    ]
    return phases, np.array([_at(*pair) for pair in zip(paths, inverses, strict=True)])


def slopes(terms: Floats, groups: NDArray[np.intp], actions: Floats) -> Floats:
    """Of shape (phases, terms, joints), by Bayesian linear regression.

    Each joint, about each phase, learns how much each group of terms matters to it. So a few demonstrations
    are enough to find that the wrist follows a thing's shape, and that the way home follows nothing.
    """
    inputs = terms - terms.mean(axis=0)
    outputs = (actions - actions.mean(axis=0)).transpose(1, 2, 0)
    gram, moments = inputs.T @ inputs, outputs @ inputs
    pooling = np.equal.outer(groups, groups) / np.bincount(groups)[groups]
    spread = _smooth(outputs.var(axis=2)) + 1e-4
    noise, prior = spread / 2, np.repeat(spread[..., None], len(groups), axis=2) / len(groups)
    for _ in range(_ROUNDS):
        covariance = np.linalg.inv(gram / noise[..., None, None] + np.eye(len(groups)) / prior[..., None])
        weights = (covariance @ moments[..., None])[..., 0] / noise[..., None]
        prior = _smooth((weights**2 + np.diagonal(covariance, axis1=2, axis2=3)) @ pooling)
        misses = ((outputs - weights @ inputs.T) ** 2).sum(axis=2) + (covariance * gram).sum(axis=(2, 3))
        noise = np.maximum(_smooth(misses) / (len(inputs) - 1), _MIN_NOISE**2 * spread)
    return np.asarray(gaussian_filter1d(weights, 2, axis=0, mode="nearest").transpose(0, 2, 1))


def _smooth(by_phase: Floats) -> Floats:
    return np.exp(gaussian_filter1d(np.log(by_phase + 1e-12), 2, axis=0, mode="nearest"))  # type: ignore[no-any-return]


def _scaled(values: Floats, floor: float) -> Floats:
    return np.asarray(values / np.maximum(values.std(axis=(0, 1)), floor))


def _at(rows: Floats | NDArray[np.float32], moments: Floats) -> Floats:
    return np.column_stack([np.interp(moments, np.arange(len(rows)), column) for column in rows.T])


def _warp(signs: Floats, reference: Floats) -> Floats:
    """The reference's phase at each step, rising from its first to its last."""
    costs = np.linalg.norm(signs[:, None] - reference, axis=2)
    count, moves = len(costs), np.arange(len(_STEP_COSTS))
    sources = np.arange(count) - moves[:, None]
    total, came = np.where(np.arange(count) == 0, 0, np.inf), []
    for row in costs[1:]:
        options = np.where(sources >= 0, total[sources.clip(0)], np.inf) + _STEP_COSTS[:, None]
        came.append(options.argmin(axis=0))
        total = options.min(axis=0) + row
    path = [count - 1]
    for choices in reversed(came):
        path.append(path[-1] - choices[path[-1]])
    return np.asarray(gaussian_filter1d(np.array(path[::-1], float), 1, mode="nearest"))
