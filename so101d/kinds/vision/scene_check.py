"""`vision`'s cameras: whether the scene is a familiar one, and where its things are."""

from collections.abc import Mapping

import numpy as np

from so101d.core.policy import Decline, Floats, Image
from so101d.kinds.policy_file import Fitted
from so101d.kinds.vision import blobs as sight
from so101d.kinds.vision.blobs import BLOB, HEIGHT, LOOKS, SHADES, THUMBNAIL, WIDTH, Pixels

# Arrays cannot be empty, so those about things are left out when there is none.
_THINGS = "things"
# A picture must show this share of the faintest demonstrated structure. Under a grey level, that is noise.
_MIN_STRUCTURE, _NOISE = 0.4, 1.0


class _Structures:
    """Levelling turns a cover into the table's colour, but cannot give it the scene's edges."""

    def __init__(self, thumbnails: Pixels, background: Pixels) -> None:
        known = sight.structure(np.vstack([thumbnails, sight.thumbnail(background)]))
        strengths = np.sqrt(np.square(known).mean(axis=1, keepdims=True))
        self._patterns = known / np.maximum(strengths, _NOISE) / known.shape[1]
        self._least = _MIN_STRUCTURE * float(strengths.min())

    def are_in(self, thumbnail: Pixels) -> bool:
        shown = float((self._patterns @ sight.structure(thumbnail)[0]).max())
        return self._least < _MIN_STRUCTURE * _NOISE or shown >= self._least


class Watcher:
    def __init__(self, fitted: Fitted) -> None:
        self.cameras = list(fitted.cameras)
        count = len(self.cameras)
        arrays = (
            fitted.array("backgrounds", count, HEIGHT, WIDTH, 3),
            fitted.array("tolerances", count, HEIGHT, WIDTH),
            fitted.array("colours", count, SHADES**3),
        )
        self._views = [sight.View(*each) for each in zip(*arrays, strict=True)]
        self._thumbnails = fitted.array("thumbnails", count, None, 3 * THUMBNAIL[0] * THUMBNAIL[1])
        self.thumbnail_places = fitted.array("thumbnail_places", self._thumbnails.shape[1]).astype(np.intp)
        self._limits = fitted.array("thumbnail_limits", count)
        self._structures = [_Structures(*each) for each in zip(self._thumbnails, arrays[0], strict=True)]
        # Each thing is its camera's number, and then its looks.
        width = 1 + LOOKS.stop - LOOKS.start
        things = fitted.array(_THINGS, None, width) if _THINGS in fitted.arrays else np.empty((0, width))
        self.camera_of, self._looks = things[:, 0].astype(np.intp), things[:, 1:]
        if not np.isin(self.camera_of, range(count)).all():
            raise ValueError("its things do not match its cameras")

    def look(self, images: Mapping[str, Image]) -> tuple[list[Pixels], Pixels]:
        """The levelled pictures, and how they differ from each thumbnail. Declines an unfamiliar scene."""
        pictures, gaps = [], []
        for name, view, known, limit, structures in zip(
            self.cameras, self._views, self._thumbnails, self._limits, self._structures, strict=True
        ):
            if name not in images:
                raise Decline(f"camera {name} gives no picture. Check it")
            pictures.append(sight.levelled(sight.shrink(images[name]), view.background))
            thumbnail = sight.thumbnail(pictures[-1])
            gaps.append(sight.thumbnail_gaps(known, thumbnail))
            if gaps[-1].min() > limit:
                raise Decline(
                    f"camera {name} shows a scene unlike the demonstrations ({gaps[-1].min():.1f}, limit "
                    f"{limit:.1f}). Check that it is not covered, moved or swapped with another"
                )
            if not structures.are_in(thumbnail):
                raise Decline(
                    f"camera {name} does not show the outlines of the demonstrations' scene. Check that it "
                    "is not covered, moved or swapped with another"
                )
        return pictures, np.mean(gaps, axis=0)

    def gaps_at(self, place: int) -> Pixels:
        """The gaps that `look` gives for a demonstration's own pictures."""
        at = np.searchsorted(self.thumbnail_places, place, side="right") - 1
        return np.asarray(
            np.mean([sight.thumbnail_gaps(each, each[at]) for each in self._thumbnails], axis=0)
        )

    def find(self, pictures: list[Pixels]) -> Floats:
        """Each thing's blob, or NaN."""
        found = np.empty((len(self._looks), BLOB))
        for camera in np.unique(self.camera_of):
            own = self.camera_of == camera
            found[own] = sight.match(self._looks[own], self._views[camera].blobs(pictures[camera]))
        return found
