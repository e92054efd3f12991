"""The arm as a few balls that enclose it, for keeping it away from things.

As in `kinematics`, a point in the arm's own plane is a complex number: forward from the pan axis, and up.
"""

import math
from cmath import rect
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from so101d.core.calibration import Calibration
from so101d.core.joints import COUNTS_PER_DEGREE, GRIPPER
from so101d.core.kinematics import FOREARM, HINGE, PAN_AXIS, SHOULDER, UPPER_ARM
from so101d.core.settings import BasePose

RADIANS_PER_COUNT = math.radians(1 / COUNTS_PER_DEGREE)
_FINGERTIP_MM = 9.0
# The hand's balls are from the wrist, and the moving jaw's is from its hinge when it is closed.
_PALM, _FINGER, _FINGERTIP, _JAW_TIP = 80 + 0j, 122 + 0j, 153.3 - 11.9j, 70.1 - 23.2j
# The hinge is a little askew, so the jaw moves this much to the left as it rises.
_HINGE_SKEW = -0.049

# Its centre in the arm's plane, and to the left of it; its radius; and how many pitch joints move it.
Ball = tuple[complex, float, float, int]
Point = tuple[float, float, float]
ELBOW, WRIST, PALM, FINGERTIP, JAW_TIP, MID_FOREARM, FINGER = range(7)
PARTS = ("elbow", "wrist", "hand", "hand", "hand", "forearm", "hand")


class Mount(Struct, frozen=True):
    """How an arm's counts become places on the table. Lengths are in millimetres, and `yaw` in radians."""

    # Each joint's count at the model's zero. The gripper is then closed, and opens in this direction.
    zeros: tuple[float, ...]
    opens: int
    # The foot of the pan axis.
    x: float
    y: float
    z: float
    yaw: float


class Body(NamedTuple):
    # Turns a point on the ground from the arm's plane to the table's axes.
    bearing: complex
    balls: tuple[Ball, ...]


def make_mount(calibration: Calibration, base: BasePose | None, offsets_deg: Sequence[float]) -> Mount:
    """`offsets_deg` are added to what shoulder_lift, elbow_flex and wrist_flex read."""
    base, gripper = base or BasePose(), calibration.joints[GRIPPER]
    arm = zip(calibration.joints, (0, *offsets_deg, 0), strict=False)
    zeros = [joint.middle - offset * COUNTS_PER_DEGREE for joint, offset in arm]
    yaw = math.radians(base.yaw_deg)
    foot = complex(base.x_mm, base.y_mm) + rect(PAN_AXIS, yaw)
    closed = calibration.to_count(GRIPPER, 0, "degrees")
    return Mount((*zeros, closed), -1 if gripper.drive_mode else 1, foot.real, foot.imag, base.z_mm, yaw)


def body_at(mount: Mount, pose: Sequence[float]) -> Body:
    zeros = mount.zeros
    lift = (zeros[1] - pose[1]) * RADIANS_PER_COUNT
    fore = lift + (zeros[2] - pose[2]) * RADIANS_PER_COUNT
    pitch = rect(1, fore + (zeros[3] - pose[3]) * RADIANS_PER_COUNT)
    roll = (pose[4] - zeros[4]) * RADIANS_PER_COUNT
    up, left = math.cos(roll), math.sin(roll)
    jaw = HINGE + _JAW_TIP * rect(1, (pose[5] - zeros[5]) * mount.opens * RADIANS_PER_COUNT)
    skew = (jaw - HINGE - _JAW_TIP).imag * _HINGE_SKEW
    elbow = SHOULDER + UPPER_ARM * rect(1, lift)
    wrist = elbow + FOREARM * rect(1, fore)
    balls = (
        (elbow, 0.0, 40.0, 1),
        (wrist, 0.0, 28.0, 2),
        (wrist + _PALM * pitch, 0.0, 38.0, 3),
        (
            wrist + complex(_FINGERTIP.real, _FINGERTIP.imag * up) * pitch,
            _FINGERTIP.imag * left,
            _FINGERTIP_MM,
            3,
        ),
        (
            wrist + complex(jaw.real, jaw.imag * up - skew * left) * pitch,
            jaw.imag * left + skew * up,
            _FINGERTIP_MM,
            3,
        ),
        ((elbow + wrist) / 2, 0.0, 36.0, 2),
        (wrist + _FINGER * pitch, 0.0, 22.0, 3),
    )
    return Body(rect(1, mount.yaw + (zeros[0] - pose[0]) * RADIANS_PER_COUNT), balls)


def on_table(mount: Mount, bearing: complex, balls: Sequence[Ball]) -> list[Point]:
    """The balls' centres in the table's axes."""
    foot, z = complex(mount.x, mount.y), mount.z
    return [
        ((ground := foot + complex(at.real, left) * bearing).real, ground.imag, z + at.imag)
        for at, left, _, _ in balls
    ]
