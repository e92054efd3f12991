"""`so101d report`: the runs in a log as one HTML page that needs no other file, and as a few lines."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import jinja2

from so101d.core.errors import InputError
from so101d.ticklog import records as stored
from so101d.ticklog.advice import advise
from so101d.ticklog.digest import BINS_MS, DROPPED, MISSING, Digest
from so101d.ticklog.reader import Log, Replay
from so101d.ticklog.writer import INCIDENTS


class Report:
    def __init__(self, path: Path, replay: bool) -> None:
        self.log = Log(path)
        self.replay = Replay() if replay else None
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
    title = f"so101d {run.command} on {run.port} at {run.rules.rate_hz:g} Hz, "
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


def _ms(seconds: float) -> str:
    return f"{seconds * 1e3:.2f}"


def _when(seconds: float, layout: str = "%Y-%m-%d %H:%M:%S %Z") -> str:
    return datetime.fromtimestamp(seconds, UTC).astimezone().strftime(layout)
