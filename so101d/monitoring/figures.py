"""What the ticks add up to, in memory that does not grow with the run."""

import math
from collections import Counter

from so101d.core import limiter
from so101d.core.joints import JOINTS
from so101d.core.messages import Privileges, Stages, Tick
from so101d.core.schedule import Grid
from so101d.core.state import Mode

STAGES = Stages.__struct_fields__
_BUCKET_RATIO = 1.02
_SHORTEST = 1e-6


class Durations:
    """Quantiles to within 2 %. The worst is exact."""

    def __init__(self) -> None:
        self._buckets: Counter[int] = Counter()
        self.count = 0
        self.worst = 0.0

    def add(self, seconds: float) -> None:
        self._buckets[math.ceil(math.log(max(seconds, _SHORTEST), _BUCKET_RATIO))] += 1
        self.count += 1
        self.worst = max(self.worst, seconds)

    def quantile(self, share: float) -> float:
        below = 0
        for bucket in sorted(self._buckets):
            below += self._buckets[bucket]
            if below >= share * self.count:
                return min(_BUCKET_RATIO**bucket, self.worst)
        return 0.0


def stage_at_fault(stages: Stages, grid: Grid) -> str:
    """The one furthest over what it is allowed to wait."""
    allowed = {"read": grid.read_budget, "policy": max(grid.cutoff - stages.wake - stages.read, 0)}
    return max(STAGES, key=lambda stage: getattr(stages, stage) - allowed.get(stage, 0))


class Figures:
    """Ticks without an arm are not counted."""

    def __init__(self) -> None:
        self.privileges = Privileges(realtime=False, locked_memory=False)
        self.stages = {stage: Durations() for stage in STAGES}
        self.whole = Durations()
        self.policy = Durations()
        self.overruns = self.skipped_slots = self.policy_misses = self.stale_readings = 0
        self.answers_with_source = self.limited_ticks = 0
        self.counts_hits = False
        self.lost, self.corrupt = [0] * len(JOINTS), [0] * len(JOINTS)
        self.lowest_volts = math.inf
        self.seconds = 0.0
        self._intervals = 0
        self._previous: Tick | None = None

    @property
    def ticks(self) -> int:
        return self.whole.count

    @property
    def rate_hz(self) -> float:
        return self._intervals / self.seconds if self.seconds else 0.0

    def add(self, tick: Tick) -> None:
        if tick.state.mode == Mode.DISCONNECTED:
            self._previous = None
            return
        if self._previous:
            self._intervals += 1
            self.seconds += tick.time - self._previous.time
            self.skipped_slots += tick.slot - self._previous.slot - 1
        self._previous = tick
        for stage, durations in self.stages.items():
            durations.add(getattr(tick.stages, stage))
        self.whole.add(tick.stages.total)
        self.overruns += tick.overrun > 0
        self.stale_readings += tick.inputs.readings.count(None)
        shaped = any(bits & ~limiter.EASED for bits in tick.output.limited)
        self.limited_ticks += shaped and tick.state.mode == Mode.ACTIVE
        for joint, (lost, corrupt) in enumerate(zip(tick.lost, tick.corrupt, strict=True)):
            self.lost[joint] += lost
            self.corrupt[joint] += corrupt
        self.lowest_volts = min(
            [self.lowest_volts, *(each.decivolts / 10 for each in tick.inputs.readings if each)]
        )
        if tick.policy:
            self.policy_misses += tick.policy.missed
            if tick.policy.seconds is not None:
                self.policy.add(tick.policy.seconds)
                self.answers_with_source += tick.policy.source is not None

    def summary(self) -> str:
        rows = {**self.stages, "whole tick": self.whole} | (
            {"policy call": self.policy} if self.policy.count else {}
        )
        granted = {True: "yes", False: "no"}
        lines = [
            f"Timing: {self.ticks} ticks in {self.seconds:.1f} s, {self.rate_hz:.2f} Hz",
            f"  {'stage (ms)':<12}{'p50':>8}{'p99':>8}{'worst':>8}",
            *(
                f"  {name:<12}" + "".join(f"{each.quantile(share) * 1e3:8.2f}" for share in (0.5, 0.99, 1))
                for name, each in rows.items()
            ),
            f"  loop overruns: {self.overruns} (slots skipped: {self.skipped_slots})",
            f"  policy misses: {self.policy_misses}",
            f"  stale readings: {self.stale_readings}",
            f"  limited ticks: {self.limited_ticks}",
            f"  bus errors: {self._bus_errors() or 'none'}; lowest supply {self.lowest_volts:.1f} V",
            f"  real-time priority: {granted[self.privileges.realtime]}; "
            f"locked memory: {granted[self.privileges.locked_memory]}",
        ]
        if self.answers_with_source or self.counts_hits:
            lines.append(f"  answers from a demonstration: {self.answers_with_source} of {self.policy.count}")
        return "\n".join(lines)

    def _bus_errors(self) -> str:
        counts = zip(JOINTS, self.lost, self.corrupt, strict=True)
        return ", ".join(
            f"{name} {lost} lost {corrupt} corrupt" for name, lost, corrupt in counts if lost or corrupt
        )
