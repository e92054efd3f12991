"""The rows of a LeRobot dataset, v3.0, v2.1 or v2.0, read with pyarrow alone."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from so101d.core.errors import InputError
from so101d.core.joints import GRIPPER, JOINTS, Units

VERSIONS = ("v3.0", "v2.1", "v2.0")
SIDECAR = "meta/so101d.json"
_STATE, _ACTION = "observation.state", "action"


class Feature(msgspec.Struct):
    dtype: str
    shape: list[int]
    names: Any = None


class Info(msgspec.Struct):
    codebase_version: str
    fps: float
    features: dict[str, Feature]
    total_episodes: int = 0
    total_frames: int = 0
    robot_type: str | None = None


@dataclass(frozen=True, eq=False)
class Episode:
    """Both arrays have shape (rows, 6), in the order of `JOINTS` and the dataset's own units."""

    index: int
    states: NDArray[np.float32]
    actions: NDArray[np.float32]


def read_info(root: Path) -> Info:
    path = root / "meta" / "info.json"
    try:
        info = msgspec.convert(json.loads(path.read_bytes()), Info)
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Give the folder of a LeRobot dataset, which holds meta/."
        ) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}. Download or copy the dataset again.") from None
    if info.codebase_version not in VERSIONS:
        raise InputError(f"{root} is in format {info.codebase_version}. Convert it to one of {VERSIONS}.")
    return info


def read_episodes(root: Path) -> list[Episode]:
    info = read_info(root)
    files = sorted(root.glob("data/*/*.parquet"))
    tables = [_read_columns(file) for file in files]
    rows = sum(len(table[0]) for table in tables)
    if rows == 0 or rows < info.total_frames:
        raise InputError(
            f"{root} has {rows} of its {info.total_frames} rows: Parquet files under data/ are missing. "
            "Download or copy the dataset again."
        )
    episode, states, actions = (np.concatenate(column) for column in zip(*tables, strict=True))
    states, actions = (
        states[:, _joint_order(root, info, _STATE)],
        actions[:, _joint_order(root, info, _ACTION)],
    )
    order = np.argsort(episode, kind="stable")
    indices, starts = np.unique(episode[order], return_index=True)
    return [
        Episode(int(index), states[own], actions[own])
        for index, own in zip(indices, np.split(order, starts[1:]), strict=True)
        if index < info.total_episodes
    ]


def dataset_units(root: Path, episodes: list[Episode], given: Units | None) -> Units:
    """LeRobot stores no units, so they come from our sidecar, from the user, or from proof."""
    if (root / SIDECAR).exists():
        stored: Units = json.loads((root / SIDECAR).read_bytes())["units"]
        if given not in (None, stored):
            raise InputError(f"{root} was recorded in {stored}, not {given}. Leave out --units.")
        return stored
    largest = max(float(np.abs(episode.states[:, :GRIPPER]).max()) for episode in episodes)
    beyond_percent = largest > 100.001
    if given == "percent" and beyond_percent:
        raise InputError(
            f"{root} holds the value {largest:.1f}, so it is not in percent. Try --units degrees."
        )
    if given:
        return given
    # This robot type is newer than the degrees with other zero points, which also pass 100.
    if beyond_percent and read_info(root).robot_type == "so_follower":
        return "degrees"
    raise InputError(
        f"{root} does not say what units it is in. Add --units degrees or --units percent. LeRobot records "
        "in degrees from 0.4.4 and in percent up to 0.4.3; data from before June 2025 fits neither."
    )


def _read_columns(file: Path) -> tuple[NDArray[np.int64], NDArray[np.float32], NDArray[np.float32]]:
    try:
        table = pq.ParquetFile(file).read(columns=["episode_index", _STATE, _ACTION])
        return table["episode_index"].to_numpy(), _vectors(table, _STATE), _vectors(table, _ACTION)
    except (OSError, KeyError, ValueError, pa.ArrowException) as error:
        raise InputError(f"Cannot use {file}: {error}. Give a whole dataset of one SO-101 arm.") from None


def _vectors(table: Any, column: str) -> NDArray[np.float32]:
    values = table[column].combine_chunks().flatten().to_numpy(zero_copy_only=False)
    if len(values) != len(table) * len(JOINTS):
        raise ValueError(f"`{column}` does not hold six joints a row")
    if not np.isfinite(values).all():
        raise ValueError(f"`{column}` holds NaN or infinity")
    return np.asarray(values, dtype=np.float32).reshape(-1, len(JOINTS))


def _joint_order(root: Path, info: Info, column: str) -> list[int]:
    names = info.features[column].names if column in info.features else None
    if isinstance(names, dict):
        names = next(iter(names.values()), None)
    if not names:
        return list(range(len(JOINTS)))
    plain = [str(name).removeprefix("main_").removesuffix(".pos") for name in names]
    if sorted(plain) != sorted(JOINTS):
        raise InputError(f"{root}: `{column}` holds {', '.join(plain)}. Give a dataset of one SO-101 arm.")
    return [plain.index(joint) for joint in JOINTS]
