"""Reads tick logs as far as they are whole, one chunk in memory at a time, and replays them."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from mcap import records
from mcap.stream_reader import StreamReader, breakup_chunk

from so101d.core.conditions import Finding
from so101d.core.coordinator import joined, step
from so101d.core.errors import InputError
from so101d.core.readings import Readings
from so101d.core.rules import Rules
from so101d.core.state import Command, Inputs, State
from so101d.files.progress import progress_bar
from so101d.ticklog import records as stored
from so101d.ticklog.records import by_name

_MAX_RECORD_BYTES = 16 * 1024 * 1024
_DECODERS = {topic: msgspec.json.Decoder(kind) for kind, topic in stored.TOPICS.items()}


class Log:
    """A file, or a folder of them. Reading fills `notes` with what could not be read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.notes: list[str] = []
        try:
            found = [path]
            if path.is_dir():
                found = [each for each in path.iterdir() if each.suffix.lower() == ".mcap"]
            self.files = sorted(filter(Path.is_file, found))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        if not self.files:
            raise InputError(f"There is no .mcap file at {path}. `so101d serve` logs its tick log's folder.")

    def __iter__(self) -> Iterator[tuple[float, stored.Record]]:
        """Each record, with its time in seconds since 1970."""
        with progress_bar("Reading", sum(map(_size, self.files))) as advance:
            for file in self.files:
                yield from self._read(file, advance)

    def _read(self, file: Path, advance: Callable[[int], None]) -> Iterator[tuple[float, stored.Record]]:
        ours, topics = False, {}
        try:
            for record in _unpacked(file, advance):
                if isinstance(record, records.Metadata) and record.name == stored.MARK:
                    _check_version(file, int(record.metadata["version"]))
                    ours = True
                elif isinstance(record, records.Channel):
                    topics[record.id] = record.topic
                elif isinstance(record, records.Message):
                    if not ours:
                        break
                    if decoder := _DECODERS.get(topics[record.channel_id]):
                        yield record.log_time / 1e9, decoder.decode(record.data)
        except InputError:
            raise
        except OSError as error:
            self.notes.append(f"Cannot read {file.name}: {error.strerror}.")
            return
        except Exception:
            # Damage raises whatever `struct`, a decompressor or the decoder does.
            if ours:
                self.notes.append(
                    f"{file.name} is still open, was cut short or is damaged. It was read up to there."
                )
        if not ours:
            self.notes.append(f"{file.name} is not a tick log of so101d.")


def _size(file: Path) -> int:
    """A running daemon may have rotated it away."""
    with suppress(OSError):
        return file.stat().st_size
    return 0


def _unpacked(file: Path, advance: Callable[[int], None]) -> Iterator[records.McapRecord]:
    with file.open("rb") as stream:
        for record in StreamReader(stream, emit_chunks=True, record_size_limit=_MAX_RECORD_BYTES).records:
            if not isinstance(record, records.Chunk):
                yield record
            elif record.uncompressed_size > _MAX_RECORD_BYTES:
                raise ValueError("an oversized chunk")
            else:
                yield from breakup_chunk(record, validate_crc=True)
                advance(len(record.data))


def _check_version(file: Path, version: int) -> None:
    if version > stored.VERSION:
        raise InputError(
            f"{file} is a tick log of version {version}, and this release reads up to {stored.VERSION}. "
            "Upgrade so101d."
        )


class ReplayCheck:
    """Feeds a log's inputs to `step`, and compares what it would write with what was written."""

    def __init__(self) -> None:
        self.same = self.different = self.skipped = 0
        self.first_different: int | None = None
        self._rules: tuple[Rules, ...] = ()
        self._states: tuple[State, ...] = ()

    def add(self, record: stored.Record) -> None:
        try:
            match record:
                case stored.Run():
                    self._rules, self._states = by_name(record.arms, tuple[Rules, ...]), ()
                case stored.State():
                    self._states = (*self._states, by_name(record, State))[-len(self._rules) :]
                case stored.Tick():
                    self._step(record)
        except (ValueError, LookupError, ArithmeticError) as error:
            raise InputError(f"This release cannot replay the log ({error}). Leave out --replay.") from None

    def _step(self, tick: stored.Tick) -> None:
        if tick.after_gap or not self._rules or len(self._states) != len(self._rules):
            self.skipped += 1
            return
        self._states, output = step(self._rules, self._states, _inputs(tick))
        written = [(output.goals.get(joint), output.torque.get(joint)) for joint in range(len(tick.joints))]
        mode = joined(self._states).mode
        if mode == tick.mode and written == [(each.goal, each.torque) for each in tick.joints]:
            self.same += 1
        else:
            self.first_different = self.first_different if self.different else tick.slot
            self.different += 1


def _inputs(tick: stored.Tick) -> Inputs:
    target = tuple(joint.target for joint in tick.joints if joint.target is not None) or None
    return Inputs(
        connected=tick.connected,
        readings=by_name([joint.reading for joint in tick.joints], Readings),
        target=(math.nan,) * len(tick.joints) if tick.bad_target else target,
        commands=by_name(tick.commands, tuple[Command, ...]),
        findings=by_name(tick.input_findings, tuple[Finding, ...]),
        volt_limits=tuple((joint.min_decivolts, joint.max_decivolts) for joint in tick.joints),
    )
