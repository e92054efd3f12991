"""One picture, with what is needed to turn its pixels into places."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from so101d.core.policy import Floats, Image
from so101d.kinds.keypoints.backbone import Singles, colours, exposure

_WIDTH = 640
_REGISTERED_WIDTH = 320
_LEAST_POINTS = 25
# The share of the picture over which the points that agree must be spread. Fewer may be on what moved.
_LEAST_COVER = 0.25


@dataclass(eq=False)
class View:
    """`warp` takes its pixels to where they would be had the camera not been nudged."""

    picture: Image
    features: Singles
    hand: Floats
    warp: Floats = field(default_factory=lambda: np.eye(3))

    def centred(self, pixels: NDArray[Any]) -> Floats:
        """From the picture's own pixels to those of a `Camera`."""
        return _warped((pixels - self._middle) / self.picture.shape[1], self.warp)

    def uncentred(self, pixels: Floats) -> Floats:
        return np.asarray(_warped(pixels, np.linalg.inv(self.warp)) * self.picture.shape[1] + self._middle)

    @property
    def cell(self) -> Floats:
        """The width and height of a cell of features, in pixels."""
        return np.divide(self.picture.shape[1::-1], self.features.shape[1::-1])

    @cached_property
    def exposure(self) -> np.float32:
        return np.float32(exposure(self.picture))

    @cached_property
    def colours(self) -> Singles:
        """At three times the cells' resolution."""
        rows, columns, _ = self.features.shape
        small = cv2.resize(self.picture, (3 * columns, 3 * rows), interpolation=cv2.INTER_AREA)
        return colours(small / self.exposure)

    def shows(self, pixel: Floats, margin: float = 0) -> bool:
        return bool((np.abs(pixel - self._middle) < self._middle - margin).all())

    @property
    def _middle(self) -> Floats:
        return np.subtract(self.picture.shape[1::-1], 1) / 2


def _warped(pixels: Floats, warp: NDArray[Any]) -> Floats:
    moved = pixels @ warp[:, :2].T + warp[:, 2]
    return np.asarray(moved[..., :2] / moved[..., 2:])


def shrunk(picture: Image, width: int = _WIDTH) -> Image:
    height, own, _ = picture.shape
    if own <= width:
        return picture
    return np.asarray(cv2.resize(picture, (width, round(height * width / own)), interpolation=cv2.INTER_AREA))


def contrast(picture: Image) -> float:
    """The strength of its strongest edges, at a size at which noise has averaged out."""
    small = shrunk(picture, 80).astype(np.float32)
    return float(np.quantile(np.abs(cv2.Laplacian(small, cv2.CV_32F)).max(axis=2), 0.99))


def texture(picture: Image) -> Image:
    """Its fine detail, which other light changes little."""
    grey = np.log(cv2.cvtColor(shrunk(picture, _REGISTERED_WIDTH), cv2.COLOR_RGB2GRAY) + np.float32(10))
    detail = cv2.GaussianBlur(grey, (0, 0), 0.8) - cv2.GaussianBlur(grey, (0, 0), 5)
    return np.asarray(128 + 120 * np.tanh(detail / 0.08), np.uint8)


def registration(reference: Image, picture: Image) -> Floats:
    """The `View.warp` that lays a picture on the reference's texture, or none if too little agrees."""
    none, (height, width) = np.eye(3), reference.shape
    corners = cv2.goodFeaturesToTrack(reference, 250, 0.01, 12)
    if corners is None or len(corners) < _LEAST_POINTS:
        return none
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        reference, texture(picture), corners, corners.copy(), maxLevel=3
    )
    middle = (np.array([width, height]) - 1) / 2
    then, now = ((each[found == 1] - middle) / width for each in (corners, moved))
    if len(then) < _LEAST_POINTS:
        return none
    warp, agree = cv2.findHomography(now, then, cv2.RANSAC, 0.7 / width)
    if warp is None or len(agreed := then[agree.ravel() == 1]) < _LEAST_POINTS:
        return none
    cover = cv2.contourArea(cv2.convexHull(agreed.astype(np.float32))) * width / height
    unmoved = (np.linalg.norm(now - then, axis=1) < 0.4 / width).sum()
    return np.asarray(warp, np.float64) if cover > _LEAST_COVER and unmoved < 0.6 * len(agreed) else none
