"""From six speeds, as keys or sticks give them, to targets: in the joints, or at the tip."""

import math
from collections.abc import Sequence
from operator import sub
from typing import Literal

from so101d.core.boundaries import named
from so101d.core.joints import COUNTS_PER_DEGREE, GRIPPER, JOINTS, WRIST_ROLL
from so101d.core.kinematics import UnreachableError, end_effector, joints_after
from so101d.core.poses import PartialRow
from so101d.core.rules import Rules

Space = Literal["tip", "joints"]
# Each from -1 to 1. In the joints, the first four move pan, lift, elbow and wrist_flex.
LEFT, FORWARD, UP, PITCH, ROLL, OPEN = range(6)
Axes = tuple[float, ...]
STILL: Axes = (0.0,) * len(JOINTS)
# Shares of the full speeds.
SPEEDS = {"slow": 0.2, "medium": 0.55, "fast": 1.0}

# The full speeds, a second, in millimetres, degrees and the gripper's percent. Each joint's sign moves the
# hand in the direction that its axis names.
_TIP_SPEEDS = (150, 150, 150, 75, 120, 110)
_JOINT_SPEEDS = (-60, 45, -60, 75, 120, 110)
# Near the fold and near full stretch, a millimetre at the tip takes degrees in the joints.
_FASTEST_DEG_S = 120
_HALVINGS = 5
_MISS_MM = 0.01
_LEASH = 5 * COUNTS_PER_DEGREE


class Jog:
    """One rig's. It moves one arm at a time, and only after the input has been still in this engagement."""

    def __init__(self, rules: Sequence[Rules], space: Space) -> None:
        self._rules = rules
        self.space, self.arm, self.speed = space, 0, "medium"
        # Why the input does not move the arm, if it does not.
        self.obstacle: Literal["held", "expired", "out of reach"] | None = None
        self._engagement: int | None = None
        # In counts, for the joints that move. Rounded goals would lead the tip off its line.
        self._targets: dict[int, float] = {}

    def row(
        self, axes: Axes | None, engagement: int, goals: Sequence[int | None], limited: Sequence[int]
    ) -> PartialRow:
        """The next tick's targets, from the last tick's goals and limits. None leaves a joint's as it is.

        `axes` is None for input that has expired.
        """
        row: PartialRow = [None] * len(goals)
        first, targets, self._targets = self.arm * len(JOINTS), self._targets, {}
        own = [goal for goal in goals[first : first + len(JOINTS)] if goal is not None]
        if axes is None:
            self.obstacle = "expired"
        elif not any(axes):
            self._engagement, self.obstacle = engagement, None
        elif engagement != self._engagement:
            self.obstacle = "held"
        elif len(own) == len(JOINTS):
            # A target that ran on past a limit would have to come all the way back.
            start = [
                goal if limited[at] or abs(targets.get(at, goal) - goal) > _LEASH else targets.get(at, goal)
                for at, goal in enumerate(own, first)
            ]
            aimed = [targets.get(at, goal) for at, goal in enumerate(own, first)]
            turned = named(limited[first : first + len(JOINTS)]) and math.dist(aimed, own) < _LEASH
            for joint, target in self._moved(start, axes, aimed if turned else None).items():
                row[first + joint] = self._targets[first + joint] = target
        return row

    def _moved(self, start: Sequence[float], axes: Axes, aimed: Sequence[float] | None) -> dict[int, float]:
        """`aimed` is the last target, if a boundary has turned the arm away from it."""
        rules, self.obstacle = self._rules[self.arm], None
        calibration, at_tip = rules.calibration, self.space == "tip"
        speeds = zip(axes, _TIP_SPEEDS if at_tip else _JOINT_SPEEDS, strict=True)
        steps = [axis * speed * SPEEDS[self.speed] / rules.rate_hz for axis, speed in speeds]
        values = calibration.to_values(start, "degrees")
        moved = {joint: values[joint] + step for joint, step in enumerate(steps) if step}
        if at_tip and any(steps[:WRIST_ROLL]):
            if aimed:
                steps = _on_line(steps, values, calibration.to_values(aimed, "degrees"))
            angles = _towards(rules, values, steps)
            self.obstacle = None if angles else "out of reach"
            moved |= enumerate(angles or values[:WRIST_ROLL])
        if GRIPPER in moved:
            moved[GRIPPER] = min(max(moved[GRIPPER], 0), 100)
        return {joint: calibration.to_count(joint, value, "degrees") for joint, value in moved.items()}


def _on_line(steps: Sequence[float], values: Sequence[float], aimed: Sequence[float]) -> list[float]:
    """An axis without a step keeps its aim, or the boundary's small turns would add up to a drift."""
    forward, left, up, tilt, *_ = map(sub, end_effector(aimed), end_effector(values))
    return [step or back for step, back in zip(steps, (left, forward, up, tilt), strict=False)]


def _towards(rules: Rules, values: Sequence[float], steps: Sequence[float]) -> list[float] | None:
    """The first four joints after as much of the tip's step as they can follow."""
    x, y, z, pitch, roll, gripper = end_effector(values)
    for share in (0.5**halving for halving in range(_HALVINGS)):
        left, forward, up, tilt = (step * share for step in steps[:WRIST_ROLL])
        place = (x + forward, y + left, z + up)
        try:
            angles = joints_after(values, (*place, pitch + tilt, roll, gripper))
        except UnreachableError:
            continue
        # Near misses count as reached, and would add up to a slide along the edge of the reach.
        if math.dist(end_effector(angles)[:3], place) > _MISS_MM:
            continue
        if all(_can_follow(rules, joint, values[joint], angles[joint]) for joint in range(WRIST_ROLL)):
            return angles[:WRIST_ROLL]
    return None


def _can_follow(rules: Rules, joint: int, start: float, end: float) -> bool:
    before, after = (rules.calibration.to_count(joint, each, "degrees") for each in (start, end))
    fastest = min(_FASTEST_DEG_S * COUNTS_PER_DEGREE / rules.rate_hz, rules.step)
    in_range = min(rules.low[joint], before) - 0.5 <= after <= max(rules.high[joint], before) + 0.5
    return in_range and abs(after - before) <= fastest
