"""What a fit learns, and how that is stored: JSON in the file's `metadata`, which names its arrays."""

from dataclasses import dataclass
from typing import Any

import cv2
import msgspec
import numpy as np
from msgspec.structs import replace

from so101d.core.errors import InputError
from so101d.core.policy import Floats, Image
from so101d.kinds.keypoints.backbone import Weights
from so101d.kinds.keypoints.camera import Camera
from so101d.kinds.keypoints.landmark import Landmark
from so101d.kinds.keypoints.poses import HEIGHT, place_of
from so101d.kinds.policy_file import Array, Fitted

VERSION = 1
_LEAST_MARGIN_MM = 40
# Places that spread by less than this are one place, aimed at by eye.
_FIXED_MM = 12
# How much the table may seem to slope and curve over 100 mm, and how much a hand's height varies.
_SLOPE_MM, _CURVE_MM, _HEIGHT_NOISE_MM = 5.0, 2.0, 2.0


def event_name(event: int, count: int) -> str:
    noun = "goal" if event % 2 else "object"
    return f"the {noun}" if count <= 2 else f"{noun} {event // 2 + 1}"


class Site:
    """Where one grasp or release took place, from the hand's pose in each demonstration."""

    def __init__(self, poses: Floats) -> None:
        self.poses, self.places = poses, place_of(poses)
        self.middle = complex(np.median(self.places.real), np.median(self.places.imag))
        self.spread = float(np.sqrt(np.mean(np.abs(self.places - self.places.mean()) ** 2)))
        # Three of four places are this near to the middle.
        self.scatter = float(np.quantile(np.abs(self.places - self.middle), 0.75))
        self.fixed = self.scatter < 2 * _FIXED_MM
        self.hull = cv2.convexHull(np.column_stack([self.places.real, self.places.imag]).astype(np.float32))
        # Few demonstrations seldom reach the edges of the area that they were drawn from.
        self.margin = _LEAST_MARGIN_MM + 2 * np.abs(self.places - self.places[:, None]).max() / (
            len(poses) - 1
        )
        self._level = float(np.median(poses[:, HEIGHT]))
        terms = np.array([self._terms(each) for each in self.places])
        ridge = terms.T @ terms + _HEIGHT_NOISE_MM**2 * np.eye(terms.shape[1])
        self._slopes = np.linalg.solve(ridge, terms.T @ (poses[:, HEIGHT] - self._level))

    def height(self, place: complex) -> float:
        return float(self._level + self._terms(place) @ self._slopes)

    def outside(self, place: complex) -> float:
        """How far it is from the area that the demonstrations cover."""
        return max(-cv2.pointPolygonTest(self.hull, (place.real, place.imag), True), 0)

    def _terms(self, place: complex) -> Floats:
        # The errors of a calibration depend on how far the arm reaches, and a tilt of the table on x and y.
        offset = (place - self.middle) / 100
        offset *= min(1, 2.5 / (abs(offset) + 1e-9))
        out = float(np.clip((abs(place) - abs(self.middle)) / 100, -1.5, 1.5))
        return np.array([10, _SLOPE_MM * out, _CURVE_MM * out**2, offset.real, offset.imag])


@dataclass(frozen=True, eq=False)
class Step:
    """A grasp or a release. `paths` lead to it, and are those of the demonstrations without a second try.

    The gripper goes to `gripper`. While it holds the object it stays wider than `empty`, if that can be felt.
    `at_start` says that a fixed camera shows its landmark before the arm moves, and `twins` that the
    demonstrations had other things that look the same.
    """

    poses: Floats
    paths: list[Floats]
    gripper: float
    empty: float | None
    landmarks: dict[str, Landmark]
    at_start: bool
    twins: bool


@dataclass(frozen=True, eq=False)
class Mounted:
    """A fixed camera has the `texture` of its view. A picture with less than `least_contrast` is covered."""

    camera: Camera
    texture: Image | None
    least_contrast: float


@dataclass(frozen=True, eq=False)
class Findings:
    """`errors` has, for each step and camera, each episode's leave-one-out error in millimetres."""

    episodes: list[int]
    errors: list[dict[str, dict[int, float]]]
    left_out: dict[int, str]
    retried: list[int]
    unused_cameras: list[str]


@dataclass(frozen=True, eq=False)
class Model:
    """`sag` is by how many degrees each joint's goal must lead for each unit of `leverage`."""

    version: int
    weights: Weights
    cameras: dict[str, Mounted]
    steps: list[Step]
    last_paths: list[Floats]
    sag: Floats
    findings: Findings


def stored(model: Model, draft: Fitted) -> Fitted:
    arrays: dict[str, Array] = {}

    def named(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name := str(len(arrays))] = Array.of(value, value.dtype.newbyteorder("<").str)
            return name
        return [value.real, value.imag] if isinstance(value, complex) else value.item()

    metadata = msgspec.json.encode(model, enc_hook=named).decode()
    return replace(draft, metadata=metadata, arrays=draft.arrays | arrays)


def restored(fitted: Fitted) -> Model:
    """Raises ValueError if the file is damaged."""

    def resolved(kind: type, value: Any) -> Any:
        if kind is complex:
            return complex(*value)
        if value not in fitted.arrays or not np.isfinite(array := fitted.arrays[value].values()).all():
            raise ValueError("an array is missing or not finite")
        return array

    version = msgspec.json.decode(fitted.metadata, type=dict[str, msgspec.Raw]).get("version")
    if version is not None and msgspec.json.decode(version, type=int) > VERSION:
        raise InputError("This policy was fitted by a newer so101d. Update so101d, or fit the policy again.")
    return msgspec.json.decode(fitted.metadata, type=Model, dec_hook=resolved)
