"""The episodes of a LeRobot dataset, v3.0, v2.1 or v2.0: their rows and their units."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from so101d.core.errors import InputError
from so101d.core.joints import GRIPPER, JOINTS, Units
from so101d.core.plausibility import doubt_about_motion
from so101d.datasets.layout import COPY_AGAIN, Info, data_files, read_info, stored_units

_STATE, _ACTION = "observation.state", "action"


@dataclass(frozen=True, eq=False)
class Episode:
    """Both arrays have shape (rows, 6), in the order of `JOINTS` and the dataset's own units."""

    index: int
    states: NDArray[np.float32]
    actions: NDArray[np.float32]


def read_episodes(root: Path) -> list[Episode]:
    info = read_info(root)
    if info.total_episodes == 0:
        raise InputError(f"{root} holds no episode yet. Record one, or run `so101d dataset recover`.")
    orders = [_joint_order(root, info, column) for column in (_STATE, _ACTION)]
    tables = [_read_columns(file) for file in data_files(root)]
    rows = sum(len(table[0]) for table in tables)
    if rows == 0 or rows < info.total_frames:
        raise InputError(
            f"{root} has {rows} of its {info.total_frames} rows: Parquet files under data/ are missing. "
            f"{COPY_AGAIN}"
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
