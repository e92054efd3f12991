"""Whether an episode's rows, pictures and sidecar are whole, and are what the metadata says."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import av
import numpy as np
import pyarrow as pa

from so101d.core.text import listed
from so101d.datasets import file_io, frames, layout
from so101d.datasets.content import in_rough_degrees, motion_findings, offset_findings, picture_findings
from so101d.datasets.defects import RESTORE_OR_DROP, Defect, missing_part, unreadable
from so101d.datasets.features import Camera
from so101d.datasets.file_io import COPY_AGAIN, FileError
from so101d.datasets.layout import INFO, Entry
from so101d.datasets.reader import TOLERANCE_S, Dataset, Episode

_CORRECT = f"Correct {INFO}, or restore it from a copy."
# As containers name them, and as LeRobot does.
_CODECS = {"libsvtav1": "av1", "libaom-av1": "av1", "libx264": "h264", "avc1": "h264", "mp4v": "mpeg4"}
_CODECS |= {"libx265": "hevc", "h265": "hevc", "libdav1d": "av1"}


@dataclass
class Tally:
    """Of the `episodes` whose rows are sound. `extra_rows` are those found, less those listed."""

    episodes: int = 0
    extra_rows: int = 0
    motion: list[Episode] = field(default_factory=list)


class EpisodeChecker:
    """It takes the episodes in order. Unless they are `in_sequence`, nothing says where each should start."""

    def __init__(self, dataset: Dataset, in_sequence: bool) -> None:
        self._dataset, self._info, self._in_sequence = dataset, dataset.info, in_sequence
        self.tally = Tally()
        self._listed_rows = 0
        self._next_index: int | None = None
        # The rows' own rate, so that a wrong `fps` is not blamed on every video too.
        self._fps = dataset.fps
        self._in_our_units = (dataset.root / layout.SIDECAR).exists()
        self._joints = None
        with suppress(FileError):
            self._joints = dataset.joints

    def defects(self, entry: Entry) -> Iterator[Defect]:
        files = [entry.data, *(clip.file for clip in entry.clips.values())]
        lost = [file for file in files if not os.path.lexists(file)]
        yield from self._missing(entry, lost, whole=len(lost) == len(files))
        self._states, self._length_known = np.zeros((entry.length, 1), np.float32), True
        self._rows_readable = False
        try:
            if entry.data not in lost:
                with file_io.reading(entry.data):
                    yield from self._rows(entry)
        except FileError as error:
            yield unreadable(error, entry.index, "rows")
        self._listed_rows += entry.length
        for name, camera in self._dataset.cameras.items():
            there = self._rows_readable if camera.in_rows else entry.clips[camera.key].file not in lost
            try:
                if there and self._length_known:
                    yield from self._pictures(entry, name, camera)
            except FileError as error:
                yield unreadable(error, entry.index, "rows" if error.cause == "columns" else camera.key)
        yield from self._sidecar(entry)

    def _missing(self, entry: Entry, lost: list[Path], whole: bool) -> Iterator[Defect]:
        parts = {missing_part(self._dataset.root, file) for file in lost}
        # In v2 each camera has a folder of the same name in every chunk.
        for folder in sorted(parts - set(lost)):
            yield Defect("error", entry.index, f"{folder}/ is missing", COPY_AGAIN, f"folder {folder.name}")
        if files := [file for file in lost if file in parts]:
            verb = "is" if len(files) == 1 else "are"
            for some in [files] if whole else ([file] for file in files):
                problem = f"{listed(some)} {verb if whole else 'is'} missing"
                yield Defect("error", entry.index, problem, RESTORE_OR_DROP, "missing files")

    def _rows(self, entry: Entry) -> Iterator[Defect]:
        rows = self._dataset.rows_found(entry)
        if len(rows) != entry.length or not entry.length:
            self.tally.extra_rows += len(rows) - entry.length
            self._length_known, self._next_index = False, None
            problem = f"{entry.data} holds {len(rows)} rows of it, and the metadata says {entry.length}"
            yield Defect("error", entry.index, problem, RESTORE_OR_DROP, "length")
            return
        misfits = list(self._columns(entry, rows))
        yield from misfits
        self._rows_readable = not misfits
        yield from self._counters(entry, rows)
        yield from self._tasks(entry, rows)
        if self._joints:
            try:
                states, actions = self._dataset.motion(entry, rows)
            except FileError as error:
                if error.cause == "values" or not misfits:
                    raise
                return
            self.tally.motion.append(Episode(entry.index, states, actions))
            if not self._in_our_units:
                states, actions = in_rough_degrees(states), in_rough_degrees(actions)
            self._states, names = states, [f"{joint}.pos" for joint in self._joints.rig.joints]
            signs = list(motion_findings(states, actions, names, self._fps))
            # If only one of them has names, nothing says that the other is in the same order.
            if bool(self._joints.state.names) == bool(self._joints.action.names):
                signs += offset_findings(states, actions, names, self._fps)
            yield from (Defect("warning", entry.index, *it) for it in signs)
        self.tally.episodes += 1

    def _columns(self, entry: Entry, rows: Any) -> Iterator[Defect]:
        declared = {key: feature for key, feature in self._info.features.items() if feature.dtype != "video"}
        if different := sorted(declared.keys() ^ set(rows.column_names)):
            problem = f"info.json and {entry.data} disagree on the columns {listed(different)}"
            yield Defect("error", entry.index, problem, _CORRECT, f"columns {different}")
        for key in (key for key in rows.column_names if key in declared):
            feature, column = declared[key], rows[key].combine_chunks()
            if not feature.dtype.startswith(("float", "int", "uint")) or len(feature.shape) > 1:
                continue
            if is_list := hasattr(column, "value_lengths"):
                widths = column.value_lengths().to_numpy(zero_copy_only=False)
            else:
                widths = np.ones(len(column))
            values = column.flatten() if is_list else column
            if (wrong := np.flatnonzero(widths != feature.shape[0])).size:
                found = f"{np.nan_to_num(widths[wrong[0]]):.0f} values in row {wrong[0]}"
                problem = f"info.json gives `{key}` the shape {feature.shape}, and {entry.data} has {found}"
                yield Defect("error", entry.index, problem, _CORRECT, f"width {key}")
            elif not (pa.types.is_floating(values.type) or pa.types.is_integer(values.type)):
                problem = f"info.json gives `{key}` as {feature.dtype}, and {entry.data} holds {values.type}"
                yield Defect("error", entry.index, problem, _CORRECT, f"type {key}")

    def _counters(self, entry: Entry, rows: Any) -> Iterator[Defect]:
        names = ("episode_index", "frame_index", "index", "timestamp")
        found = {name: _numbers(rows[name]) for name in names if name in rows.column_names}
        steps = np.arange(entry.length)
        expected = {"frame_index": steps, "index": self._listed_rows + self.tally.extra_rows + steps}
        expected["episode_index"] = np.full(entry.length, entry.index)
        if "index" in found:
            first = found["index"][0]
            # One gap moves every later episode, which is not their fault.
            if not self._in_sequence or first in (self._next_index, self._listed_rows):
                expected["index"] = first + steps
            self._next_index = found["index"][-1] + 1
        times = found.get("timestamp", steps / self._info.fps)
        expected["timestamp"] = (steps / self._info.fps).astype(np.float32)
        if len(steps) > 2 and times[-1] > 0 and not np.allclose(times, expected["timestamp"], 0, TOLERANCE_S):
            rate = round(float(steps[-1] / times[-1]), 2)
            if rate > 0 and np.allclose(times, steps / rate, 1e-6, TOLERANCE_S):
                self._fps = rate
                del found["timestamp"]
                problem = f"info.json has `fps` {self._info.fps:g}, and the rows' timestamps run at {rate:g}"
                yield Defect("error", entry.index, problem, _CORRECT, "fps")
        for column, values in found.items():
            tolerance = TOLERANCE_S if column == "timestamp" else 0
            if (wrong := np.flatnonzero(~(np.abs(values - expected[column]) <= tolerance))).size:
                at = wrong[0]
                problem = (
                    f"gap in `{column}`: row {at} holds {values[at]:.8g}, not {expected[column][at]:.8g}"
                )
                anew = f"Restore {entry.data}, or renumber the rows with `so101d dataset convert`."
                yield Defect("error", entry.index, problem, anew, f"gap {column}")
                # A file that had another number had another `index` too.
                if column == "episode_index":
                    return

    def _tasks(self, entry: Entry, rows: Any) -> Iterator[Defect]:
        if not (tasks := self._dataset.known_tasks) or "task_index" not in rows.column_names:
            return
        file, numbers = (
            layout.tasks_path(self._dataset.root, self._info),
            np.unique(_numbers(rows["task_index"])),
        )
        if unknown := [f"{number:g}" for number in numbers if number not in tasks]:
            problem = f"its rows have the `task_index` {listed(unknown)}, which {file} lacks"
            yield Defect("error", entry.index, problem, "Restore meta/ from a copy.", "unknown task")
        elif entry.tasks and (own := {tasks[number] for number in numbers}) != set(entry.tasks):
            problem = f'it is listed as "{listed(entry.tasks)}", but its rows say "{listed(sorted(own))}"'
            remedy = "Training uses the rows. Make both agree with `so101d dataset retask`."
            yield Defect("warning", entry.index, problem, remedy, "listed task")

    def _pictures(self, entry: Entry, name: str, camera: Camera) -> Iterator[Defect]:
        sizes: set[tuple[int, int]] = set()
        if camera.in_rows:
            yield from self._content(entry, name, frames.frames(self._dataset, entry.index, name), sizes)
        else:
            with frames.opened(self._dataset, entry, camera) as container:
                yield from self._video(entry, name, container, sizes)
        if camera.size and (others := sizes - {camera.size}):
            stated, found = ("x".join(map(str, size)) for size in (camera.size, min(others)))
            problem = f"info.json gives camera {name} as {stated}, and its pictures are {found}"
            yield Defect("error", entry.index, problem, _CORRECT, f"size {name}")

    def _video(
        self, entry: Entry, name: str, container: Any, sizes: set[tuple[int, int]]
    ) -> Iterator[Defect]:
        camera, stream = self._dataset.cameras[name], container.streams.video[0]
        clip, codec = entry.clips[camera.key], stream.codec_context.codec.canonical_name
        if camera.codec and _CODECS.get(camera.codec, camera.codec).partition("_")[0] != codec:
            problem = f"info.json gives camera {name} as {camera.codec}, and its video is {codec}"
            yield Defect("warning", entry.index, problem, _CORRECT, f"codec {name}")
        try:
            yield from self._content(
                entry, name, frames.decode(container, clip, entry.length, self._fps), sizes
            )
        except FileError:
            if abs((rate := float(stream.average_rate or self._fps)) / self._fps - 1) < 0.01:
                raise
            problem = f"the video of camera {name} has {rate:.4g} frames a second, and the rows {self._fps:g}"
            yield Defect("error", entry.index, problem, RESTORE_OR_DROP, f"rate {name}")
            return
        count = stream.frames if clip.end_s is None else round((clip.end_s - clip.start_s) * self._fps)
        if count not in (entry.length, 0 if clip.end_s is None else None):
            problem = f"{clip.file} has {count} frames for {entry.length} rows, so they may not line up"
            yield Defect("error", entry.index, problem, RESTORE_OR_DROP, f"frames {camera.key}")

    def _content(
        self, entry: Entry, name: str, film: Iterator[av.VideoFrame], sizes: set[tuple[int, int]]
    ) -> Iterator[Defect]:
        def measured() -> Iterator[av.VideoFrame]:
            for frame in film:
                sizes.add((frame.width, frame.height))
                yield frame

        signs = picture_findings(measured(), name, self._states, self._fps)
        # Near things are dark in a depth map.
        for sign in () if self._dataset.cameras[name].depth else signs:
            yield Defect("warning", entry.index, *sign)

    def _sidecar(self, entry: Entry) -> Iterator[Defect]:
        notes, failures = None, []
        try:
            notes = self._dataset.notes(entry.index)
        except FileError as error:
            failures.append(error)
        try:
            self._dataset.sidecar_rows(entry.index)
        except FileError as error:
            failures += [error] if self._length_known or error.cause != "length" else []
        remedy = "Restore it, or delete it: LeRobot does not read it, and only so101d's notes are lost."
        for each in failures:
            own = Defect(
                "error", entry.index, f"{each.file} {each.problem}", remedy, f"notes {each.file.suffix}"
            )
            yield unreadable(each, entry.index) if each.cause == "lfs" else own
        for problem in (notes and notes.problems) or ():
            kind = "".join(letter for letter in problem if not letter.isdigit())
            yield Defect(
                "warning",
                entry.index,
                problem,
                "Watch the episode, and drop it if you can see the problem.",
                kind,
            )


def _numbers(column: Any) -> np.ndarray:
    """Empty cells become NaN. Some programs store a single number as a list of one."""
    cells = column.combine_chunks()
    cells = cells.flatten() if hasattr(cells, "value_lengths") else cells
    return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
