"""Which joint moves when, and which way, from wherever the arm lies. The table is level with the base."""

from collections.abc import Sequence
from typing import NamedTuple

from so101d.core.joints import COUNTS_PER_DEGREE, GRIPPER, JOINTS, WRIST_ROLL, Pose
from so101d.core.kinematics import link_points
from so101d.core.limiter import within_range
from so101d.core.rules import Rules

TRAVEL_DEGREES = 30
_TRAVEL = round(TRAVEL_DEGREES * COUNTS_PER_DEGREE)
_PAN, _LIFT, _ELBOW, _FLEX = range(4)
# In a folded arm the elbow and the wrist lift the hand, which the shoulder would push into the table.
_ORDER = (_ELBOW, _FLEX, _LIFT, _PAN, WRIST_ROLL, GRIPPER)
# Room for sag, and for a calibration that is a little off.
_CLEARANCE_MM = 60
# Further from the middle than this, the links come near each other.
_MOST_OUTWARD = 60 * COUNTS_PER_DEGREE
_PATH_POINTS = 10
_REACH_DEGREES = {_FLEX: 0, _ELBOW: -55, _LIFT: 45}
# What a person sees while the joint's value falls, and while it rises.
_SIGHTS = (
    ("turns the arm to its own left", "turns the arm to its own right"),
    ("tips the upper arm back", "tips the upper arm forward"),
    ("opens the elbow", "folds the elbow"),
    ("bends the hand up", "bends the hand down"),
    ("turns the hand counterclockwise, seen from its tip", "turns the hand clockwise, seen from its tip"),
    ("closes the jaws", "opens the jaws"),
)


class Move(NamedTuple):
    joint: int
    start: int
    end: int

    def rises(self, rules: Rules) -> bool:
        before, after = (rules.calibration.to_value(self.joint, at, "degrees") for at in self[1:])
        return after > before

    def sight(self, rules: Rules) -> str:
        return f"{JOINTS[self.joint]} {_SIGHTS[self.joint][self.rises(rules)]}"


def small_moves(rules: Rules, lying: Sequence[int]) -> list[Move]:
    """One for each joint that has a safe one. Towards the middle of its range comes first."""
    pose, moves = within_range(rules, lying), list[Move]()
    while True:
        waiting = [joint for joint in _ORDER if joint not in (move.joint for move in moves)]
        inward = [_towards_middle(rules, pose, joint, 1) for joint in waiting]
        outward = [_towards_middle(rules, pose, joint, -1) for joint in waiting]
        outward = [move for move in outward if abs(move.end - _middle(rules, move.joint)) <= _MOST_OUTWARD]
        move = next((each for each in inward + outward if _is_safe(rules, pose, each)), None)
        if move is None:
            return moves
        moves.append(move)
        pose = _after(pose, move)


def reach_moves(rules: Rules, pose: Pose) -> list[Move]:
    """Short moves in turn, to a level and stretched arm. None if the way is not clear."""
    ends = {
        joint: round(rules.calibration.to_count(joint, degrees, "degrees"))
        for joint, degrees in _REACH_DEGREES.items()
    }
    moves: list[Move] = []
    while any(pose[joint] != end for joint, end in ends.items()):
        before = pose
        for joint, end in ends.items():
            move = Move(joint, pose[joint], min(max(end, pose[joint] - _TRAVEL), pose[joint] + _TRAVEL))
            if move.start != move.end and _is_safe(rules, pose, move):
                moves.append(move)
                pose = _after(pose, move)
        if pose == before:
            return []
    return moves


def path_of(pose: Pose, moves: Sequence[Move]) -> list[Pose]:
    """The poses on the way, about a degree apart."""
    poses = [pose]
    for move in moves:
        for point in range(1, TRAVEL_DEGREES + 1):
            end = move.start + (move.end - move.start) * point // TRAVEL_DEGREES
            poses.append(_after(poses[-1], move._replace(end=end)))
    return poses


def _middle(rules: Rules, joint: int) -> float:
    return rules.calibration.joints[joint].middle


def _towards_middle(rules: Rules, pose: Pose, joint: int, sign: int) -> Move:
    travel = min(_TRAVEL, (rules.high[joint] - rules.low[joint]) // 2)
    sign *= 1 if pose[joint] <= _middle(rules, joint) else -1
    return Move(joint, pose[joint], pose[joint] + sign * travel)


def _after(pose: Pose, move: Move) -> Pose:
    return (*pose[: move.joint], move.end, *pose[move.joint + 1 :])


def _is_safe(rules: Rules, pose: Pose, move: Move) -> bool:
    """A part that is near the table may only rise."""
    if not rules.low[move.joint] <= move.end <= rules.high[move.joint]:
        return False
    start = _heights(rules, pose)
    if move.joint not in (_LIFT, _ELBOW, _FLEX):
        return min(start) >= _CLEARANCE_MM
    for point in range(1, _PATH_POINTS + 1):
        part = move._replace(end=move.start + (move.end - move.start) * point // _PATH_POINTS)
        heights = _heights(rules, _after(pose, part))
        if any(now < min(was - 1, _CLEARANCE_MM) for now, was in zip(heights, start, strict=True)):
            return False
    return True


def _heights(rules: Rules, pose: Pose) -> tuple[float, float]:
    points = link_points(rules.calibration.to_values(pose, "degrees"))
    return points["tip"][2], points["wrist"][2]
