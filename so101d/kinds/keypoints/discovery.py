"""Finding, with no labels, what a camera should look for: the thing whose place predicts the hand's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from so101d.core.joints import GRIPPER
from so101d.core.policy import Floats
from so101d.kinds.keypoints.backbone import Singles
from so101d.kinds.keypoints.camera import NEAR_MM, Camera, Matches, guesses, refined
from so101d.kinds.keypoints.grasps import Demonstration
from so101d.kinds.keypoints.landmark import Peak, peaks, similarities
from so101d.kinds.keypoints.poses import HEIGHT, half_gap, hand_frame, place_of, point_at
from so101d.kinds.keypoints.view import View

Phase = Literal["before", "held", "after"]
# How far the object may seem from where the hand says that it is. Once touched it is partly hidden.
NOISE_MM: dict[Phase, float] = {"before": 2.5, "held": 8.0, "after": 4.0}
_FROM_EACH_PICTURE = 6
_SOURCES = 3
_EXEMPLARS = 24
# A camera has found the object if that explains this share of the demonstrations.
_LEAST_SHARE = 0.5
# How near to the hand's place a goal is looked for.
_GOAL_MM = 40.0


@dataclass(eq=False)
class Frame:
    """A picture from before, during or after the carrying that begins with event number `grasp`."""

    shown: Demonstration
    row: int
    grasp: int
    phase: Phase
    view: View

    @property
    def holder(self) -> Floats:
        """The hand's frame at a moment when the object was where it is in this picture."""
        events = self.shown.events[self.grasp :]
        event = events[0] if self.phase == "before" else events[:2][-1]
        return self.view.hand if self.phase == "held" else hand_frame(self.shown.states[event.row])

    def lagged(self, rows: int) -> "Frame":
        """As if its picture had been taken this many rows earlier."""
        hand = hand_frame(self.shown.states[max(self.row - rows, 0)])
        return replace(self, view=replace(self.view, hand=hand))


def usual_offset(shown: list[Demonstration], grasp: int = 0) -> Floats:
    """An object lies a little up the jaws and between them, with some room on the fixed jaw's side."""
    width = np.median([each.states[each.events[grasp].row, GRIPPER] for each in shown])
    return np.array([-5, 0, half_gap(float(width)) + 5, 5])


def matches_of(frames: list[Frame], pixels: list[Floats]) -> Matches:
    return Matches(
        np.array([frame.view.centred(pixel) for frame, pixel in zip(frames, pixels, strict=True)]),
        np.array([frame.view.hand for frame in frames]),
        np.array([frame.holder for frame in frames]),
        np.array([frame.phase != "before" for frame in frames]),
        np.array([NOISE_MM[frame.phase] for frame in frames]),
    )


def find_object(frames: list[Frame], offset: Floats) -> tuple[Camera, Singles] | None:
    """From the frames of one grasp: where the camera is, and what the object looks like."""
    candidates = _distinct(list(_candidates(frames)), 1000)
    best_peaks = _best_peaks(frames, candidates)
    before = np.array([frame.phase == "before" for frame in frames])
    held = np.array([frame.phase == "held" for frame in frames])
    # To a fixed camera, the arm that nears the object predicts the grasp too. At the start it does not.
    telling = {True: before, False: np.array([frame.row == 0 for frame in frames])}
    numbers = np.array([frame.shown.number for frame in frames])
    template = matches_of(frames, [np.zeros(2)] * len(frames))

    def explanation(found: list[Peak]) -> tuple[float, Camera | None, Floats]:
        pixels = np.array([frame.view.centred(peak.pixel) for frame, peak in zip(frames, found, strict=True)])
        matches, alike = template._replace(pixels=pixels), np.array([peak.similarity for peak in found])
        best: tuple[float, Camera | None, Floats] = 0.0, None, np.zeros(len(frames))
        for on_wrist in (False, True):
            # From the wrist, the jaws would explain a held object as well as the object does.
            usable = (alike > 0.5 * np.quantile(alike, 0.8)) & ~(held & on_wrist)
            for camera in guesses(matches.only(usable), offset, on_wrist):
                misses = np.linalg.norm(camera.misses(pixels, matches.hands, matches.points(offset)), axis=1)
                fits = usable * np.maximum(1 - (misses / (1.5 * NEAR_MM)) ** 2, 0)
                shares, trusted = fits * alike**0.5, telling[on_wrist]
                score = shares[trusted].mean() + 0.3 * shares[~trusted].mean()
                best = max(best, (float(score), camera, fits), key=lambda each: each[0])
        return best

    tried = [(*explanation(found), found) for found in best_peaks]
    improved = []
    # One picture's patch misses the object in other poses and at other sizes. Its matches together do not.
    for _, camera, fits, found in sorted(tried, key=lambda each: -each[0])[:4]:
        if camera and len(exemplars := _exemplars(frames, found, (fits > 0.3) & telling[camera.on_wrist])):
            found = [_best(frame.view, similarities(frame.view.features, exemplars)) for frame in frames]
            improved.append((*explanation(found), found))
    if not improved:
        return None
    _, camera, fits, found = max(improved, key=lambda each: each[0])
    if not camera:
        return None
    right = (fits > 0.3) & telling[camera.on_wrist]
    if len(set(numbers[right])) < max(_LEAST_SHARE * len(set(numbers)), 2):
        return None
    # These matches are only as fine as the cells, and a nudge of the camera has not been undone.
    matches = matches_of(frames, [peak.pixel for peak in found])
    camera, _ = refined(camera, matches._replace(noise_mm=matches.noise_mm + 5).only(fits > 0), offset)
    return camera, _exemplars(frames, found, right)


def find_at(frames: list[Frame], event: int, camera: Camera, arm_mm: float, floor: float) -> Singles | None:
    """What lies where the hand went in this event, at any height from there down to the floor."""
    poses = np.array([frame.shown.poses[frame.shown.events[event].row] for frame in frames])
    holders = np.array([hand_frame(frame.shown.states[frame.shown.events[event].row]) for frame in frames])
    places = place_of(poses) + arm_mm * (holders[:, :2, 2] @ (1, 1j))
    top = float(np.median(poses[:, HEIGHT])) + 10
    levels = np.linspace(min(floor, top) - 10, top, 5)
    hands = np.array([frame.view.hand for frame in frames])
    nearby = []
    for at in np.unique(np.linspace(0, len(frames) - 1, 4 * _SOURCES).astype(int)):
        view = frames[at].view
        pixels = view.centred(np.indices(view.features.shape[1::-1]).T * view.cell)
        gaps = [camera.misses(pixels, view.hand, point_at(places[at], level)) for level in levels]
        near = np.linalg.norm(gaps, axis=-1).min(axis=0) < _GOAL_MM
        nearby += strongest(view.features, near * np.linalg.norm(view.features, axis=2), 3)
    if not nearby:
        return None

    def explanation(found: list[Peak]) -> tuple[float, Floats, list[Peak]]:
        pixels = np.array([frame.view.centred(peak.pixel) for frame, peak in zip(frames, found, strict=True)])
        misses = np.linalg.norm(
            [camera.misses(pixels, hands, point_at(places, level)) for level in levels], axis=2
        )
        fits = np.maximum(1 - misses / _GOAL_MM, 0)
        scores = fits @ np.array([peak.similarity for peak in found])
        return float(scores.max()), fits[scores.argmax()], found

    _, fits, found = max(
        map(explanation, _best_peaks(frames, _distinct(nearby, 1000))), key=lambda each: each[0]
    )
    for _ in range(2):
        alike = np.array([peak.similarity for peak in found])
        if not len(exemplars := _exemplars(frames, found, (fits > 0.3) & (alike > 0.5 * alike.max()))):
            return None
        _, fits, found = explanation(
            [_best(each.view, similarities(each.view.features, exemplars)) for each in frames]
        )
    return exemplars


def _candidates(frames: list[Frame]) -> Iterator[Singles]:
    """Patches that stand out, and that are gone later or lie elsewhere in other demonstrations."""
    by_number: dict[int, list[Frame]] = {}
    for frame in frames:
        by_number.setdefault(frame.shown.number, []).append(frame)
    films = list(by_number.values())
    for film in films[:: max(len(films) // _SOURCES, 1)][:_SOURCES]:
        before = [frame.view.features for frame in film if frame.phase == "before"]
        first, later = before[0], film[-1].view.features
        others = [
            np.linalg.norm(first - each[0].view.features, axis=2) for each in films[:8] if each is not film
        ]
        gone = np.linalg.norm(first - later, axis=2)
        for features, change in (
            (first, gone),
            (first, np.minimum(gone, np.median(others, axis=0))),
            *((each, np.linalg.norm(each - first, axis=2)) for each in before[-3::2]),
        ):
            yield from strongest(features, change * np.linalg.norm(features, axis=2), _FROM_EACH_PICTURE)


def strongest(features: Singles, strength: Singles, count: int) -> list[Singles]:
    """No two are alike."""
    found: list[Singles] = []
    while len(found) < count and strength.max() > 0.2:
        found.append(best := features[np.unravel_index(strength.argmax(), strength.shape)])
        strength = strength * (features @ best < 0.6 * best @ best)
    return found


def _distinct(vectors: list[Singles], most: int, same: float = 0.85) -> Singles:
    """Of unit length, each as unlike the earlier ones as can be."""
    if not vectors:
        return np.empty((0, 0), np.float32)
    units = np.array(vectors) / (np.linalg.norm(vectors, axis=1, keepdims=True) + np.float32(1e-6))
    likeness = units @ units.T
    chosen = [int(likeness.sum(axis=1).argmax())]
    while len(chosen) < most and (nearest := likeness[chosen].max(axis=0)).min() < same:
        chosen.append(int(nearest.argmin()))
    return np.asarray(units[chosen])


def _best(view: View, similarity: Singles) -> Peak:
    return next(peaks(view, similarity), Peak(np.zeros(2), 0.0))


def _best_peaks(frames: list[Frame], candidates: Singles) -> list[list[Peak]]:
    """For each candidate, its best match in each frame."""
    if not len(candidates):
        return []
    maps = (np.tensordot(candidates, frame.view.features, (1, 2)) for frame in frames)
    found = [[_best(frame.view, each) for each in own] for frame, own in zip(frames, maps, strict=True)]
    return [list(each) for each in zip(*found, strict=True)]


def _exemplars(frames: list[Frame], found: list[Peak], right: np.ndarray) -> Singles:
    """The most distinct cell at each right match, but for those that are unlike the rest."""
    vectors = []
    for frame, peak in (
        each for each, chosen in zip(zip(frames, found, strict=True), right, strict=True) if chosen
    ):
        column, row = (peak.pixel / frame.view.cell).astype(int)
        cells = frame.view.features[row : row + 2, column : column + 2].reshape(
            -1, frame.view.features.shape[2]
        )
        vectors.append(cells[np.linalg.norm(cells, axis=1).argmax()])
    if vectors:
        typical = np.array(vectors) @ np.median(vectors, axis=0)
        vectors = [
            each for each, score in zip(vectors, typical, strict=True) if score >= 0.6 * np.median(typical)
        ]
    return _distinct(vectors, _EXEMPLARS, 0.92)
