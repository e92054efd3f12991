"""Every file that one more episode adds to a dataset or changes in it, written to a folder aside."""

import os
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from json import dumps
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from so101d.datasets import file_io, layout, sidecar, stats
from so101d.datasets.health import SALVAGED, Health
from so101d.datasets.journal import End, Mark, Row, Setup, Slot, TrialOutcome, read_journal, read_slots
from so101d.datasets.layout import CAMERA_PREFIX, EPISODES_PATH, INFO, SIDECAR, STATS, TASKS, Info, fill
from so101d.datasets.schema import check_match, check_nothing_in_the_way, existing_codec, new_info
from so101d.datasets.video import encode

# Without this, pandas has no index to look tasks up in, and LeRobot gives each frame a number for a task.
_TASKS_AS_INDEX = {
    "index_columns": ["task"],
    "column_indexes": [],
    "columns": [
        {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": stored, "metadata": None}
        for name, kind, stored in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ],
}


@dataclass(frozen=True)
class Saved:
    episode: int
    rows: int
    salvaged: bool


def stage(root: Path, journal: Path, setup: Setup, draft: Path) -> Saved:
    """Reads only the dataset's totals and its last episode, so that the cost does not grow with it."""
    check_nothing_in_the_way(root)
    document = file_io.read_json(root / INFO) if (root / INFO).exists() else new_info(setup)
    info = msgspec.convert(document, Info)
    check_match(root, info, setup)
    codec = existing_codec(root, info, None) or setup.codec
    episode, first_row = info.total_episodes, info.total_frames
    previous = (
        file_io.read_table(layout.last_episode_file(root) or root / "meta/episodes") if episode else None
    )
    last = previous.slice(len(previous) - 1).to_pylist()[0] if previous else None
    tasks = _stage_tasks(root, draft, setup.task, known=episode > 0)
    columns, salvaged = _stage_sidecar(root, journal, setup, draft, episode)
    rows = len(columns["action"])
    columns |= {
        "timestamp": (np.arange(rows) / setup.fps).astype(np.float32),
        "frame_index": np.arange(rows),
        "episode_index": np.full(rows, episode),
        "index": first_row + np.arange(rows),
        "task_index": np.full(rows, tasks.index(setup.task)),
    }
    entry: dict[str, Any] = {"episode_index": episode, "tasks": [setup.task], "length": rows}

    def new_file(prefix: str, template: str | None, **fields: str) -> Path:
        place = layout.place(last, prefix) if last else {"chunk_index": 0, "file_index": 0}
        number = place["chunk_index"] * info.chunks_size + place["file_index"]
        # The last episode's name is taken even if its file is missing, or on a disk that is unplugged.
        taken = dict(place) if last else None
        while place == taken or os.path.lexists(root / fill(template, **fields, **place)):
            number += 1
            place["chunk_index"], place["file_index"] = divmod(number, info.chunks_size)
        entry.update({f"{prefix}/{name}": value for name, value in place.items()})
        return draft / fill(template, **fields, **place)

    file_io.write_table(
        new_file("data", info.data_path), pa.table({k: _arrow(v) for k, v in columns.items()})
    )
    entry |= {"dataset_from_index": first_row, "dataset_to_index": first_row + rows}
    features = {name: stats.of_column(column) for name, column in columns.items()}
    for position, (camera, size) in enumerate(setup.cameras.items()):
        key = CAMERA_PREFIX + camera
        file = new_file(f"videos/{key}", info.video_path, video_key=key)
        pictures = (slot.pictures[position] for slot in read_slots(journal))
        features[key] = encode(pictures, rows, file, codec, size, setup.fps)
        entry |= {f"videos/{key}/from_timestamp": 0.0, f"videos/{key}/to_timestamp": rows / setup.fps}
    entry |= {f"stats/{key}/{name}": value for key in features for name, value in features[key].items()}
    file = new_file("meta/episodes", EPISODES_PATH)
    file_io.write_table(
        file, episode_table([entry], previous.schema) if previous else pa.Table.from_pylist([entry])
    )
    with file_io.reading(root / INFO if episode else journal):
        file_io.write_json(
            draft / STATS, stats.pooled([*(_earlier_stats(root) if episode else []), features])
        )
    file_io.write_json(
        draft / INFO, with_totals(document, episode + 1, first_row + rows) | {"total_tasks": len(tasks)}
    )
    return Saved(episode, rows, salvaged)


def with_totals(document: dict[str, Any], episodes: int, rows: int) -> dict[str, Any]:
    return document | {"total_episodes": episodes, "total_frames": rows, "splits": {"train": f"0:{episodes}"}}


def episode_table(entries: list[dict[str, Any]], schema: Any) -> Any:
    """LeRobot cannot load episode files whose schemas differ, and its releases write different ones."""
    columns = [pa.array([entry.get(field.name) for entry in entries]).cast(field.type) for field in schema]
    return pa.table(columns, schema=schema.remove_metadata())


def _earlier_stats(root: Path) -> list[dict[str, stats.Stats]]:
    if (root / STATS).exists():
        return [stats.read_for_pooling(root / STATS)]
    tables = map(file_io.read_table, layout.episode_files(root))
    return [stats.of_episode(row) for table in tables for row in table.to_pylist()]


def read_tasks(root: Path) -> list[str]:
    table = file_io.read_table(root / TASKS)
    with file_io.reading(root / TASKS):
        return list(table["task" if "task" in table.column_names else "__index_level_0__"].to_pylist())


def _stage_tasks(root: Path, draft: Path, task: str, known: bool) -> list[str]:
    tasks = read_tasks(root) if known else []
    if task not in tasks:
        tasks.append(task)
        write_tasks(draft, tasks)
    return tasks


def write_tasks(draft: Path, tasks: list[str]) -> None:
    table = pa.table({"task_index": range(len(tasks)), "task": tasks})
    file_io.write_table(draft / TASKS, table.replace_schema_metadata({"pandas": dumps(_TASKS_AS_INDEX)}))


def _stage_sidecar(
    root: Path, journal: Path, setup: Setup, draft: Path, episode: int
) -> tuple[dict[str, Any], bool]:
    """Returns the two joint columns, gathered on the same pass, and whether the journal was cut short."""
    health, actions, states = Health(setup), array("f"), array("f")
    salvaged = True
    outcome: TrialOutcome | None = None

    def rows() -> Iterator[Row]:
        nonlocal salvaged, outcome
        for record in read_journal(journal):
            salvaged &= not isinstance(record, End)
            if isinstance(record, Mark):
                outcome = record.outcome
            elif isinstance(record, Slot):
                health.add(record.row)
                actions.extend(record.row.action)
                states.extend(record.row.state)
                yield record.row

    sidecar.write_rows(draft, episode, rows())
    problems = health.problems() + ([SALVAGED] if salvaged else [])
    sidecar.write_notes(draft, episode, setup, problems, salvaged, outcome)
    if not (root / SIDECAR).exists():
        file_io.write_json(draft / SIDECAR, {"version": layout.SIDECAR_VERSION, "units": setup.units})
    columns = {"action": actions, "observation.state": states}
    return {name: np.array(values).reshape(-1, setup.rig.width) for name, values in columns.items()}, salvaged


def _arrow(column: Any) -> Any:
    return pa.FixedSizeListArray.from_arrays(column.ravel(), column.shape[1]) if column.ndim == 2 else column
