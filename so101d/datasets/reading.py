"""The rows of a LeRobot dataset, v3.0, v2.1 or v2.0, read with pyarrow alone."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast, get_args

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from so101d.core.errors import InputError
from so101d.core.joints import GRIPPER, JOINTS, Units
from so101d.core.plausibility import doubt_about_motion
from so101d.datasets.journal import WORK_FOLDER, journals

VERSIONS = ("v3.0", "v2.1", "v2.0")
SIDECAR = "meta/so101d.json"
SIDECAR_VERSION = 1
_MAX_INFO_BYTES = 4 * 1024 * 1024
# macOS leaves a ._ file beside each one that it copies to another file system.
PARQUET = "[!.]*.parquet"
_STATE, _ACTION = "observation.state", "action"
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


class _Version(msgspec.Struct):
    codebase_version: str


class _Sidecar(msgspec.Struct):
    version: int = SIDECAR_VERSION
    units: Any = None


@dataclass(frozen=True, eq=False)
class Episode:
    """Both arrays have shape (rows, 6), in the order of `JOINTS` and the dataset's own units."""

    index: int
    states: NDArray[np.float32]
    actions: NDArray[np.float32]


def beside(root: Path, kind: str) -> Path:
    """Where a drop keeps its `draft`, and for a moment the `old` dataset."""
    root = root.resolve()
    return root.parent / f".{root.name}.so101d-{kind}"


def holds_saved_files(root: Path) -> bool:
    found = (path for part in ("meta", "data", "videos") for path in (root / part).rglob("[!.]*"))
    return any(not path.is_dir() for path in found)


def read_info(root: Path) -> Info:
    path = root / "meta" / "info.json"
    if not os.path.lexists(path):
        recover = f"run `so101d dataset recover {root}`."
        if os.path.lexists(old := beside(root, "old")):
            raise InputError(
                f"A drop was interrupted, and left the dataset in {old}. To put it back, {recover}"
            )
        if holds_saved_files(root) and not any((root / WORK_FOLDER).glob("*.ready")):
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


def read_episodes(root: Path) -> list[Episode]:
    info = read_info(root)
    if info.total_episodes == 0:
        raise InputError(f"{root} holds no episode yet. Record one, or run `so101d dataset recover`.")
    orders = [_joint_order(root, info, column) for column in (_STATE, _ACTION)]
    files = sorted(root.glob(f"data/*/{PARQUET}"))
    tables = [_read_columns(file) for file in files]
    rows = sum(len(table[0]) for table in tables)
    if rows == 0 or rows < info.total_frames:
        raise InputError(
            f"{root} has {rows} of its {info.total_frames} rows: Parquet files under data/ are missing. "
            "Download or copy the dataset again."
        )
    episode, states, actions = (np.concatenate(column) for column in zip(*tables, strict=True))
    states, actions = states[:, orders[0]], actions[:, orders[1]]
    order = np.argsort(episode, kind="stable")
    indices, starts = np.unique(episode[order], return_index=True)
    # Rows past the total belong to an episode that is being saved.
    episodes = [
        Episode(int(index), states[own], actions[own])
        for index, own in zip(indices, np.split(order, starts[1:]), strict=True)
        if 0 <= index < info.total_episodes
    ]
    if len(episodes) < info.total_episodes:
        raise InputError(
            f"{root} has rows for {len(episodes)} of the episodes 0 to {info.total_episodes - 1}. "
            "`so101d dataset check` says what is wrong."
        )
    return episodes


def beyond_percent(episodes: list[Episode]) -> float | None:
    """The largest value of an arm joint, if it is too large to be in percent."""
    largest = max(float(np.abs(episode.states[:, :GRIPPER]).max()) for episode in episodes)
    return largest if largest > 100.001 else None


def check_values(root: Path, episodes: list[Episode]) -> None:
    """Refuses values that are in neither of our units, whatever anyone says that they are."""
    feature = read_info(root).features.get(_ACTION)
    old_names = bool(feature and any(name.startswith("main_") for name in feature.listed_names()))
    for column in ([each.actions for each in episodes], [each.states for each in episodes]):
        if doubt := doubt_about_motion(np.concatenate(column), old_names):
            raise InputError(f"The values of {root} {doubt}")


def dataset_units(root: Path, episodes: list[Episode], given: Units | None) -> Units:
    """LeRobot stores no units, so they come from our sidecar, from the user, or from proof."""
    check_values(root, episodes)
    if stored := stored_units(root):
        if given not in (None, stored):
            raise InputError(f"{root} was recorded in {stored}, not {given}. Leave out --units.")
        return stored
    largest = beyond_percent(episodes)
    if given == "percent" and largest:
        raise InputError(
            f"{root} holds the value {largest:.1f}, so it is not in percent. Try --units degrees."
        )
    if given:
        return given
    # This robot type is newer than the degrees with other zero points, which also pass 100.
    if largest and read_info(root).robot_type == "so_follower":
        return "degrees"
    raise InputError(
        f"{root} does not say what units it is in. Add --units degrees or --units percent. LeRobot records "
        "in degrees from 0.4.4 and in percent up to 0.4.3; data from before June 2025 fits neither."
    )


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
        raise InputError(f"{path} is damaged: {error}. Download or copy the dataset again.") from None


def _read_columns(file: Path) -> tuple[NDArray[np.int64], NDArray[np.float32], NDArray[np.float32]]:
    try:
        table = pq.ParquetFile(file).read(columns=["episode_index", _STATE, _ACTION])
        if table["episode_index"].null_count:
            raise ValueError("`episode_index` has empty cells")
        episode = table["episode_index"].cast(pa.int64()).to_numpy()
        return episode, vectors(table, _STATE), vectors(table, _ACTION)
    except (OSError, KeyError, ValueError, TypeError, pa.ArrowException) as error:
        raise InputError(f"Cannot use {file}: {error}. Give a whole dataset of one SO-101 arm.") from None


def vectors(table: Any, column: str, width: int = len(JOINTS)) -> NDArray[np.float32]:
    """Raises ValueError unless each row holds `width` finite numbers."""
    cells = table[column].combine_chunks().cast(pa.list_(pa.float32()))
    if (cells.value_lengths().to_numpy(zero_copy_only=False) != width).any():
        raise ValueError(f"`{column}` does not hold {width} joints a row")
    values = cells.flatten().to_numpy(zero_copy_only=False)
    if not np.isfinite(values).all():
        raise ValueError(f"`{column}` holds NaN or infinity")
    return np.asarray(values, dtype=np.float32).reshape(-1, width)


def _joint_order(root: Path, info: Info, column: str) -> list[int]:
    names = info.features[column].listed_names() if column in info.features else []
    if not names:
        return list(range(len(JOINTS)))
    plain = [name.removeprefix("main_").removesuffix(".pos") for name in names]
    if sorted(plain) != sorted(JOINTS):
        raise InputError(f"{root}: `{column}` holds {', '.join(plain)}. Give a dataset of one SO-101 arm.")
    return [plain.index(joint) for joint in JOINTS]
