"""The one reader of LeRobot datasets, v3.0, v2.1 or v2.0. Every command learns here what one holds."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from so101d.core.errors import InputError
from so101d.core.joints import JOINTS, TURN, Units
from so101d.core.plausibility import Convention, convention_of
from so101d.core.rig import Rig
from so101d.core.text import counted, listed, printable
from so101d.datasets import file_io, layout, sidecar
from so101d.datasets.data_file import DataFile, open_data_file
from so101d.datasets.features import Camera, Joints, Vector, find_cameras, find_joints
from so101d.datasets.file_io import COPY_AGAIN, FileError
from so101d.datasets.journal import half_saved
from so101d.datasets.layout import INFO, Entry
from so101d.datasets.ranges import as_text
from so101d.files.progress import progress

Values = NDArray[np.float32]
_Step = TypeVar("_Step")
# A joint turns less than once, from any zero point.
_LARGEST_ANGLE = 400
# LeRobot refuses a frame that is further than this from its row's time.
TOLERANCE_S = 1e-4
CONVENTIONS: dict[Convention, str] = {
    "radians": "radians",
    "old_degrees": "LeRobot's old format, from before June 2025, whose degrees have other zero points",
    "counts": "raw encoder counts",
}


@dataclass(frozen=True, eq=False)
class Episode:
    """Both arrays have a column for each joint of the rig, in its order and the dataset's own units."""

    index: int
    states: Values
    actions: Values
    task: str = ""


class Dataset:
    """Each part is read when it is first needed, so damage to one leaves the others usable."""

    def __init__(self, root: Path, show_progress: bool = False) -> None:
        self.root, self._show_progress = root, show_progress
        self.info = layout.read_info(root)
        self.fps = self.info.fps
        # This refuses a dataset from a newer release.
        with suppress(FileError):
            layout.stored_units(root)
        self.cameras = find_cameras(self.info)
        # For `frames`: opening a long video again for each of its episodes would take quadratic time.
        self.open_videos: dict[str, tuple[Path, Any]] = {}
        self._files: dict[tuple[str, ...] | None, DataFile] = {}
        self._episodes: dict[int, Episode] = {}
        self._timed_frames: dict[int, Sequence[int]] = {}

    def release(self) -> None:
        """Frees the rows and videos that it holds, which are read again when needed."""
        self._files.clear()
        self._episodes.clear()
        while self.open_videos:
            self.open_videos.popitem()[1][1].close()

    def progress(self, steps: Sequence[_Step], label: str) -> Iterable[_Step]:
        return progress(steps, label) if self._show_progress else steps

    @cached_property
    def stored_units(self) -> Units | None:
        return layout.stored_units(self.root)

    @cached_property
    def joints(self) -> Joints:
        try:
            return find_joints(self.info)
        except ValueError as error:
            remedy = "Give a dataset of one or two SO-101 arms, or correct the feature's `names`."
            raise FileError(self.root / INFO, f"describes no SO-101: {error}", remedy) from None

    def camera(self, name: str) -> Camera:
        """By its name, its feature's key, or the name that a configuration gives it."""
        others = (each for each in self.cameras.values() if name in (each.key, each.alias))
        if found := self.cameras.get(name) or next(others, None):
            return found
        raise InputError(
            f"{self.root} has no camera `{printable(name)}`. Its cameras: {listed(self.cameras) or 'none'}."
        )

    @cached_property
    def listing(self) -> list[Entry]:
        """All that the metadata lists, whether it is there or not."""
        return layout.list_entries(self.root, self.info, self.progress)

    @cached_property
    def entries(self) -> list[Entry]:
        """The episodes that it holds. Their numbers have gaps if someone removed one by hand."""
        info, entries = self.info, self.listing
        if len({entry.index for entry in entries}) < len(entries):
            raise FileError(layout.listing_path(self.root, info), "lists an episode twice")
        if info.codebase_version != "v3.0":
            return [entry for entry in entries if os.path.lexists(entry.data)] or entries
        if len(entries) < info.total_episodes:
            held = set().union(*layout.episodes_held(self.root, entries).values())
            if lost := held - {entry.index for entry in entries}:
                raise FileError(
                    layout.listing_path(self.root, info),
                    f"does not list the episodes {as_text(lost)}, so one of its files is missing",
                    "`so101d dataset check` says what to do.",
                )
        # An episode that is being saved is listed before it is counted, and may yet be withdrawn.
        return entries[: info.total_episodes] if half_saved(self.root) else entries

    @property
    def absent(self) -> list[int]:
        """The episodes that the metadata counts or lists, or that the numbering skips, and that are gone."""
        last = max((entry.index for entry in self.entries), default=-1)
        count = len(self.listing) if self.info.codebase_version != "v3.0" else 0
        return sorted(set(range(max(last + 1, count, self.info.total_episodes))) - self._numbered.keys())

    @cached_property
    def _numbered(self) -> dict[int, Entry]:
        return {entry.index: entry for entry in self.entries}

    def entry(self, index: int) -> Entry:
        if index not in self._numbered:
            choice = f"Choose from {as_text(self._numbered)}." if self.entries else "It holds none yet."
            raise InputError(f"{self.root} has no episode {index}. {choice}")
        return self._numbered[index]

    @cached_property
    def tasks(self) -> dict[int, str]:
        """By `task_index`."""
        return layout.read_tasks(self.root, self.info)

    @cached_property
    def known_tasks(self) -> dict[int, str]:
        """Empty if they cannot be read."""
        with suppress(FileError):
            return self.tasks
        return {}

    def tasks_of(self, index: int) -> list[str]:
        """Those of its rows, in order, as LeRobot reads them. Failing that, those in the list of episodes."""
        with suppress(FileError, KeyError, TypeError):
            numbers = dict.fromkeys(self.rows(index, self._light_columns)["task_index"].to_pylist())
            return [self.known_tasks[number] for number in numbers]
        return self.entry(index).tasks

    def notes(self, index: int) -> sidecar.Notes | None:
        return sidecar.read_notes(self.root, index)

    def sidecar_rows(self, index: int) -> Any:
        """What so101d noted for each row, as an Arrow table, or None for another program's episode."""
        return sidecar.read_rows(self.root, index, self.entry(index).length)

    def rows(self, index: int, columns: tuple[str, ...] | None = None) -> Any:
        """An Arrow table with exactly the episode's rows, and those of `columns` that the file has."""
        entry = self.entry(index)
        rows = self.rows_found(entry, columns)
        if len(rows) != entry.length or not entry.length:
            problem = f"holds {len(rows)} rows of episode {index}, and the metadata says {entry.length}"
            raise FileError(entry.data, problem, "`so101d dataset check` says what to do.", "length")
        return rows

    def rows_found(self, entry: Entry, columns: tuple[str, ...] | None = None) -> Any:
        """However many there are."""
        if columns not in self._files or self._files[columns].path != entry.data:
            self._files.pop(columns, None)
            self._files[columns] = open_data_file(entry.data, columns)
        rows = self._files[columns].rows_of(entry.index)
        # Whoever closes a gap by renaming the files of format v2 leaves the old number in the rows.
        renamed = not len(rows) and self.info.codebase_version != "v3.0"
        if renamed and len(numbers := layout.episodes_in(entry.data)) == 1:
            return self._files[columns].rows_of(*numbers)
        return rows

    def timed_frames(self, entry: Entry) -> Sequence[int]:
        """The frame at each row's timestamp. Timestamps that name no frame of their own count for nothing."""
        if entry.index not in self._timed_frames:
            self._timed_frames[entry.index] = in_order = range(entry.length)
            with suppress(FileError, KeyError, TypeError, ValueError):
                cells = self.rows(entry.index, ("timestamp",))["timestamp"].to_pylist()
                times = np.array(cells, np.float64).reshape(entry.length)
                if np.isfinite(times).all() and 0 <= times.min() <= times.max() < 2**31 / self.fps:
                    numbers = np.round(times * self.fps).astype(int).tolist()
                    on_frames = np.abs(times - np.divide(numbers, self.fps)).max() <= TOLERANCE_S
                    if on_frames and len(set(numbers)) == entry.length and numbers != list(in_order):
                        self._timed_frames[entry.index] = numbers
        return self._timed_frames[entry.index]

    @cached_property
    def _light_columns(self) -> tuple[str, ...]:
        with suppress(FileError):
            return ("task_index", *self.joints.keys)
        return ("task_index",)

    def episode(self, index: int) -> Episode:
        if index not in self._episodes:
            states, actions = self.motion(self.entry(index), self.rows(index, self._light_columns))
            self._episodes[index] = Episode(index, states, actions, next(iter(self.tasks_of(index)), ""))
        return self._episodes[index]

    def motion(self, entry: Entry, rows: Any) -> tuple[Values, Values]:
        """The states and actions in these rows of an episode."""
        joints = self.joints
        with file_io.reading(entry.data):
            return _values(entry, rows, joints.state, joints.rig), _values(
                entry, rows, joints.action, joints.rig
            )

    def require_episodes(self) -> None:
        if (rows := self.info.total_frames) and not any(self.root.rglob("[!.]*.parquet")):
            raise FileError(self.root, f"has 0 of its {rows} rows: the Parquet files under data/ are missing")
        if not self.entries:
            raise InputError(
                f"{self.root} holds no episode yet. Record one, or run `so101d dataset recover`."
            )

    def episodes(self, indices: Iterable[int] | None = None) -> list[Episode]:
        self.require_episodes()
        wanted = list(self._numbered if indices is None else indices)
        return [self.episode(index) for index in self.progress(wanted, "Reading")]

    @cached_property
    def sound_episodes(self) -> list[Episode]:
        """Those that can be read."""

        def read() -> Iterator[Episode]:
            for entry in self.progress(self.entries, "Reading"):
                with suppress(FileError):
                    yield self.episode(entry.index)

        return list(read())

    def convention(self, episodes: list[Episode] | None = None) -> Convention | None:
        """What the values are in, if that is plainly neither of our units."""
        if not (episodes := episodes or self.sound_episodes):
            return None
        actions = np.concatenate([each.actions for each in episodes])
        states = np.concatenate([each.states for each in episodes])
        found = convention_of(actions) or convention_of(states)
        return found or (
            convention_of(np.vstack([actions, states]), True) if self.joints.origin == "old" else None
        )

    def doubt(self, episodes: list[Episode] | None = None) -> tuple[str, str] | None:
        """Why no arm may be driven by these values as they are, and the remedy."""
        if not (convention := self.convention(episodes)):
            return self._doubt_about_some(episodes or self.sound_episodes)
        whose = "This is phosphobot's format, and its" if self.joints.origin == "phosphobot" else "These"
        return (
            f"{whose} {'look' if whose == 'These' else 'values look'} like {CONVENTIONS[convention]}",
            f"Make a usable copy with `so101d dataset convert {layout.quoted(self.root)} --out NEW`.",
        )

    def _doubt_about_some(self, episodes: list[Episode]) -> tuple[str, str] | None:
        found = {each.index: it for each in episodes if (it := convention_of(each.actions))}
        if not found or self.stored_units:
            return None
        return (
            f"Those of the episodes {as_text(found)} look like {CONVENTIONS[found[min(found)]]}",
            "Copy them with `so101d dataset convert --episodes`, and drop them from this dataset.",
        )

    def check_values(self, episodes: list[Episode] | None = None) -> None:
        """Refuses values that are in neither of our units, whatever anyone says that they are."""
        if doubt := self.doubt(episodes):
            raise InputError(f"The values of {self.root} cannot drive an arm. {'. '.join(doubt)}")

    def units(self, given: Units | None = None, episodes: list[Episode] | None = None) -> Units:
        """LeRobot stores no units, so they come from our sidecar, from the user, or from proof."""
        episodes = episodes or self.sound_episodes or self.episodes()
        self.check_values(episodes)
        if stored := self.stored_units:
            if given not in (None, stored):
                raise InputError(f"{self.root} was recorded in {stored}, not {given}. Leave out --units.")
            return stored
        largest = beyond_percent(episodes)
        if given == "percent" and largest:
            raise InputError(
                f"{self.root} holds the value {largest:.1f}, so it is not in percent. Try --units degrees."
            )
        if given:
            return given
        # These robot types are newer than the degrees with other zero points, which also pass 100.
        if largest and self.info.robot_type in ("so_follower", "bi_so_follower"):
            return "degrees"
        raise InputError(
            f"{self.root} does not say what units it is in. Add --units degrees or --units percent. "
            "LeRobot records in degrees from 0.4.4 and in percent up to 0.4.3."
        )

    def remarks(self) -> Iterator[str]:
        """What the reader leaves out or assumes, which the user should hear of."""
        if absent := self.absent:
            remain = counted(len(self.entries), "episode")
            yield f"Episodes that are gone: {as_text(absent)}. The dataset still has {remain}."
        for vector in (self.joints.state, self.joints.action):
            if others := [vector.names[at] for at in vector.others]:
                yield f"Not used from `{listed(vector.widths)}`: {listed(others)}."
        if self.joints.origin == "unnamed":
            yield "The values have no joint names, so they are taken in order, from the base to the gripper."


def beyond_percent(episodes: list[Episode]) -> float | None:
    """The largest value of an arm joint, if it is too large to be in percent."""
    largest = max(float(np.abs(each.states.reshape(-1, len(JOINTS))[:, :-1]).max()) for each in episodes)
    return largest if largest > 100.001 else None


def stored_values(entry: Entry, rows: Any, vector: Vector) -> Values:
    """A column for each of its places, whatever the values are."""
    columns = [_column(entry, rows, key, width) for key, width in vector.widths.items()]
    return np.ascontiguousarray(np.hstack(columns)[:, vector.places], np.float32)


def _column(entry: Entry, rows: Any, feature: str, width: int) -> Any:
    key = printable(feature)
    if feature not in rows.column_names:
        raise FileError(entry.data, f"lacks the column `{key}`", COPY_AGAIN, "columns")
    cells = rows[feature].combine_chunks()
    if width == 1 and not hasattr(cells, "value_lengths"):
        cells = pa.FixedSizeListArray.from_arrays(cells, 1)
    try:
        cells = cells.cast(pa.list_(pa.float32()), safe=False)
    except pa.ArrowException:
        raise FileError(entry.data, f"has no lists of numbers in `{key}`", COPY_AGAIN, "width") from None
    if (wrong := np.flatnonzero(cells.value_lengths().to_numpy(zero_copy_only=False) != width)).size:
        problem = f"does not hold {width} joints in row {wrong[0]} of `{key}`, as {INFO} says it does"
        raise FileError(entry.data, problem, COPY_AGAIN, "width")
    return cells.flatten().to_numpy(zero_copy_only=False).reshape(-1, width)


def _values(entry: Entry, rows: Any, vector: Vector, rig: Rig) -> Values:
    values = stored_values(entry, rows, vector)
    wild = ~(np.abs(values) <= _LARGEST_ANGLE)
    if wild.any() and convention_of(np.nan_to_num(values)) == "counts":
        wild = ~(np.abs(values) <= 2 * TURN)
    if wild.any():
        row, joint = np.argwhere(wild)[0]
        value = "NaN" if np.isnan(values[row, joint]) else f"{values[row, joint]:.5g}"
        problem = (
            f"is damaged: the values of episode {entry.index} lie far outside any arm's range, as "
            f"{rig.joints[joint]} is {value} in row {row} of `{printable(vector.source(joint)[0])}`"
        )
        remedy = "Restore the file, or leave the episode out with `so101d dataset drop` or `fit --episodes`."
        raise FileError(entry.data, problem, remedy, "values")
    return values
