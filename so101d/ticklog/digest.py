"""What one run in a tick log adds up to, in memory that does not grow with its length."""

import bisect
import heapq
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from itertools import zip_longest

from msgspec.structs import astuple

from so101d.core.joints import JOINTS
from so101d.core.messages import Stages
from so101d.core.rig import ONE_ARM, TWO_ARMS, qualified
from so101d.core.schedule import Grid
from so101d.core.state import Mode
from so101d.monitoring.figures import Timing, is_limited, stage_at_fault
from so101d.ticklog import records as stored

# The upper ends of the histograms' bins. One more holds the rest.
BINS_MS = (0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200)
# The causes of a gap. Only the first two are missed deadlines.
STALLED, REPLACED = "control process late or frozen", "control process replaced"
DROPPED, MISSING, NO_ARM = "dropped by the log only", "not in these files", "no arm"
_MAX_SPANS = 240
_WORST_TICKS = 15
_MAX_EVENTS = 30
_MAX_DETAILS, _MAX_DETAIL_LENGTH = 3, 200
# Control rounds up to a whole slot at each end of a stall, and does so for the ticks on both sides.
_ROUNDING_SLOTS = 4


@dataclass(order=True)
class Slow:
    """`share` is how much of its period had passed when the tick ended."""

    share: float
    time: float
    tick: stored.Tick = field(compare=False)
    stage: str = field(compare=False)


@dataclass
class Span:
    """Neighbouring ticks on the timeline."""

    worst: Slow
    start: float
    ticks: int
    overruns: int
    modes: Counter[str]

    def absorb(self, other: "Span | None") -> "Span":
        if other:
            self.worst = max(self.worst, other.worst)
            self.ticks += other.ticks
            self.overruns += other.overruns
            self.modes.update(other.modes)
        return self


@dataclass
class Occurrences:
    """How often something began, how long it lasted in all, and the latest of its details."""

    count: int = 0
    seconds: float = 0.0
    details: deque[str] = field(default_factory=lambda: deque(maxlen=_MAX_DETAILS))

    def add(self, seconds: float, began: bool = True) -> None:
        self.count += began
        self.seconds += seconds


class Digest(Timing):
    """One daemon's life, from its first logged tick on. `blame` counts an overrun without a tick as `gap`."""

    def __init__(self, run: stored.Run, time: float, tick: stored.Tick) -> None:
        super().__init__(TWO_ARMS if run.right_rules else ONE_ARM)
        self.run, self.period = run, 1 / run.rules.rate_hz
        # Slots count from the daemon's start, so that is known even when its first files are gone.
        self.start, self.first, self.last = time - tick.slot * self.period, time, time
        self.has_start = tick.after_gap
        self.realtime = self.locked_memory = True
        self.wake_bins, self.whole_bins = [0] * (len(BINS_MS) + 1), [0] * (len(BINS_MS) + 1)
        self.blame: Counter[str] = Counter()
        self.bus_errors: Counter[str] = Counter()
        self.gaps: dict[str, Occurrences] = defaultdict(Occurrences)
        self.findings: dict[str, Occurrences] = defaultdict(Occurrences)
        # By camera. None if it never gave a frame.
        self.oldest_frames: dict[str, float | None] = {}
        self.policy_ticks = 0
        self.spans: list[Span] = []
        self.worst: list[Slow] = []
        self.events: deque[tuple[float, str]] = deque(maxlen=_MAX_EVENTS)
        self._span_ticks = 1
        self._found: set[tuple[str, str]] = set()
        self._tick = tick

    def continues(self, run: stored.Run, time: float, tick: stored.Tick) -> bool:
        """A new control process keeps its daemon's slots. A new daemon's begin after this one's last tick.

        Ticks that follow without a gap belong together even if the clock was set in between.
        """
        slots = tick.slot - self._tick.slot
        same_start = abs(time - self.last - slots * self.period) < self._tick.slot * self.period / 2
        same_job = (run.command, run.port, run.arms) == (self.run.command, self.run.port, self.run.arms)
        return slots > 0 and same_job and (same_start or (run == self.run and not tick.after_gap))

    def add(self, run: stored.Run, time: float, tick: stored.Tick) -> None:
        skipped = self._add_gaps(run, time, tick)
        seconds = (1 + skipped) * self.period
        stages = Stages(*(each / 1e3 for each in astuple(tick.stages_ms)))
        if self._count(tick.mode, stages, tick.overrun_ms > 0, skipped, seconds):
            self._rank(Slow(1 + skipped, time, tick, "gap"), late=True)
        if tick.mode == Mode.DISCONNECTED:
            began = self._tick.mode != tick.mode or self._tick is tick
            self.gaps[NO_ARM].add(self.period, began)
        else:
            self.wake_bins[bisect.bisect_left(BINS_MS, tick.stages_ms.wake)] += 1
            self.whole_bins[bisect.bisect_left(BINS_MS, stages.total * 1e3)] += 1
            stage = stage_at_fault(stages, Grid(0, self.period))
            self._rank(Slow(stages.total / self.period, time, tick, stage), late=tick.overrun_ms > 0)
            self._add_health(tick)
        self._add_findings(time, tick, seconds)
        for frame in tick.frames:
            ages = (self.oldest_frames.get(frame.camera), frame.age_ms and frame.age_ms / 1e3)
            self.oldest_frames[frame.camera] = max((age for age in ages if age is not None), default=None)
        self.realtime &= run.realtime
        self.locked_memory &= run.locked_memory
        self.run, self.last, self._tick = run, time, tick

    def _add_gaps(self, run: stored.Run, time: float, tick: stored.Tick) -> int:
        """Gives each slot before `tick` its cause, and returns how many of them control skipped."""
        last, replaced = self._tick, run != self.run
        skipped = max(tick.slot - last.slot - 1 - tick.dropped, 0)
        late = (last.overrun_ms + tick.overrun_ms) / 1e3 / self.period
        # Each file brings its own run record, and only between two files can one be missing.
        stalled = late and (run is self.run or skipped <= late + _ROUNDING_SLOTS)
        if replaced:
            self.events.append((time, "a new control process"))
        if tick.dropped:
            # After a failed write, the count includes ticks that did reach the disk.
            dropped = tick.dropped if last is tick else min(tick.dropped, tick.slot - last.slot - 1)
            self.gaps[DROPPED].add(dropped * self.period)
        if not skipped:
            return 0
        if last.mode == Mode.DISCONNECTED:
            self.gaps[NO_ARM].add(skipped * self.period, began=False)
        elif replaced or tick.dropped or stalled:
            # The log counts all that it drops, so any slots beyond those had no tick.
            self.gaps[REPLACED if replaced else STALLED].add(skipped * self.period)
        else:
            # One control process skips no slot without a late tick.
            self.gaps[MISSING].add(skipped * self.period)
            return 0
        return skipped

    def _rank(self, slow: Slow, late: bool) -> None:
        if late:
            self.blame[slow.stage] += 1
        (heapq.heappush if len(self.worst) < _WORST_TICKS else heapq.heappushpop)(self.worst, slow)
        if len(self.spans) == _MAX_SPANS and self.spans[-1].ticks >= self._span_ticks:
            self.spans = [a.absorb(b) for a, b in zip_longest(self.spans[::2], self.spans[1::2])]
            self._span_ticks *= 2
        span = Span(slow, slow.time, 1, late, Counter([slow.tick.mode]))
        if self.spans and self.spans[-1].ticks < self._span_ticks:
            self.spans[-1].absorb(span)
        else:
            self.spans.append(span)

    def _add_health(self, tick: stored.Tick) -> None:
        self._count_supply([joint.reading.decivolts for joint in tick.joints if joint.reading])
        self.limited_ticks += is_limited(tick.mode, (joint.limited for joint in tick.joints))
        for name, joint in zip(self.joints, tick.joints, strict=False):
            self.bus_errors[name] += joint.lost + joint.corrupt
        if tick.policy:
            self.policy_ticks += 1
            self.policy_misses += tick.policy.missed
            if tick.policy.call_ms is not None:
                self.policy.add(tick.policy.call_ms / 1e3)

    def _add_findings(self, time: float, tick: stored.Tick, seconds: float) -> None:
        findings = (*tick.input_findings, *tick.findings, *filter(None, [tick.fault]))
        found = {(each.condition, _concerned(each)): each.detail for each in findings}
        before = {condition for condition, _ in self._found}
        for (condition, names), text in found.items():
            detail = ": ".join(filter(None, (names, text[:_MAX_DETAIL_LENGTH])))
            details = self.findings[condition].details
            if detail and detail not in details:
                details.append(detail)
            if (condition, names) not in self._found:
                self.events.append((time, ": ".join(filter(None, (condition, detail)))))
        for condition in {condition for condition, _ in found}:
            self.findings[condition].add(
                seconds if condition in before else self.period, condition not in before
            )
        self._found = set(found)


def _concerned(finding: stored.Finding) -> str:
    names = [qualified(finding.arm, name) for joint, name in enumerate(JOINTS) if joint in finding.joints]
    return ", ".join(names) or (finding.arm and f"{finding.arm} arm")
