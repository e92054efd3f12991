"""Telling a servo with a hidden turn count from a sound one, in the moment after torque comes on.

Such a servo believes that it is a whole turn away, and sets off whatever its goal. So the goal is kept
still and the servo slow. A sound servo then drives in proportion to its error, however it sags or is
pushed. One that unwinds moves without the error to explain it, or presses on its stop without any.
"""

from msgspec import Struct
from msgspec.structs import replace

from so101d.core.joints import clamp
from so101d.core.readings import LOAD_PER_COUNT, Reading, Status
from so101d.core.rules import Rules

# Errors and loads are in counts here.
_MISMATCH = 22
_QUIET = 20
# The gripper's drive grows no further.
_FULL_DRIVE = 120
# How far an unwinding servo would have come when a quiet one has passed, and when any other has.
_QUICK_TRAVEL, _FULL_TRAVEL = 45, 150
# How far it may come unheard: at first, and once it is suspected. The time ends before the bus is given up.
_BLIND_TRAVEL, _SUSPECT_TRAVEL, _BLIND_SECONDS = 55, 20, 0.4


class Probation(Struct, frozen=True, array_like=True):
    """A sound servo aims somewhere in `low`..`high`. `ticks` are those in which it was seen to drive."""

    start: int
    low: int
    high: int
    ticks: int = 0
    was_limp: bool = False


def speed_cap(rules: Rules, joint: int, goal: int) -> int:
    """Lower outside the range, since a servo that unwinds inward shows itself only past the edge."""
    entry = rules.calibration.joints[joint]
    inside = entry.range_min - _QUIET <= goal <= entry.range_max + _QUIET
    return rules.probation_speed if inside else rules.probation_speed // 2


def begin(rules: Rules, joint: int, reading: Reading, goal: int) -> Probation:
    """The servo's own limits may pull it in, and one that was live may be on its way to an older goal."""
    entry = rules.calibration.joints[joint]
    aims = (goal, clamp(goal, entry.range_min, entry.range_max), reading.goal if reading.torque else goal)
    return Probation(reading.position, min(aims), max(aims), was_limp=not reading.torque)


def is_unwinding(probation: Probation, last: Reading, reading: Reading) -> bool:
    least, most = _errors(probation, reading)
    drive = abs(reading.load) / LOAD_PER_COUNT
    moved = abs(reading.position - probation.start) > _MISMATCH and not reading.status & Status.OVERLOAD
    pressing = drive > 1.5 * most + _MISMATCH and abs(reading.load) >= abs(last.load)
    # One that lay outside its range has used up much of its travel on the way in.
    pulled_in = probation.was_limp and probation.high - probation.low > _QUIET
    slack = _MISMATCH / 2 if pulled_in else _MISMATCH
    return pressing or (moved and min(least, _FULL_DRIVE) > drive + slack)


def is_unchecked(rules: Rules, probation: Probation, silent_for: int, suspected: bool) -> bool:
    """Whether to switch it off unheard. One that was found holding may carry the arm, and stays on."""
    travel = silent_for * rules.probation_speed / rules.rate_hz
    too_far = travel >= (_SUSPECT_TRAVEL if suspected else _BLIND_TRAVEL)
    return probation.was_limp and (too_far or silent_for >= rules.ticks(_BLIND_SECONDS))


def advance(rules: Rules, joint: int, probation: Probation, reading: Reading, goal: int) -> Probation | None:
    """After a reading that raised no suspicion. None once the servo has passed."""
    if not rules.probation_speed:
        return None
    ticks = probation.ticks + reading.torque
    travel = ticks * speed_cap(rules, joint, goal) / rules.rate_hz - (probation.high - probation.low)
    quiet = _errors(probation, reading)[0] + abs(reading.load) / LOAD_PER_COUNT < _QUIET
    return None if travel >= (_QUICK_TRAVEL if quiet else _FULL_TRAVEL) else replace(probation, ticks=ticks)


def _errors(probation: Probation, reading: Reading) -> tuple[int, int]:
    """The least and the most that a sound servo's error can be."""
    below, above = probation.low - reading.position, reading.position - probation.high
    return max(below, above, 0), max(abs(below), abs(above))
