"""Learning, for one camera, what is background, what is the arm, and which things lie elsewhere each time."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from so101d.core.policy import Floats, Image
from so101d.kinds.vision import blobs as sight
from so101d.kinds.vision.blobs import BLOB, LOOKS, PLACE, SHADES, Pixels, View

MAX_THINGS = 2
# In grey levels: the least that makes a pixel stand out, and a scene unfamiliar.
_MIN_CONTRAST, _MIN_LIMIT = 24.0, 6.0
_SEEN_IN = 0.8
_SAMPLES = 300
_Item = TypeVar("_Item")


def learn_view(films: list[list[Image]]) -> View:
    """Each film is one demonstration's shrunken pictures, of which the first shows how it began."""
    firsts = [film[0] for film in _some(films)]
    rough = np.median(firsts, axis=0).astype(np.float32)
    starts = [sight.levelled(picture, rough) for picture in firsts]
    background = np.median(starts, axis=0)
    tolerance = _MIN_CONTRAST + 2 * np.median([sight.contrast(each, background) for each in starts], axis=0)

    def frequencies(pictures: list[Pixels]) -> Floats:
        bins = [sight.colour_bins(each)[sight.contrast(each, background) > tolerance] for each in pictures]
        return np.bincount(np.concatenate(bins), minlength=SHADES**3) / len(pictures)

    # The arm, and what it uncovers, stand out far more once it moves. A thing does so from the start.
    later = [sight.levelled(each, background) for each in _some([each for film in films for each in film])]
    colours = frequencies(later) <= 2 * frequencies(starts) + 2
    return View(background, tolerance.astype(np.float32), colours.astype(np.float32))


def find_things(starts: list[Floats]) -> Floats:
    """The looks of blobs that are in nearly every one of these starts, at different places."""
    things: list[Floats] = []
    seeds = np.concatenate(_some(starts))
    for seed in seeds[np.argsort(-seeds[:, -1])]:
        if len(things) == MAX_THINGS or any(sight.unlike(seed, looks) < 1 for looks in things):
            continue
        found = sightings(seed[None, LOOKS], starts)[:, 0]
        found = found[~np.isnan(found[:, 0])]
        if len(found) >= _SEEN_IN * len(starts) and found[:, PLACE].std(axis=0).max() > 1:
            things.append(np.median(found[:, LOOKS], axis=0))
    return np.reshape(things, (-1, LOOKS.stop - LOOKS.start))


def sightings(things: Floats, pictures: list[Floats]) -> Floats:
    """Each thing's blob among each picture's, or NaN. Here the colour must be right too."""
    found = np.reshape([sight.match(things, blobs) for blobs in pictures], (len(pictures), len(things), BLOB))
    found[~(sight.unlike(found, things) < 1)] = np.nan
    return found


def familiarity_limit(thumbnails: Pixels, demonstration: NDArray[np.intp]) -> float:
    """Well above how far one demonstration's pictures get from those of all the others."""
    gaps = [
        sight.thumbnail_gaps(thumbnails[demonstration != demonstration[at]], thumbnails[at]).min()
        for at in _some(list(range(len(thumbnails))))
    ]
    return max(2 * float(np.quantile(gaps, 0.98)), _MIN_LIMIT)


def _some(items: list[_Item]) -> list[_Item]:
    return items[:: 1 + len(items) // _SAMPLES]
