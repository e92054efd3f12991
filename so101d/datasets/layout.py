"""The metadata of a dataset of any version: what it holds, and where each episode's rows and frames are."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast, get_args

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from so101d.core.errors import InputError
from so101d.core.joints import Units
from so101d.datasets.journal import WORK_FOLDER, journals

INFO = "meta/info.json"
STATS = "meta/stats.json"
TASKS = "meta/tasks.parquet"
EPISODES_PATH = "meta/episodes/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
CAMERA_PREFIX = "observation.images."
COPY_AGAIN = "Download or copy the dataset again."
VERSIONS = ("v3.0", "v2.1", "v2.0")
SIDECAR = "meta/so101d.json"
SIDECAR_VERSION = 1
_MAX_INFO_BYTES = 4 * 1024 * 1024
# macOS leaves a ._ file beside each one that it copies to another file system.
PARQUET = "[!.]*.parquet"
_MAX_UNLISTED = 1000
_FIELD = re.compile(r"\{(\w+)(?::0(\d)d)?\}")
_Document = TypeVar("_Document")


class Feature(msgspec.Struct):
    dtype: str
    shape: Annotated[list[int], msgspec.Meta(min_length=1)]
    names: Any = None
    info: dict[str, Any] | None = None

    def listed_names(self) -> list[str]:
        """Older datasets hold `{"motors": [...]}`, or nothing."""
        names = next(iter(self.names.values()), None) if isinstance(self.names, dict) else self.names
        return [str(name) for name in names] if isinstance(names, list) else []


class Info(msgspec.Struct):
    codebase_version: str
    fps: Annotated[float, msgspec.Meta(gt=0, le=10_000)]
    features: dict[str, Feature]
    total_episodes: Annotated[int, msgspec.Meta(ge=0)] = 0
    total_frames: Annotated[int, msgspec.Meta(ge=0)] = 0
    robot_type: str | None = None
    chunks_size: Annotated[int, msgspec.Meta(gt=0)] = 1000
    data_path: str | None = None
    video_path: str | None = None

    @property
    def cameras(self) -> dict[str, Feature]:
        return {key.removeprefix(CAMERA_PREFIX): self.features[key] for key in video_keys(self)}


class _Version(msgspec.Struct):
    codebase_version: str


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


class _Listed(msgspec.Struct):
    episode_index: int
    length: Annotated[int, msgspec.Meta(ge=0, le=10**7)]
    tasks: list[str] = []


def beside(root: Path, kind: str) -> Path:
    """Where a drop keeps its `draft`, and for a moment the `old` dataset."""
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
                f"A drop was interrupted, and left the dataset in {old}. To put it back, {recover}"
            )
        if is_started(root) and not any((root / WORK_FOLDER).glob("*.ready")):
            raise InputError(
                f"Cannot read {path}: it is missing, though {root} holds saved files. Restore it. "
                f"To save unsaved episodes without it, move {root / WORK_FOLDER} into a new folder, and run "
                "`so101d dataset recover` on that."
            )
        if journals(root):
            raise InputError(f"{root} holds only unsaved episodes. Unless a recording is running, {recover}")
    version = _read_document(path, _Version).codebase_version
    if version not in VERSIONS:
        raise InputError(f"{root} is in format {version}. so101d reads {', '.join(VERSIONS)}: convert it.")
    return _read_document(path, Info)


def stored_units(root: Path) -> Units | None:
    """The units in our sidecar, or None for a dataset that has none."""
    path = root / SIDECAR
    if not path.exists():
        return None
    sidecar = _read_document(path, _Sidecar)
    if sidecar.version > SIDECAR_VERSION:
        raise InputError(f"{path} was written by a newer so101d. Upgrade so101d to use this dataset.")
    if sidecar.units not in get_args(Units):
        raise InputError(f'{path} is damaged. Set its "units" to "degrees" or "percent".')
    return cast(Units, sidecar.units)


def _read_document(path: Path, kind: type[_Document]) -> _Document:
    try:
        if path.stat().st_size > _MAX_INFO_BYTES:
            raise ValueError(f"it is over {_MAX_INFO_BYTES // 2**20} MiB")
        return msgspec.convert(json.loads(path.read_bytes()), kind)
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Give the folder of a LeRobot dataset, which holds meta/."
        ) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}. {COPY_AGAIN}") from None


@contextmanager
def reading(file: Path) -> Iterator[None]:
    """Turns whatever a missing or damaged `file` raises into one message."""
    if not file.is_file():
        raise InputError(f"{file} is missing. {COPY_AGAIN}")
    try:
        yield
    except KeyError as error:
        raise InputError(f"{file} lacks {error}. {COPY_AGAIN}") from None
    except (OSError, ValueError, TypeError, RecursionError, pa.ArrowException) as error:
        raise InputError(f"{file} is truncated or damaged ({error}). {COPY_AGAIN}") from None


def read_table(file: Path) -> Any:
    with reading(file):
        return pq.ParquetFile(file).read(use_threads=False)


def count_rows(file: Path) -> int:
    with reading(file):
        return int(pq.read_metadata(file).num_rows)


def read_json(file: Path) -> dict[str, Any]:
    with reading(file):
        return msgspec.convert(json.loads(file.read_bytes()), dict[str, Any])


def write_json(file: Path, document: Any) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(document, indent=4) + "\n")


def write_table(file: Path, table: Any) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, file)


def fill(template: str | None, **fields: int | str) -> Path:
    """A path from a template in info.json, which may come from anyone, so it cannot leave the dataset."""
    text = _FIELD.sub(lambda at: str(fields.get(at[1], at[0])).zfill(int(at[2] or 0)), template or "")
    path = Path(text)
    if not text or "{" in text or path.is_absolute() or ".." in path.parts:
        raise InputError(f"{INFO} has the unusable path template {template!r}. {COPY_AGAIN}")
    return path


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


def list_entries(root: Path, info: Info) -> list[Entry]:
    """Every episode that the metadata lists, even past `total_episodes`."""
    if info.codebase_version != "v3.0":
        return list(_entries_v2(root, info))
    files = episode_files(root)
    if not files and info.total_episodes:
        raise InputError(f"{root} lacks meta/episodes/. `so101d dataset check` lists all that is missing.")
    return [entry for file in files for entry in entries_in(root, info, file)]


def entries_in(root: Path, info: Info, file: Path) -> Iterator[Entry]:
    """Those of one file under meta/episodes/."""
    with reading(file):
        parquet = pq.ParquetFile(file)
        columns = [name for name in parquet.schema_arrow.names if not name.startswith("stats/")]
        for row in parquet.read(columns, use_threads=False).to_pylist():
            listed = msgspec.convert(row, _Listed)
            clips = {
                key: Clip(
                    root / fill(info.video_path, video_key=key, **place(row, f"videos/{key}")),
                    float(row[f"videos/{key}/from_timestamp"]),
                    float(row[f"videos/{key}/to_timestamp"]),
                )
                for key in video_keys(info)
            }
            data = root / fill(info.data_path, **place(row, "data"))
            first_row = int(row["dataset_from_index"])
            yield Entry(listed.episode_index, listed.length, first_row, listed.tasks, data, clips)


def episodes_held(root: Path, entries: list[Entry]) -> dict[Path, set[int]]:
    """The episodes that each readable data file has rows of, whatever the metadata says."""
    held = {}
    for file in sorted({*data_files(root), *(entry.data for entry in entries)}):
        with suppress(InputError), reading(file):
            column = pq.ParquetFile(file).read(["episode_index"], use_threads=False)["episode_index"]
            held[file] = set(map(int, column.unique().to_pylist()))
    return held


def unlisted(info: Info, entries: list[Entry], held: dict[Path, set[int]]) -> list[int]:
    """The episodes that info.json counts, or that have rows, but that the metadata does not describe."""
    listed = {entry.index for entry in entries}
    counted = islice((index for index in range(info.total_episodes) if index not in listed), _MAX_UNLISTED)
    return sorted(set(counted).union(*held.values()) - listed)


def place(row: dict[str, Any], prefix: str) -> dict[str, int]:
    """The chunk and file numbers that an episode's metadata holds under `prefix`."""
    return {name: int(row[f"{prefix}/{name}"]) for name in ("chunk_index", "file_index")}


def _entries_v2(root: Path, info: Info) -> Iterator[Entry]:
    file = root / "meta" / "episodes.jsonl"
    with reading(file):
        lines = filter(bytes.strip, file.read_bytes().splitlines())
        episodes = [msgspec.convert(json.loads(line), _Listed) for line in lines]
    first_row = 0
    for listed in sorted(episodes, key=lambda each: each.episode_index):
        index = listed.episode_index
        fields = {"episode_index": index, "episode_chunk": index // info.chunks_size}
        clips = {key: Clip(root / fill(info.video_path, video_key=key, **fields)) for key in video_keys(info)}
        data = root / fill(info.data_path, **fields)
        yield Entry(index, listed.length, first_row, listed.tasks, data, clips)
        first_row += listed.length
