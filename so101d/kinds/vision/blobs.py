"""What `vision` makes of a picture: a thumbnail, and the blobs that stand out from the usual background."""

from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from so101d.core.policy import Floats, Image

Pixels = NDArray[np.float32]

WIDTH, HEIGHT = 160, 120
THUMBNAIL = (12, 9)
SHADES = 16
# A blob is a row of numbers: its centre, its elongation along the axes and the diagonals, and its looks.
PLACE, SHAPE, LOOKS = slice(0, 2), slice(2, 4), slice(4, 8)
BLOB = 8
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


def match(things: Floats | Pixels, blobs: Floats) -> Floats:
    """For the looks of each thing, the likest blob of about its size, in any colour, or else NaN."""
    differences = things[:, None] - blobs[None, :, LOOKS]
    misfit = np.abs(differences[..., -1]) > 1
    found = np.full((len(things), BLOB), np.nan)
    for thing, blob in zip(
        *linear_sum_assignment(np.linalg.norm(differences, axis=2) + 100 * misfit), strict=True
    ):
        if not misfit[thing, blob]:
            found[thing] = blobs[blob]
    return found


def unlike(blobs: Floats, looks: Floats | Pixels) -> Floats:
    """How much each blob's looks differ from these. It is NaN for a missing blob."""
    return np.asarray(np.linalg.norm(blobs[..., LOOKS] - looks, axis=-1))
