"""One camera's usual picture, and the blobs that stand out from it."""

from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from so101d.core.policy import Floats, Image
from so101d.kinds.vision.blobs import BLOB, Pixels, some_of

WIDTH, HEIGHT = 160, 120
SHADES = 16
# In grey levels: the least that makes a pixel stand out.
_MIN_CONTRAST = 24.0
_MAX_BLOBS = 8
_MAX_GAIN = 2.0
# Each of these is a difference of 1 in looks: a step in colour, and a factor in area.
_COLOUR_STEP, _AREA_STEP = 60.0, np.log(2.5)
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def shrink(image: Image) -> Image:
    # Averaging every pixel of a large picture would take longer than all the rest.
    skip = max(image.shape[1] // (4 * WIDTH), 1)
    return cast(Image, cv2.resize(image[::skip, ::skip], (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA))


def levelled(small: Image, background: Pixels) -> Pixels:
    """Without a change of exposure or white balance."""
    ratios = (small[::4, ::4] + np.float32(1)) / (background[::4, ::4] + 1)
    gain = np.median(ratios.reshape(-1, 3), axis=0).clip(1 / _MAX_GAIN, _MAX_GAIN)
    return cast(Pixels, small / gain)


def contrast(picture: Pixels, background: Pixels) -> Pixels:
    difference = picture - background
    return cast(Pixels, np.sqrt(np.einsum("yxc,yxc->yx", difference, difference)))


def colour_bins(picture: Pixels) -> NDArray[np.intp]:
    shades = np.minimum(picture * (SHADES / 256), SHADES - 1).astype(np.intp)
    return np.asarray((shades[..., 0] * SHADES + shades[..., 1]) * SHADES + shades[..., 2])


@dataclass(frozen=True)
class View:
    """One camera's usual picture, each pixel's tolerance, and 1 for each colour bin that is not the arm's."""

    background: Pixels
    tolerance: Pixels
    colours: Pixels

    def blobs(self, picture: Pixels) -> Floats:
        """The largest, of a levelled picture."""
        strength = contrast(picture, self.background) * self.colours[colour_bins(picture)]
        solid = cv2.morphologyEx((strength > self.tolerance).astype(np.uint8), cv2.MORPH_OPEN, _NEIGHBOURS)
        _, labels, boxes, _ = cv2.connectedComponentsWithStats(solid)
        blobs = []
        for label in 1 + np.argsort(-boxes[1:, cv2.CC_STAT_AREA])[:_MAX_BLOBS]:
            left, top, width, height, _ = boxes[label]
            corner = max(left - 1, 0), max(top - 1, 0)
            around = slice(corner[1], top + height + 1), slice(corner[0], left + width + 1)
            inside = labels[around] == label
            # A pixel on the edge counts by how much of it is covered, which places a blob within a pixel.
            covered = np.minimum(strength[around] / np.median(strength[around][inside]), 1)
            m = cv2.moments(covered * cv2.dilate(inside.astype(np.uint8), _NEIGHBOURS))
            place = np.array([m["m10"], m["m01"]]) / m["m00"] + corner
            shape = np.array([m["mu20"] - m["mu02"], 2 * m["mu11"]]) / (m["mu20"] + m["mu02"])
            colour = np.median(picture[around][inside], axis=0) / _COLOUR_STEP
            blobs.append([*place, *shape, *colour, np.log(m["m00"]) / _AREA_STEP])
        return np.reshape(blobs, (-1, BLOB))


def learn_view(films: list[list[Image]]) -> View:
    """Each film is one demonstration's shrunken pictures, of which the first shows how it began."""
    firsts = [film[0] for film in some_of(films)]
    rough = np.median(firsts, axis=0).astype(np.float32)
    starts = [levelled(picture, rough) for picture in firsts]
    background = np.median(starts, axis=0)
    tolerance = _MIN_CONTRAST + 2 * np.median([contrast(each, background) for each in starts], axis=0)

    def frequencies(pictures: list[Pixels]) -> Floats:
        bins = [colour_bins(each)[contrast(each, background) > tolerance] for each in pictures]
        return np.bincount(np.concatenate(bins), minlength=SHADES**3) / len(pictures)

    # The arm, and what it uncovers, stand out far more once it moves. A thing does so from the start.
    later = [levelled(each, background) for each in some_of([each for film in films for each in film])]
    colours = frequencies(later) <= 2 * frequencies(starts) + 2
    return View(background, tolerance.astype(np.float32), colours.astype(np.float32))
