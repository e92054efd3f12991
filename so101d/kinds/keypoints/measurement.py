"""Fitting a landmark: its colour, size and shape, and the map from its footprint to the hand's place."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from so101d.core.policy import Floats
from so101d.kinds.keypoints.backbone import Singles
from so101d.kinds.keypoints.camera import NEAR_MM, Camera, Matches, refined
from so101d.kinds.keypoints.discovery import Frame, matches_of
from so101d.kinds.keypoints.landmark import (
    ORDERS,
    Appearance,
    Correction,
    Footprint,
    Landmark,
    Outline,
    Peak,
    footprint,
    lean,
    outlines,
    peaks,
    turned,
)
from so101d.kinds.keypoints.model import Site
from so101d.kinds.keypoints.poses import Places, heading_of, place_of

_WIDEST_MM = 110.0
_NEAREST_MM = 70
# How far a person's aim strays, and how far one picture's measurement does for each millimetre of distance.
_AIM_MM, _BLUR = 2.0, 0.004
# How large each term of a `Correction` may be expected to be, for a grasp and for a release.
_GRASP_SPREAD = np.array([6, 8, 4, 4, 4, 3, 3, 3, 3.0])
_RELEASE_SPREAD = np.array([30, 6, 4, 15, 15, 4, 4, 4, 4.0])
_LAGS_S = (0, 0.033, 0.067, 0.1, 0.133, 0.2)
_LEAST_COLOUR_TOLERANCE = 0.14


class Sample(NamedTuple):
    """What was found near the place to which the hand then went, with this pose."""

    frame: Frame
    peak: Peak
    outline: Outline
    cast: Footprint
    pose: Floats


class Trainer:
    """For one event in one camera. `arm` is the usual way from landmark to tip, in the hand's frame."""

    def __init__(self, frames: list[Frame], event: int, site: Site, arm: complex) -> None:
        self._frames, self._event, self._site, self._arm = frames, event, site, arm

    def appearance(
        self, exemplars: Singles, camera: Camera, by_colour: bool = True, shaded: bool = False
    ) -> Appearance | None:
        """A first pass, which knows neither colour nor size, learns both."""
        rough = Appearance(exemplars, by_colour, _WIDEST_MM, shaded=shaded)
        if not (samples := self.samples(rough, camera)):
            return None
        radius = np.median([each.cast.shape[0].real + 2 * abs(each.cast.shape[1]) for each in samples])
        return replace(
            rough,
            reach_mm=min(float(1.8 * radius + 10), 2 * _WIDEST_MM),
            colour=np.median([each.outline.colour for each in samples], axis=0),
            contrast=float(np.median([each.outline.contrast for each in samples])),
        )

    def samples(self, appearance: Appearance, camera: Camera) -> list[Sample]:
        found = []
        for frame in self._frames:
            pose = frame.shown.poses[frame.shown.events[self._event].row]
            expected = place_of(pose) - self._arm * heading_of(pose)
            near = outlines(appearance, camera, frame.view, self._site.height, 0.3, (expected, _NEAREST_MM))
            found += [Sample(frame, *each, pose) for each in islice(near, 1)]
        return found

    def landmark(self, appearance: Appearance, samples: list[Sample]) -> tuple[Landmark, list[Sample]] | None:
        """With the samples that it explains. The others are of something else, or half hidden."""
        kept = samples
        for _ in range(3):
            if len({each.frame.shown.number for each in kept}) < 2:
                return None
            shape, noise, height = _shape(kept)
            correction = self.correction(kept)
            errors = np.abs(_errors(correction, samples))
            sizes = np.array(
                [(each.cast.shape - height * lean(each.cast.slope) - shape)[0].real for each in samples]
            )
            fitting = errors <= max(3 * np.median(errors), 6)
            fitting &= np.abs(sizes) <= max(3 * np.median(np.abs(sizes)), 0.05 * shape[0].real)
            used, kept = kept, [each for each, fits in zip(samples, fitting, strict=True) if fits]
        alike = [each.peak.similarity for each in used]
        strays = [np.linalg.norm(each.outline.colour - np.asarray(appearance.colour)) for each in used]
        landmark = Landmark(
            appearance,
            (float(np.median(alike)), 0.6 * float(np.quantile(alike, 0.1))),
            max(_LEAST_COLOUR_TOLERANCE, 0.3 * appearance.contrast, 1.5 * float(np.quantile(strays, 0.9))),
            np.column_stack([shape.real, shape.imag]),
            noise,
            height,
            correction,
            0.0,
            float(np.median([each.cast.distance for each in used])),
        )
        return landmark, used

    def correction(self, samples: list[Sample]) -> Correction:
        """Least squares, in which a demonstration's pictures share the error of its aim."""
        places, slopes, headings, tips = _columns(samples)
        middle, usual = complex(places.mean()), np.zeros(len(_GRASP_SPREAD))
        usual[1:3] = self._arm.real, self._arm.imag
        numbers = np.array([each.frame.shown.number for each in samples])
        same = numbers == numbers[:, None]
        # Each picture's own place would explain its own noise, and the map would shrink to a point.
        basis = Correction.basis(same @ places / same.sum(axis=1) - middle, slopes, headings)
        blur = np.diag([(_BLUR * each.cast.distance) ** 2 + 1 for each in samples])
        weighted = basis.conj().T @ np.linalg.inv(_AIM_MM**2 * same + blur)
        spread = _RELEASE_SPREAD if self._event % 2 else _GRASP_SPREAD
        normal = (weighted @ basis).real + np.diag(spread**-2)
        return Correction(
            usual + np.linalg.solve(normal, (weighted @ (tips - places - basis @ usual)).real), middle
        )

    def leave_one_out(
        self, samples: list[Sample], cameras: dict[int, Camera], numbers: Iterable[int] = ()
    ) -> dict[int, float]:
        """Each demonstration's error, with a camera and a correction that were fitted without it."""
        errors = {}
        for number in numbers or {each.frame.shown.number for each in samples}:
            casts = (
                footprint(cameras[number], s.frame.view, s.outline.hull, self._site.height) for s in samples
            )
            recast = [
                each._replace(cast=cast or each.cast) for each, cast in zip(samples, casts, strict=True)
            ]
            own = [each for each in recast if each.frame.shown.number == number]
            if others := [each for each in recast if each.frame.shown.number != number]:
                errors[number] = float(np.median(np.abs(_errors(self.correction(others), own))))
        return errors


def object_matches(
    frames: list[Frame], appearance: Appearance, camera: Camera, offset: Floats
) -> tuple[list[Frame], list[Floats]]:
    """The frames in which the object is about where expected, and the middle of its outline in each."""
    used, pixels = [], []
    for frame in frames:
        view, point = frame.view, matches_of([frame], [np.zeros(2)]).points(offset)[0]
        if camera.on_wrist and frame.phase == "held":
            continue
        similarity = appearance.similarity(view)
        for peak in peaks(view, similarity, 3):
            origin, _ = camera.rays(view.centred(peak.pixel), view.hand)
            miss = np.linalg.norm(camera.misses(view.centred(peak.pixel), view.hand, point))
            if peak.similarity < 0.3 or miss > 1.5 * NEAR_MM:
                continue
            scale = camera.focal_length * view.picture.shape[1] / np.linalg.norm(point - origin)
            outline = appearance.outline(view, similarity, peak, float(scale))
            if outline and all(view.shows(corner, 3) for corner in outline.hull):
                used.append(frame)
                pixels.append((outline.hull.min(axis=0) + outline.hull.max(axis=0)) / 2)
            break
    return used, pixels


def camera_lag(frames: list[Frame], pixels: list[Floats], camera: Camera, offset: Floats, fps: float) -> int:
    """By how many rows a picture is older than the joints' positions."""

    def misfit(lag: int) -> float:
        matches = matches_of([each.lagged(lag) for each in frames], pixels)
        fitted, own = refined(camera, matches, offset)
        misses = fitted.misses(matches.pixels, matches.hands, matches.points(own))
        return float(np.log1p((misses**2).sum(axis=1) / 4).sum())

    return min((round(seconds * fps) for seconds in _LAGS_S), key=misfit)


def cameras_without(
    camera: Camera, matches: Matches, owners: Floats, offset: Floats, numbers: list[int]
) -> dict[int, Camera]:
    return {number: refined(camera, matches.only(owners != number), offset)[0] for number in numbers}


def _columns(samples: list[Sample]) -> tuple[Places, Places, Places, Places]:
    poses = np.array([each.pose for each in samples])
    places, slopes = np.array([(each.cast.place, each.cast.slope) for each in samples]).T
    return places, slopes, heading_of(poses), place_of(poses)


def _errors(correction: Correction, samples: list[Sample]) -> Places:
    places, slopes, headings, tips = _columns(samples)
    return np.asarray(correction.tip(places, slopes, headings) - tips)


def _shape(samples: list[Sample]) -> tuple[Places, Floats, float]:
    """The shape in the hand's frame, its noise, and the height. A term that the hand ignored comes out 0."""
    back = _columns(samples)[2].conj()
    shapes = turned(np.array([each.cast.shape for each in samples]), back)
    leans = turned(np.array([lean(each.cast.slope) for each in samples]), back)
    varying, changes = leans - leans.mean(axis=0), shapes - shapes.mean(axis=0)
    size = float(np.median(shapes[:, 0].real))
    height = float(
        np.clip((varying.conj() * changes).real.sum() / ((np.abs(varying) ** 2).sum() + 1e-3), 0, 2 * size)
    )
    own = shapes - height * leans
    shape = np.median(own.real, axis=0) + 1j * np.median(own.imag, axis=0)
    floor = np.where(ORDERS == 0, 0.04, 0.015) * size
    noise = np.hypot(1.3 * np.median(np.abs(own - shape), axis=0), floor)
    count = len({each.frame.shown.number for each in samples})
    shape[1:] *= np.maximum(1 - 4 * noise**2 / count / (np.abs(shape) ** 2 + 1e-9), 0)[1:]
    return shape, noise, height
