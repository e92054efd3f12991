"""What the page shows of a dataset and of one episode. Damage to one part leaves the others to be seen."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from so101d.core.errors import InputError
from so101d.datasets import file_io, sidecar
from so101d.datasets.features import ACTION, STATE, Camera, Vector
from so101d.datasets.journal import journals
from so101d.datasets.layout import Entry
from so101d.datasets.reader import Dataset, stored_values
from so101d.datasets.trim import MARGIN_S, trim_plan

# docs/guides/episodes.md states these limits.
_MAX_CAMERAS = 8
_MAX_PLOTS = 32
_MAX_POINTS = 18_000
_MAX_TASK = 1000


def shown_cameras(dataset: Dataset) -> dict[str, Camera]:
    return dict(list(dataset.cameras.items())[:_MAX_CAMERAS])


def listing(dataset: Dataset, complete: bool) -> dict[str, Any]:
    """It reads no rows and no video."""
    episodes = [_summary(dataset, entry) for entry in dataset.entries]
    notes: list[str] = []
    arms = None
    with _noting(dataset, notes):
        arms = len(dataset.joints.rig.arms)
        notes += dataset.remarks() if complete else ()
    if unsaved := len(journals(dataset.root)):
        notes.append(f"Episodes that are not saved yet: {unsaved}.")
    return {
        "complete": complete,
        "format": dataset.info.codebase_version,
        "fps": dataset.fps,
        "units": dataset.stored_units,
        "arms": arms,
        "cameras": [
            {"name": name, "size": camera.size, "depth": camera.depth}
            for name, camera in shown_cameras(dataset).items()
        ],
        "notes": notes,
        "episodes": episodes,
    }


def _summary(dataset: Dataset, entry: Entry) -> dict[str, Any]:
    notes, taken_over = sidecar.Notes(), False
    damage: list[str] = []
    with _noting(dataset, damage):
        notes = dataset.notes(entry.index) or notes
        if notes.policy:
            with file_io.reading(file := sidecar.rows_file(dataset.root, entry.index)):
                taken_over = notes.taken_over(file_io.read_table(file, ["driver"])["driver"].to_pylist())
    return {
        "episode": entry.index,
        "rows": entry.length,
        "task": _plain(" / ".join(entry.tasks)[:_MAX_TASK]),
        "problems": [*(notes.problems or ()), *damage] if damage else notes.problems,
        "outcome": notes.outcome,
        "policy": notes.policy,
        "taken_over": taken_over,
    }


def detail(dataset: Dataset, episode: int) -> dict[str, Any]:
    entry = dataset.entry(episode)
    step = max(math.ceil(entry.length / _MAX_POINTS), 1)
    notes: list[str] = []
    found: dict[str, Any] = {"plots": [], "stretches": {}, "moving": None, "unplayable": None}
    with _noting(dataset, notes):
        found["plots"] = _plots(dataset, entry, step)
    with _noting(dataset, notes):
        found["stretches"] = _stretches(dataset, episode)
    try:
        doubt = dataset.doubt([dataset.episode(episode)])
        found["unplayable"] = doubt and ". ".join(doubt)
    except InputError as error:
        found["unplayable"] = _shortened(dataset, error)
    with suppress(InputError):
        plan, idle = trim_plan(dataset, [str(episode)], None, None, MARGIN_S)
        rows = next(part.rows for part in plan.parts if part.entry.index == episode)
        found["moving"] = None if idle else [rows.start, rows.stop]
    task = _plain(" / ".join(dataset.tasks_of(episode))[:_MAX_TASK])
    return _summary(dataset, entry) | found | {"task": task, "step": step, "notes": notes}


def _plots(dataset: Dataset, entry: Entry, step: int) -> list[dict[str, Any]]:
    """Values that no arm could play are plotted too, since the user wants to see what is wrong."""
    plots: dict[str, dict[str, Any]] = {}
    vectors = list(_vectors(dataset))
    rows = dataset.rows(entry.index, tuple(key for _, vector, _ in vectors for key in vector.widths))
    for kind, vector, names in vectors:
        with file_io.reading(entry.data):
            values = stored_values(entry, rows, vector)[::step].astype(np.float64)
        for name, column in zip(names, values.T, strict=True):
            plots.setdefault(name, {"name": _plain(name)})[kind] = column.round(3).tolist()
    return list(plots.values())


def _vectors(dataset: Dataset) -> Iterator[tuple[str, Vector, tuple[str, ...]]]:
    try:
        joints = dataset.joints
    except InputError:
        # Another robot: its values go by their own names.
        for kind, key in (("state", STATE), ("action", ACTION)):
            if (feature := dataset.info.features.get(key)) and len(feature.shape) == 1:
                places, names = range(min(feature.shape[0], _MAX_PLOTS)), feature.listed_names()
                named = len(names) == feature.shape[0]
                shown = tuple(names[at] if named else f"value {at}" for at in places)
                yield kind, Vector({key: feature.shape[0]}, names, tuple(places)), shown
    else:
        yield "state", joints.state, joints.rig.joints
        yield "action", joints.action, joints.rig.joints


def _stretches(dataset: Dataset, episode: int) -> dict[str, list[list[int]]]:
    """Each is a first row, and the row after its last."""
    if (table := dataset.sidecar_rows(episode)) is None:
        return {}

    def flags(column: str) -> Any:
        cells = table[column].to_pylist() if column in table.column_names else [None] * len(table)
        return np.array([any(cell) if isinstance(cell, list) else bool(cell) for cell in cells], bool)

    notes = dataset.notes(episode)
    by_others = np.array([driver != "policy" for driver in table["driver"].to_pylist()], bool)
    found = {
        "taken_over": by_others & bool(notes and notes.policy),
        "limited": flags("clamps"),
        "missed": flags("repeated") | flags("stale") | flags("frame_lost"),
        "paused": flags("after_pause"),
    }
    return {
        name: np.flatnonzero(np.diff(rows, prepend=False, append=False)).reshape(-1, 2).tolist()
        for name, rows in found.items()
    }


@contextmanager
def _noting(dataset: Dataset, notes: list[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        notes.append(_shortened(dataset, error))


def _shortened(dataset: Dataset, error: InputError) -> str:
    return _plain(str(error).replace(f"{dataset.root}/", ""))


def _plain(text: str) -> str:
    """JSON from elsewhere may hold half of a surrogate pair, which cannot be sent."""
    return text.encode(errors="replace").decode()
