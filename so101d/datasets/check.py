"""Everything that would stop LeRobot from reading a dataset, or spoil training on it."""

import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import av
import numpy as np

from so101d.core.errors import InputError
from so101d.datasets import layout, sidecar
from so101d.datasets.content import Values, motion_findings, picture_findings
from so101d.datasets.episodes import vectors
from so101d.datasets.journal import WORK_FOLDER, damage_reports, journals
from so101d.datasets.layout import CAMERA_PREFIX, COPY_AGAIN, Clip, Entry, Info
from so101d.datasets.video import TOLERANCE_S, decode_clip

_STATE = "observation.state"
_METADATA = {
    "v3.0": (layout.TASKS, layout.STATS),
    "v2.1": ("meta/episodes.jsonl", "meta/tasks.jsonl", "meta/episodes_stats.jsonl"),
    "v2.0": ("meta/episodes.jsonl", "meta/tasks.jsonl", layout.STATS),
}
_RESTORE_OR_DROP = "Restore the file from a copy, or remove the episode with `so101d dataset drop`."


@dataclass(frozen=True)
class Defect:
    """An error stops LeRobot or pairs the wrong data; a warning is about the data's quality."""

    severity: Literal["error", "warning"]
    episode: int | None
    problem: str
    remedy: str


def check(root: Path) -> Iterator[Defect]:
    recover = "Unless a recording is running, run `so101d dataset recover`."
    if any((root / WORK_FOLDER).glob("*.ready")):
        # Its files would pass for strays, and acting on that would harm it.
        yield Defect("error", None, "an episode is half saved, so nothing else was checked", recover)
        return
    for report in damage_reports(root):
        yield Defect("warning", None, report, "Record that episode again, and then delete the file.")
    if unsaved := len(journals(root)):
        yield Defect("warning", None, f"{WORK_FOLDER}/ holds unsaved episodes: {unsaved}", recover)
        if not layout.is_started(root):
            return
    info = layout.read_info(root)
    layout.stored_units(root)
    lacking = list(_lacking(root, info))
    yield from (Defect("error", None, f"{part} is missing", COPY_AGAIN) for part in lacking)
    if any(part.startswith("meta/episodes") for part in lacking):
        return
    try:
        entries = layout.list_entries(root, info)
    except InputError as error:
        yield _unreadable(None, error)
        return
    yield from _whole_findings(root, info, entries)
    checker = _EpisodeChecker(root, info)
    for entry in entries:
        yield from checker.findings(entry)


def _unreadable(episode: int | None, error: InputError) -> Defect:
    problem = str(error).removesuffix(COPY_AGAIN).rstrip(". ")
    return Defect("error", episode, problem, COPY_AGAIN if episode is None else _RESTORE_OR_DROP)


def _lacking(root: Path, info: Info) -> Iterator[str]:
    parts = {name: name for name in _METADATA[info.codebase_version]}
    if info.codebase_version == "v3.0":
        parts = {"meta/episodes/ (the list of episodes)": "meta/episodes/*/*.parquet"} | parts
    parts[f"data/ (all {info.total_frames} rows)"] = "data/*/*.parquet"
    yield from (part for part, pattern in parts.items() if not any(root.glob(pattern)))
    filmed = {folder for file in root.glob("videos/*/*/*.mp4") for folder in file.parts[-3:-1]}
    yield from (f"videos/ of {key}" for key in layout.video_keys(info) if key not in filmed)


def _whole_findings(root: Path, info: Info, entries: list[Entry]) -> Iterator[Defect]:
    held = layout.episodes_held(root, entries)
    unlisted = layout.unlisted(info, entries, held)
    renumber = "Restore meta/ from a copy."
    if unlisted and info.codebase_version == "v3.0":
        flags = " ".join(f"--episode {index}" for index in unlisted)
        renumber += (
            f" Or give up what it does not list: `so101d dataset drop {shlex.quote(str(root))} {flags}`."
        )
    indices = [entry.index for entry in entries]
    if indices != list(range(info.total_episodes)):
        absent = next((at for at, index in enumerate(indices) if at != index), len(indices))
        problem = f"info.json counts {info.total_episodes} episodes; {len(indices)} are listed"
        yield Defect("error", None, f"{problem}, and the numbering breaks at {absent}", renumber)
    if (rows := sum(entry.length for entry in entries)) != info.total_frames:
        problem = f"info.json counts {info.total_frames} rows, the episodes {rows}"
        yield Defect("error", None, problem, renumber)
    expected = 0
    for entry in entries:
        if entry.first_row != expected:
            problem = f"index gap: it starts at row {entry.first_row}, not {expected}"
            yield Defect("error", entry.index, problem, renumber)
        expected = entry.first_row + entry.length
    for file in sorted(set(layout.data_files(root)) - {entry.data for entry in entries}):
        stray = held.get(file, set()).isdisjoint(unlisted)
        remedy = "Move it out: LeRobot reads it anyway." if stray else renumber
        yield Defect("error", None, f"{file} belongs to no episode", remedy)
    for name, read in ((layout.TASKS, layout.read_table), (layout.STATS, layout.read_json)):
        try:
            if (root / name).exists():
                read(root / name)
        except InputError as error:
            yield _unreadable(None, error)
    listed: Counter[Path] = Counter()
    for entry in entries:
        listed[entry.data] += entry.length
    for file, rows in listed.items():
        # An unreadable file is reported with its episodes.
        with suppress(InputError):
            if (count := layout.count_rows(file)) > rows:
                yield Defect("error", None, f"{file} holds {count} rows, its episodes {rows}", renumber)


class _EpisodeChecker:
    def __init__(self, root: Path, info: Info) -> None:
        self._root, self._info = root, info
        self._table = lru_cache(maxsize=1)(layout.read_table)

    def findings(self, entry: Entry) -> Iterator[Defect]:
        states = np.zeros((entry.length, 1), np.float32)
        try:
            table = self._table(entry.data)
            with layout.reading(entry.data):
                rows = table.filter(table["episode_index"].to_numpy() == entry.index)
                faults = list(self._row_faults(entry, rows))
                yield from (Defect("error", entry.index, fault, _RESTORE_OR_DROP) for fault in faults)
                if len(rows) == entry.length > 0 and {_STATE, "action"} <= self._info.features.keys():
                    states = vectors(rows, _STATE, self._info.features[_STATE].shape[0])
                    yield from self._motion(entry, rows, states)
        except InputError as error:
            yield _unreadable(entry.index, error)
        for key, clip in entry.clips.items():
            try:
                frames = decode_clip(clip, entry.length, self._info.fps)
                camera = key.removeprefix(CAMERA_PREFIX)
                for found in picture_findings(frames, camera, states, self._info.fps):
                    yield Defect("warning", entry.index, *found)
                yield from self._frame_count(entry, clip)
            except InputError as error:
                yield _unreadable(entry.index, error)
        try:
            notes = sidecar.read_notes(self._root, entry.index)
        except InputError as error:
            yield _unreadable(entry.index, error)
            return
        for problem in (notes and notes.problems) or ():
            yield Defect("warning", entry.index, problem, "Watch the episode, and drop it if it shows.")

    def _row_faults(self, entry: Entry, rows: Any) -> Iterator[str]:
        if len(rows) != entry.length or not entry.length:
            yield f"{entry.data} holds {len(rows)} of its {entry.length} rows"
            return
        declared = {key for key, feature in self._info.features.items() if feature.dtype != "video"}
        if different := sorted(declared ^ set(rows.column_names)):
            yield f"info.json and {entry.data} disagree on the columns {', '.join(different)}"
        steps = np.arange(entry.length)
        for column, expected, tolerance in (
            ("frame_index", steps, 0),
            ("index", entry.first_row + steps, 0),
            ("timestamp", (steps / self._info.fps).astype(np.float32), TOLERANCE_S),
        ):
            values = rows[column].to_numpy()
            if (wrong := np.flatnonzero(~(np.abs(values - expected) <= tolerance))).size:
                at = wrong[0]
                yield f"gap in `{column}`: row {at} holds {values[at]:g}, not {expected[at]:g}"

    def _motion(self, entry: Entry, rows: Any, states: Values) -> Iterator[Defect]:
        action, state = self._info.features["action"], self._info.features[_STATE]
        actions = vectors(rows, "action", action.shape[0])
        if (action.shape, action.names) == (state.shape, state.names):
            names = action.listed_names() or [f"joint {joint}" for joint in range(action.shape[0])]
            for found in motion_findings(states, actions, names, self._info.fps):
                yield Defect("warning", entry.index, *found)

    def _frame_count(self, entry: Entry, clip: Clip) -> Iterator[Defect]:
        if clip.end_s is not None:
            frames = round((clip.end_s - clip.start_s) * self._info.fps)
        else:
            with av.open(str(clip.file), format="mp4") as container:
                frames = container.streams.video[0].frames
        if frames != entry.length:
            problem = f"{clip.file} has {frames} frames for {entry.length} rows, so they may not line up"
            yield Defect("error", entry.index, problem, _RESTORE_OR_DROP)
