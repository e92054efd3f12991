"""From the daemon's ticks to the log's records, and back through `step`."""

import math
from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec

from so101d.core import limiter
from so101d.core.conditions import Finding
from so101d.core.errors import InputError
from so101d.core.joints import JOINTS
from so101d.core.messages import Tick
from so101d.core.modes import step
from so101d.core.readings import Readings
from so101d.core.rules import Rules
from so101d.core.state import Command, Inputs, State
from so101d.monitoring.figures import STAGES
from so101d.monitoring.status import frame_ages
from so101d.ticklog import records as stored

Kind = TypeVar("Kind")
_NONE = (0,) * len(JOINTS)


def by_name(value: Any, kind: type[Kind]) -> Kind:
    """A record from one of the daemon's structs, or the reverse."""
    return msgspec.convert(value, kind, from_attributes=True)


def tick_record(tick: Tick, cameras: Iterable[str], dropped: int, after_gap: bool) -> stored.Tick:
    inputs, output = tick.inputs, tick.output
    target = inputs.target if limiter.usable(inputs.target) else None
    joints = tuple(
        stored.Joint(
            *inputs.volt_limits[joint],
            reading=by_name(reading, stored.Reading) if reading else None,
            target=target[joint] if target else None,
            goal=output.goals.get(joint),
            torque=output.torque.get(joint),
            limited=output.limited[joint],
            lost=(tick.lost or _NONE)[joint],
            corrupt=(tick.corrupt or _NONE)[joint],
        )
        for joint, reading in enumerate(inputs.readings)
    )
    return stored.Tick(
        slot=tick.slot,
        mode=tick.state.mode,
        source=tick.state.source,
        stages_ms=stored.Stages(**{stage: round(getattr(tick.stages, stage) * 1e3, 3) for stage in STAGES}),
        # Rounded up, so that the slightest overrun is still one.
        overrun_ms=math.ceil(tick.overrun * 1e6) / 1e3,
        connected=inputs.connected,
        joints=joints,
        bad_target=inputs.target is not None and target is None,
        commands=by_name(inputs.commands, tuple[stored.Command, ...]),
        input_findings=by_name(inputs.findings, tuple[stored.Finding, ...]),
        findings=by_name(tick.state.findings, tuple[stored.Finding, ...]),
        fault=by_name(tick.state.fault, stored.Finding) if tick.state.fault else None,
        frames=tuple(
            stored.Frame(name, _ms(age)) for name, age in zip(cameras, frame_ages(tick), strict=True)
        ),
        policy=stored.PolicyUse(tick.policy.missed, _ms(tick.policy.seconds)) if tick.policy else None,
        dropped=dropped,
        after_gap=after_gap,
    )


def _ms(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds * 1e3, 3)


class Replay:
    """Feeds a log's inputs to `step`, and compares what it would write with what was written."""

    def __init__(self) -> None:
        self.same = self.different = self.skipped = 0
        self.first_different: int | None = None
        self._rules: Rules | None = None
        self._state: State | None = None

    def add(self, record: stored.Record) -> None:
        try:
            match record:
                case stored.Run():
                    self._rules, self._state = by_name(record.rules, Rules), None
                case stored.State():
                    self._state = by_name(record, State)
                case stored.Tick():
                    self._step(record)
        except (msgspec.ValidationError, LookupError, ArithmeticError) as error:
            raise InputError(f"This release cannot replay the log ({error}). Leave out --replay.") from None

    def _step(self, tick: stored.Tick) -> None:
        if tick.after_gap or self._rules is None or self._state is None:
            self.skipped += 1
            return
        self._state, output = step(self._rules, self._state, _inputs(tick))
        written = [(output.goals.get(joint), output.torque.get(joint)) for joint in range(len(JOINTS))]
        if self._state.mode == tick.mode and written == [(each.goal, each.torque) for each in tick.joints]:
            self.same += 1
        else:
            self.first_different = self.first_different if self.different else tick.slot
            self.different += 1


def _inputs(tick: stored.Tick) -> Inputs:
    target = tuple(joint.target for joint in tick.joints if joint.target is not None) or None
    return Inputs(
        connected=tick.connected,
        readings=by_name([joint.reading for joint in tick.joints], Readings),
        target=(math.nan,) * len(JOINTS) if tick.bad_target else target,
        commands=by_name(tick.commands, tuple[Command, ...]),
        findings=by_name(tick.input_findings, tuple[Finding, ...]),
        volt_limits=tuple((joint.min_decivolts, joint.max_decivolts) for joint in tick.joints),
    )
