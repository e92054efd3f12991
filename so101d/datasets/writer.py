"""Writes a `Plan` as a LeRobot v3.0 dataset, one episode at a time."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from so101d.datasets import file_io, layout, sidecar, stats
from so101d.datasets.clips import Clips, Place, picture_stats
from so101d.datasets.columns import Columns, column_stats
from so101d.datasets.draft import episode_table, with_totals, write_tasks
from so101d.datasets.layout import EPISODES_PATH, INFO, SIDECAR, STATS, TASKS
from so101d.datasets.plan import Part, Plan, Source
from so101d.datasets.sidecar_copy import copy_sidecar
from so101d.files.progress import progress

_LAYOUT: dict[str, Any] = {
    "codebase_version": "v3.0",
    "chunks_size": 1000,
    "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
    "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
}
_SIZES = {"data_files_size_in_mb": 100, "video_files_size_in_mb": 200}
_V2_KEYS = ("total_videos", "total_chunks")
_V2_FILES = ("meta/episodes.jsonl", "meta/episodes_stats.jsonl", "meta/tasks.jsonl")
# A reader holds one file of rows in memory, and the writer one of metadata.
_FILE_BYTES = 32 * 2**20
_FILE_EPISODES = 50
_KNOWN = ("episode_index", "tasks", "length", "dataset_from_index", "dataset_to_index")
_KNOWN_GROUPS = ("data/", "videos/", "meta/episodes/", "stats/")


def write(plan: Plan, draft: Path, in_place: bool) -> None:
    """`draft` is empty. `in_place`, it will replace the source, so the two may share files."""
    carry = partial(_carry, link=in_place)
    for file, name in _other_files(plan.parts[0].source, in_place):
        if in_place and file.is_symlink():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).symlink_to(file.readlink())
        elif file.is_dir():
            (draft / name).mkdir(parents=True, exist_ok=True)
        elif file.is_file():
            carry(file, draft / name)
    for source in plan.sources:
        source.dataset.release()
    stored = {source: _Stored(source) for source in plan.sources}
    columns = Columns(plan)
    cameras = {
        key: Clips(plan, key, _new_files(draft, _LAYOUT["video_path"], video_key=key), carry)
        for key, feature in plan.features.items()
        if feature["dtype"] == "video"
    }
    notes = [dict(stored[part.source].extras.get(part.entry.index, {})) for part in plan.parts]
    extras = {name: _make_storable(notes, name) for name in sorted(set().union(*notes))}
    first_row = 0
    with ExitStack() as open_files:
        files = _Files(draft, columns.schema, extras, open_files)
        for number, part in enumerate(progress(plan.parts, "Writing")):
            if number and part.source is not plan.parts[number - 1].source:
                plan.parts[number - 1].source.dataset.release()
            table, tasks = columns.of(part, number, first_row)
            row = {"episode_index": number, "tasks": tasks, "length": len(table), **files.add_rows(table)}
            row |= {
                "dataset_from_index": first_row,
                "dataset_to_index": (first_row := first_row + len(table)),
            }
            measured = column_stats(table)
            for key, clips in cameras.items():
                where, of_pictures = clips.add(number, verify=not in_place)
                row |= where
                measured |= {key: of_pictures} if of_pictures else {}
            for key in plan.features.keys() - measured.keys():
                measured |= {key: found} if (found := stored[part.source].stats(part, key)) else {}
            files.add_episode(
                row | notes[number], {key: measured[key] for key in plan.features if key in measured}
            )
            copy_sidecar(part, draft, number, carry)
        files.finish()
    file_io.write_json(draft / STATS, files.pooled)
    write_tasks(draft, list(columns.tasks))
    _write_documents(plan, draft, len(columns.tasks), bool(cameras))


def _make_storable(notes: list[dict[str, Any]], name: str) -> Any:
    """Gives the column's type. Values that no one type of Parquet holds become JSON text."""
    with suppress(pa.ArrowException, OverflowError):
        cells = pa.array([each.get(name) for each in notes])
        pq.write_table(pa.table({name: cells}), pa.BufferOutputStream())
        return cells.type
    for each in notes:
        if each.get(name) is not None:
            each[name] = json.dumps(each[name], default=str)
    return pa.string()


def _write_documents(plan: Plan, draft: Path, tasks: int, has_video: bool) -> None:
    dataset = plan.parts[0].source.dataset
    old = file_io.read_json(dataset.root / INFO)
    document = {key: value for key, value in (_SIZES | old).items() if key not in _V2_KEYS} | _LAYOUT
    document = with_totals(document, len(plan.parts), plan.rows) | {
        "fps": round(dataset.fps) if dataset.fps == round(dataset.fps) else dataset.fps,
        "robot_type": plan.robot_type,
        "total_tasks": tasks,
        "features": plan.features,
    }
    if [part.entry.index for part in plan.parts] == list(range(dataset.info.total_episodes)):
        document["splits"] = old.get("splits") or document["splits"]
    file_io.write_json(draft / INFO, document | ({} if has_video else {"video_path": None}))
    if plan.units:
        files = [file for source in plan.sources if (file := source.dataset.root / SIDECAR).exists()]
        newest = max(
            map(file_io.read_json, files), key=lambda it: it.get("version", 1), default={"version": 1}
        )
        file_io.write_json(draft / SIDECAR, newest | {"units": plan.units})


class _Files:
    """The files of rows and of episodes' metadata. Each pair of them holds the same episodes."""

    def __init__(self, draft: Path, schema: Any, extras: dict[str, Any], open_files: ExitStack) -> None:
        self._schema, self._extras, self._open_files = schema, extras, open_files
        self._new_data, self._new_listing = (
            _new_files(draft, it) for it in (_LAYOUT["data_path"], EPISODES_PATH)
        )
        self._listing_schema: Any = None
        self._episodes: list[dict[str, Any]] = []
        self._stats: list[dict[str, stats.Stats]] = []
        self._bytes = 0
        self.pooled: dict[str, stats.Stats] = {}

    def add_rows(self, table: Any) -> dict[str, int]:
        if len(self._episodes) == _FILE_EPISODES or self._bytes > _FILE_BYTES:
            self.finish()
        if not self._episodes:
            file, self._place = self._new_data()
            self._writer = self._open_files.enter_context(pq.ParquetWriter(file, self._schema))
        self._writer.write_table(table)
        self._bytes += table.nbytes
        return {f"data/{name}": value for name, value in self._place.items()}

    def add_episode(self, row: dict[str, Any], measured: dict[str, stats.Stats]) -> None:
        row |= {f"stats/{key}/{name}": value for key in measured for name, value in measured[key].items()}
        self._episodes.append(row)
        self._stats.append(measured)

    def finish(self) -> None:
        self._open_files.close()
        file, place = self._new_listing()
        rows = [row | {f"meta/episodes/{name}": it for name, it in place.items()} for row in self._episodes]
        if self._listing_schema is None:
            known = {name: value for name, value in rows[0].items() if name not in self._extras}
            self._listing_schema = pa.schema([*pa.Table.from_pylist([known]).schema, *self._extras.items()])
        file_io.write_table(file, episode_table(rows, self._listing_schema))
        self.pooled = stats.pooled([self.pooled, *self._stats])
        self._episodes, self._stats, self._bytes = [], [], 0


class _Stored:
    """What a source's metadata says of each episode beyond its place: statistics, and columns of others."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._stats: dict[int, dict[str, dict[str, Any]]] = {}
        self.extras: dict[int, dict[str, Any]] = {}
        root, features = source.dataset.root, source.features
        # The statistics of plain numbers are computed again.
        wanted = {key for key, feature in features.items() if len(feature["shape"]) > 1}

        def is_extra(name: str) -> bool:
            return name not in _KNOWN and not name.startswith(_KNOWN_GROUPS)

        def is_needed(name: str) -> bool:
            return name == "episode_index" or is_extra(name) or name[6:].rpartition("/")[0] in wanted

        def rows() -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
            if source.dataset.info.codebase_version == "v3.0":
                for file in layout.episode_files(root):
                    for batch in file_io.read_table(file, is_needed).to_batches(_FILE_EPISODES):
                        yield from ((row, stats.of_episode(row)) for row in batch.to_pylist())
                return
            yield from ((row, {}) for row in file_io.read_lines(root / _V2_FILES[0], dict[str, Any]))
            with suppress(file_io.FileError, KeyError):
                for row in file_io.read_lines(root / _V2_FILES[1], dict[str, Any]):
                    yield {"episode_index": row["episode_index"]}, row["stats"]

        for row, found in rows():
            if extras := {name: value for name, value in row.items() if is_extra(name)}:
                self.extras[row["episode_index"]] = extras
            with suppress(ValueError, TypeError, AttributeError):
                self._stats[row["episode_index"]] = {
                    key: _arrays(found[key]) for key in wanted & found.keys()
                }

    def stats(self, part: Part, key: str) -> stats.Stats:
        dataset, own = self._source.dataset, self._source.keys[key]
        found = self._stats.get(part.entry.index, {}).get(own, {})
        colour = any(camera.key == own and not camera.depth for camera in dataset.cameras.values())
        if not (found or colour) and len(self._source.features[own]["shape"]) > 1:
            with suppress(file_io.FileError, KeyError, ValueError, TypeError, AttributeError):
                found = _arrays({"count": [len(part.rows)]} | file_io.read_json(dataset.root / STATS)[own])
        usable = {name: it.tolist() for name, it in found.items() if not colour or it.shape == (3, 1, 1)}
        if "count" in found:
            usable["count"] = [max(1, min(int(found["count"].max()), len(part.rows)))]
        if colour:
            usable = picture_stats(part, own, usable)
        complete = usable.keys() >= {"min", "max", "mean", "std", "count"}
        return {name: usable[name] for name in stats.NAMES if name in usable} if complete else {}


def _arrays(found: dict[str, Any]) -> dict[str, Any]:
    arrays = {name: np.array(value, np.float64) for name, value in found.items()}
    return {name: values for name, values in arrays.items() if values.size and np.isfinite(values).all()}


def _new_files(draft: Path, template: str, **fields: str) -> Callable[[], tuple[Path, Place]]:
    numbers = count()

    def new_file() -> tuple[Path, Place]:
        chunk, number = divmod(next(numbers), _LAYOUT["chunks_size"])
        place = {"chunk_index": chunk, "file_index": number}
        file = draft / layout.fill(template, **fields, **place)
        file.parent.mkdir(parents=True, exist_ok=True)
        return new_file() if os.path.lexists(file) else (file, place)

    return new_file


def _other_files(source: Source, in_place: bool) -> Iterator[tuple[Path, str]]:
    """What the dataset's folder holds besides the dataset, with each path inside it."""
    root, listing = source.dataset.root, source.dataset.listing
    own = {*layout.episode_files(root), *layout.episodes_held(root, listing)} if in_place else set()
    own |= {root / name for name in (INFO, STATS, TASKS, SIDECAR, *_V2_FILES)}
    own |= {file for entry in listing for file in (entry.data, *(clip.file for clip in entry.clips.values()))}
    # A copy leaves behind what belongs to no episode, a clone's history, and a recording's journals.
    skipped = () if in_place else (".", "data/", "videos/", "meta/episodes/")
    for top, folders, files in os.walk(root):
        prefix = f"{Path(top).relative_to(root).as_posix()}/".removeprefix("./")
        if not (folders or files) and not prefix.startswith(("data/", "videos/", "meta/")):
            yield Path(top), prefix
        folders[:] = [name for name in folders if not f"{prefix}{name}/".startswith(skipped)]
        for name in files:
            if (
                not f"{prefix}{name}".startswith((*skipped, f"{sidecar.FOLDER}/episode-"))
                and Path(top, name) not in own
            ):
                yield Path(top, name), f"{prefix}{name}"


def _carry(file: Path, target: Path, link: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if link and not file.is_symlink():
        # FAT and exFAT, usual on USB drives, have no hard links.
        with suppress(OSError):
            return os.link(file, target)
    shutil.copyfile(file, target)
    return None
