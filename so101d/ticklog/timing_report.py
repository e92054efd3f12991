"""`so101d report`: the runs in a log as one HTML page that needs no other file, and as a few lines."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import jinja2

from so101d.core.errors import InputError
from so101d.core.text import counted
from so101d.ipc.realtime import GRANT_COMMAND
from so101d.ticklog import records as stored
from so101d.ticklog.digest import BINS_MS, DROPPED, MISSING, REPLACED, Digest
from so101d.ticklog.reader import Log, ReplayCheck
from so101d.ticklog.writer import INCIDENTS

# Less than this share of ticks is not worth acting on.
_RARE = 0.01
_OLD_FRAME_SECONDS = 0.5


class TimingReport:
    def __init__(self, path: Path, replay: bool) -> None:
        self.log = Log(path)
        self.replay = ReplayCheck() if replay else None
        self.runs: list[Digest] = []
        run = None
        for time, record in self.log:
            if self.replay:
                self.replay.add(record)
            if isinstance(record, stored.Run):
                run = record
            elif isinstance(record, stored.Tick) and run:
                if not (self.runs and self.runs[-1].continues(run, time, record)):
                    self.runs.append(Digest(run, time, record))
                self.runs[-1].add(run, time, record)
        self.overruns = sum(each.overruns for each in self.runs)
        if not any(each.ticks for each in self.runs):
            cause = "The arm never answered." if self.runs else " ".join(self.log.notes[:3])
            raise InputError(f"{path} holds no tick to report on. {cause}")

    def lines(self) -> list[str]:
        lines = []
        for number, digest in enumerate(self.runs, 1):
            lines.append(f"Run {number}: {_title(digest)}")
            lines += [f"  {line}" for line in (*_figures(digest), *advise(digest))]
        lines += filter(None, [self._replayed(), self._verdict()])
        # A finding can hold a policy's own text, which must not control the terminal.
        return ["".join(each if each.isprintable() else " " for each in line) for line in lines]

    def page(self) -> bytes:
        pages = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        pages.filters |= {"ms": _ms, "when": _when, "log": math.log1p, "heading": _title, "advice": advise}
        pages.filters["counted"] = counted
        text = pages.get_template("report.html").render(
            log=self.log,
            incidents=sorted(each.name for each in (self.log.path / INCIDENTS).glob("*.mcap")),
            runs=self.runs,
            verdict=self._verdict(),
            replayed=self._replayed(),
            bins=BINS_MS,
        )
        return text.encode(errors="replace")

    def _verdict(self) -> str:
        if self.overruns:
            skipped = sum(each.skipped_slots for each in self.runs)
            return f"Deadlines were missed. Overruns: {self.overruns}; skipped slots: {skipped}"
        if any(DROPPED in each.gaps or MISSING in each.gaps or not each.has_start for each in self.runs):
            return "The logged ticks met their deadlines, but some ticks are not in the log"
        return "Every tick met its deadline"

    def _replayed(self) -> str:
        if self.replay is None:
            return ""
        first = f", the first in slot {self.replay.first_different}" if self.replay.different else ""
        return (
            f"Replay: {self.replay.same} ticks give the same goals, {self.replay.different} differ{first}; "
            f"{self.replay.skipped} follow a start or a gap, and cannot be replayed."
        )


def _title(digest: Digest) -> str:
    run = digest.run
    arms = "with two arms " if run.right_rules else ""
    title = f"so101d {run.command} {arms}on {run.port} at {run.rules.rate_hz:g} Hz, "
    title += f"from {_when(digest.start)} to {_when(digest.last)}"
    if digest.has_start:
        return title
    return f"{title}. Its ticks before {_when(digest.first)} were rotated away, or are in other files"


def _figures(digest: Digest) -> Iterator[str]:
    if digest.ticks:
        blame = ", ".join(f"{stage} {count}" for stage, count in digest.blame.most_common())
        wake = digest.stages["wake"]
        yield f"{digest.ticks} ticks, {digest.overruns} overruns" + (f" ({blame})" if blame else "")
        yield f"Achieved rate: {digest.rate_hz:.2f} Hz; skipped slots: {digest.skipped_slots}"
        yield "Lateness: p50 {} ms, p99 {} ms, worst {} ms".format(
            *(_ms(wake.quantile(at)) for at in (0.5, 0.99, 1))
        )
        yield (
            f"Policy misses: {digest.policy_misses}; stale readings: {digest.stale_readings}; "
            f"limited ticks: {digest.limited_ticks}; lowest supply: {digest.lowest_volts:.1f} V"
        )
    for label, tallies in (("Gap", digest.gaps), ("Finding", digest.findings)):
        for name, each in tallies.items():
            details = f" ({'; '.join(each.details)})" if each.details else ""
            times = "once" if each.count == 1 else f"{each.count} times"
            yield f"{label}: {name}, {times}, {each.seconds:.2f} s{details}"


def advise(digest: Digest) -> Iterator[str]:
    """Each piece comes with the figure that it follows from."""
    blame = digest.blame
    if replaced := digest.gaps.get(REPLACED):
        yield (
            f"Control processes that hung or ended, and were replaced: {replaced.count}. The servos kept "
            "their last goal meanwhile. The daemon's log gives the cause."
        )
    if (late := blame["wake"]) and digest.realtime:
        yield (
            f"Overruns from waking late despite real-time priority: {late}. Something below the scheduler "
            "took the processor. Look for a virtual machine's host, swapping, or on a Raspberry Pi "
            "throttling (`vcgencmd get_throttled`)."
        )
    elif late:
        yield (
            f"Overruns from waking late, without real-time priority: {late}. Other programs had the "
            "processor. Grant the priority, or move heavy work to another machine."
        )
    if late := blame["read"] + blame["write"]:
        yield (
            f"Overruns on the serial port (read or write): {late}. Its driver blocked, or the control "
            "process was interrupted there. Give the arm a USB port that it shares with no camera or hub."
        )
    if late := blame["step"] + blame["policy"]:
        yield (
            f"Overruns in `step` or `policy`: {late}. Neither can take that long by itself, so the control "
            "process was interrupted there. Lighten the machine's load, and check that it does not swap."
        )
    if not digest.realtime:
        yield f"No real-time priority. To get it, run this and log in again: {GRANT_COMMAND}"
    if not digest.locked_memory:
        yield "Memory was not locked, so a tick can wait for the disk. `so101d doctor` gives the remedy."
    if digest.policy_misses > _RARE * digest.policy_ticks:
        took = digest.policy.quantile(0.99) * 1e3
        yield (
            f"The policy had no target for {digest.policy_misses} of its {digest.policy_ticks} ticks"
            + (f", and its calls took up to {took:.0f} ms (p99)" if digest.policy.count else "")
            + ". If it declined or failed, the findings or the daemon's log say why. Otherwise return "
            "longer chunks, or run it on a faster machine with a `ws://` policy."
        )
    if digest.bus_errors.total() > _RARE * digest.ticks:
        name, count = digest.bus_errors.most_common(1)[0]
        yield (
            f"Replies lost or corrupt: {digest.bus_errors.total()}, the most ({count}) from {name}. "
            "Check the cables up to that servo, and the power supply."
        )
    for camera, age in digest.oldest_frames.items():
        if age is None:
            yield f"The camera {camera} gave no frame at all. If this run used it, check its cable."
        elif age > _OLD_FRAME_SECONDS:
            yield f"The camera {camera} gave no frame for {age:.1f} s. Check its cable and USB port."
    if dropped := digest.gaps.get(DROPPED):
        yield (
            "Ticks missing from this log because the disk was slow or full: "
            f"{dropped.seconds / digest.period:.0f}. Point `tick_log.folder` at a better one."
        )


def _ms(seconds: float) -> str:
    return f"{seconds * 1e3:.2f}"


def _when(seconds: float, layout: str = "%Y-%m-%d %H:%M:%S %Z") -> str:
    return datetime.fromtimestamp(seconds, UTC).astimezone().strftime(layout)
