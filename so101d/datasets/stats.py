"""LeRobot's statistics: of one episode, and of episodes together."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from so101d.datasets import file_io, layout

Stats = dict[str, Any]
_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
NAMES = ("min", "max", "mean", "std", "count", *_QUANTILES)
EPISODES_V21 = "meta/episodes_stats.jsonl"
_REQUIRED = ("min", "max", "mean", "std")


class _Line(msgspec.Struct):
    episode_index: layout.Number
    stats: dict[str, Stats]


def read(file: Path) -> dict[str, Stats]:
    """From a stats.json."""
    with file_io.reading(file):
        return checked(file_io.read_document(file, dict[str, Stats]))


def read_for_pooling(file: Path) -> dict[str, Stats]:
    """Adding to them takes each feature's `count`, which training does not."""
    with file_io.reading(file):
        return pooled([read(file)])


def read_v21(file: Path) -> dict[int, dict[str, Stats]]:
    """By episode."""
    with file_io.reading(file):
        return {line.episode_index: checked(line.stats) for line in file_io.read_lines(file, _Line)}


def check_listed(file: Path) -> None:
    """The counts and means in one file under meta/episodes/, which editing pools."""
    with file_io.reading(file):
        table = file_io.read_table(
            file, lambda name: name.startswith("stats/") and name.endswith(("/count", "/mean"))
        )
        for name in table.column_names:
            for cell in filter(None, table[name].to_pylist()):
                _numbers(name, cell)


def checked(features: dict[str, Stats]) -> dict[str, Stats]:
    """Raises ValueError, naming the field, unless these can be pooled and normalised by."""
    for feature, own in features.items():
        if lacking := [name for name in _REQUIRED if name not in own]:
            raise ValueError(f"`{feature}` has no `{lacking[0]}`")
        sizes = {name: _numbers(f"{feature}/{name}", values).size for name, values in own.items()}
        if odd := [name for name in _REQUIRED if sizes[name] != sizes["mean"]]:
            raise ValueError(f"`{feature}/{odd[0]}` and its `mean` differ in length")
    return features


def _numbers(field: str, values: Any) -> NDArray[np.float64]:
    try:
        array = np.array(values, np.float64)
    except (ValueError, TypeError, OverflowError):
        raise ValueError(f"`{field}` holds something other than numbers") from None
    if not (array.size and np.isfinite(array).all()):
        raise ValueError(f"`{field}` is empty, NaN or infinite")
    if field.endswith("/count") and not (array.size == 1 and 0 < array.item() <= 10**12):
        raise ValueError(f"`{field}` is not a count of rows")
    return array


def of_column(column: NDArray[Any]) -> Stats:
    values = column.reshape(len(column), -1).astype(np.float64)
    stats = {name: getattr(values, name)(axis=0) for name in ("min", "max", "mean", "std")}
    stats["count"] = np.array([len(values)])
    stats |= zip(_QUANTILES, np.quantile(values, list(_QUANTILES.values()), axis=0), strict=True)
    return {name: value.tolist() for name, value in stats.items()}


def of_pictures(histogram: NDArray[np.int64], count: int) -> Stats:
    """From how often each of 256 levels occurs in each of three channels, over `count` pictures."""
    levels = np.arange(256) / 255
    shares = histogram / histogram.sum(axis=1, keepdims=True)
    mean = shares @ levels
    stats = {
        "min": levels[(histogram > 0).argmax(axis=1)],
        "max": levels[::-1][(histogram[:, ::-1] > 0).argmax(axis=1)],
        "mean": mean,
        "std": np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1)),
    }
    for name, share in _QUANTILES.items():
        stats[name] = levels[(shares.cumsum(axis=1) >= share).argmax(axis=1)]
    return {name: value.reshape(3, 1, 1).tolist() for name, value in stats.items()} | {"count": [count]}


def of_episode(row: dict[str, Any]) -> dict[str, Stats]:
    """By feature, from the `stats/<feature>/<name>` columns of an episode's metadata."""
    features: dict[str, Stats] = {}
    for column, value in row.items():
        if column.startswith("stats/") and value is not None:
            _, feature, name = column.split("/")
            features.setdefault(feature, {})[name] = value
    return features


def pooled(parts: Sequence[dict[str, Stats]]) -> dict[str, Stats]:
    """A statistic that some part lacks is left out."""
    features = dict.fromkeys(feature for part in parts for feature in part)
    return {feature: _pooled([part[feature] for part in parts if feature in part]) for feature in features}


def _pooled(parts: list[Stats]) -> Stats:
    stacked = {
        name: np.array([part[name] for part in parts], dtype=np.float64)
        for name in parts[0]
        if all(name in part for part in parts)
    }
    counts = stacked["count"].ravel()
    if not (np.isfinite(counts) & (counts > 0)).all():
        raise ValueError("a `count` in its statistics is not a count of rows")
    stats = {name: np.average(values, axis=0, weights=counts) for name, values in stacked.items()}
    spread = stacked["std"] ** 2 + (stacked["mean"] - stats["mean"]) ** 2
    stats["std"] = np.sqrt(np.average(spread, axis=0, weights=counts))
    stats["min"], stats["max"] = stacked["min"].min(axis=0), stacked["max"].max(axis=0)
    # A mean of the parts' quantiles is too narrow, and pi05 normalises by q01 and q99. These are bounds.
    for name in _QUANTILES.keys() & stacked.keys():
        stats[name] = stacked[name].min(axis=0) if _QUANTILES[name] <= 0.5 else stacked[name].max(axis=0)
    stats["count"] = np.array([int(counts.sum())])
    return {name: value.tolist() for name, value in stats.items()}
