"""An object or a goal as one camera sees it: finding it, outlining it, and measuring its place and yaw.

A shape is the Fourier series of its outline's support function, on the table. Turning the object turns each
term, and its height adds a known amount in the direction away from the camera.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from so101d.core.policy import Floats
from so101d.kinds.keypoints.backbone import Singles, colours
from so101d.kinds.keypoints.camera import Camera
from so101d.kinds.keypoints.poses import Places
from so101d.kinds.keypoints.view import View

# Term 0 is the mean radius, 2 is elongation and 4 is squareness. Term 1 is the place.
ORDERS = np.array([0, 2, 3, 4])
HEADINGS = np.exp(1j * np.radians(np.arange(360)))
_DIRECTIONS = np.exp(1j * np.linspace(0, 2 * np.pi, 48, endpoint=False))
_WINDOW_PIXELS = 112
_PEAKS = 4
_SAME_COLOUR = 0.14
# An outline's mean radius may be this much off, as a share, before it is that of something else.
_SIZE_TOLERANCE = 0.22

Heights = Callable[[complex], float]


class Peak(NamedTuple):
    pixel: Floats
    similarity: float


class Outline(NamedTuple):
    """`hull` is in the picture's pixels. `contrast` is how far its colour is from its surroundings'."""

    hull: Floats
    colour: Singles
    contrast: float


class Footprint(NamedTuple):
    """An outline cast on a level plane. `slope` is how far it shifts if that plane is a millimetre higher."""

    place: complex
    shape: Places
    slope: complex
    distance: float


def similarities(features: Singles, exemplars: Singles) -> Singles:
    rows, columns, depth = features.shape
    return np.asarray((exemplars @ features.reshape(-1, depth).T).max(axis=0).reshape(rows, columns))


def peaks(view: View, similarity: Singles, count: int = _PEAKS) -> Iterator[Peak]:
    """The best first. Each is in the middle of the cells that are nearly as similar."""
    left = similarity.copy()
    for _ in range(count):
        best = np.unravel_index(left.argmax(), left.shape)
        if (top := float(left[best])) <= 0:
            return
        labels = cv2.connectedComponents((left > 0.6 * top).astype(np.uint8))[1]
        region = labels == labels[best]
        sums = cv2.moments((left - 0.6 * top) * region)
        yield Peak(view.cell * (sums["m10"], sums["m01"]) / sums["m00"], top)
        left[cv2.dilate(region.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0] = 0


@dataclass(frozen=True, eq=False)
class Appearance:
    """It is outlined `by_colour`, or else by the similarity of its features. `reach_mm` bounds its size.

    The outline of a `shaded` thing ignores brightness, so that it takes in both the lit and the dark faces.
    """

    exemplars: Singles
    by_colour: bool
    reach_mm: float
    colour: Singles | None = None
    contrast: float = 1.0
    shaded: bool = False

    def similarity(self, view: View) -> Singles:
        """Where nothing has its colour it is lower, so that a neighbour with like features stays apart."""
        similarity = similarities(view.features, self.exemplars)
        if self.colour is None or not self.by_colour:
            return similarity
        nearest = cv2.erode(_apart(view.colours, self.colour), np.ones((5, 5), np.uint8))[::3, ::3]
        return np.asarray(similarity * np.clip(2 - nearest / _SAME_COLOUR, 0, 1), np.float32)

    def outline(self, view: View, similarity: Singles, peak: Peak, pixels_per_mm: float) -> Outline | None:
        half = float(np.clip(self.reach_mm * pixels_per_mm, 2 * view.cell[0], view.picture.shape[1]))
        low = np.maximum(peak.pixel - half, 0).astype(int)
        high = np.minimum(peak.pixel + half + 1, view.picture.shape[1::-1]).astype(int)
        size = np.maximum(np.minimum(_WINDOW_PIXELS / (2 * half), 2) * (high - low), 2).astype(int)
        step = (high - low) / size
        window = view.picture[low[1] : high[1], low[0] : high[0]]
        resized = cv2.resize(
            window, size.tolist(), interpolation=cv2.INTER_AREA if step[0] > 1 else cv2.INTER_LINEAR
        )
        hues = colours(resized / view.exposure)
        grid = np.stack(np.meshgrid(*map(np.arange, size)), axis=2) * step + low + (step - 1) / 2
        to_cells = np.column_stack([np.diag(step), grid[0, 0]]) / view.cell[:, None]
        alike = cv2.warpAffine(
            similarity, to_cells, size.tolist(), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )
        core = alike > 0.7 * alike[_near(grid, peak.pixel, 3 * view.cell[0])].max()
        core &= _near(grid, peak.pixel, max(half / 2, view.cell[0]))
        if not core.any():
            return None
        rim = np.concatenate([hues[0], hues[-1], hues[:, 0], hues[:, -1]])
        if self.colour is None:
            ranks = -_apart(hues[core], np.median(rim, axis=0))
        else:
            ranks = _apart(hues[core], self.colour)
        colour = np.median(hues[core][ranks <= np.quantile(ranks, 0.3)], axis=0)
        contrast = float(np.median(_apart(rim, colour)))
        if self.by_colour:
            own = colour[:3] if self.shaded else colour
            around = float(np.median(_apart(rim[..., : len(own)], own)))
            mask = _apart(hues[..., : len(own)], own) < 0.5 * min(around, 1.2 * self.contrast)
        else:
            mask = alike > 0.55 * peak.similarity
        opened = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
        labels = cv2.connectedComponents(opened, connectivity=4)[1]
        if not (inside := labels[core & (labels > 0)]).size:
            return None
        hull = cv2.convexHull(grid[labels == np.bincount(inside).argmax()].astype(np.float32))
        return Outline(hull[:, 0].astype(np.float64), colour, contrast)


def _near(grid: Floats, pixel: Floats, radius: float) -> NDArray[np.bool_]:
    return np.asarray(np.hypot(grid[..., 0] - pixel[0], grid[..., 1] - pixel[1]) <= radius)


def _apart(hues: Singles, colour: Singles) -> Singles:
    difference = hues - colour
    return np.asarray(np.sqrt(np.einsum("...i,...i", difference, difference)))


def footprint(camera: Camera, view: View, pixels: Floats, heights: Heights) -> Footprint | None:
    """None for what is near or above the horizon."""
    origins, directions = camera.rays(view.centred(pixels), view.hand)
    if directions[:, 2].max() > -0.1:
        return None
    slopes = (directions[:, 0] + 1j * directions[:, 1]) / directions[:, 2]
    place = below = complex(*origins[0, :2])
    # The table is level, but a calibration's errors make it seem to slope.
    for _ in range(3):
        drop = heights(place) - origins[0, 2]
        corners = below + slopes * drop
        place = complex(corners.mean())
    if drop > -10:
        return None
    series = _series((np.outer(_DIRECTIONS.conj(), corners).real).max(axis=1))
    place = complex(2 * series[1].conjugate())
    return Footprint(place, series[ORDERS], (place - below) / drop, float(np.hypot(abs(place - below), drop)))


def _series(support: Floats) -> Places:
    return np.asarray(np.fft.rfft(support) / len(support))


def lean(slope: complex) -> Places:
    """What each millimetre of an object's height adds to its shape."""
    return np.asarray(_series(np.abs((_DIRECTIONS.conj() * slope).real) / 2)[ORDERS])


def turned(shape: NDArray[Any], headings: Any) -> Places:
    return np.asarray(shape * np.asarray(headings)[..., None] ** -ORDERS)


def outlines(
    appearance: Appearance,
    camera: Camera,
    view: View,
    heights: Heights,
    least: float,
    near: tuple[complex, float] | None = None,
) -> Iterator[tuple[Peak, Outline, Footprint]]:
    """Of all that is at least this similar, and perhaps within a distance of a place."""
    similarity = appearance.similarity(view)
    for peak in peaks(view, similarity):
        if peak.similarity < least:
            return
        rough = footprint(camera, view, peak.pixel[None], heights)
        if not rough or (near and abs(rough.place - near[0]) > near[1]):
            continue
        scale = camera.focal_length * view.picture.shape[1] / rough.distance
        if not (outline := appearance.outline(view, similarity, peak, scale)):
            continue
        # A wrist camera often sees only a part, whose middle is not that of the whole.
        whole = not camera.on_wrist or all(view.shows(corner, 3) for corner in outline.hull)
        if whole and (cast := footprint(camera, view, outline.hull, heights)):
            yield peak, outline, cast


@dataclass(frozen=True, eq=False)
class Correction:
    """From a footprint to the tip: a plane's height, an offset that turns with the hand, and a map."""

    terms: Floats
    middle: complex

    @staticmethod
    def basis(offset: Any, slope: Any, heading: Any) -> Places:
        one, x, y = np.ones_like(offset), offset.real / 100, offset.imag / 100
        return np.stack([slope, heading, 1j * heading, one, 1j * one, x, 1j * x, y, 1j * y], axis=-1)

    def tip(self, place: Any, slope: Any, heading: Any) -> Any:
        return place + self.basis(np.asarray(place - self.middle), slope, heading) @ self.terms


class Sighting(NamedTuple):
    """`tip` + `arm` * heading is where the hand must go. `costs` says how badly each of `HEADINGS` fits.

    `doubt` is 0 for what looks just as in the demonstrations, and 1 at the limit.
    """

    camera: str
    tip: complex
    arm: complex
    error_mm: float
    costs: Floats
    doubt: float
    hull: Floats


@dataclass(frozen=True, eq=False)
class Landmark:
    """`shape` is in the hand's frame, as pairs of numbers, and `shape_noise` how far each term strays.

    `similarity` is the usual and the least. `error_mm` is what to expect from `distance_mm` away.
    """

    appearance: Appearance
    similarity: tuple[float, float]
    colour_tolerance: float
    shape: Floats
    shape_noise: Floats
    height_mm: float
    correction: Correction
    error_mm: float
    distance_mm: float

    def find(self, name: str, camera: Camera, view: View, heights: Heights) -> list[Sighting]:
        found = (
            self.judge(name, *each)
            for each in outlines(self.appearance, camera, view, heights, self.similarity[1])
        )
        return [each for each in found if each.doubt < 1]

    def judge(self, name: str, peak: Peak, outline: Outline, cast: Footprint) -> Sighting:
        shape, (usual, least) = self.shape[:, 0] + 1j * self.shape[:, 1], self.similarity
        # A far view is as much blurred as it is smaller.
        farther = max(cast.distance / self.distance_mm, 0.7)
        misfits = np.abs(cast.shape - self.height_mm * lean(cast.slope) - turned(shape, HEADINGS))
        costs = ((misfits / (self.shape_noise * farther))[:, 1:] ** 2).sum(axis=1)
        misfit = misfits[costs.argmin()]
        # What hides a part of it changes its outline and shifts its middle by about as much.
        hidden = float(np.linalg.norm(np.maximum(misfit - 2 * self.shape_noise * farther, 0)))
        radius = float(shape[0].real + self.height_mm * lean(cast.slope)[0].real)
        colour = self.appearance.colour
        doubts = [
            (usual - peak.similarity) / (usual - least),
            0 if colour is None else float(_apart(outline.colour, colour)) / self.colour_tolerance,
            hidden / (_SIZE_TOLERANCE * radius),
        ]
        tip = complex(self.correction.tip(cast.place, cast.slope, 0j))
        error = float(np.hypot(self.error_mm * farther, 3 * hidden))
        trust = (self.error_mm * farther / error) ** 2
        arm = complex(*self.correction.terms[1:3])
        return Sighting(name, tip, arm, error, trust * (costs - costs.min()), max(doubts), outline.hull)
