"""The sidecar of an edited dataset: each episode's files under its new number, changed as its rows were."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from so101d.datasets import file_io, layout, sidecar
from so101d.datasets.health import JUDGED, SALVAGED, Health
from so101d.datasets.journal import Row, Setup
from so101d.datasets.plan import Part

# These have a value for each of the notes' cameras.
_BY_CAMERA = ("frame_age_s", "frame_repeated", "frame_lost")


def copy_sidecar(part: Part, draft: Path, episode: int, carry: Callable[[Path, Path], None]) -> None:
    source = part.source
    notes_file, rows_file = (of(source.dataset.root, part.entry.index) for of in _FILES)
    notes_copy, rows_copy = (of(draft, episode) for of in _FILES)
    targets = {own: key.removeprefix(layout.CAMERA_PREFIX) for key, own in source.keys.items()}
    names = {name: targets.get(camera.key) for name, camera in source.dataset.cameras.items()}
    same_cameras = all(source.keys.get(it.key) == it.key for it in source.dataset.cameras.values())
    kept = None
    whole = source.dataset.sidecar_rows(part.entry.index) if not part.is_whole else None
    if notes_file.exists() and same_cameras and part.is_whole and not part.excerpt:
        carry(notes_file, notes_copy)
    elif notes_file.exists():
        notes = file_io.read_json(notes_file)
        with file_io.reading(notes_file):
            if whole:
                notes |= _after_cut(notes, whole, part)
            if cameras := notes.get("cameras"):
                kept = [at for at, name in enumerate(cameras) if names.get(name)]
                notes["cameras"] = [names[cameras[at]] for at in kept]
        file_io.write_json(
            notes_copy, notes | dict.fromkeys(("policy", "seed", "outcome") if part.excerpt else ())
        )
    if rows_file.exists() and same_cameras and part.is_whole and not source.conversion:
        carry(rows_file, rows_copy)
    elif rows_file.exists():
        table = whole or file_io.read_table(rows_file)
        with file_io.reading(rows_file):
            if len(table) != part.entry.length:
                raise ValueError(f"it has {len(table)} rows, and its episode {part.entry.length}")
            table = _changed(table, part, kept)
        file_io.write_table(rows_copy, table)


_FILES = (sidecar.notes_file, sidecar.rows_file)


def _after_cut(notes: dict[str, Any], whole: Any, part: Part) -> dict[str, Any]:
    """The verdict is on the rows that stay, but a take-over still counts when it is cut."""
    changes: dict[str, Any] = {}
    drivers = whole["driver"].to_pylist()
    if notes.get("policy") and set(drivers[: part.rows.start] + drivers[part.rows.stop :]) - {"policy"}:
        changes["takeover_trimmed"] = not part.excerpt
    if notes.get("problems") is not None:
        dataset, cameras = part.source.dataset, dict.fromkeys(notes.get("cameras") or (), (1, 1))
        health = Health(Setup("", round(dataset.fps), "degrees", cameras))
        states, _ = dataset.motion(part.entry, part.table(dataset.joints.keys))
        columns = [name for name in (*JUDGED, "time_s", "driver") if name in whole.column_names]
        rows = whole.select(columns).slice(part.rows.start, len(part.rows)).to_pylist()
        for state, row in zip(states.tolist(), rows, strict=True):
            health.add(Row(state=state, action=state, **row))
        changes["problems"] = health.problems() + [SALVAGED] * bool(notes.get("salvaged"))
    return changes


def _changed(whole: Any, part: Part, cameras: list[int] | None) -> Any:
    table = whole.slice(part.rows.start, len(part.rows))
    times = table["time_s"].to_numpy()
    columns: dict[str, Any] = {"time_s": times - times[0]}
    if cameras is not None:
        for name in set(_BY_CAMERA).intersection(table.column_names):
            columns[name] = [cell and [cell[at] for at in cameras] for cell in table[name].to_pylist()]
    if conversion := part.source.conversion:
        cells = columns["requested"] = table["requested"].to_pylist()
        if rows := [row for row, cell in enumerate(cells) if cell]:
            converted = conversion(part.entry.index, np.array([cells[row] for row in rows], np.float64))
            for row, values in zip(rows, converted.tolist(), strict=True):
                cells[row] = values
    # `improve` weighs a trial by all of its choices, so those of cut rows join the nearest that stays.
    for name, join in () if part.excerpt else (("decisions", _chained), ("probability", _product)):
        if name in table.column_names:
            cells, (start, stop) = whole[name].to_pylist(), (part.rows.start, part.rows.stop)
            cells[stop - 1 :] = [join(cells[stop - 1 :])]
            columns[name] = [join(cells[: start + 1]), *cells[start + 1 :]]
    for name, values in columns.items():
        field = table.schema.field(name)
        table = table.set_column(table.schema.get_field_index(name), field, pa.array(values, field.type))
    return table


def _chained(cells: list[Any]) -> list[Any]:
    return [decision for cell in cells for decision in cell or ()]


def _product(cells: list[Any]) -> float | None:
    chances = [cell for cell in cells if cell is not None]
    return math.prod(chances) if chances else None
