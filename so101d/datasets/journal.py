"""An episode as it is being recorded: one append-only file, of which every whole record is usable.

The file is `so101d journal N\\n` and then records: a length, a CRC-32 and that many bytes of MessagePack.
"""

import mmap
import os
import re
import struct
import time
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, BinaryIO, Literal

import msgspec
from msgspec import Meta

from so101d.core.addresses import without_secrets
from so101d.core.calibration import Calibration
from so101d.core.errors import InputError
from so101d.core.joints import Units
from so101d.core.messages import Decision
from so101d.core.rig import ONE_ARM, TWO_ARMS, Rig, RigCalibration
from so101d.core.text import printable
from so101d.files.disk import sync_folder

# Version 2 adds pairs. An episode of one arm is still written as version 1, which every release reads.
VERSION = 2
WORK_FOLDER = ".so101d"
_MAGIC = b"so101d journal "
_PREFIX = struct.Struct("<II")
# How the MessagePack of every record begins.
_RECORD_START = re.compile(rb"[\x80-\x8f]\xa4type")

Codec = Literal["h264", "av1"]
TrialOutcome = Literal["success", "failure"]
# It becomes a folder's name.
_CameraName = Annotated[str, Meta(pattern=r"^[^/\x00]{1,200}$")]
_Side = Annotated[int, Meta(ge=1, le=16_384)]


class Setup(msgspec.Struct, frozen=True, tag=True):
    """The first record. `cameras` maps names to (width, height), in the order of each row's lists.

    In a pair, the first two calibrations are the left arm's.
    """

    task: str
    fps: Annotated[int, Meta(ge=1, le=10_000)]
    units: Units
    cameras: Annotated[dict[_CameraName, tuple[_Side, _Side]], Meta(max_length=100)]
    codec: Codec = "h264"
    calibration: Calibration | None = None
    leader_calibration: Calibration | None = None
    policy: str | None = None
    seed: int | None = None
    started: str = ""
    right_calibration: Calibration | None = None
    right_leader_calibration: Calibration | None = None
    policy_date: str | None = None

    @property
    def rig(self) -> Rig:
        return TWO_ARMS if self.right_calibration else ONE_ARM

    @property
    def followers(self) -> RigCalibration:
        return RigCalibration(tuple(filter(None, (self.calibration, self.right_calibration))))

    @property
    def leaders(self) -> RigCalibration:
        return RigCalibration(tuple(filter(None, (self.leader_calibration, self.right_leader_calibration))))


class Row(msgspec.Struct, frozen=True, kw_only=True):
    """One slot, in the dataset's units. All but `state` and `action` goes to the sidecar."""

    state: tuple[float, ...]
    action: tuple[float, ...]
    time_s: float
    driver: str
    requested: tuple[float, ...] | None = None
    repeated: bool = False
    after_pause: bool = False
    clamps: tuple[str, ...] = ()
    stale: tuple[str, ...] = ()
    frame_age_s: tuple[float | None, ...] = ()
    frame_repeated: tuple[bool, ...] = ()
    frame_lost: tuple[bool, ...] = ()
    probability: float | None = None
    source: str | None = None
    decisions: tuple[Decision, ...] = ()
    seed: int | None = None
    policy_lost: bool = False


class Slot(msgspec.Struct, frozen=True, tag=True):
    """A row and one JPEG per camera. None stands for that camera's previous picture."""

    row: Row
    pictures: tuple[bytes | None, ...] = ()


class End(msgspec.Struct, frozen=True, tag=True):
    """Follows the last row of an episode that was not cut short."""


class Mark(msgspec.Struct, frozen=True, tag=True):
    """The operator's judgement, before or after the end. The last one counts."""

    outcome: TrialOutcome


Record = Setup | Slot | End | Mark
_decoder = msgspec.msgpack.Decoder(Record)


def journals(root: Path) -> list[Path]:
    """Oldest first."""
    return sorted((root / WORK_FOLDER).glob("[0-9]*.journal"))


def half_saved(root: Path) -> bool:
    """Whether the files of an episode are being moved into place, or were when a crash came."""
    return any((root / WORK_FOLDER).glob("*.ready"))


def next_journal(root: Path) -> Path:
    """Named by the time, so that it cannot take the name of one whose commit is just being finished."""
    last = max((int(path.stem) for path in journals(root)), default=0)
    return root / WORK_FOLDER / f"{max(last + 1, time.time_ns() // 1000):016d}.journal"


class JournalWriter:
    """Every method may block on the disk and raise OSError."""

    def __init__(self, path: Path, setup: Setup) -> None:
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("xb")
        self._file.write(b"%s%d\n" % (_MAGIC, 1 if setup.rig == ONE_ARM else VERSION))
        self.append(msgspec.structs.replace(setup, policy=setup.policy and without_secrets(setup.policy)))
        for folder in path.absolute().parents[:3]:
            sync_folder(folder)

    def append(self, record: Record) -> None:
        body = msgspec.msgpack.encode(record)
        self._file.write(_PREFIX.pack(len(body), zlib.crc32(body)) + body)
        self._file.flush()

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def finish(self) -> None:
        with self._file:
            self.append(End())
            self.sync()

    def mark(self, outcome: TrialOutcome) -> None:
        if self._file.closed:
            self._file = self.path.open("ab")
            with self._file:
                self.mark(outcome)
        else:
            self.append(Mark(outcome))
            self.sync()

    def discard(self) -> None:
        self.path.unlink()
        sync_folder(self.path.parent)


def read_journal(path: Path) -> Iterator[Record]:
    """The records up to the first torn one. A crash leaves a short tail, and a power cut may leave zeros."""
    with path.open("rb") as file:
        if not _read_opening(file):
            return
        setup = None
        while body := _read_body(file):
            try:
                record = _decoder.decode(body)
                setup = record if isinstance(record, Setup) else setup
                if isinstance(record, Slot) and setup:
                    _check_slot(record, setup)
            except (ValueError, RecursionError) as error:
                raise InputError(
                    f"{path} is damaged before byte {file.tell()}: {printable(error)}. Move it out of the "
                    "dataset, and record that episode again."
                ) from None
            yield record


def _check_slot(slot: Slot, setup: Setup) -> None:
    if not len(slot.row.state) == len(slot.row.action) == setup.rig.width:
        raise ValueError(f"a row's `state` and `action` do not hold {setup.rig.width} values each")
    if len(slot.pictures) != len(setup.cameras):
        raise ValueError(f"a row has {len(slot.pictures)} pictures for {len(setup.cameras)} cameras")


def retire(path: Path) -> None:
    """Deletes a journal that has given all its readable rows, or keeps it aside if more lies past damage."""
    if _goes_on_past_damage(path):
        path.replace(path.with_suffix(".damaged"))
    else:
        path.unlink()


def damage_reports(root: Path, stem: str = "*") -> list[str]:
    return [
        f"A journal is damaged, and its rows from the damage on are not saved. It is kept as {path}"
        for path in sorted((root / WORK_FOLDER).glob(f"{stem}.damaged"))
    ]


def _read_opening(file: BinaryIO) -> bool:
    """False if it is torn or damaged."""
    if not (opening := re.fullmatch(rb"%s([1-9]\d*)\n" % _MAGIC, file.readline(64))):
        return False
    if (version := int(opening[1])) > VERSION:
        raise InputError(
            f"{file.name} says that its version is {version}, and this release reads up to {VERSION}. If a "
            "newer so101d wrote it, upgrade so101d. If not, that number in its first line is damaged: set it "
            "to 1, or to 2 for a pair of arms."
        )
    return True


def _read_body(file: BinaryIO) -> bytes | None:
    """None unless a whole record is at the file's position."""
    if len(prefix := file.read(_PREFIX.size)) < _PREFIX.size:
        return None
    length, checksum = _PREFIX.unpack(prefix)
    if not 0 < length <= os.fstat(file.fileno()).st_size - file.tell():
        return None
    body = file.read(length)
    return body if zlib.crc32(body) == checksum else None


def _goes_on_past_damage(path: Path) -> bool:
    with path.open("rb") as file:
        sound = 0
        if _read_opening(file):
            while _read_body(file):
                sound = file.tell()
        if sound == path.stat().st_size:
            return False
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            starts = [found.start() for found in _RECORD_START.finditer(content, sound + _PREFIX.size)]
        for start in starts:
            file.seek(start - _PREFIX.size)
            if _read_body(file):
                return True
    return False


def read_setup(path: Path) -> Setup | None:
    """None for a journal that holds no row."""
    setup, first = islice(chain(read_journal(path), (None, None)), 2)
    return setup if isinstance(setup, Setup) and isinstance(first, Slot) else None


def read_slots(path: Path) -> Iterator[Slot]:
    return (record for record in read_journal(path) if isinstance(record, Slot))
