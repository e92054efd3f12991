"""A move's path and its timing. The whole of it is checked before the arm sets off."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

from so101d.core import limiter
from so101d.core.errors import Error, InputError
from so101d.core.joints import COUNTS_PER_DEGREE, JOINTS, Pose
from so101d.core.kinematics import UnreachableError, end_effector, joints_after, joints_for
from so101d.core.launch import Config
from so101d.core.poses import rows_of
from so101d.core.requests import JointMove, TipMove
from so101d.core.rig import split
from so101d.core.rules import rules_of
from so101d.core.workspace import check_path

Point = tuple[float, ...]

# The top speeds of a move that is given no time.
_JOINT_SPEED = 90 * COUNTS_PER_DEGREE
_TIP_SPEED_MM = 150
_SHORTEST_SECONDS = 0.2
# A move speeds up and slows down as a cosine does, so its top speed is this much above its mean.
_PEAK = math.pi / 2
_STEP_MM, _MAX_STEPS = 2, 500
# A pose that was measured at a joint's stop may lie a little beyond it.
_PAST_RANGE = COUNTS_PER_DEGREE


class Move:
    """`path` is in counts, and `costs` has the share of the time that each of its steps should take."""

    def __init__(self, path: Sequence[Point], costs: Sequence[float], ticks: int) -> None:
        self.path, self.ticks = path, ticks
        self._reached = [0.0, *accumulate(costs)]

    def row(self, tick: int) -> Point:
        cost = self._reached[-1] * (1 - math.cos(math.pi * min(tick / self.ticks, 1))) / 2
        at = bisect_right(self._reached, cost)
        if at == len(self.path):
            return self.path[-1]
        before, after = self._reached[at - 1 : at + 1]
        return _between(self.path[at - 1], self.path[at], (cost - before) / (after - before))


class Planner:
    def __init__(self, config: Config) -> None:
        self._config, self._rules, self._units = config, rules_of(config), config.settings.units
        self._calibration, self._rig = config.calibration, config.rig

    def plan(
        self, wish: JointMove | TipMove, start: Sequence[float], homes: Sequence[Pose | None] = ()
    ) -> Move:
        """Raises if the arm could not follow it to its end. `homes` has each arm's limp pose."""
        start = self._within_range(start)
        if isinstance(wish, JointMove):
            end = self._checked(self._end_of(wish, start), "The pose is out of range")
            steps = math.ceil(_largest_gap(start, end) / COUNTS_PER_DEGREE) or 1
            path, step_mm = [_between(start, end, at / steps) for at in range(steps + 1)], 0.0
        else:
            path, step_mm = self._line(wish, start)
        if reason := check_path(self._config, path, homes):
            raise Error(f"The move is refused. {reason}")
        return self._timed(path, step_mm, wish.seconds)

    def _end_of(self, wish: JointMove, start: Point) -> Point:
        rows = rows_of(wish.pose, self._rig.joints)
        if len(rows) > 1:
            raise InputError(f"A move takes one pose, not {len(rows)}. Use `send` for a chunk.")
        return tuple(
            start[joint] if value is None else self._calibration.to_count(joint, value, self._units)
            for joint, value in enumerate(rows[0])
        )

    def _line(self, wish: TipMove, start: Point) -> tuple[list[Point], float]:
        """The path, and the length of its steps in millimetres."""
        if 0 < math.hypot(wish.x, wish.y, wish.z) < 1:
            raise InputError("x, y and z look like metres. Give them in millimetres.")
        arm = self._arm(wish.arm)
        calibration, own = self._rules[arm].calibration, slice(arm * len(JOINTS), (arm + 1) * len(JOINTS))
        angles = list(calibration.to_values(start[own], "degrees"))
        here = end_effector(angles)
        asked = (wish.x, wish.y, wish.z, wish.pitch, wish.roll, wish.gripper)
        there = [old if new is None else new for new, old in zip(asked, here, strict=True)]

        def counts(angles: Sequence[float]) -> Point:
            return (*start[: own.start], *calibration.to_counts(angles, "degrees"), *start[own.stop :])

        length, path = math.dist(here[:3], there[:3]), [start]
        steps = min(math.ceil(max(length / _STEP_MM, _largest_gap(here[3:], there[3:]))), _MAX_STEPS) or 1
        in_the_way = "The tip cannot go there in a straight line, so use `move_to` first. On the way"
        try:
            for at in range(1, steps + 1):
                angles = _solved(joints_after, angles, _between(here, there, at / steps), subject=in_the_way)
                path.append(self._checked(counts(angles), in_the_way))
        except Error:
            # An end that is wrong is the better reason.
            end = _solved(joints_for, there, angles, subject="The tip's pose is unreachable")
            self._checked(counts(end), "The tip's pose is out of range")
            raise
        return path, length / steps

    def _arm(self, name: str | None) -> int:
        arms, name = self._rig.arms, (name or "").strip().lower()
        if name in arms:
            return arms.index(name)
        if len(arms) == 1:
            raise InputError("This rig has one arm. Leave out `arm`.")
        raise InputError('This rig has two arms. Give arm="left" or arm="right".')

    def _within_range(self, pose: Sequence[float]) -> Point:
        arms = zip(self._rules, split(pose), strict=True)
        return tuple([count for rules, own in arms for count in limiter.within_range(rules, own)])

    def _checked(self, pose: Point, subject: str) -> Point:
        for joint, (count, allowed) in enumerate(zip(pose, self._within_range(pose), strict=True)):
            if abs(count - allowed) > _PAST_RANGE:
                raise Error(f"{subject}: {self._excess(joint, count)}.")
        return self._within_range(pose)

    def _excess(self, joint: int, count: float) -> str:
        arm, own = divmod(joint, len(JOINTS))
        # `to_value` would clamp a percentage.
        zero, one = (self._calibration.to_count(joint, value, self._units) for value in (0, 1))
        ends = (self._rules[arm].low[own], self._rules[arm].high[own])
        low, high = sorted((end - zero) / (one - zero) for end in ends)
        value = (count - zero) / (one - zero)
        return f"{self._rig.joints[joint]} would be {value:.1f}, and it goes from {low:z.1f} to {high:.1f}"

    def _timed(self, path: Sequence[Point], step_mm: float, seconds: float | None) -> Move:
        rate = self._rules[0].rate_hz
        # Rounding to counts may add one to a step.
        limit = max(self._rules[0].step - 1, 0.5) * rate
        gaps = [_largest_gap(*pair) for pair in pairwise(path)]
        costs = [max(gap / min(_JOINT_SPEED, limit), step_mm / _TIP_SPEED_MM, 1e-9) for gap in gaps]
        fastest = max(gap / cost for gap, cost in zip(gaps, costs, strict=True))
        usual = sum(costs) * _PEAK
        if seconds is not None and seconds < (least := usual * fastest / limit):
            raise Error(
                f"The move needs {math.ceil(least * 100) / 100:g} s or more within `limits.speed_deg_s`, and "
                f"was given {seconds:g}. Give it more time."
            )
        return Move(path, costs, math.ceil((seconds or max(usual, _SHORTEST_SECONDS)) * rate))


def _solved(solve: Callable[..., list[float]], *poses: Sequence[float], subject: str) -> list[float]:
    try:
        return solve(*poses)
    except UnreachableError as error:
        raise Error(f"{subject}: {error}.") from None


def _between(start: Sequence[float], end: Sequence[float], share: float) -> Point:
    return tuple([a + (b - a) * share for a, b in zip(start, end, strict=True)])


def _largest_gap(start: Sequence[float], end: Sequence[float]) -> float:
    return max([abs(b - a) for a, b in zip(start, end, strict=True)])
