"""Watching each servo's health from tick to tick: symptoms, debounced into findings, and stalls."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from so101d.core.conditions import Condition, Finding, describe_silence
from so101d.core.joints import GRIPPER, TURN, WRIST_ROLL, short_way
from so101d.core.readings import Reading, Status
from so101d.core.rules import Rules

# A servo's load is its position error times its gain, so these errors are loads too. At P = 16,
# 140 ticks are 57 % duty: above sag with a payload, below the overload trip at 80 %.
BLOCKED_ERROR = 140
# 18 % duty: a firm grip, under the gripper's overload trip at 25 %.
GRIP_ERROR = 45
# 29 % duty: enough above a real arm's sag, of up to 40 ticks, for a joint to stir when it is freed.
_EASED_ERROR = 70
_STILL = 8
_FREED = 15
_STALL_SECONDS = 0.4
_SILENT_SECONDS = 0.5
_RUNAWAY_ERROR = 228
_RUNAWAY_WINDOW_SECONDS = 1.5
_PROBATION_SECONDS = 0.6

# A goal would undo what the servo did to protect itself, so these withhold it from the first reading.
TRIPS = (Condition.REBOOTED, Condition.TORQUE_LOST, Condition.OVERLOAD, Condition.OVERHEAT)
_WITHHOLDING = frozenset((*TRIPS, Condition.ENCODER))
_DEBOUNCE_SECONDS = dict.fromkeys((*TRIPS, Condition.RUNAWAY), 0.1)
_DEFAULT_DEBOUNCE_SECONDS = 0.3


class Watch(Struct, frozen=True, array_like=True):
    """What is remembered of one servo. Durations are in control ticks."""

    last: Reading | None = None
    silent_for: int = 0
    driven_for: int = 0
    symptoms: dict[Condition, int] = {}
    # Where it has been pushing without moving, for how long, and in which direction it gave up (or 0).
    anchor: int = 0
    stalled_for: int = 0
    eased: int = 0

    @property
    def takes_goals(self) -> bool:
        return self.symptoms.keys().isdisjoint(_WITHHOLDING)

    def ease(self, joint: int, target: float) -> float:
        """The target, held to just beyond the place where the joint stalled."""
        bound = self.anchor + self.eased * (GRIP_ERROR if joint == GRIPPER else _EASED_ERROR)
        return bound if (target - bound) * self.eased > 0 else target


def observe(rules: Rules, joint: int, watch: Watch, reading: Reading | None, goal: int | None) -> Watch:
    """`goal` is the last one sent, or None for a joint that we are not driving."""
    if goal is None:
        watch = replace(watch, driven_for=0, stalled_for=0, eased=0)
    if reading is None:
        return replace(watch, silent_for=watch.silent_for + 1)
    # What the very first reading shows counts at once, so that torque cannot come on before it does.
    head_start = rules.ticks(_DEFAULT_DEBOUNCE_SECONDS) if watch.last is None else 0
    symptoms = {
        condition: watch.symptoms.get(condition, head_start) + 1
        for condition in _symptoms(rules, joint, watch, reading, goal)
    }
    watch = replace(watch, last=reading, silent_for=0, symptoms=symptoms)
    return watch if goal is None else _track_stall(rules, joint, watch, reading, goal)


def push_again(watches: Sequence[Watch]) -> tuple[Watch, ...]:
    """A heavy joint cannot tell that its obstacle has gone, so a command lets it try. A grip stays."""
    return (*(replace(each, eased=0, stalled_for=0) for each in watches[:GRIPPER]), watches[GRIPPER])


def may_unwind(rules: Rules, watch: Watch) -> bool:
    """Whether a wrist_roll has yet to show that it goes towards its goal."""
    return watch.driven_for <= rules.ticks(_PROBATION_SECONDS) or Condition.RUNAWAY in watch.symptoms


def findings(rules: Rules, watches: Sequence[Watch], volt_limits: Sequence[tuple[int, int]]) -> list[Finding]:
    joints: dict[Condition, list[int]] = {}
    patience = rules.ticks(_SILENT_SECONDS)
    for joint, watch in enumerate(watches):
        for condition in watch.symptoms:
            if _lasts(rules, watch, condition):
                joints.setdefault(condition, []).append(joint)
        if watch.eased and joint != GRIPPER:
            joints.setdefault(Condition.BLOCKED, []).append(joint)
        if watch.silent_for >= patience:
            joints.setdefault(Condition.SILENT, []).append(joint)

    def detail(condition: Condition, affected: list[int]) -> str:
        if condition == Condition.SILENT:
            return describe_silence(affected, rules.calibration.ids)
        readings = [reading for joint in affected if (reading := watches[joint].last)]
        if condition == Condition.VOLTAGE:
            low, high = volt_limits[affected[0]]
            return (
                f"{readings[0].decivolts / 10} V, against the servo's limits of {low / 10} to {high / 10} V"
            )
        if condition in (Condition.WARM, Condition.HOT):
            return f"{max(reading.celsius for reading in readings)} °C"
        return ""

    return [Finding(each, tuple(joints[each]), detail(each, joints[each])) for each in joints]


def _lasts(rules: Rules, watch: Watch, condition: Condition) -> bool:
    if condition not in watch.symptoms:
        return False
    seconds = _DEBOUNCE_SECONDS.get(condition, _DEFAULT_DEBOUNCE_SECONDS)
    return watch.symptoms[condition] >= max(rules.ticks(seconds), 2)


def _symptoms(
    rules: Rules, joint: int, watch: Watch, reading: Reading, goal: int | None
) -> Iterator[Condition]:
    status = reading.status
    if status or reading.celsius >= rules.warm_celsius:
        yield from _complaints(rules, joint, watch, reading, goal)
    if goal is None:
        if _across_seam(rules, joint, reading.position):
            yield Condition.ACROSS_SEAM
    elif reading.rebooted:
        yield Condition.REBOOTED
    elif not reading.torque:
        # Right after the first goal it only means that the write was lost, and a second is no harm.
        if watch.driven_for or status & Status.OVERCURRENT:
            yield Condition.TORQUE_LOST
    elif status and status & Status.OVERHEAT:
        yield Condition.OVERHEAT
    elif joint == WRIST_ROLL and _unwinding(rules, watch, reading, goal):
        yield Condition.RUNAWAY


def _complaints(
    rules: Rules, joint: int, watch: Watch, reading: Reading, goal: int | None
) -> Iterator[Condition]:
    status = Status(reading.status)
    too_hot = rules.warm_celsius if _lasts(rules, watch, Condition.HOT) else rules.hot_celsius
    if reading.celsius >= too_hot or Status.OVERHEAT in status:
        yield Condition.HOT
    elif reading.celsius >= rules.warm_celsius:
        yield Condition.WARM
    if Status.VOLTAGE in status:
        yield Condition.VOLTAGE
    if Status.ENCODER in status:
        yield Condition.ENCODER
    if Status.OVERLOAD in status:
        # A gripper squeezing an object is expected to overload, and easing its goal is the cure.
        yield Condition.STRAINED if goal is None or joint == GRIPPER else Condition.OVERLOAD


def _across_seam(rules: Rules, joint: int, position: int) -> bool:
    low, high = rules.low[joint], rules.high[joint]
    if position < low:
        return position + TURN - high < low - position
    return low + TURN - position < position - high


def _unwinding(rules: Rules, watch: Watch, reading: Reading, goal: int) -> bool:
    """Firmware may count a turn made by hand without reporting it, and undo it when torque comes on."""
    if watch.last is None or watch.driven_for > rules.ticks(_RUNAWAY_WINDOW_SECONDS):
        return False
    error, travel = short_way(goal - reading.position), short_way(reading.position - watch.last.position)
    return abs(error) > _RUNAWAY_ERROR and error * travel < 0


def _track_stall(rules: Rules, joint: int, watch: Watch, reading: Reading, goal: int) -> Watch:
    watch = replace(watch, driven_for=watch.driven_for + 1)
    error, advance = goal - reading.position, reading.position - watch.anchor
    if watch.eased:
        freed = advance * watch.eased > _FREED or (goal - watch.anchor) * watch.eased < 0
        return replace(watch, eased=0, stalled_for=0) if freed else watch
    if abs(error) <= (GRIP_ERROR if joint == GRIPPER else BLOCKED_ERROR) or abs(advance) > _STILL:
        return replace(watch, anchor=reading.position, stalled_for=0)
    if watch.stalled_for < rules.ticks(_STALL_SECONDS):
        return replace(watch, stalled_for=watch.stalled_for + 1)
    return replace(watch, eased=1 if error > 0 else -1)
