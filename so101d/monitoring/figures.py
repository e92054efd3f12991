"""What the ticks add up to, in memory that does not grow with the run."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from so101d.core import boundaries, limiter
from so101d.core.messages import Privileges, Stages, Tick
from so101d.core.rig import ONE_ARM, Rig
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
    # A slow adapter stretches the read up to its limit, which leaves time enough for the rest of the tick.
    read = grid.read_limit if stages.total > grid.period else grid.read_budget
    allowed = {"read": read, "policy": max(grid.cutoff - stages.wake - stages.read, 0)}
    return max(STAGES, key=lambda stage: getattr(stages, stage) - allowed.get(stage, 0))


def is_limited(mode: str, limited: Iterable[int]) -> bool:
    return mode == Mode.ACTIVE and any(bits & ~limiter.EASED for bits in limited)


class Timing:
    """How one daemon kept its deadlines, live or from its log. Time without an arm is not counted."""

    def __init__(self, rig: Rig) -> None:
        self.joints = rig.joints
        self.stages = {stage: Durations() for stage in STAGES}
        self.whole, self.policy = Durations(), Durations()
        self.overruns = self.skipped_slots = self.policy_misses = 0
        self.stale_readings = self.limited_ticks = 0
        self.lowest_volts = math.inf
        self.seconds = 0.0
        self._intervals = 0
        self._had_arm = self._overran = False

    @property
    def ticks(self) -> int:
        return self.whole.count

    @property
    def rate_hz(self) -> float:
        return self._intervals / self.seconds if self.seconds else 0.0

    def _count(self, mode: str, stages: Stages, overran: bool, skipped: int, seconds: float) -> bool:
        """`skipped` slots and `seconds` lie before this tick. True if no late tick explains those slots.

        That is an overrun too: a control process that is killed cannot report its own lateness.
        """
        has_arm = mode != Mode.DISCONNECTED
        overran = overran and has_arm
        gap = self._had_arm and skipped > 0 and not (overran or self._overran)
        if self._had_arm:
            self._intervals += 1
            self.seconds += seconds
            self.skipped_slots += skipped
        if has_arm:
            for stage, durations in self.stages.items():
                durations.add(getattr(stages, stage))
            self.whole.add(stages.total)
        self.overruns += overran or gap
        self._had_arm, self._overran = has_arm, overran
        return gap

    def _count_supply(self, decivolts: Sequence[int]) -> None:
        """One value for each servo that answered."""
        self.stale_readings += len(self.joints) - len(decivolts)
        self.lowest_volts = min([self.lowest_volts, *(each / 10 for each in decivolts)])


class Figures(Timing):
    def __init__(self, rig: Rig = ONE_ARM) -> None:
        super().__init__(rig)
        self.privileges = Privileges(realtime=False, locked_memory=False)
        self.picture_age = Durations()
        self.answers_with_source = 0
        self.counts_hits = False
        # By the workspace's boundary: the ticks in which it changed a target.
        self.guarded_ticks = dict.fromkeys(boundaries.NAMES.values(), 0)
        self.lost, self.corrupt = [0] * rig.width, [0] * rig.width
        self._previous: Tick | None = None

    def add(self, tick: Tick) -> None:
        last, self._previous, mode = self._previous or tick, tick, tick.state.mode
        self._count(mode, tick.stages, tick.overrun > 0, tick.slot - last.slot - 1, tick.time - last.time)
        if mode == Mode.DISCONNECTED:
            return
        self._count_supply([each.decivolts for each in tick.inputs.readings if each])
        self.limited_ticks += is_limited(mode, tick.output.limited)
        for name in boundaries.named(tick.output.limited):
            self.guarded_ticks[name] += 1
        for joint, (lost, corrupt) in enumerate(zip(tick.lost, tick.corrupt, strict=True)):
            self.lost[joint] += lost
            self.corrupt[joint] += corrupt
        if tick.policy:
            self.policy_misses += tick.policy.missed
            if (age := tick.picture_age) is not None:
                self.picture_age.add(age)
            if tick.policy.seconds is not None:
                self.policy.add(tick.policy.seconds)
                self.answers_with_source += tick.policy.source is not None

    def summary(self) -> str:
        rows = self.stages | {"whole tick": self.whole}
        optional = {"policy call": self.policy, "picture age": self.picture_age}
        rows |= {name: each for name, each in optional.items() if each.count}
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
            f"  {self.privileges}",
        ]
        if self.answers_with_source or self.counts_hits:
            lines.append(f"  answers from a demonstration: {self.answers_with_source} of {self.policy.count}")
        return "\n".join(lines)

    def _bus_errors(self) -> str:
        counts = zip(self.joints, self.lost, self.corrupt, strict=True)
        return ", ".join(
            f"{name} {lost} lost {corrupt} corrupt" for name, lost, corrupt in counts if lost or corrupt
        )
