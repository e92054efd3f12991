"""What every kind of fitted policy has in common: its base class, and ways to prepare demonstrations."""

import dataclasses
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from so101d.core.policy import Action, Image, NamedTargets, Observation, Spec, Traits
from so101d.core.text import sentence_key
from so101d.kinds.policy_file import MAX_TICKS, Fitted, Recipe

# The policy's process imports this too, and must not load pyarrow.
if TYPE_CHECKING:
    from so101d.datasets.reader import Episode

Episodes = list["Episode"]
Options = Mapping[str, Any]
SMOOTHING_S = 0.2
# As shares of the episode's own brisk speed and of its own extent, so that units do not matter.
SLOW = 0.15
AT_REST = 0.01


class Footage(NamedTuple):
    """`cameras` maps names to (width, height). `pictures` takes an episode's number, a camera and rows."""

    cameras: dict[str, tuple[int, int]]
    pictures: Callable[[int, str, Sequence[int]], Iterable[Image]]

    def films(self, episode: "Episode") -> dict[str, Iterator[Image]]:
        """Each camera's picture for every row."""
        rows = range(len(episode.states))
        return {camera: iter(self.pictures(episode.index, camera, rows)) for camera in self.cameras}


NO_FOOTAGE = Footage({}, lambda *_: ())


class FittedPolicy(Traits):
    """A subclass is a kind, and its docstring is the kind's line in `fit --help`."""

    takes_takeovers = needs_footage = serves_pairs = False
    # Whether each task of a dataset gets a policy of its own, which the task sentence then chooses.
    by_task = False
    # The rows that it adds to `eval`, and those of them that a sweep has too.
    baselines: ClassVar[dict[str, Recipe]] = {}
    swept: tuple[str, ...] = ()

    def __init__(self, fitted: Fitted) -> None:
        """Raises ValueError if the file is damaged."""
        self.fitted_on, self.rig = fitted.fitted_on, fitted.rig
        self.spec = Spec(
            units=fitted.units,
            cameras=fitted.cameras or (),
            rate_hz=fitted.rate_hz,
            history=fitted.recipe.history,
            start_pose=fitted.start_pose,
            joints=self.rig.joints,
        )
        if "bounds" in fitted.arrays:
            self.demonstrated = fitted.array("bounds", 2, self.rig.width)

    def __call__(self, observation: Observation) -> ArrayLike | NamedTargets | Action:
        raise NotImplementedError

    @classmethod
    def defaults(cls, fps: float, given: Options) -> Options:
        """Every option that it takes."""
        return {}

    @classmethod
    def train(cls, draft: Fitted, episodes: Episodes, footage: Footage) -> Fitted:
        """Adds what it learns to a draft that has all but the arrays."""
        raise NotImplementedError

    @classmethod
    def as_baseline(cls, fitted: Fitted) -> Self:
        return cls(fitted)

    def report(self, episodes: Episodes, footage: Footage, stem: Path) -> Iterable[str]:
        """What `fit` tells the user of it. A file that it writes is named `stem` with an ending added."""
        return ()


def ticks(seconds: float, fps: float) -> int:
    return min(max(1, round(seconds * fps)), MAX_TICKS)


def moving_rows(episode: "Episode", fps: float) -> NDArray[np.intp]:
    """The rows to keep: none of the stillness at either end, and fewer the slower the arm moves.

    Thinning, unlike cutting, leaves no jump where the arm crept.
    """
    poses = np.stack([episode.actions, episode.states], axis=1)
    from_first, from_last = (np.linalg.norm(poses - poses[end], axis=2).max(axis=1) for end in (0, -1))
    if not from_first.any():
        return np.empty(0, np.intp)
    first = np.flatnonzero(from_first > AT_REST * from_first.max())[0] - 1
    last = np.flatnonzero(from_last > AT_REST * from_last.max())[-1] + 1
    rows = np.arange(first, last + 1)
    half = max(1, round(SMOOTHING_S * fps / 2))
    change = poses[np.minimum(rows + half, last)] - poses[np.maximum(rows - half, first)]
    speed = np.linalg.norm(change, axis=2).max(axis=1).astype(np.float64)
    slow = SLOW * np.quantile(speed[speed > 0], 0.9) if speed.any() else 1.0
    progress = np.floor(np.cumsum(np.minimum(speed / slow, 1)))
    keep = np.diff(progress, prepend=-1) > 0
    keep[-1] = True
    return np.compress(keep, rows)


def without_idle(episodes: Episodes, fps: float, keep_idle: bool = False) -> Episodes:
    """A policy that copies stillness stays still for ever."""
    kept = (part_of(each, rows) for each in episodes if len(rows := moving_rows(each, fps)))
    return episodes if keep_idle else list(kept)


def by_task(episodes: Episodes) -> dict[str, Episodes]:
    """Under the first wording of each task."""
    groups: dict[str, Episodes] = {}
    for episode in episodes:
        groups.setdefault(sentence_key(episode.task), []).append(episode)
    return {group[0].task: group for group in groups.values()}


def without_tasks(episodes: Episodes) -> Episodes:
    return [dataclasses.replace(episode, task="") for episode in episodes]


def part_of(episode: "Episode", rows: range | np.ndarray) -> "Episode":
    return dataclasses.replace(episode, states=episode.states[rows], actions=episode.actions[rows])


def fingerprint(episode: "Episode") -> int:
    return zlib.crc32(episode.states.astype("<f4").tobytes())


def start_pose(episodes: Episodes) -> Any:
    """The most central of the starting poses. Their mean might be a pose that nobody showed."""
    starts = np.array([episode.states[0] for episode in episodes])
    return tuple(starts[np.linalg.norm(starts - np.median(starts, axis=0), axis=1).argmin()].tolist())


def action_bounds(episodes: Episodes) -> NDArray[np.float32]:
    actions = np.concatenate([episode.actions for episode in episodes])
    return np.array([actions.min(axis=0), actions.max(axis=0)])
