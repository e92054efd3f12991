"""The last gate before a goal write. It trusts neither the target nor the readings."""

import math
from collections.abc import Sequence
from typing import Any

from so101d.core.joints import JOINTS, TURN, clamp
from so101d.core.rules import Rules

# Why a goal differs from its target, as bits. The workspace's are in `boundaries`.
LEAD, RANGE, SPEED, EASED = 1, 2, 4, 8


def usable(target: Any) -> bool:
    try:
        return len(target) == len(JOINTS) and all(map(math.isfinite, target))
    except (TypeError, OverflowError):
        return False


def limit(
    rules: Rules, joint: int, target: float, last: int, measured: int | None, step: int
) -> tuple[int, int]:
    """One joint's next goal, and which limits shaped it. The later ones override the earlier.

    `last` is its last goal, and `measured` its position in this tick, if known.
    """
    wanted = round(target) if math.isfinite(target) else last
    # A reading half a turn from the goal has wrapped, and following it would go the long way round.
    if measured is None or abs(measured - last) > TURN // 2:
        led = wanted
    else:
        led = clamp(wanted, measured - rules.lead, measured + rules.lead)
    ranged = clamp(led, rules.low[joint], rules.high[joint])
    inside = rules.low[joint] <= last <= rules.high[joint]
    step = min(step, rules.step if inside else rules.engage_step)
    goal = clamp(ranged, last - step, last + step)
    return goal, LEAD * (led != wanted) | RANGE * (ranged != led) | SPEED * (goal != ranged)


def within_range(rules: Rules, pose: Sequence[float]) -> tuple[int, ...]:
    return tuple(clamp(round(value), *ends) for value, *ends in zip(pose, rules.low, rules.high, strict=True))
