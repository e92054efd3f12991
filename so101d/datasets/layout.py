"""The metadata of a dataset of any version: what it holds, and where each episode's rows and frames are."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, cast, get_args

import msgspec
from msgspec import Meta

from so101d.core.errors import InputError
from so101d.core.joints import Units
from so101d.core.text import printable
from so101d.core.validation import in_words
from so101d.datasets.file_io import (
    MAX_ROWS,
    FileError,
    open_table,
    read_document,
    read_lines,
    read_table,
    reading,
)
from so101d.datasets.journal import WORK_FOLDER, half_saved, journals

INFO = "meta/info.json"
STATS = "meta/stats.json"
TASKS = "meta/tasks.parquet"
EPISODES_PATH = "meta/episodes/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
CAMERA_PREFIX = "observation.images."
VERSIONS = ("v3.0", "v2.1", "v2.0")
SIDECAR = "meta/so101d.json"
SIDECAR_VERSION = 1
# docs/guides/datasets.md states this limit.
MAX_EPISODES = 10**6
# macOS leaves a ._ file beside each one that it copies to another file system.
PARQUET = "[!.]*.parquet"
_MAX_UNLISTED = 1000
_FIELD = re.compile(r"\{(\w+)(?::0(\d)d)?\}")


Number = Annotated[int, Meta(ge=0, le=MAX_EPISODES)]
Sentence = Annotated[str, Meta(max_length=10_000)]
_Name = Annotated[str, Meta(max_length=200)]
_Template = Annotated[str, Meta(max_length=500)]
_Row = Annotated[int, Meta(ge=0, le=10**10)]
_Seconds = Annotated[float, Meta(ge=0, le=10**7)]


class Feature(msgspec.Struct):
    dtype: _Name
    shape: Annotated[list[Annotated[int, Meta(le=10**8)]], Meta(min_length=1, max_length=8)]
    names: Any = None
    info: dict[str, Any] | None = None
    video_info: dict[str, Any] | None = None

    def listed_names(self) -> list[str]:
        return _flattened(self.names)


def _flattened(names: Any, depth: int = 0) -> list[str]:
    """Datasets hold a list, nested lists, lists by group, a name for each place or a place for each name."""
    if depth > 3 or not isinstance(names, list | dict):
        return [] if names is None else [str(names)[:200]]
    if isinstance(names, list):
        return [name for each in names for name in _flattened(each, depth + 1)]
    if all(type(place) is int for place in names.values()):
        return sorted(names, key=names.__getitem__)
    if all(re.fullmatch(r"\d{1,4}", place) for place in names):
        return _flattened([names[place] for place in sorted(names, key=int)], depth + 1)
    # With several groups, as `left` and `right`, the group is part of the name.
    return [
        f"{group}.{name}" if len(names) > 1 else name
        for group, members in names.items()
        for name in _flattened(members, depth + 1)
    ]


class Info(msgspec.Struct):
    codebase_version: str
    fps: Annotated[float, Meta(ge=0.01, le=10_000)]
    features: Annotated[dict[_Name, Feature], Meta(max_length=1000)]
    total_episodes: Number = 0
    total_frames: _Row = 0
    total_tasks: Number | None = None
    robot_type: _Name | None = None
    chunks_size: Annotated[int, Meta(gt=0, le=10**9)] = 1000
    data_path: _Template | None = None
    video_path: _Template | None = None

    @property
    def cameras(self) -> dict[str, Feature]:
        return {key.removeprefix(CAMERA_PREFIX): self.features[key] for key in video_keys(self)}


class _Version(msgspec.Struct):
    codebase_version: _Name


class _Sidecar(msgspec.Struct):
    version: int = SIDECAR_VERSION
    units: Any = None


@dataclass(frozen=True)
class Clip:
    """Format v2 states no end, since there a clip is its whole file."""

    file: Path
    start_s: float = 0.0
    end_s: float | None = None


@dataclass(frozen=True)
class Entry:
    """An episode as the metadata describes it. `clips` is by feature name."""

    index: int
    length: int
    first_row: int
    tasks: list[str]
    data: Path
    clips: dict[str, Clip]
    end_row: int | None = None


class _Listed(msgspec.Struct):
    episode_index: Number
    length: Annotated[int, Meta(ge=0, le=MAX_ROWS)]
    tasks: list[Sentence] | Sentence | None = None

    @property
    def sentences(self) -> list[str]:
        return [self.tasks] if isinstance(self.tasks, str) else self.tasks or []


class _Task(msgspec.Struct):
    task_index: Number
    task: Sentence


def quoted(root: Path) -> str:
    """For a command that a message suggests."""
    return printable(shlex.quote(str(root)))


def beside(root: Path, kind: str) -> Path:
    """Where an edit keeps its `draft`, and for a moment the `old` dataset."""
    root = root.resolve()
    return root.parent / f".{root.name}.so101d-{kind}"


def is_started(root: Path) -> bool:
    """Whether anything has been saved there, even if info.json is lost."""
    found = (path for part in ("meta", "data", "videos") for path in (root / part).rglob("[!.]*"))
    return (root / INFO).exists() or any(not path.is_dir() for path in found)


def read_info(root: Path) -> Info:
    path = root / INFO
    if not os.path.lexists(path):
        recover = f"run `so101d dataset recover {root}`."
        if os.path.lexists(old := beside(root, "old")):
            raise InputError(
                f"An edit was interrupted, and left the dataset in {old}. To put it back, {recover}"
            )
        if is_started(root) and not half_saved(root):
            raise InputError(
                f"Cannot read {path}: it is missing, though {root} holds saved files. Restore it. "
                f"To save unsaved episodes without it, move {root / WORK_FOLDER} into a new folder, and run "
                "`so101d dataset recover` on that."
            )
        if journals(root):
            raise InputError(f"{root} holds only unsaved episodes. Unless a recording is running, {recover}")
        raise InputError(
            f"Cannot read {path}: it is missing. Give the folder of a LeRobot dataset, which holds meta/."
        )
    if (version := read_document(path, _Version).codebase_version) not in VERSIONS:
        raise InputError(
            f"{root} is in format {printable(version)}. so101d reads {', '.join(VERSIONS)}: convert it."
        )
    return read_document(path, Info)


def stored_units(root: Path) -> Units | None:
    """The units in our sidecar, or None for a dataset that has none."""
    path = root / SIDECAR
    if not path.exists():
        return None
    sidecar = read_document(path, _Sidecar)
    if sidecar.version > SIDECAR_VERSION:
        raise InputError(f"{path} was written by a newer so101d. Upgrade so101d to use this dataset.")
    if sidecar.units not in get_args(Units):
        raise FileError(path, "is damaged", 'Set its "units" to "degrees" or "percent".')
    return cast(Units, sidecar.units)


def fill(template: str | None, **fields: int | str) -> Path:
    """A path from a template in info.json, which may come from anyone, so it cannot leave the dataset."""
    bare = _FIELD.sub(lambda at: "0" if at[1] in fields else at[0], template or "")
    if "{" in bare or not stays_inside(bare):
        field = "video_path" if "video_key" in fields else "data_path"
        raise FileError(Path(INFO), f"has the unusable path template {template!r} in `{field}`")
    text = _FIELD.sub(lambda at: str(fields[at[1]]).zfill(int(at[2] or 0)), template or "")
    if not stays_inside(text):
        raise FileError(
            Path(INFO), f"has the feature `{fields.get('video_key')}`, which cannot name a folder"
        )
    return Path(text)


def stays_inside(path: str) -> bool:
    return bool(path) and not re.search(r"^/|(^|/)\.\.(/|$)|[\0\ud800-\udfff]", path)


def video_keys(info: Info) -> list[str]:
    return [key for key, feature in info.features.items() if feature.dtype == "video"]


def episode_files(root: Path) -> list[Path]:
    return sorted(root.glob(f"meta/episodes/*/{PARQUET}"))


def last_episode_file(root: Path) -> Path | None:
    chunks = (path for path in (root / "meta" / "episodes").glob("chunk-*") if any(path.glob(PARQUET)))
    chunk = max(chunks, default=None)
    return chunk and chunk / max(path.name for path in chunk.glob(PARQUET))


def data_files(root: Path) -> list[Path]:
    return sorted(root.glob(f"data/*/{PARQUET}"))


def listing_path(root: Path, info: Info) -> Path:
    return root / ("meta/episodes" if info.codebase_version == "v3.0" else "meta/episodes.jsonl")


def list_entries(
    root: Path, info: Info, progress: Callable[[list[Path], str], Iterable[Path]] = lambda files, _: files
) -> list[Entry]:
    """Every episode that the metadata lists, even past `total_episodes`."""
    if info.codebase_version != "v3.0":
        return list(_entries_v2(root, info))
    files = episode_files(root)
    if not files and info.total_episodes:
        remedy = "`so101d dataset check` lists all that is missing."
        raise FileError(listing_path(root, info), "is missing, or holds no file", remedy, "missing")
    return [entry for file in progress(files, "Listing") for entry in entries_in(root, info, file)]


def entries_in(root: Path, info: Info, file: Path) -> Iterator[Entry]:
    """Those of one file under meta/episodes/."""
    keys = video_keys(info)
    stores = ("data", *(f"videos/{key}" for key in keys))
    columns = [
        *_Listed.__struct_fields__,
        *(f"dataset_{end}_index" for end in ("from", "to")),
        *(f"{store}/{name}_index" for store in stores for name in ("chunk", "file")),
        *(f"{store}/{end}_timestamp" for store in stores[1:] for end in ("from", "to")),
    ]
    with reading(file):
        # A column that the file lacks is left out.
        for row in open_table(file).read(columns, use_threads=False).to_pylist():
            listed = msgspec.convert(row, _Listed)
            clips = {
                key: Clip(
                    root / fill(info.video_path, video_key=key, **place(row, f"videos/{key}")),
                    _cell(row, f"videos/{key}/from_timestamp", _Seconds),
                    _cell(row, f"videos/{key}/to_timestamp", _Seconds),
                )
                for key in keys
            }
            data = root / fill(info.data_path, **place(row, "data"))
            first, end = (_cell(row, f"dataset_{each}_index", _Row) for each in ("from", "to"))
            yield Entry(listed.episode_index, listed.length, first, listed.sentences, data, clips, end)


def _cell(row: dict[str, Any], column: str, kind: Any) -> Any:
    try:
        # Not strict, since pandas turns a column of integers into floats.
        return msgspec.convert(row[column], kind, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(in_words(error, within=column)) from None


def tasks_path(root: Path, info: Info) -> Path:
    return root / (TASKS if info.codebase_version == "v3.0" else "meta/tasks.jsonl")


def read_tasks(root: Path, info: Info) -> dict[int, str]:
    """By `task_index`, in the file's order."""
    file = tasks_path(root, info)
    if file.suffix == ".jsonl":
        return {each.task_index: each.task for each in read_lines(file, _Task)}
    with reading(file):
        rows = [{"task": row.get("__index_level_0__")} | row for row in read_table(file).to_pylist()]
        return {each.task_index: each.task for each in msgspec.convert(rows, list[_Task])}


def episodes_held(root: Path, entries: list[Entry]) -> dict[Path, set[int]]:
    """The episodes that each readable data file has rows of, whatever the metadata says."""
    held = {}
    for file in sorted({*data_files(root), *(entry.data for entry in entries)}):
        with suppress(InputError):
            held[file] = episodes_in(file)
    return held


def episodes_in(file: Path) -> set[int]:
    with reading(file):
        return set(map(int, read_table(file, ["episode_index"])["episode_index"].unique().to_pylist()))


def unlisted(info: Info, entries: list[Entry], held: dict[Path, set[int]]) -> list[int]:
    """The episodes that info.json counts, or that have rows, but that the metadata does not describe."""
    listed = {entry.index for entry in entries}
    counted = islice((index for index in range(info.total_episodes) if index not in listed), _MAX_UNLISTED)
    return sorted(set(counted).union(*held.values()) - listed)


def place(row: dict[str, Any], prefix: str) -> dict[str, int]:
    """The chunk and file numbers that an episode's metadata holds under `prefix`."""
    return {name: _cell(row, f"{prefix}/{name}", Number) for name in ("chunk_index", "file_index")}


def _entries_v2(root: Path, info: Info) -> Iterator[Entry]:
    episodes = read_lines(listing_path(root, info), _Listed)
    first_row = 0
    for listed in sorted(episodes, key=lambda each: each.episode_index):
        index = listed.episode_index
        fields = {"episode_index": index, "episode_chunk": index // info.chunks_size}
        clips = {key: Clip(root / fill(info.video_path, video_key=key, **fields)) for key in video_keys(info)}
        data = root / fill(info.data_path, **fields)
        yield Entry(index, listed.length, first_row, listed.sentences, data, clips)
        first_row += listed.length
