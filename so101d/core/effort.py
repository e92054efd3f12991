"""How hard a joint may push: what it carries, whether it is blocked, and its servo's overload timer.

A servo's drive is its position error times its gain, so every error here is a load too: 0.4 % a count.
"""

from msgspec import Struct
from msgspec.structs import replace

from so101d.core.joints import GRIPPER, HEAVY_JOINTS, JOINTS, clamp
from so101d.core.readings import LOAD_PER_COUNT, Reading
from so101d.core.rules import Rules

# A firm grip, under the gripper's overload trip at 25 %.
GRIP_ERROR = 45
# No servo holds a pose with more, since it would trip at 80 %.
HOLDING_ERROR = 200
# Just under the overload trip, and just under a 12 V servo's overcurrent trip.
_MOST_CARRIED, _MOST_EASED = 191, 180
_FULL_DRIVE = 240
# Enough above what a joint carries for it to stir when it is freed.
_MARGIN = 25
_LAG_SECONDS = 0.072
_STILL = 8
_FREED = 15
_STALL_SECONDS = 0.4

# The servo's timer starts above its trip level, and trips it 2 s later. It stops only under 20 %, or
# after 50 counts of movement. These loads leave room for the error of a sample.
_TIMER_STARTS, _GRIPPER_TIMER_STARTS, _TIMER_STOPS = 783, 235, 185
# The places where it may have started are rounded to a grid, for which the travel leaves room.
_TIMER_TRAVEL, _TIMER_GRID = 52, 4
# A loaded joint is lifted to stop the timer. One that has not moved is relaxed, as the last resort.
_LIFT_SECONDS, _RELIEF_SECONDS = 0.4, 1.3
# A lighter joint moves far enough by itself as it slows down, unless it has met an obstacle.
_HEAVY_LOAD, _LIFT_MARGIN = 110, 60
# A grip stays as firm as it can. Any other joint lets go fully, which is over sooner.
_RELIEVED_GRIP = 38
_RECOVERY_SECONDS = 1.0


class Effort(Struct, frozen=True, array_like=True):
    """Durations are in control ticks."""

    # Where it last moved to, and how long ago.
    anchor: int = 0
    still_for: int = 0
    # The signed error that its speed did not explain, in its last two movements.
    loads: tuple[int, int] = (0, 0)
    # For how long it has pushed without moving, and in which direction it gave up (or 0).
    stalled_for: int = 0
    blocked: int = 0
    # The places at which the servo's overload timer may have started, and how long ago.
    timers: dict[int, int] = {}
    # After a lift or a relief: the time left to get back, and the goal to get back to if no source gives one.
    recovering_for: int = 0
    resume: int | None = None
    # How far it moved in the last tick.
    travel: int = 0

    def carried(self, direction: float) -> int:
        """The lesser of the two, since the movement that ends on an obstacle looks heavy."""
        return max(min(self.loads) if direction > 0 else -max(self.loads), 0)


def begin(joint: int, reading: Reading, goal: int) -> Effort:
    """A joint that is found holding carries the error that it has."""
    load = goal - reading.position if JOINTS[joint] in HEAVY_JOINTS else 0
    return Effort(reading.position, loads=(load, load))


def track(rules: Rules, joint: int, effort: Effort, last: Reading, reading: Reading, goal: int) -> Effort:
    effort = replace(effort, travel=reading.position - last.position)
    effort = _track_timer(rules, joint, effort, last, reading, goal)
    error, advance = goal - reading.position, reading.position - effort.anchor
    if effort.blocked:
        withdrawn = (goal - effort.anchor) * effort.blocked < 0 and not effort.recovering_for
        return push_again(effort) if withdrawn or advance * effort.blocked > _FREED else effort
    if abs(advance) > _STILL:
        load = _load(rules, joint, error, advance / (effort.still_for + 1))
        # A joint that gives way has not met an obstacle, so one sample is enough.
        loads = (load if advance * error < 0 else effort.loads[1], load)
        return replace(effort, anchor=reading.position, still_for=0, loads=loads, stalled_for=0)
    if abs(error) <= _bearable(joint, effort, error, rules.blocked_error, _MOST_CARRIED):
        return replace(effort, still_for=effort.still_for + 1, stalled_for=0)
    if effort.stalled_for < rules.ticks(_STALL_SECONDS):
        return replace(effort, still_for=effort.still_for + 1, stalled_for=effort.stalled_for + 1)
    return replace(effort, anchor=reading.position, blocked=1 if error > 0 else -1)


def push_again(effort: Effort) -> Effort:
    return replace(effort, blocked=0, stalled_for=0)


def short_of_block(rules: Rules, joint: int, effort: Effort, target: float) -> float:
    """The target, held to just beyond the place where the joint stalled."""
    if not effort.blocked:
        return target
    bound = effort.anchor + effort.blocked * _bearable(
        joint, effort, effort.blocked, rules.blocked_error // 2, _MOST_EASED
    )
    return bound if (target - bound) * effort.blocked > 0 else target


def ease(rules: Rules, joint: int, effort: Effort, position: int, goal: int, target: float | None) -> float:
    """What a joint with this last goal may be asked for. Without a target it holds."""
    held = goal if effort.resume is None else effort.resume
    wanted = held if target is None else target
    if not (effort.blocked or effort.timers):
        return wanted
    wanted = short_of_block(rules, joint, effort, wanted)
    if _timer_exceeds(rules, effort, _RELIEF_SECONDS):
        slack = _RELIEVED_GRIP if joint == GRIPPER else 0
        return min(max(wanted, position - slack), position + slack)
    direction = effort.blocked or _lift(rules, effort)
    if not direction:
        return wanted
    if not effort.blocked:
        raised = position + direction * (effort.carried(direction) + _LIFT_MARGIN)
        wanted = max(wanted, raised) if direction > 0 else min(wanted, raised)
    # The timer must not start again. While a joint falls, its error grows before the next goal.
    bound = position + direction * (_MOST_CARRIED + min(effort.travel * direction, 0))
    return bound if (wanted - bound) * direction > 0 else wanted


def _bearable(joint: int, effort: Effort, direction: float, least: int, most: int) -> int:
    if joint == GRIPPER:
        return GRIP_ERROR
    return max(least, min(effort.carried(direction) + _MARGIN, most))


def _load(rules: Rules, joint: int, error: int, counts_per_tick: float) -> int:
    if JOINTS[joint] not in HEAVY_JOINTS:
        return 0
    # By the end of a tick, the joint has made up half of that tick's step.
    lag_ticks = max(_LAG_SECONDS * rules.rate_hz - 0.5, 0)
    return round(clamp(error, -_FULL_DRIVE, _FULL_DRIVE) - counts_per_tick * lag_ticks)


def _timer_exceeds(rules: Rules, effort: Effort, seconds: float) -> bool:
    return bool(effort.timers) and max(effort.timers.values()) > rules.ticks(seconds)


def _lift(rules: Rules, effort: Effort) -> int:
    """The direction in which the joint must rise against its load to stop the timer, or 0."""
    if effort.blocked or not _timer_exceeds(rules, effort, _LIFT_SECONDS):
        return 0
    return next((up for up in (1, -1) if _HEAVY_LOAD < effort.carried(up) < _MOST_CARRIED), 0)


def _track_timer(
    rules: Rules, joint: int, effort: Effort, last: Reading, reading: Reading, goal: int
) -> Effort:
    # The drive is highest just after a goal is written, where no reading sees it.
    peak = max(abs(reading.load), abs(goal - last.position) * LOAD_PER_COUNT)
    starts = peak > (_GRIPPER_TIMER_STARTS if joint == GRIPPER else _TIMER_STARTS)
    if not (starts or effort.timers or effort.recovering_for):
        return effort
    low, high = sorted((last.position, reading.position))
    passed = range(low - low % _TIMER_GRID, high + _TIMER_GRID, _TIMER_GRID) if starts else ()
    places = dict.fromkeys(passed, 0) | effort.timers
    timers = {at: age + 1 for at, age in places.items() if abs(reading.position - at) <= _TIMER_TRAVEL}
    # A falling joint has more drive again by the time that it is read. The servo takes a small step at once.
    written = abs(goal - last.position) + abs(goal - last.goal) / 4 if reading.goal == goal else _FULL_DRIVE
    stopped = min(abs(reading.load), written * LOAD_PER_COUNT) < _TIMER_STOPS
    effort = replace(effort, timers={} if stopped else timers)
    if _lift(rules, effort) or _timer_exceeds(rules, effort, _RELIEF_SECONDS):
        resume = goal if effort.resume is None else effort.resume
        return replace(effort, recovering_for=rules.ticks(_RECOVERY_SECONDS), resume=resume)
    if effort.resume is not None and goal != last.goal:
        return effort
    left = max(effort.recovering_for - 1, 0)
    return replace(effort, recovering_for=left, resume=effort.resume if left else None)
