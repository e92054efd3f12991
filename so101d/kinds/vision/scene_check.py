"""`vision`'s cameras: whether the scene is a familiar one, and where its things are."""

from collections.abc import Callable, Mapping
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from so101d.core.policy import Decline, Floats, Image
from so101d.kinds.policy_file import Fitted
from so101d.kinds.vision.background import HEIGHT, SHADES, WIDTH, View, levelled, shrink
from so101d.kinds.vision.blobs import BLOB, LOOKS, Pixels, match, some_of

THUMBNAIL = (12, 9)
# In grey levels: the least that makes a scene unfamiliar.
_MIN_LIMIT = 6.0
# Arrays cannot be empty, so those about things are left out when there is none.
_THINGS = "things"
# A picture must show this share of the faintest demonstrated structure. Under a grey level, that is noise.
_MIN_STRUCTURE, _NOISE = 0.4, 1.0


def thumbnail(picture: Pixels) -> Pixels:
    return cast(Pixels, cv2.resize(picture, THUMBNAIL, interpolation=cv2.INTER_AREA).ravel())


def thumbnail_gaps(known: Pixels, seen: Pixels) -> Pixels:
    """The mean difference from each known one, in grey levels."""
    return cast(Pixels, np.abs(known - seen).mean(axis=1))


def structure(thumbnails: Pixels) -> Pixels:
    """For each thumbnail, how its cells differ from their neighbours. Colour and smooth shading drop out."""
    cells = thumbnails.reshape(-1, THUMBNAIL[1], THUMBNAIL[0], 3)
    around = cells[:, :-2, 1:-1] + cells[:, 2:, 1:-1] + cells[:, 1:-1, :-2] + cells[:, 1:-1, 2:]
    return cast(Pixels, (cells[:, 1:-1, 1:-1] - around / 4).reshape(len(cells), -1))


def familiarity_limit(thumbnails: Pixels, demonstration: NDArray[np.intp]) -> float:
    """Well above how far one demonstration's pictures get from those of all the others."""
    gaps = [
        thumbnail_gaps(thumbnails[demonstration != demonstration[at]], thumbnails[at]).min()
        for at in some_of(list(range(len(thumbnails))))
    ]
    return max(2 * float(np.quantile(gaps, 0.98)), _MIN_LIMIT)


def _outline_test(known: Pixels, background: Pixels) -> Callable[[Pixels], bool]:
    """Levelling turns a cover into the table's colour, but cannot give it the scene's edges."""
    shown = structure(np.vstack([known, thumbnail(background)]))
    strengths = np.sqrt(np.square(shown).mean(axis=1, keepdims=True))
    patterns = shown / np.maximum(strengths, _NOISE) / shown.shape[1]
    least = _MIN_STRUCTURE * float(strengths.min())
    return lambda seen: least < _MIN_STRUCTURE * _NOISE or (patterns @ structure(seen)[0]).max() >= least


class Watcher:
    def __init__(self, fitted: Fitted) -> None:
        self.cameras = list(fitted.cameras)
        count = len(self.cameras)
        arrays = (
            fitted.array("backgrounds", count, HEIGHT, WIDTH, 3),
            fitted.array("tolerances", count, HEIGHT, WIDTH),
            fitted.array("colours", count, SHADES**3),
        )
        self._views = [View(*each) for each in zip(*arrays, strict=True)]
        self._thumbnails = fitted.array("thumbnails", count, None, 3 * THUMBNAIL[0] * THUMBNAIL[1])
        self.thumbnail_places = fitted.array("thumbnail_places", self._thumbnails.shape[1]).astype(np.intp)
        self._limits = fitted.array("thumbnail_limits", count)
        self._outlines = [_outline_test(*each) for each in zip(self._thumbnails, arrays[0], strict=True)]
        # Each thing is its camera's number, and then its looks.
        width = 1 + LOOKS.stop - LOOKS.start
        things = fitted.array(_THINGS, None, width) if _THINGS in fitted.arrays else np.empty((0, width))
        self.camera_of, self._looks = things[:, 0].astype(np.intp), things[:, 1:]
        if not np.isin(self.camera_of, range(count)).all():
            raise ValueError("its objects do not match its cameras")

    def look(self, images: Mapping[str, Image]) -> tuple[list[Pixels], Pixels]:
        """The levelled pictures, and how they differ from each thumbnail. Declines an unfamiliar scene."""
        pictures, gaps = [], []
        for name, view, known, limit, has_outlines in zip(
            self.cameras, self._views, self._thumbnails, self._limits, self._outlines, strict=True
        ):
            if name not in images:
                raise Decline(f"camera {name} gives no picture. Check it")
            pictures.append(levelled(shrink(images[name]), view.background))
            small = thumbnail(pictures[-1])
            gaps.append(thumbnail_gaps(known, small))
            if gaps[-1].min() > limit:
                raise Decline(
                    f"camera {name} shows a scene unlike the demonstrations ({gaps[-1].min():.1f}, limit "
                    f"{limit:.1f}). Check that it is not covered, moved or swapped with another"
                )
            if not has_outlines(small):
                raise Decline(
                    f"camera {name} does not show the outlines of the demonstrations' scene. Check that it "
                    "is not covered, moved or swapped with another"
                )
        return pictures, np.mean(gaps, axis=0)

    def gaps_at(self, place: int) -> Pixels:
        """The gaps that `look` gives for a demonstration's own pictures."""
        at = np.searchsorted(self.thumbnail_places, place, side="right") - 1
        return np.asarray(np.mean([thumbnail_gaps(each, each[at]) for each in self._thumbnails], axis=0))

    def find(self, pictures: list[Pixels]) -> Floats:
        """Each thing's blob, or NaN."""
        found = np.empty((len(self._looks), BLOB))
        for camera in np.unique(self.camera_of):
            own = self.camera_of == camera
            found[own] = match(self._looks[own], self._views[camera].blobs(pictures[camera]))
        return found
