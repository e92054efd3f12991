"""Where the things lie, as the terms of a regression."""

import numpy as np

from so101d.core.policy import Floats
from so101d.kinds.vision.blobs import PLACE, SHAPE

# Each thing's terms belong to three groups: its place, that squared, and its shape.
GROUPS = np.array([0, 0, 1, 1, 1, 2, 2])
_SEEN = slice(PLACE.start, SHAPE.stop)
_RIDGE = 0.01
# The share of a hidden thing's spread that the other things may leave unexplained.
_UNEXPLAINED = 0.1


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
