"""Blobs, and the things among them: those that lie elsewhere in each demonstration."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from so101d.core.policy import Floats

Pixels = NDArray[np.float32]
# A blob is a row of numbers: its centre, its elongation along the axes and the diagonals, and its looks.
PLACE, SHAPE, LOOKS = slice(0, 2), slice(2, 4), slice(4, 8)
BLOB = 8
# A thing has been moved if it looks this much the same, and is further off than being half hidden explains.
SAME_LOOKS, MOVED_PIXELS = 0.35, 3.0
MAX_THINGS = 2
_SEEN_IN = 0.8
_SAMPLES = 300
_Item = TypeVar("_Item")
# Each thing's terms belong to three groups: its place, that squared, and its shape.
GROUPS = np.array([0, 0, 1, 1, 1, 2, 2])
_SEEN = slice(PLACE.start, SHAPE.stop)
_RIDGE = 0.01
# The share of a hidden thing's spread that the other things may leave unexplained.
_UNEXPLAINED = 0.1


def match(things: Floats | Pixels, blobs: Floats) -> Floats:
    """For the looks of each thing, the most similar blob of about its size, in any colour, or else NaN."""
    differences = things[:, None] - blobs[None, :, LOOKS]
    misfit = np.abs(differences[..., -1]) > 1
    found = np.full((len(things), BLOB), np.nan)
    costs = np.linalg.norm(differences, axis=2) + 100 * misfit
    for thing, blob in zip(*linear_sum_assignment(costs), strict=True):
        if not misfit[thing, blob]:
            found[thing] = blobs[blob]
    return found


def unlike(blobs: Floats, looks: Floats | Pixels) -> Floats:
    """How much each blob's looks differ from these. It is NaN for a missing blob."""
    return np.asarray(np.linalg.norm(blobs[..., LOOKS] - looks, axis=-1))


def find_things(starts: list[Floats]) -> Floats:
    """The looks of blobs that are in nearly every one of these starts, at different places."""
    things: list[Floats] = []
    seeds = np.concatenate(some_of(starts))
    for seed in seeds[np.argsort(-seeds[:, -1])]:
        if len(things) == MAX_THINGS or any(unlike(seed, looks) < 1 for looks in things):
            continue
        found = sightings(seed[None, LOOKS], starts)[:, 0]
        found = found[~np.isnan(found[:, 0])]
        if len(found) >= _SEEN_IN * len(starts) and found[:, PLACE].std(axis=0).max() > 1:
            things.append(np.median(found[:, LOOKS], axis=0))
    return np.reshape(things, (-1, LOOKS.stop - LOOKS.start))


def sightings(things: Floats, pictures: list[Floats]) -> Floats:
    """Each thing's blob among each picture's, or NaN. Here the colour must be right too."""
    found = np.reshape([match(things, blobs) for blobs in pictures], (len(pictures), len(things), BLOB))
    found[~(unlike(found, things) < 1)] = np.nan
    return found


def last_untouched(blobs: Floats) -> int:
    """The last picture of a demonstration up to which every thing is in plain view, where it began."""
    unmoved = np.linalg.norm((blobs - blobs[0])[..., PLACE], axis=2) <= MOVED_PIXELS
    plain = unlike(blobs, blobs[0, :, LOOKS]) < SAME_LOOKS
    return int(np.cumprod((unmoved & plain).all(axis=1)).sum()) - 1


def some_of(items: list[_Item]) -> list[_Item]:
    return items[:: 1 + len(items) // _SAMPLES]


class Layouts:
    """The blobs at the start of each demonstration, of shape (demonstrations, things, BLOB)."""

    def __init__(self, blobs: Floats) -> None:
        seen = blobs[..., _SEEN]
        self._centre = seen.mean(axis=0)
        spreads = [np.sqrt(seen[..., part].var(axis=0).mean(axis=1)) for part in (PLACE, SHAPE)]
        # The floors keep the noise of a thing that never moves or turns from counting as much.
        self._scale = np.repeat(np.maximum(np.stack(spreads, axis=1), (1, 0.05)), 2, axis=1)
        self._scaled = (seen - self._centre) / self._scale
        self.terms = np.array([self.terms_of(each) for each in blobs])

    def terms_of(self, blobs: Floats) -> Floats:
        x, y, *shape = ((blobs[:, _SEEN] - self._centre) / self._scale).T
        return np.stack([x, y, x * x, x * y, y * y, *shape], axis=1).ravel()

    def strangeness(self, blobs: Floats) -> Floats:
        """How far each thing is from its usual place, in its own standard deviations."""
        offsets = ((blobs[:, _SEEN] - self._centre) / self._scale)[:, PLACE]
        return np.asarray(np.linalg.norm(offsets, axis=1))

    def completed(self, blobs: Floats) -> Floats:
        """With the place of a hidden thing filled in where the others tell it, as another camera's may."""
        hidden = np.isnan(blobs[:, 0])
        known = self._scaled[:, ~hidden, PLACE].reshape(len(self._scaled), -1)
        if not hidden.any() or not 0 < known.shape[1] < len(known) - 2:
            return blobs
        solver = np.linalg.solve(known.T @ known + _RIDGE * len(known) * np.eye(known.shape[1]), known.T)
        weights = ((blobs[:, _SEEN] - self._centre) / self._scale)[~hidden, PLACE].ravel() @ solver
        filled = blobs.copy()
        for thing in np.flatnonzero(hidden):
            places = self._scaled[:, thing, PLACE]
            if (places - known @ solver @ places).var() < _UNEXPLAINED:
                filled[thing, _SEEN] = self._centre[thing]
                filled[thing, PLACE] += weights @ places * self._scale[thing, PLACE]
        return filled
