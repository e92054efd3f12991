"""Figures from the samples of a move."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from so101d.core.joints import short_way
from so101d.selftest.driver import Response
from so101d.selftest.plan import Move

# The parts of the way out and of the way back in which the speed is steady, and the link is off the table.
_OUT, _BACK = (0.6, 0.99), (0.3, 0.65)
_SETTLED_SAMPLES = 5
# Over a longer gap, as for a hold, the joint's path is unknown.
_LONGEST_STEP_SECONDS = 0.12


class _Following(NamedTuple):
    """Means over time, in counts and counts per second."""

    error: float
    speed: float


def positions(samples: Sequence[Response], joint: int) -> list[int]:
    return [reading.position for sample in samples if (reading := sample.readings[joint])]


def settled(samples: Sequence[Response], joint: int) -> int:
    return median_low(positions(samples, joint)[-_SETTLED_SAMPLES:])


def jump(samples: Sequence[Response], joint: int, start: int) -> int:
    """The furthest that the joint was from `start`."""
    return max((short_way(each - start) for each in positions(samples, joint)), key=abs, default=0)


def lag_ms(move: Move, out: Sequence[Response], back: Sequence[Response]) -> float | None:
    """A joint's error is its lag times its speed, plus its sag, which is the same both ways."""
    forward = _following(move, out, _OUT)
    backward = _following(Move(move.joint, move.end, move.start), back, _BACK)
    if not forward or not backward or forward.speed * backward.speed >= 0:
        return None
    return round(max((forward.error - backward.error) / (forward.speed - backward.speed), 0) * 1000, 1)


def lowest_volts(samples: Sequence[Response]) -> float | None:
    return min((each.decivolts / 10 for sample in samples for each in sample.readings if each), default=None)


def _following(move: Move, samples: Sequence[Response], part: tuple[float, float]) -> _Following | None:
    """The speed is measured, since a computer that skips ticks moves the goal more slowly."""
    points = [
        (sample, goal, reading.position)
        for sample in samples
        if (reading := sample.readings[move.joint]) and (goal := sample.goals[move.joint]) is not None
        if part[0] <= (goal - move.start) / (move.end - move.start) <= part[1]
    ]
    seconds = area = travel = 0.0
    for (earlier, old_goal, was), (later, goal, position) in pairwise(points):
        if (step := later.time - earlier.time) < _LONGEST_STEP_SECONDS:
            area += old_goal * (step - later.age) + goal * later.age - (was + position) / 2 * step
            seconds, travel = seconds + step, travel + position - was
    return _Following(area / seconds, travel / seconds) if seconds else None
