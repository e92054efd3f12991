"""The rows of an edited dataset: taken from their source, converted, and given one Arrow type for each."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from so101d.core.errors import InputError
from so101d.datasets import file_io, frames, layout, stats
from so101d.datasets.plan import COUNTERS, Part, Plan, is_number


class Columns:
    """`tasks` numbers the sentences as they appear."""

    def __init__(self, plan: Plan) -> None:
        self._features = {key: it for key, it in plan.features.items() if it["dtype"] != "video"}
        first = plan.parts[0]
        self._fps = first.source.dataset.fps
        self._merges = len(plan.sources) > 1
        self.tasks: dict[str, int] = {}
        # GR00T's columns of this name may hold task numbers too, so those stay as they are where possible.
        if any(key.startswith("annotation.") for key in self._features):
            known = first.source.dataset.tasks
            self.tasks = {it: at for at, it in enumerate(dict.fromkeys(known[at] for at in sorted(known)))}
        own = first.table()
        columns = self._taken(first, own)
        fields = []
        for key, feature in self._features.items():
            if key in COUNTERS:
                fields.append(pa.field(key, feature["dtype"]))
            else:
                metadata = own.schema.field(first.source.keys[key]).metadata
                fields.append(pa.field(key, _kind(columns[key], feature), metadata=metadata))
        self.schema = pa.schema(fields)
        # The Hub's viewer learns from the metadata which columns are pictures.
        if {it.name: it.type for it in self.schema} == {it.name: it.type for it in own.schema}:
            kept = {key: it for key, it in (own.schema.metadata or {}).items() if key == b"huggingface"}
            self.schema = self.schema.with_metadata(kept)

    def of(self, part: Part, episode: int, first_row: int) -> tuple[Any, list[str]]:
        """The episode's table, and its tasks."""
        own, steps = part.table(), np.arange(len(part.rows))
        columns = self._taken(part, own)
        if (np.diff(part.source.dataset.timed_frames(part.entry)) < 0).any():
            raise InputError(
                f"The rows of episode {part.entry.index} in {part.entry.data} are not in the order of their "
                "timestamps. Sort the file by `index`, or leave the episode out."
            )
        with file_io.reading(part.entry.data):
            sentences, numbers = self._task_numbers(part, own)
            for key in sorted(key for key in columns if key.startswith("annotation.human.")):
                columns[key] = self._annotations(part, own, columns[key], numbers)
            counters = {
                "timestamp": (steps / self._fps).astype(np.float32),
                "frame_index": steps,
                "episode_index": np.full(len(steps), episode),
                "index": first_row + steps,
                "task_index": numbers,
            }
            columns |= {key: pa.array(values) for key, values in counters.items()}
            return pa.table(
                [_cast(columns[it.name], it.type) for it in self.schema], schema=self.schema
            ), sentences

    def _taken(self, part: Part, own: Any) -> dict[str, Any]:
        source, columns = part.source, {}
        with file_io.reading(part.entry.data):
            for key in self._features.keys() - COUNTERS.keys():
                columns[key] = own[source.keys[key]].combine_chunks()
                if self._merges and self._features[key]["dtype"] == "image":
                    columns[key] = _with_bytes(source.dataset.root, columns[key])
                if key in source.picks or (source.conversion and key in source.positions):
                    keys = (source.keys[key], *source.joined.get(key, ()))
                    values = np.hstack([_lists(own[it], source.features[it]["shape"][0]) for it in keys])
                    if source.conversion and (places := list(source.positions.get(key, ()))):
                        values[:, places] = source.conversion(part.entry.index, values[:, places])
                    values = values[:, source.picks.get(key, slice(None))]
                    columns[key] = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
        return columns

    def _task_numbers(self, part: Part, own: Any) -> tuple[list[str], NDArray[np.int64]]:
        reworded, dataset = part.reworded or {}, part.source.dataset
        listed = "task_index" in own.column_names
        theirs = numbers_of(own["task_index"].combine_chunks())[:, 0] if listed else np.full(len(own), -1)
        numbers, sentences = np.zeros(len(own), np.int64), {}
        for number in dict.fromkeys(np.nan_to_num(theirs, nan=-1).tolist()):
            sentence = reworded.get(None)
            if sentence is None:
                with suppress(file_io.FileError):
                    sentence = dataset.tasks.get(number)
            if sentence is None and len(part.entry.tasks) != 1:
                raise file_io.FileError(
                    layout.tasks_path(dataset.root, dataset.info),
                    f"has no task for episode {part.entry.index}",
                    "Restore it, or give the episode one with `so101d dataset retask`.",
                )
            sentence = part.entry.tasks[0] if sentence is None else sentence
            sentence = reworded.get(sentence, sentence)
            sentences[sentence] = self.tasks.setdefault(sentence, len(self.tasks))
            numbers[np.nan_to_num(theirs, nan=-1) == number] = sentences[sentence]
        return list(sentences), numbers

    def _annotations(self, part: Part, own: Any, cells: Any, new_tasks: NDArray[np.int64]) -> Any:
        """A column of GR00T's task numbers, in the new numbering."""
        known, reworded = part.source.dataset.known_tasks, part.reworded or {}
        if not pa.types.is_integer(getattr(cells.type, "value_type", cells.type)):
            return cells
        old = numbers_of(cells)
        if old.shape[1] > 1 or not set(old.flat) <= known.keys() or "task_index" not in own.column_names:
            return cells
        own_tasks = numbers_of(own["task_index"].combine_chunks())[:, 0]

        def renumbered(number: int) -> int:
            return self.tasks.setdefault(reworded.get(known[number], known[number]), len(self.tasks))

        rows = zip(old.flat, own_tasks, new_tasks.tolist(), strict=True)
        return pa.array([new if number == task else renumbered(int(number)) for number, task, new in rows])


def _with_bytes(root: Path, cells: Any) -> Any:
    """A picture's path would lead to the first dataset's file of that name."""
    if not pa.types.is_struct(cells.type):
        return cells
    return pa.array(
        [it and {"bytes": frames.picture_file(root, it), "path": it.get("path")} for it in cells.to_pylist()],
        pa.struct({"bytes": pa.binary(), "path": pa.string()}),
    )


def _lists(column: Any, width: int) -> NDArray[np.float64]:
    kind = pa.float64() if width == 1 else pa.list_(pa.float64(), width)
    return numbers_of(_cast(column.combine_chunks(), kind))


def _kind(cells: Any, feature: dict[str, Any]) -> Any:
    """As LeRobot stores the feature, if it is a number or a list of them. Any other stays as it is."""
    with suppress(ValueError, TypeError, pa.ArrowException):
        (width,), kind = feature["shape"], pa.from_numpy_dtype(np.dtype(feature["dtype"]))
        if is_number(kind):
            return _cast(cells, kind if width == 1 else pa.list_(kind, width)).type
    return cells.type


def _cast(cells: Any, kind: Any) -> Any:
    if is_number(kind) and hasattr(cells.type, "value_type"):
        cells = cells.cast(pa.list_(kind, 1)).flatten()
    return cells.cast(kind)


def numbers_of(cells: Any) -> NDArray[np.float64]:
    """A row for each cell, which holds a number or a list of fixed size. NaN stands for an empty one."""
    if width := getattr(cells.type, "list_size", None):
        flat = cells.values.slice(cells.offset * width, len(cells) * width)
    else:
        flat = cells.flatten() if hasattr(cells.type, "value_type") else cells
    return np.array(flat.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)).reshape(
        len(cells), -1
    )


def column_stats(table: Any) -> dict[str, stats.Stats]:
    found = {}
    for field in table.schema:
        if is_number(field.type.value_type if pa.types.is_fixed_size_list(field.type) else field.type):
            values = numbers_of(table[field.name].combine_chunks())
            finite = values[np.isfinite(values).all(axis=1)]
            found[field.name] = stats.of_column(finite if len(finite) else np.zeros_like(values))
    return found
