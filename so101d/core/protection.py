"""Watching each servo's health from tick to tick: symptoms, debounced into findings."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from so101d.core import effort, hidden_turn
from so101d.core.conditions import Condition, Finding, describe_silence
from so101d.core.effort import Effort
from so101d.core.hidden_turn import Probation
from so101d.core.joints import GRIPPER, TURN
from so101d.core.readings import Reading, Status
from so101d.core.rules import Rules

_SILENT_SECONDS = 0.5

# A goal would undo what the servo did to protect itself, so these withhold it from the first reading.
TRIPS = (Condition.REBOOTED, Condition.TORQUE_LOST, Condition.OVERLOAD, Condition.OVERHEAT)
_WITHHOLDING = frozenset((*TRIPS, Condition.ENCODER))
_DEBOUNCE_SECONDS = dict.fromkeys(TRIPS, 0.1) | {Condition.RUNAWAY: 0.06}
_DEFAULT_DEBOUNCE_SECONDS = 0.3


class Watch(Struct, frozen=True, array_like=True):
    """What is remembered of one servo. Durations are in control ticks."""

    last: Reading | None = None
    silent_for: int = 0
    driven_for: int = 0
    symptoms: dict[Condition, int] = {}
    # A joint that we drive has one of these: first the probation, then the effort.
    probation: Probation | None = None
    effort: Effort | None = None

    @property
    def takes_goals(self) -> bool:
        return self.symptoms.keys().isdisjoint(_WITHHOLDING)

    @property
    def eased(self) -> bool:
        return bool(self.effort and self.effort.blocked)


def observe(rules: Rules, joint: int, watch: Watch, reading: Reading | None, goal: int | None) -> Watch:
    """`goal` is the last one sent, or None for a joint that we are not driving."""
    if goal is None:
        watch = replace(watch, driven_for=0, probation=None, effort=None)
    elif not (watch.probation or watch.effort) and (before := watch.last or reading):
        watch = replace(watch, probation=hidden_turn.begin(rules, joint, before, goal))
    if reading is None:
        return replace(watch, silent_for=watch.silent_for + 1)
    # What the very first reading shows counts at once, so that torque cannot come on before it does.
    head_start = rules.ticks(_DEFAULT_DEBOUNCE_SECONDS) if watch.last is None else 0
    symptoms = {
        condition: watch.symptoms.get(condition, head_start) + 1
        for condition in _symptoms(rules, joint, watch, reading, goal)
    }
    if goal is None:
        return Watch(reading, symptoms=symptoms)
    tracked = watch.effort and effort.track(rules, joint, watch.effort, watch.last or reading, reading, goal)
    watch = Watch(reading, 0, watch.driven_for + 1, symptoms, watch.probation, tracked)
    if not watch.probation or Condition.RUNAWAY in symptoms:
        return watch
    probation = hidden_turn.advance(rules, joint, watch.probation, reading, goal)
    return replace(
        watch, probation=probation, effort=None if probation else effort.begin(joint, reading, goal)
    )


def forget(watch: Watch) -> Watch:
    """All but the heat, since a hot servo stays hot until it is seen to be cool."""
    return Watch(symptoms={each: age for each, age in watch.symptoms.items() if each == Condition.HOT})


def push_again(watches: Sequence[Watch]) -> tuple[Watch, ...]:
    """A heavy joint cannot tell that its obstacle has gone, so a command lets it try. A grip stays."""
    arm = (replace(each, effort=each.effort and effort.push_again(each.effort)) for each in watches[:GRIPPER])
    return (*arm, watches[GRIPPER])


def findings(rules: Rules, watches: Sequence[Watch], volt_limits: Sequence[tuple[int, int]]) -> list[Finding]:
    joints: dict[Condition, list[int]] = {}
    patience = rules.ticks(_SILENT_SECONDS)
    for joint, watch in enumerate(watches):
        for condition in watch.symptoms:
            if _lasts(rules, watch, condition):
                joints.setdefault(condition, []).append(joint)
        if watch.effort and watch.effort.blocked and joint != GRIPPER:
            joints.setdefault(Condition.BLOCKED, []).append(joint)
        if watch.silent_for >= patience:
            joints.setdefault(Condition.SILENT, []).append(joint)
        suspected = Condition.RUNAWAY in watch.symptoms
        if watch.probation and hidden_turn.is_unchecked(rules, watch.probation, watch.silent_for, suspected):
            joints.setdefault(Condition.UNCHECKED, []).append(joint)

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
            return f"{max(reading.celsius for reading in readings)} °C" if readings else "not answering"
        return ""

    return [Finding(each, tuple(joints[each]), detail(each, joints[each]), rules.arm) for each in joints]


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
    elif watch.probation and watch.last and hidden_turn.is_unwinding(watch.probation, watch.last, reading):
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
