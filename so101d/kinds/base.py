"""From demonstrations to a fitted policy."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree

from so101d.core.errors import InputError
from so101d.core.joints import JOINTS, Units
from so101d.datasets.reading import Episode
from so101d.kinds.idle import without_idle
from so101d.kinds.policy_file import Array, Fitted, write_fitted
from so101d.kinds.recipe import Recipe, recipe_for

if TYPE_CHECKING:
    from so101d.kinds.vision.train import Footage


def fit_to_file(
    path: Path,
    episodes: list[Episode],
    units: Units,
    fps: float,
    recipe: Recipe | None = None,
    footage: "Footage | None" = None,
) -> None:
    """Writes a policy, by default `nearest`."""
    write_fitted(path, fit(episodes, units, fps, recipe or recipe_for("nearest", fps), footage))


def fit(
    episodes: list[Episode],
    units: Units | None,
    fps: float,
    recipe: Recipe,
    footage: "Footage | None" = None,
    corrections: Sequence[Episode] = (),
) -> Fitted:
    """Only `vision` takes `footage`. `corrections` begin midway, so none of them gives the start pose."""
    whole = episodes if recipe.keep_idle else without_idle(episodes, fps)
    if not whole:
        raise InputError("The arm never moves in these episodes. Give demonstrations in which it does.")
    episodes = [*episodes, *corrections]
    used = [*whole, *(corrections if recipe.keep_idle else without_idle(list(corrections), fps))]
    arrays: dict[str, ArrayLike] = {}
    if recipe.kind in ("mean", "lookup"):
        arrays["mean"] = np.concatenate([episode.actions for episode in used]).mean(axis=0, dtype=np.float64)
    if recipe.kind == "vision":
        from so101d.kinds.vision import train as seeing

        assert footage
        used, arrays = seeing.train(episodes, fps, footage)
        whole = used
    if recipe.kind in ("lookup", "nearest", "vision"):
        arrays |= _table(used)
    if recipe.kind in ("nearest", "vision"):
        arrays |= metric(used, recipe.scaled)
    if recipe.kind == "mlp":
        # Imported here, since it brings in much that the other kinds do not need.
        from so101d.kinds.mlp.network import train

        arrays = train(episodes, fps, recipe)
    start_pose = None if recipe.kind in ("hold", "mean") else tuple(_start_pose(whole).tolist())
    stored = {name: Array.of(values) for name, values in arrays.items()}
    cameras = footage.cameras if footage else {}
    return Fitted(recipe, units, fps, start_pose, stored, tuple(map(fingerprint, episodes)), cameras)


def fingerprint(episode: Episode) -> int:
    return zlib.crc32(episode.states.astype("<f4").tobytes())


def _start_pose(episodes: list[Episode]) -> NDArray[np.float32]:
    """The most central of the starting poses. Their mean might be a pose that nobody showed."""
    starts = np.array([episode.states[0] for episode in episodes])
    return np.asarray(starts[np.linalg.norm(starts - np.median(starts, axis=0), axis=1).argmin()])


def _table(episodes: list[Episode]) -> dict[str, ArrayLike]:
    return {
        "states": np.concatenate([episode.states for episode in episodes]),
        "actions": np.concatenate([episode.actions for episode in episodes]),
        "episodes": [(episode.index, len(episode.states)) for episode in episodes],
    }


def metric(episodes: list[Episode], scaled: bool) -> dict[str, ArrayLike]:
    """Each joint's weight in a distance, and the distance beyond which the policy declines."""
    spread = np.concatenate([episode.states for episode in episodes]).std(axis=0, dtype=np.float64)
    # A joint that hardly moved would otherwise drown the rest in its noise.
    weights = 1 / np.maximum(spread, 1.0) if scaled else np.ones(len(JOINTS))
    # This floor serves demonstrations that are few, or all alike.
    reach = float(np.linalg.norm(np.maximum(spread, 1.0) * weights)) / 3
    if len(episodes) > 1:
        one, other = (np.concatenate([each.states for each in episodes[half::2]]) for half in (0, 1))
        tree = KDTree(one * weights, balanced_tree=False)
        distances = tree.query(other[:: 1 + len(other) // 2000] * weights)[0]
        reach = float(np.clip(1.5 * np.quantile(distances, 0.99), reach, 2 * reach))
    return {"weights": weights, "reach": reach}
