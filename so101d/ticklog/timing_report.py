"""`so101d report`: a digest as one HTML page that needs no other file, and as a few lines."""

import math
from datetime import UTC, datetime
from pathlib import Path

import jinja2

from so101d.core.errors import InputError
from so101d.ticklog.advice import advise
from so101d.ticklog.digest import BINS_MS, Digest
from so101d.ticklog.reader import Log, Replay
from so101d.ticklog.writer import INCIDENTS

_MAX_LISTED = 30


class Report:
    def __init__(self, path: Path, replay: bool) -> None:
        self.log, self.digest = Log(path), Digest()
        self.replay = Replay() if replay else None
        for time, record in self.log:
            self.digest.add(time, record)
            if self.replay:
                self.replay.add(record)
        if not self.digest.ticks:
            cause = "The arm never answered." if self.digest.absent else " ".join(self.log.notes[:3])
            raise InputError(f"{path} holds no tick to report on. {cause}")

    def lines(self) -> list[str]:
        digest = self.digest
        blame = ", ".join(f"{stage} {count}" for stage, count in digest.blame.most_common())
        wake = digest.stages["wake"]
        return [
            f"{digest.ticks} ticks, {digest.overruns} overruns" + (f" ({blame})" if blame else ""),
            f"Lateness: p50 {_ms(wake.quantile(0.5))} ms, p99 {_ms(wake.quantile(0.99))} ms, "
            f"worst {_ms(wake.worst)} ms",
            *filter(None, [self._replayed()]),
            *advise(digest),
        ]

    def page(self) -> bytes:
        pages = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        pages.filters |= {"ms": _ms, "when": _when, "log": math.log1p}
        text = pages.get_template("report.html").render(
            name=str(self.log.path),
            notes=self.log.notes[:_MAX_LISTED],
            incidents=sorted(each.name for each in (self.log.path / INCIDENTS).glob("*.mcap")),
            digest=self.digest,
            advice=advise(self.digest),
            replayed=self._replayed(),
            bins=BINS_MS,
        )
        return text.encode(errors="replace")

    def _replayed(self) -> str:
        if self.replay is None:
            return ""
        first = f", the first in slot {self.replay.first_different}" if self.replay.different else ""
        return (
            f"Replay: {self.replay.same} ticks give the same goals, {self.replay.different} differ{first}; "
            f"{self.replay.skipped} follow a start or a gap, and cannot be replayed."
        )


def _ms(seconds: float) -> str:
    return f"{seconds * 1e3:.2f}"


def _when(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")
