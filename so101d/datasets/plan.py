"""What an edit is to give: rows of some episodes of some datasets, with these features.

Every editing command makes a `Plan`, and `writer.write` carries it out.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from so101d.core.errors import InputError
from so101d.datasets import file_io
from so101d.datasets.layout import INFO, Entry
from so101d.datasets.reader import Dataset

# From an episode's number and its positions, with a column for each joint of the rig, to other units.
Conversion = Callable[[int, NDArray[np.float64]], NDArray[np.float64]]
Features = dict[str, dict[str, Any]]
COUNTERS: Features = {
    name: {"dtype": "float32" if name == "timestamp" else "int64", "shape": [1], "names": None}
    for name in ("timestamp", "frame_index", "episode_index", "index", "task_index")
}


@dataclass(eq=False)
class Source:
    """A dataset, and how it fills the features of the result. Each dict is by the result's keys.

    `keys` gives the dataset's own key, and `joined` any others whose values follow it. `picks` gives the
    places of the values to take, in order. `positions` says where, before that, the joints are that
    `conversion` applies to.
    """

    dataset: Dataset
    entries: list[Entry]
    features: Features
    keys: dict[str, str]
    joined: dict[str, list[str]] = field(default_factory=dict)
    picks: dict[str, list[int]] = field(default_factory=dict)
    positions: dict[str, tuple[int, ...]] = field(default_factory=dict)
    conversion: Conversion | None = None
    # The cameras whose video cannot be copied.
    encoded: set[str] = field(default_factory=set)

    def parts(self) -> list["Part"]:
        return [Part(self, entry, range(entry.length)) for entry in self.entries]


@dataclass(frozen=True, slots=True)
class Part:
    """An episode of the result. `reworded` maps old task sentences to new ones, and None stands for any.

    An `excerpt` is no longer the trial that it was taken from, and has neither its policy nor its outcome.
    """

    source: Source
    entry: Entry
    rows: range
    reworded: Mapping[str | None, str] | None = None
    excerpt: bool = False

    @property
    def is_whole(self) -> bool:
        return len(self.rows) == self.entry.length

    def table(self, columns: tuple[str, ...] | None = None) -> Any:
        table = self.source.dataset.rows_found(self.entry, columns)
        if len(table) != self.entry.length or not len(table):
            raise InputError(
                f"Episode {self.entry.index} of {self.source.dataset.root} has {len(table)} of its "
                f"{self.entry.length} rows. Restore {self.entry.data}, or leave the episode out."
            )
        return table.slice(self.rows.start, len(self.rows))


@dataclass
class Plan:
    """The first part's dataset gives the rate and all else. `units` are stated in the sidecar, if ours."""

    parts: list[Part]
    features: Features
    units: str | None
    robot_type: str | None

    @classmethod
    def of(cls, source: Source, parts: Iterable[Part]) -> "Plan":
        dataset = source.dataset
        return cls(list(parts), source.features, dataset.stored_units, dataset.info.robot_type)

    @property
    def sources(self) -> list[Source]:
        return list(dict.fromkeys(part.source for part in self.parts))

    @property
    def rows(self) -> int:
        return sum(len(part.rows) for part in self.parts)


def source_of(dataset: Dataset, entries: list[Entry]) -> Source:
    """With the features that its rows really have, since LeRobot fails on any other."""
    if not entries:
        raise InputError(f"That would leave {dataset.root} empty, and LeRobot cannot load an empty dataset.")
    declared = file_io.read_json(dataset.root / INFO)["features"]
    with file_io.reading(entries[0].data):
        file = pq.ParquetFile(entries[0].data)
        present = file.schema_arrow.names
        features = {key: it for key, it in declared.items() if key in present or it["dtype"] == "video"}
        if others := [name for name in present if name not in features | COUNTERS]:
            row = next(file.iter_batches(1, columns=others))
            features |= {name: _feature_of(row[name]) for name in others}
    features |= {
        key: it for key, it in COUNTERS.items() if features.get(key, it) is it or _differs(features[key], it)
    }
    for key, feature in dataset.info.features.items():
        # LeRobot's policies need the axes of a picture named, and its v3 tools a plain list of names.
        if key in features and feature.dtype in ("video", "image") and not feature.names:
            axes = ["height", "width", "channels"]
            features[key] = features[key] | {
                "names": axes if feature.shape[-1] <= 4 else [axes[2], *axes[:2]]
            }
        # LeRobot merges only equal features, and has renamed this flag since format v2.
        details = dict(feature.info or {})
        if key in features and dataset.info.codebase_version != "v3.0" and "video.is_depth_map" in details:
            details["is_depth_map"] = details.pop("video.is_depth_map")
            features[key] = features[key] | {"info": details}
    return Source(dataset, entries, features, {key: key for key in features})


def _differs(feature: dict[str, Any], counter: dict[str, Any]) -> bool:
    return any(feature[key] != counter[key] for key in ("dtype", "shape"))


def _feature_of(cells: Any) -> dict[str, Any]:
    """For a column that info.json does not declare."""
    kind, shape = cells.type, list(np.shape(cells[0].as_py())) or [1]
    while hasattr(kind, "value_type"):
        kind = kind.value_type
    return {
        "dtype": np.dtype(kind.to_pandas_dtype()).name if is_number(kind) else "string",
        "shape": shape,
        "names": None,
    }


def is_number(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind))
