"""What a tick log adds up to, in memory that does not grow with its length."""

import bisect
import heapq
from collections import Counter, deque
from dataclasses import dataclass, field
from itertools import zip_longest

from so101d.core.joints import JOINTS
from so101d.core.messages import Stages
from so101d.core.schedule import Grid
from so101d.core.state import Mode
from so101d.monitoring.figures import STAGES, Durations, stage_at_fault
from so101d.ticklog import records as stored

# The upper ends of the histograms' bins. One more holds the rest.
BINS_MS = (0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200)
_MAX_SPANS = 240
_WORST_TICKS = 15
_MAX_EVENTS = 30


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
    ticks: int = 0
    overruns: int = 0
    modes: Counter[str] = field(default_factory=Counter)

    def absorb(self, other: "Span | None") -> "Span":
        if other:
            self.worst = max(self.worst, other.worst)
            self.ticks += other.ticks
            self.overruns += other.overruns
            self.modes.update(other.modes)
        return self


class Digest:
    """As in the daemon's own summary, ticks without an arm are left out of the timing."""

    def __init__(self) -> None:
        self.run: stored.Run | None = None
        self.stages = {stage: Durations() for stage in STAGES}
        self.whole, self.policy = Durations(), Durations()
        self.wake_bins, self.whole_bins = [0] * (len(BINS_MS) + 1), [0] * (len(BINS_MS) + 1)
        self.blame: Counter[str] = Counter()
        self.bus_errors: Counter[str] = Counter()
        self.absent = self.dropped = self.policy_misses = self.policy_ticks = self.stale_readings = 0
        self.ticks_without_priority = self.wakes_late_with_priority = self.ticks_without_locking = 0
        self.oldest_frame = (0.0, "")
        self.first = self.last = 0.0
        self.spans: list[Span] = []
        self.worst: list[Slow] = []
        self.events: deque[tuple[float, str]] = deque(maxlen=_MAX_EVENTS)
        self._span_ticks = 1
        self._findings: set[tuple[str, tuple[int, ...]]] = set()

    @property
    def ticks(self) -> int:
        return self.whole.count

    @property
    def overruns(self) -> int:
        return self.blame.total()

    def add(self, time: float, record: stored.Record) -> None:
        if isinstance(record, stored.Run):
            if self.run and record != self.run:
                self.events.append((time, "a new control process"))
            self.run = record
        elif isinstance(record, stored.Tick) and self.run:
            self.first, self.last = self.first or time, time
            self.dropped += record.dropped
            self._note_findings(time, record)
            if record.mode == Mode.DISCONNECTED:
                self.absent += 1
            else:
                self._add_timing(time, record, self.run)
                self._add_health(record)

    def _add_timing(self, time: float, tick: stored.Tick, run: stored.Run) -> None:
        seconds = {stage: getattr(tick.stages_ms, stage) / 1e3 for stage in STAGES}
        whole, grid = sum(seconds.values()), Grid(0, 1 / run.rules.rate_hz)
        for stage, durations in self.stages.items():
            durations.add(seconds[stage])
        self.whole.add(whole)
        self.wake_bins[bisect.bisect_left(BINS_MS, tick.stages_ms.wake)] += 1
        self.whole_bins[bisect.bisect_left(BINS_MS, whole * 1e3)] += 1
        self.ticks_without_priority += not run.realtime
        self.ticks_without_locking += not run.locked_memory

        slow = Slow(whole / grid.period, time, tick, stage_at_fault(Stages(**seconds), grid))
        if tick.overrun_ms:
            self.blame[slow.stage] += 1
            self.wakes_late_with_priority += slow.stage == "wake" and run.realtime
        (heapq.heappush if len(self.worst) < _WORST_TICKS else heapq.heappushpop)(self.worst, slow)
        self._add_to_timeline(slow)

    def _add_to_timeline(self, slow: Slow) -> None:
        if len(self.spans) == _MAX_SPANS and self.spans[-1].ticks >= self._span_ticks:
            self.spans = [a.absorb(b) for a, b in zip_longest(self.spans[::2], self.spans[1::2])]
            self._span_ticks *= 2
        if not self.spans or self.spans[-1].ticks >= self._span_ticks:
            self.spans.append(Span(slow, slow.time))
        span = self.spans[-1]
        span.worst = max(span.worst, slow)
        span.ticks += 1
        span.overruns += slow.tick.overrun_ms > 0
        span.modes[slow.tick.mode] += 1

    def _add_health(self, tick: stored.Tick) -> None:
        for name, joint in zip(JOINTS, tick.joints, strict=True):
            self.stale_readings += joint.reading is None
            if joint.lost or joint.corrupt:
                self.bus_errors[name] += joint.lost + joint.corrupt
        if tick.policy:
            self.policy_ticks += 1
            self.policy_misses += tick.policy.missed
            if tick.policy.call_ms is not None:
                self.policy.add(tick.policy.call_ms / 1e3)
        self.oldest_frame = max(
            [self.oldest_frame, *((each.age_ms or 0, each.camera) for each in tick.frames)]
        )

    def _note_findings(self, time: float, tick: stored.Tick) -> None:
        for each in tick.findings:
            if (each.condition, each.joints) not in self._findings:
                joints = ", ".join(name for joint, name in enumerate(JOINTS) if joint in each.joints)
                parts = (each.condition.replace("_", " "), joints, each.detail)
                self.events.append((time, ": ".join(filter(None, parts))))
        self._findings = {(each.condition, each.joints) for each in tick.findings}
