"""Whether a dataset's metadata is whole, agrees with itself, and agrees with what its rows add up to."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np

from so101d.core.text import counted, listed
from so101d.datasets import file_io, layout, stats
from so101d.datasets.defects import Defect, unreadable
from so101d.datasets.episode_checks import Tally
from so101d.datasets.file_io import COPY_AGAIN, FileError
from so101d.datasets.layout import INFO, STATS, Entry
from so101d.datasets.ranges import as_text
from so101d.datasets.reader import Dataset

_RESTORE = "Restore meta/ from a copy."
# As a share of a value's range.
_STATS_TOLERANCE = 0.01


class MetadataChecker:
    """`entries` are those that could be read. They are `in_sequence` if none is lost or listed twice."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._root, self._info = dataset, dataset.root, dataset.info
        self._v3 = self._info.codebase_version == "v3.0"
        self._rewrite = f"`so101d dataset convert {layout.quoted(self._root)} --out NEW`"
        self.entries: list[Entry] = []
        self.in_sequence = False

    def before_episodes(self) -> Iterator[Defect]:
        yield from self._features()
        failures = list(self._read_listing())
        yield from failures
        if not self.entries:
            yield from self._without_listing()
        elif not failures:
            yield from self._numbering()
        yield from self._tasks()

    def after_episodes(self, tally: Tally) -> Iterator[Defect]:
        rows = sum(entry.length for entry in self.entries)
        if self.in_sequence:
            if self._info.total_frames not in (rows, rows + tally.extra_rows):
                problem = f"info.json counts {self._info.total_frames} rows, the episodes {rows}"
                yield Defect("error", None, problem, f'Set its "total_frames" to {rows}.')
            if not tally.extra_rows:
                yield from self._row_ranges()
        yield from self._statistics(
            tally if self.in_sequence and tally.episodes == len(self.entries) else None
        )
        if tally.motion and (doubt := self._dataset.doubt(tally.motion)):
            yield Defect("warning", None, f"the values cannot drive an arm. {doubt[0]}", doubt[1])

    def _features(self) -> Iterator[Defect]:
        for camera in self._dataset.cameras.values():
            if camera.size is None:
                shape = self._info.features[camera.key].shape
                problem = f"{INFO} gives `{camera.key}` the shape {shape}, which no picture has"
                yield Defect("error", None, problem, "Set it to [height, width, channels].")
        try:
            _ = self._dataset.joints
        except FileError as error:
            remedy = "so101d cannot fit or replay it. If it is from an SO-101, correct the feature's `names`."
            yield Defect("warning", None, f"{INFO} {error.problem}", remedy)

    def _read_listing(self) -> Iterator[Defect]:
        """File by file, so that one damaged file hides no other episode."""
        files = layout.episode_files(self._root) if self._v3 else []
        for file in self._dataset.progress(files, "Listing"):
            try:
                self.entries += list(layout.entries_in(self._root, self._info, file))
            except FileError as error:
                yield unreadable(error, part="listing")
        try:
            self.entries = self.entries if files else self._dataset.listing
        except FileError as error:
            problem = f"{error.file}/ (the list of episodes) is missing"
            yield Defect("error", None, problem, COPY_AGAIN) if self._v3 else unreadable(error)
        # The reader would refuse a list with a part missing.
        self._dataset.entries = self.entries

    def _without_listing(self) -> Iterator[Defect]:
        """Nothing says which files there should be, so only whole parts can be missed."""
        if not self._info.total_episodes:
            return
        if not (files := layout.data_files(self._root)):
            yield Defect("error", None, f"data/ (all {self._info.total_frames} rows) is missing", COPY_AGAIN)
        for file in files:
            try:
                file_io.count_rows(file)
            except FileError as error:
                yield unreadable(error, part="rows")
        filmed = {folder for file in self._root.glob("videos/*/*/*.mp4") for folder in file.parts[-3:-1]}
        if lacking := [key for key in layout.video_keys(self._info) if key not in filmed]:
            yield Defect("error", None, f"videos/ of {listed(lacking)} is missing", COPY_AGAIN)

    def _numbering(self) -> Iterator[Defect]:
        root, info, entries = self._root, self._info, self.entries
        indices = [entry.index for entry in entries]
        if twice := [index for index, count in Counter(indices).items() if count > 1]:
            problem = f"{layout.listing_path(root, info)} lists more than once the episodes {as_text(twice)}"
            yield Defect("error", None, problem, _RESTORE)
            self.entries = list({entry.index: entry for entry in entries}.values())
            return
        files = {entry.data for entry in entries}
        strays: dict[Path, set[int]] = {}
        for file in sorted(set(layout.data_files(root)) - files):
            strays[file] = set()
            with suppress(FileError):
                strays[file] = layout.episodes_in(file) - set(indices)
        unlisted = set().union(*strays.values())
        self.in_sequence = indices == list(range(info.total_episodes)) and not unlisted
        if not self.in_sequence:
            held = layout.episodes_held(root, entries)
            yield self._gap(indices, set().union(*held.values()) - set(indices))
        for file in (file for file, own in strays.items() if not own):
            remedy = "Move it out: LeRobot reads it anyway."
            yield Defect("error", None, f"{file} belongs to no episode", remedy, "stray")
        if self.in_sequence:
            yield from self._surplus_rows()

    def _gap(self, indices: list[int], unlisted: set[int]) -> Defect:
        """`unlisted` episodes have rows."""
        total = self._info.total_episodes
        problem = f"info.json counts {counted(total, 'episode')}; {len(indices)} are listed"
        if (at := next((at for at, index in enumerate(indices) if at != index), None)) is not None:
            problem += f", and the numbering breaks at {at}"
        if unlisted:
            problem += f". What data/ holds of episode {as_text(unlisted)} belongs to no episode in the list"
        if unlisted and self._v3:
            drop = f"so101d dataset drop {layout.quoted(self._root)} --episode {as_text(unlisted)}"
            return Defect("error", None, problem, f"{_RESTORE} Or drop what it does not list: `{drop}`.")
        if at is None and not unlisted:
            remedy = f'If no episode is lost, set "total_episodes" to {len(indices)}. Otherwise: {_RESTORE}'
            return Defect("error", None, problem, remedy)
        remedy = f"so101d uses the listed episodes. LeRobot needs a renumbered copy: {self._rewrite}."
        return Defect("error", None, problem, remedy)

    def _surplus_rows(self) -> Iterator[Defect]:
        owners: dict[Path, dict[int, int]] = {}
        for entry in self.entries:
            owners.setdefault(entry.data, {})[entry.index] = entry.length
        for file, lengths in owners.items():
            # An unreadable file, or a wrong length, is reported with its episodes.
            with suppress(FileError):
                count, rows = file_io.count_rows(file), sum(lengths.values())
                if count > rows and layout.episodes_in(file) - lengths.keys():
                    problem = f"{file} holds {count} rows, its episodes {rows}"
                    yield Defect("error", None, problem, _RESTORE, "surplus")

    def _row_ranges(self) -> Iterator[Defect]:
        """LeRobot cuts action chunks by these."""
        expected = 0
        for entry in self.entries:
            stop = expected + entry.length
            if entry.first_row != expected or entry.end_row not in (None, stop):
                problem = (
                    f"index gap: `dataset_from_index` and `dataset_to_index` are {entry.first_row} and "
                    f"{entry.end_row}, not {expected} and {stop}"
                )
                yield Defect("error", entry.index, problem, f"{_RESTORE} Or run {self._rewrite}.", "ranges")
            expected = stop
        for key in layout.video_keys(self._info):
            clips = sorted(
                (it.clips[key].file, it.clips[key].start_s, it.length, it.index) for it in self.entries
            )
            for (file, start_s, length, index), (other, next_s, _, later) in pairwise(clips):
                if file == other and next_s < start_s + (length - 0.5) / max(
                    self._info.fps, self._video_fps(key)
                ):
                    problem = f"episodes {index} and {later} are given the same frames of {file}"
                    yield Defect("error", later, problem, _RESTORE, f"overlap {key}")

    def _video_fps(self, key: str) -> float:
        """As the clips' own lengths give it, which a wrong `fps` in info.json leaves alone."""
        clip = self.entries[0].clips[key]
        return self.entries[0].length / max((clip.end_s or np.inf) - clip.start_s, 1e-9)

    def _tasks(self) -> Iterator[Defect]:
        file = layout.tasks_path(self._root, self._info)
        try:
            tasks = self._dataset.tasks
        except FileError as error:
            yield unreadable(error)
            return
        if self._v3 and list(tasks) != list(range(len(tasks))):
            problem = f"{file} is not in the order of `task_index`, so LeRobot gives rows the wrong task"
            yield Defect("error", None, problem, f"Rewrite it with {self._rewrite}.")
        elif self._v3 and b"pandas" not in (file_io.read_table(file).schema.metadata or {}):
            problem = f"{file} lacks its pandas index, so LeRobot gives a number in place of each task"
            yield Defect("error", None, problem, f"Rewrite it with {self._rewrite}.")
        if self._info.total_tasks not in (None, len(tasks)):
            problem = (
                f"info.json counts {counted(self._info.total_tasks or 0, 'task')}, and {file} {len(tasks)}"
            )
            yield Defect("warning", None, problem, f'Set "total_tasks" to {len(tasks)}.')

    def _statistics(self, tally: Tally | None) -> Iterator[Defect]:
        """They are compared with the `tally`, if that covers every row."""
        root, version = self._root, self._info.codebase_version
        file = root / (stats.EPISODES_V21 if version == "v2.1" else STATS)
        remedy = f"Restore it, or recompute the statistics with {self._rewrite}."
        try:
            if version == "v2.1":
                by_episode = stats.read_v21(file)
                with file_io.reading(file):
                    if lacking := {entry.index for entry in self.entries} - by_episode.keys():
                        raise FileError(file, f"has no line for the episodes {as_text(lacking)}")
                    found = stats.pooled([by_episode[entry.index] for entry in self.entries])
            else:
                found = stats.read(file)
            if problem := next(self._wrong_shapes(found), None):
                raise FileError(file, problem)
        except FileError as error:
            lost = error.cause == "lfs" or not os.path.lexists(root / "data")
            yield unreadable(error) if lost else Defect("error", None, f"{file} {error.problem}", remedy)
        else:
            if tally and (problem := next(self._disagreements(found, tally), None)):
                yield Defect("warning", None, f"{file} does not describe these rows: {problem}", remedy)
        for listing in self._dataset.progress(
            layout.episode_files(root) if self.entries else [], "Statistics"
        ):
            try:
                stats.check_listed(listing)
            except FileError as error:
                yield unreadable(error, part="listing")

    def _wrong_shapes(self, found: dict[str, stats.Stats]) -> Iterator[str]:
        for key, feature in self._info.features.items():
            if key in found and feature.dtype.startswith("float") and len(feature.shape) == 1:
                if (size := np.size(found[key]["mean"])) != feature.shape[0]:
                    yield f"has {size} values for `{key}`, which has {feature.shape[0]}"
            elif self._v3 and self.entries and key in ("action", "observation.state") and key not in found:
                yield f"has nothing on `{key}`, so training would not normalise it"

    def _disagreements(self, found: dict[str, stats.Stats], tally: Tally) -> Iterator[str]:
        if not tally.motion:
            return
        joints = self._dataset.joints
        for vector, parts in (
            (joints.state, [it.states for it in tally.motion]),
            (joints.action, [it.actions for it in tally.motion]),
        ):
            for at, values in enumerate(np.concatenate(parts).T):
                key, place = vector.source(at)
                if key not in found or np.size(found[key]["mean"]) != vector.widths[key]:
                    continue
                own = {"min": values.min(), "max": values.max(), "mean": values.mean(dtype=np.float64)}
                for name, true in own.items():
                    stated = np.ravel(found[key][name])[place]
                    if abs(stated - true) > _STATS_TOLERANCE * np.ptp(values) + 1e-3:
                        joint = joints.rig.joints[at]
                        yield f"the {name} of {joint} in `{key}` is {true:.4g}, not {stated:.4g}"
