"""The tick log's files: a rotating series, and apart from it the seconds around each incident."""

import math
import os
import re
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from mcap.writer import Writer

from so101d.core.coordinator import States, step
from so101d.core.messages import Tick
from so101d.core.rules import Rules
from so101d.core.state import Mode
from so101d.monitoring.figures import STAGES
from so101d.ticklog import records as stored
from so101d.ticklog.records import by_name

INCIDENTS = "incidents"
_BEFORE_SECONDS, _AFTER_SECONDS = 10.0, 5.0
_BURST_OVERRUNS, _BURST_SECONDS = 3, 2.0
_FILES_PER_SERIES = 8
# A file passes its limit by its last chunk and its index.
_HEADROOM = 2
_BLOCK_BYTES = 4096


class QueuedTick(NamedTuple):
    """`dropped` counts the ticks just before this one that the log had no room for."""

    run: stored.Run
    tick: Tick
    dropped: int = 0


class _Line(NamedTuple):
    """`before` is empty after a gap."""

    entry: QueuedTick
    record: stored.Tick
    before: States


class _File:
    def __init__(self, path: Path, version: int) -> None:
        self._path, self._stream = path, path.open("xb")
        self._writer = Writer(self._stream, chunk_size=128 * 1024)
        self._writer.start()
        self._writer.add_metadata(stored.MARK, {"version": str(version)})
        schema = self._writer.register_schema("so101d.Tick", "jsonschema", stored.tick_schema())
        self._channels = {
            kind: self._writer.register_channel(topic, "json", schema if kind is stored.Tick else 0)
            for kind, topic in stored.TOPICS.items()
        }
        self._clock_offset = time.time() - time.monotonic()
        self._run: stored.Run | None = None
        self._flushed = False

    @property
    def size(self) -> int:
        return self._stream.tell()

    def add(self, line: _Line) -> None:
        run, tick, _ = line.entry
        records: list[stored.Record] = []
        if run != self._run:
            self._run = run
            records += [run, *by_name(line.before, tuple[stored.State, ...])]
        records += [line.record, *by_name(() if line.before else tick.states, tuple[stored.State, ...])]
        moment = max(round((tick.time + self._clock_offset) * 1e9), 0)
        for record in records:
            self._writer.add_message(
                self._channels[type(record)], moment, msgspec.json.encode(record), moment
            )

    def flush(self) -> None:
        self._writer.flush()  # type: ignore[no-untyped-call]
        self._flushed = True

    def finish(self) -> None:
        self._writer.finish()  # type: ignore[no-untyped-call]
        self.flush()
        os.fsync(self._stream.fileno())
        self._stream.close()

    def abandon(self) -> None:
        with suppress(OSError):
            self._stream.close()
        # Or else a full disk would collect an empty file at each try.
        if not self._flushed:
            with suppress(OSError):
                self._path.unlink()


class _Series:
    """Files of one name, within `budget` bytes in all. They are numbered, since a Pi's clock can go back."""

    def __init__(self, folder: Path, name: str, budget: int) -> None:
        self._folder, self._name, self._budget = folder, name, budget
        self._limit = budget // _FILES_PER_SERIES
        self.file: _File | None = None

    def add(self, line: _Line) -> None:
        if self.file and self.file.size >= self._limit:
            self.finish()
        self.file = self.file or _File(self._make_room(), line.entry.run.version)
        self.file.add(line)

    def finish(self) -> None:
        if self.file:
            self.file.finish()
            self.file = None

    def _make_room(self) -> Path:
        """Removes the oldest of our own files, and gives the next one's path."""
        self._folder.mkdir(parents=True, exist_ok=True)
        ours = re.compile(rf"{self._name}-(\d+)-\d{{8}}T\d{{6}}Z\.mcap")
        matches = (ours.fullmatch(path.name) for path in self._folder.iterdir())
        newest_first = sorted(
            ((int(each[1]), self._folder / each[0]) for each in matches if each), reverse=True
        )
        used = _HEADROOM * self._limit
        for _, path in newest_first:
            used += max(path.stat().st_size, _BLOCK_BYTES)
            if used > self._budget:
                path.unlink()
        number = newest_first[0][0] + 1 if newest_first else 1
        began = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        return self._folder / f"{self._name}-{number:08}-{began}.mcap"


class LogWriter:
    """It waits for the disk, and raises OSError. After `abandon` it can go on, in new files."""

    def __init__(self, folder: Path, max_bytes: int, rules: Sequence[Rules], cameras: Sequence[str]) -> None:
        self._rules, self._cameras = rules, cameras
        self._ticks = _Series(folder, "ticks", max_bytes * 3 // 4)
        # Each kind has its own share, so that a day of overruns cannot push a fault out.
        self._faults = _Series(folder / INCIDENTS, "fault", max_bytes // 8)
        self._bursts = _Series(folder / INCIDENTS, "overruns", max_bytes // 8)
        self._all = (self._ticks, self._faults, self._bursts)
        self._kept_until = dict.fromkeys((self._faults, self._bursts), 0.0)
        self._recent: deque[_Line] = deque(maxlen=rules[0].ticks(_BEFORE_SECONDS))
        self._overruns: deque[float] = deque(maxlen=_BURST_OVERRUNS)
        self._unflushed = self._lost = 0

    def add(self, entry: QueuedTick) -> None:
        tick, last = entry.tick, self._recent[-1].entry if self._recent else None
        dropped, self._lost = entry.dropped + self._lost, 0
        before = last.tick.states if last and not dropped and self._follows(last, entry) else ()
        self._unflushed += 1 + dropped
        line = _Line(entry, _tick_record(tick, self._cameras, dropped, not before), before)
        self._recent.append(line)
        self._ticks.add(line)
        for series, began in ((self._faults, _stopped(last, entry)), (self._bursts, self._ends_burst(tick))):
            if began:
                self._kept_until[series] = tick.time + _AFTER_SECONDS
            if tick.time > self._kept_until[series]:
                series.finish()
            else:
                for each in [line] if series.file else self._recent:
                    series.add(each)

    def flush(self) -> None:
        for series in self._all:
            if series.file:
                series.file.flush()
        self._unflushed = 0

    def finish(self) -> None:
        for series in self._all:
            series.finish()

    def abandon(self) -> None:
        """All that came since the last flush counts as dropped."""
        self._lost, self._unflushed = self._lost + self._unflushed, 0
        # An incident that cannot even be opened is given up, or it would fail the ticks after it too.
        self._kept_until |= {series: 0.0 for series in self._kept_until if not series.file}
        for series in self._all:
            if series.file:
                series.file.abandon()
                series.file = None

    def _follows(self, last: QueuedTick, entry: QueuedTick) -> bool:
        if entry.run != last.run:
            return False
        # Slots go missing both when control skips them and when its ticks are lost on their way here.
        tick = entry.tick
        adjacent = tick.slot == last.tick.slot + 1
        return adjacent or step(self._rules, last.tick.states, tick.inputs) == (tick.states, tick.output)

    def _ends_burst(self, tick: Tick) -> bool:
        if not tick.overrun or tick.state.mode == Mode.DISCONNECTED:
            return False
        self._overruns.append(tick.time)
        return len(self._overruns) == _BURST_OVERRUNS and tick.time - self._overruns[0] <= _BURST_SECONDS


def _stopped(last: QueuedTick | None, entry: QueuedTick) -> bool:
    """By a fault, by anything else that was not a command, or by the loss of the control process."""
    if last is None:
        return False
    causes = (
        cause
        for before, after in zip(last.tick.states, entry.tick.states, strict=True)
        for cause in ((before.fault, after.fault), (before.stopped_by, after.stopped_by))
    )
    return entry.run != last.run or any(
        new and not (old and old.condition == new.condition) for old, new in causes
    )


def _tick_record(tick: Tick, cameras: Sequence[str], dropped: int, after_gap: bool) -> stored.Tick:
    inputs, output = tick.inputs, tick.output
    usable = (
        inputs.target
        and len(inputs.target) == len(inputs.readings)
        and all(map(math.isfinite, inputs.target))
    )
    target = inputs.target if usable else None
    joints = tuple(
        stored.Joint(
            *inputs.volt_limits[joint],
            reading=by_name(reading, stored.Reading) if reading else None,
            target=target[joint] if target else None,
            goal=output.goals.get(joint),
            torque=output.torque.get(joint),
            limited=output.limited[joint],
            lost=tick.lost[joint] if tick.lost else 0,
            corrupt=tick.corrupt[joint] if tick.corrupt else 0,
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
            stored.Frame(name, _ms(tick.age_of(at))) for name, at in zip(cameras, tick.frames, strict=True)
        ),
        policy=stored.PolicyUse(tick.policy.missed, _ms(tick.policy.seconds)) if tick.policy else None,
        dropped=dropped,
        after_gap=after_gap,
    )


def _ms(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds * 1e3, 3)
