"""A camera's geometry, which is worked out from where it saw the object whose place the hand knew."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from so101d.core.policy import Floats

# A match is right if its ray passes this near to the object, in millimetres.
NEAR_MM = 20.0
# In picture widths: fields of view from about 100 down to 40 degrees.
_FOCAL_LENGTHS = (0.45, 0.75, 1.25)
# The furthest that a camera may be from the hand that carries it, and from the base.
_WRIST_MM, _ROOM_MM = 220, 2500
_BASE = np.eye(3, 4)


@dataclass(frozen=True, eq=False)
class Camera:
    """A pinhole with radial distortion. Its pixels are from the picture's middle, in picture widths.

    `terms` are its rotation vector and position, in the hand's frame or the base's, the logarithm of its
    focal length, and the distortion.
    """

    on_wrist: bool
    terms: Floats

    def rays(self, pixels: Floats, hands: Floats) -> tuple[Floats, Floats]:
        """Origins and unit directions in the base's frame, for one `hand_frame` or one for each pixel."""
        mount = hands if self.on_wrist else _BASE
        flat = pixels / (1 + self.terms[7] * (pixels**2).sum(axis=-1, keepdims=True))
        own = np.concatenate([flat, np.full_like(flat[..., :1], self.focal_length)], axis=-1)
        directions = np.einsum("...ij,...j->...i", mount[..., :3], own @ self._rotation)
        origins = mount[..., :3] @ self.terms[3:6] + mount[..., 3]
        directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
        return np.broadcast_to(origins, directions.shape), directions

    def pixels(self, points: Floats, hands: Floats) -> Floats:
        """What is behind the camera lands far outside the picture."""
        own = ((in_hand(points, hands) if self.on_wrist else points) - self.terms[3:6]) @ self._rotation.T
        flat = own[..., :2] / np.maximum(own[..., 2:], 1e-3) * self.focal_length
        root = np.sqrt(np.maximum(1 - 4 * self.terms[7] * (flat**2).sum(axis=-1, keepdims=True), 0))
        return np.asarray(2 * flat / (1 + root))

    def misses(self, pixels: Floats, hands: Floats, points: Floats) -> Floats:
        """The vectors by which the rays miss the points."""
        origins, directions = self.rays(pixels, hands)
        offsets = points - origins
        return np.asarray(directions * np.linalg.norm(offsets, axis=-1, keepdims=True) - offsets)

    @property
    def focal_length(self) -> float:
        return math.exp(self.terms[6])

    @property
    def _rotation(self) -> Floats:
        return np.asarray(cv2.Rodrigues(self.terms[:3])[0], np.float64)


def in_hand(points: Floats, hands: Floats) -> Floats:
    return np.asarray(np.einsum("...ij,...i->...j", hands[..., :3], points - hands[..., 3]))


class Matches(NamedTuple):
    """Pixels at which the object was seen, with the hand's frame then, and its frame when it had the object.

    `gripped` says whether that was with closed jaws, which push the object to the fixed one.
    """

    pixels: Floats
    hands: Floats
    holders: Floats
    gripped: NDArray[np.bool_]
    noise_mm: Floats

    def only(self, chosen: NDArray[np.bool_]) -> "Matches":
        return Matches._make(each[chosen] for each in self)

    def points(self, offset: Floats) -> Floats:
        """`offset` is the object's middle in the hand's frame, and then how far closing pushes it."""
        inside = offset[:3] - np.outer(self.gripped, (0, 0, offset[3]))
        return np.asarray(np.einsum("nij,nj->ni", self.holders[..., :3], inside) + self.holders[..., 3])


def guesses(matches: Matches, offset: Floats, on_wrist: bool) -> list[Camera]:
    """Cameras in plausible places that explain many of the matches."""
    points = matches.points(offset)
    points = in_hand(points, matches.hands) if on_wrist else points
    found = []
    for focal in _FOCAL_LENGTHS if len(points) > 4 else ():
        try:
            solved, rotation, shift, _ = cv2.solvePnPRansac(
                points,
                matches.pixels * 1000,
                np.diag([focal * 1000, focal * 1000, 1]),
                None,
                iterationsCount=80,
                reprojectionError=60 if on_wrist else 20,
                flags=cv2.SOLVEPNP_SQPNP,
            )
        except cv2.error:
            # Matches that are all at one pixel or one point fix no camera.
            continue
        if solved:
            position = -cv2.Rodrigues(rotation)[0].T @ shift.ravel()
            distance = np.linalg.norm(position)
            if distance < _WRIST_MM if on_wrist else distance < _ROOM_MM and position[2] > 0:
                found.append(Camera(on_wrist, np.array([*rotation.ravel(), *position, math.log(focal), 0])))
    return found


def refined(camera: Camera, matches: Matches, usual_offset: Floats) -> tuple[Camera, Floats]:
    """Also gives the object's offset. What the matches leave open stays near to what is usual."""
    from scipy.optimize import least_squares

    usual = np.array([math.log(_FOCAL_LENGTHS[1]), 0, *usual_offset])
    spread = np.array([0.5, 0.15, 6, 4, 8, 4])

    def residuals(terms: Floats) -> Floats:
        misses = replace(camera, terms=terms[:8]).misses(
            matches.pixels, matches.hands, matches.points(terms[8:])
        )
        misses /= matches.noise_mm[:, None]
        # Cauchy's loss, so that a wrong match pulls little.
        squares = (misses**2).sum(axis=1, keepdims=True) / 4 + 1e-12
        return np.concatenate(
            [(misses * np.sqrt(np.log1p(squares) / squares)).ravel(), (terms[6:] - usual) / spread]
        )

    start = np.concatenate([camera.terms, usual_offset])
    terms = least_squares(residuals, start, x_scale="jac", ftol=1e-4, max_nfev=40).x
    return replace(camera, terms=terms[:8]), terms[8:]
