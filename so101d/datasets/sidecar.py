"""What we know of each episode beyond LeRobot's features, kept where LeRobot does not look."""

import os
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from so101d.core.addresses import without_secrets
from so101d.core.rig import RigCalibration
from so101d.datasets.file_io import FileError, read_document, read_table, reading, write_json
from so101d.datasets.journal import Row, Setup, TrialOutcome

FOLDER = "meta/so101d"
_BATCH = 1000
_DECISION = pa.struct(
    {
        "table": pa.int64(),
        "places": pa.list_(pa.int64()),
        "distances": pa.list_(pa.float64()),
        "taken": pa.int64(),
        "probability": pa.float64(),
    }
)
_SCHEMA = pa.schema(
    {
        "time_s": pa.float64(),
        "driver": pa.string(),
        "requested": pa.list_(pa.float32()),
        "repeated": pa.bool_(),
        "after_pause": pa.bool_(),
        "clamps": pa.list_(pa.string()),
        "stale": pa.list_(pa.string()),
        "frame_age_s": pa.list_(pa.float32()),
        "frame_repeated": pa.list_(pa.bool_()),
        "frame_lost": pa.list_(pa.bool_()),
        "probability": pa.float64(),
        "source": pa.string(),
        "decisions": pa.list_(_DECISION),
        "seed": pa.int64(),
        "policy_lost": pa.bool_(),
    }
)


class Notes(msgspec.Struct, kw_only=True):
    """An episode's JSON file. Readers ignore fields that they do not know; `drop` and `label` keep them.

    An episode that another program recorded has at most an `outcome`, and no file of rows.
    """

    started: str = ""
    cameras: list[str] = []
    problems: list[str] | None = None
    salvaged: bool = False
    outcome: TrialOutcome | None = None
    policy: str | None = None
    policy_date: str | None = None
    takeover_trimmed: bool = False
    seed: int | None = None
    calibration: dict[str, Any] | None = None
    leader_calibration: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        # Older journals and notes hold a policy's URL whole.
        self.policy = self.policy and without_secrets(self.policy)

    def taken_over(self, drivers: Iterable[str]) -> bool:
        """Whether anything else drove in a policy's trial, given the drivers of its rows."""
        return self.takeover_trimmed or any(driver != "policy" for driver in drivers)


def notes_file(root: Path, episode: int) -> Path:
    return root / FOLDER / f"episode-{episode:06d}.json"


def rows_file(root: Path, episode: int) -> Path:
    return notes_file(root, episode).with_suffix(".parquet")


def read_notes(root: Path, episode: int) -> Notes | None:
    """None for an episode that another program recorded, unless it has been labelled."""
    file = notes_file(root, episode)
    if not file.exists():
        return None
    return read_document(file, Notes)


def read_rows(root: Path, episode: int, length: int) -> Any:
    """An Arrow table of `length` rows, or None for an episode that another program recorded."""
    if not os.path.lexists(file := rows_file(root, episode)):
        return None
    with reading(file):
        table = read_table(file)
        # Earlier releases wrote fewer columns, and later ones may write more.
        for field in _SCHEMA:
            expected = field.name in (*table.column_names, "time_s", "driver")
            if expected and table[field.name].type.id != field.type.id:
                raise ValueError(f"`{field.name}` holds {table[field.name].type}, not {field.type}")
    if len(table) != length:
        raise FileError(file, f"has {len(table)} rows, and its episode {length}", cause="length")
    return table


def write_notes(
    root: Path, episode: int, setup: Setup, problems: list[str], salvaged: bool, outcome: TrialOutcome | None
) -> None:
    notes = Notes(
        started=setup.started,
        cameras=list(setup.cameras),
        problems=problems,
        salvaged=salvaged,
        outcome=outcome,
        policy=setup.policy,
        policy_date=setup.policy_date,
        seed=setup.seed,
        calibration=_by_joint(setup.followers),
        leader_calibration=_by_joint(setup.leaders),
    )
    write_json(notes_file(root, episode), msgspec.to_builtins(notes))


def write_rows(root: Path, episode: int, rows: Iterable[Row]) -> None:
    rows = iter(rows)
    (root / FOLDER).mkdir(parents=True, exist_ok=True)
    with pq.ParquetWriter(rows_file(root, episode), _SCHEMA) as writer:
        while batch := [msgspec.to_builtins(row) for row in islice(rows, _BATCH)]:
            writer.write_table(pa.Table.from_pylist(batch, _SCHEMA))


def _by_joint(calibration: RigCalibration) -> dict[str, Any] | None:
    return dict(zip(calibration.rig.joints, calibration.joints, strict=True)) if calibration.arms else None
