"""`vision`'s cameras: whether the scene is a familiar one, and where its things are."""

from collections.abc import Mapping

import numpy as np

from so101d.core.policy import Decline, Floats, Image
from so101d.policies.fitted import sight
from so101d.policies.fitted.file import Fitted
from so101d.policies.fitted.sight import BLOB, HEIGHT, LOOKS, SHADES, THUMBNAIL, WIDTH, Pixels

# Arrays cannot be empty, so those about things are left out when there is none.
_THINGS = "things"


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
        # Each thing is its camera's number, and then its looks.
        width = 1 + LOOKS.stop - LOOKS.start
        things = fitted.array(_THINGS, None, width) if _THINGS in fitted.arrays else np.empty((0, width))
        self.camera_of, self._looks = things[:, 0].astype(np.intp), things[:, 1:]
        if not np.isin(self.camera_of, range(count)).all():
            raise ValueError("its things do not match its cameras")

    def look(self, images: Mapping[str, Image]) -> tuple[list[Pixels], Pixels]:
        """The levelled pictures, and how they differ from each thumbnail. Declines an unfamiliar scene."""
        pictures, gaps = [], []
        for name, view, known, limit in zip(
            self.cameras, self._views, self._thumbnails, self._limits, strict=True
        ):
            if name not in images:
                raise Decline(f"camera {name} gives no picture. Check it")
            pictures.append(sight.levelled(sight.shrink(images[name]), view.background))
            gaps.append(sight.thumbnail_gaps(known, sight.thumbnail(pictures[-1])))
            if gaps[-1].min() > limit:
                raise Decline(
                    f"camera {name} shows a scene unlike the demonstrations ({gaps[-1].min():.1f}, limit "
                    f"{limit:.1f}). Check that it is not covered, moved or swapped with another"
                )
        return pictures, np.mean(gaps, axis=0)

    def find(self, pictures: list[Pixels]) -> Floats:
        """Each thing's blob, or NaN."""
        found = np.empty((len(self._looks), BLOB))
        for camera in np.unique(self.camera_of):
            own = self.camera_of == camera
            found[own] = sight.match(self._looks[own], self._views[camera].blobs(pictures[camera]))
        return found
