"""The hand's poses, in the terms in which a path is shifted to another place.

A pose is the tip's bearing about the pan axis, its distance from that axis and its height, then pitch, roll
and gripper. A place on the table is a complex number, x + iy, in millimetres.
"""

import cmath
import math
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from so101d.core.joints import GRIPPER, Units
from so101d.core.kinematics import PAN_AXIS, RANGES, UnreachableError, end_effector, joints_for, link_points
from so101d.core.policy import Floats

Places = NDArray[np.complex128]
BEARING, RADIUS, HEIGHT, PITCH, ROLL = range(GRIPPER)
# To reach a place, the hand may lean by this much more or less than it was shown.
_LEANS = sorted(range(-30, 31), key=abs)
_SAGGING = {1: "lift", 2: "elbow", 3: "wrist"}
_LINKS = ("lift", "elbow", "wrist", "roll")


def degrees_per_unit(units: Units | None) -> Floats:
    """Percent is of a calibration that the dataset may not hold, so the usual ranges stand in for it."""
    spans = [high - low for low, high in RANGES[:ROLL]]
    return np.array([*spans, 360, 200]) / 200 if units == "percent" else np.ones(GRIPPER + 1)


def pose_of(joints: Floats) -> Floats:
    x, y, *rest = end_effector(joints)
    radius, bearing = cmath.polar(complex(x - PAN_AXIS, y))
    return np.array([math.degrees(bearing), radius, *rest])


def place_of(poses: Floats) -> Any:
    return PAN_AXIS + poses[..., RADIUS] * np.exp(1j * np.radians(poses[..., BEARING]))


def heading_of(poses: Floats) -> Any:
    """The direction in which the jaws open, as a complex number of length 1."""
    return np.exp(1j * np.radians(poses[..., BEARING] + poses[..., ROLL]))


def tips_of(poses: Floats) -> Floats:
    return point_at(place_of(poses), poses[..., HEIGHT])


def point_at(place: Any, height: Any) -> Floats:
    return np.stack(np.broadcast_arrays(np.real(place), np.imag(place), height), axis=-1)


def joints_of(pose: Floats, near: Floats) -> Floats | None:
    """None if the arm cannot reach it."""
    place = place_of(pose)
    for lean in _LEANS:
        with suppress(UnreachableError):
            wanted = (place.real, place.imag, pose[HEIGHT], pose[PITCH] + lean, *pose[ROLL:])
            return np.array(joints_for(wanted, near.tolist()))
    return None


def hand_frame(joints: Floats) -> Floats:
    """Its columns are the directions along the jaws, across them and of their opening, and the tip."""
    x, y, z, pitch, roll, _ = end_effector(joints)
    bearing, pitch, roll = np.radians([-joints[0], pitch, roll])
    out = np.array([math.cos(bearing), math.sin(bearing), 0])
    left, up = np.array([-out[1], out[0], 0]), np.array([0, 0, 1.0])
    along, back = math.cos(pitch) * out - math.sin(pitch) * up, math.sin(pitch) * out + math.cos(pitch) * up
    across, opening = (
        math.cos(roll) * left - math.sin(roll) * back,
        math.sin(roll) * left + math.cos(roll) * back,
    )
    return np.column_stack([along, across, opening, (x, y, z)])


def half_gap(gripper: float) -> float:
    """About how far the middle of the jaws is from the fixed one, in millimetres."""
    return 3.5 + 0.72 * gripper


def leverage(joints: Floats) -> Floats:
    """For each joint, a measure of the torque that the arm's weight puts on it."""
    points = link_points([0, *joints[1:]])
    torques = np.zeros(GRIPPER + 1)
    for joint, name in _SAGGING.items():
        torques[joint] = sum(points[each][0] - points[name][0] for each in _LINKS[_LINKS.index(name) :])
    return torques
