"""Where a demonstration grasps and releases, read from its gripper."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from so101d.core.joints import GRIPPER
from so101d.core.policy import Floats
from so101d.kinds.keypoints.poses import pose_of, tips_of

# The least opening or closing that counts, in the gripper's percent.
_SWING = 3.0
# As shares of a swing: how much an object may shift in the jaws, and a row's movement that counts as none.
_SLACK, _CREEP = 0.2, 0.01
# Jaws that stay this far short of their goal hold something.
BLOCKED = 1.7
_MOST_SHUT = 2.5
_HELD_S = 0.4
_CARRIED_MM = 25
# Closing this near to a later grasp was a first try at it.
_RETRY_MM = 60


class Event(NamedTuple):
    """The gripper starts to move in row `start`, and is done in `end`. The hand's place in `row` counts.

    The hand first came here in `arrival`, which is earlier if it needed several tries.
    """

    start: int
    row: int
    end: int
    arrival: int


class _Closure(NamedTuple):
    closing: Event
    opening: Event | None
    blocked: bool
    carried: float


@dataclass(eq=False)
class Demonstration:
    """Joints are in degrees. Its events are a grasp and a release by turns."""

    number: int
    states: Floats
    actions: Floats
    poses: Floats
    events: list[Event]


def demonstrations_of(recorded: dict[int, tuple[Floats, Floats]], fps: float) -> list[Demonstration]:
    shown = [
        Demonstration(number, states, actions, np.array([pose_of(row) for row in states]), [])
        for number, (states, actions) in recorded.items()
    ]
    closures = [_closures(each, fps, shut_width(shown)) for each in shown]
    # Cloth or paper does not block the jaws. Then only carrying shows a grasp.
    felt = (
        np.mean([any(each.blocked and each.carried > _CARRIED_MM for each in own) for own in closures]) >= 0.5
    )
    for demonstration, own in zip(shown, closures, strict=True):
        tips = tips_of(demonstration.poses)
        tries: list[int] = []
        for closing, opening, blocked, carried in own:
            tries.append(closing.row)
            if felt and opening is None:
                held = blocked and carried > _CARRIED_MM
            else:
                shift = math.dist(tips[opening.row], tips[closing.row]) if opening else 0
                held = (blocked or not felt) and shift > (_CARRIED_MM if felt else _RETRY_MM)
            if held:
                first = next(
                    row for row in tries if np.linalg.norm(tips[row] - tips[closing.row]) < _RETRY_MM
                )
                arrival = next(each.closing for each in own if each.closing.row == first)
                demonstration.events += [closing._replace(arrival=arrival.row), *filter(None, [opening])]
                tries = []
    return shown


def shut_width(shown: list[Demonstration]) -> float:
    """Empty jaws meet a little above 0, and there they too stop short of their goal."""
    return min(*(float(each.states[:, GRIPPER].min()) for each in shown), _MOST_SHUT)


def _closures(shown: Demonstration, fps: float, shut: float) -> list[_Closure]:
    widths, tips = shown.states[:, GRIPPER], tips_of(shown.poses)
    swings = [_swing(widths, *ends) for ends in pairwise(_turns(widths))]
    found = []
    for closing, opening in zip(swings, [*swings[1:], None], strict=False):
        if widths[closing.end] < widths[closing.start]:
            rows = slice(closing.end, (opening.start if opening else len(widths)) + 1)
            resisted = widths[rows] - np.maximum(shown.actions[rows, GRIPPER], shut) > BLOCKED
            blocked = resisted.sum() >= _HELD_S * fps and resisted.mean() > 0.5
            carried = np.linalg.norm(tips[rows] - tips[closing.end], axis=1).max(initial=0)
            found.append(_Closure(closing, opening, bool(blocked), float(carried)))
    return found


def _turns(widths: Floats) -> list[int]:
    """The rows in which the gripper is widest and narrowest, by turns."""
    turns, low, high, rising = [], 0, 0, None
    for row, width in enumerate(widths):
        low, high = row if width < widths[low] else low, row if width > widths[high] else high
        if rising is not True and width - widths[low] > _SWING:
            turns.append(low)
            rising, high = True, row
        elif rising is not False and widths[high] - width > _SWING:
            turns.append(high)
            rising, low = False, row
    return [*turns, high if rising else low]


def _swing(widths: Floats, first: int, last: int) -> Event:
    """A grasp takes effect when the jaws stop, and a release when they start."""
    shares = (widths - widths[first]) / (widths[last] - widths[first])
    end = first + int(np.flatnonzero(shares[first : last + 1] > 1 - _SLACK)[0])
    start = first + int(np.flatnonzero(shares[first : end + 1] < _SLACK)[-1])
    while end < last and shares[end + 1] - shares[end] > _CREEP:
        end += 1
    while start > first and shares[start] - shares[start - 1] > _CREEP:
        start -= 1
    row = end if widths[last] < widths[first] else start
    return Event(start, row, end, row)
