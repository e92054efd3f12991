"""The six joints and their units. Inside the daemon every position is in encoder counts."""

from collections.abc import Iterable
from typing import Literal

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
WRIST_ROLL = JOINTS.index("wrist_roll")
GRIPPER = JOINTS.index("gripper")
# These fall without torque.
HEAVY_JOINTS = ("shoulder_lift", "elbow_flex", "wrist_flex")

TURN = 4096
MAX_COUNT = TURN - 1
# LeRobot divides the turn by 4095, not 4096, and its datasets carry that scale.
COUNTS_PER_DEGREE = MAX_COUNT / 360

Units = Literal["degrees", "percent"]
Role = Literal["follower", "leader"]
ROLES: tuple[Role, Role] = ("follower", "leader")
Pose = tuple[int, ...]


def names(joints: Iterable[int]) -> str:
    return ", ".join(JOINTS[joint] for joint in joints)


def short_way(counts: int) -> int:
    return (counts + TURN // 2) % TURN - TURN // 2


def clamp(value: int, low: int, high: int) -> int:
    value = low if value < low else value
    return high if value > high else value
