"""What a fit reads from datasets: episodes, their video, and what the operator drove in a policy's trials."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import TypeVar, cast

import msgspec
import numpy as np
from av.video.reformatter import VideoReformatter

from so101d.core.errors import InputError
from so101d.core.joints import Units
from so101d.core.policy import Image
from so101d.core.state import OPERATORS
from so101d.core.text import listed, printable, sentence_key
from so101d.datasets import file_io, layout, sidecar
from so101d.datasets.frames import frames
from so101d.datasets.ranges import chosen
from so101d.datasets.reader import Dataset, Episode
from so101d.kinds.base import Footage, by_task, moving_rows, part_of
from so101d.kinds.retrieval import metric

_Numbered = TypeVar("_Numbered", Episode, layout.Entry)
SHORTEST_S = 0.3
# A path can pass one pose on its way out and on its way back. The pose this long before tells which.
_LOOK_BACK_S = 0.3
_JOIN_S = 0.5


def episodes_in(episodes: list[_Numbered], text: str) -> list[_Numbered]:
    wanted = chosen([text], {episode.index for episode in episodes})
    # To `record`, a lone number is a count.
    if text.strip().isdigit():
        number = int(text)
        raise InputError(
            f"--episodes {number} could be a count or one episode. Give 0:{number}, or {number}:{number + 1}."
        )
    return [episode for episode in episodes if episode.index in wanted]


def choose_episodes(dataset: Dataset, text: str, keep_failures: bool) -> tuple[list[Episode], list[int]]:
    """Those that `--episodes` names, and the numbers of the failures that were left out of them."""
    dataset.require_episodes()
    wanted = [entry.index for entry in episodes_in(dataset.entries, text)]
    notes = {} if keep_failures else {index: dataset.notes(index) for index in wanted}
    failed = {index for index, each in notes.items() if each and each.outcome == "failure"}
    if len(failed) == len(wanted):
        raise InputError(
            "Every one of these episodes is marked as a failure. Record some that succeed, correct the marks "
            "with `so101d dataset label`, or add --keep-failures."
        )
    return dataset.episodes(index for index in wanted if index not in failed), sorted(failed)


def dataset_footage(source: Dataset | Path, names: Iterable[str] = (), episode: int | None = None) -> Footage:
    """Of the named cameras, or of all that see colour. Each has the name that a configuration can give it."""
    dataset = source if isinstance(source, Dataset) else Dataset(source)
    cameras = [*map(dataset.camera, names)] or [each for each in dataset.cameras.values() if not each.depth]
    if deep := [each.alias for each in cameras if each.depth]:
        raise InputError(
            f"The camera {deep[0]} holds depth, which no kind can use. Leave it out of --cameras."
        )
    if not cameras:
        raise InputError(
            f"{dataset.root} has no video or pictures in colour. Record with a camera, or use a kind that "
            "needs none."
        )

    def pictures(episode: int, camera: str, rows: Sequence[int]) -> Iterable[Image]:
        converter, wanted = VideoReformatter(), set(rows)
        for row, frame in zip(range(rows[-1] + 1), frames(dataset, episode, keys[camera]), strict=False):
            if row in wanted:
                yield cast(Image, converter.reformat(frame, format="rgb24").to_ndarray())

    keys = {each.alias: each.key for each in cameras}
    # The metadata may be wrong about a picture's size, so a frame is asked.
    first = dataset.entries[0].index if episode is None else episode
    shapes = {camera: next(iter(pictures(first, camera, [0]))).shape for camera in keys}
    return Footage({camera: (width, height) for camera, (height, width, _) in shapes.items()}, pictures)


@dataclass(frozen=True)
class Takeover:
    """`place` says where it was recorded. It `finishes` the trial if the operator drove to the end."""

    place: str
    motion: Episode
    finishes: bool
    rows: range


class _Row(msgspec.Struct):
    driver: str
    requested: list[float] | None
    after_pause: bool
    clamps: list[str]
    stale: list[str]

    @property
    def caught_up(self) -> bool:
        """The ramp holds some joint to the engaging speed. One that did not answer may be that joint."""
        return not self.stale and not any(clamp.endswith(":speed") for clamp in self.clamps)


def read_takeovers(root: Path, units: Units, fps: float) -> list[Takeover]:
    """`units` and `fps` are those of the demonstrations that these will join."""
    dataset = Dataset(root)
    rate, own_units = dataset.fps, dataset.stored_units or units
    if (rate, own_units) != (fps, units):
        raise InputError(
            f"{root} is in {own_units} at {rate:g} Hz, and the demonstrations are in {units} at {fps:g} Hz. "
            "Record the trials with the demonstrations' `units` and `rate_hz`."
        )
    found = [each for trial in dataset.episodes() for each in _in_trial(dataset, trial)]
    if not found:
        raise InputError(
            f"{root} holds no take-over in which the arm moves for {SHORTEST_S} s after the ramp. Record "
            "trials with `so101d run --record`, and press t to take over with the leader."
        )
    return found


def _in_trial(dataset: Dataset, trial: Episode) -> Iterator[Takeover]:
    root, fps = dataset.root, dataset.fps
    if not ((notes := dataset.notes(trial.index)) and (table := dataset.sidecar_rows(trial.index))):
        return
    with file_io.reading(sidecar.rows_file(root, trial.index)):
        rows = msgspec.convert(table.to_pylist(), list[_Row])
    if notes.policy is None and all(row.driver in OPERATORS for row in rows):
        return
    for stretch in _stretches(rows):
        driven = range(next((at for at in stretch if rows[at].caught_up), stretch.stop), stretch.stop)
        if driven and len(moving := moving_rows(part_of(trial, driven), fps)) >= SHORTEST_S * fps:
            kept = driven[moving[0] : moving[-1] + 1]
            place = f"{root}, episode {trial.index}, rows {kept.start}:{kept.stop}"
            yield Takeover(place, part_of(trial, kept), finishes=stretch.stop == len(rows), rows=kept)


def _stretches(rows: list[_Row]) -> Iterator[range]:
    """Each begins with a ramp, which also follows a pause or a silent leader."""
    pauses = np.cumsum([row.after_pause for row in rows])
    keys = [(row.driver in OPERATORS and bool(row.requested), pauses[at]) for at, row in enumerate(rows)]
    for (driven, _), group in groupby(range(len(rows)), keys.__getitem__):
        if driven:
            numbers = list(group)
            yield range(numbers[0], numbers[-1] + 1)


def as_demonstrations(
    takeovers: list[Takeover], shown: list[Episode], fps: float, first_number: int
) -> list[Episode]:
    """A policy stops where a demonstration stops, so a take-over that ends midway goes on as `shown` do."""
    tasks = {sentence_key(task): own for task, own in by_task(shown).items()}
    reaches = {key: float(np.asarray(metric(own, scaled=False)["reach"])) for key, own in tasks.items()}
    demonstrations = []
    for number, each in enumerate(takeovers, first_number):
        motion = each.motion
        if motion.states.shape[1] != shown[0].states.shape[1]:
            raise InputError(
                f"{each.place} has another number of arms than the demonstrations. Leave it out."
            )
        key = sentence_key(motion.task if len(tasks) > 1 else shown[0].task)
        if key not in tasks:
            known = listed(f'"{own[0].task}"' for own in tasks.values())
            raise InputError(
                f'{each.place} has the task "{printable(motion.task)}", and the demonstrations have '
                f"{known}. Make them agree with `so101d dataset retask`, or add --ignore-tasks."
            )
        motion = motion if each.finishes else _continued(motion, tasks[key], fps, reaches[key])
        demonstrations.append(Episode(number, motion.states, motion.actions, tasks[key][0].task))
    return demonstrations


def _continued(motion: Episode, shown: list[Episode], fps: float, reach: float) -> Episode:
    back = round(_LOOK_BACK_S * fps)
    now, before = motion.states[-1], motion.states[max(len(motion.states) - 1 - back, 0)]

    def distances(episode: Episode) -> np.ndarray:
        earlier = episode.states[np.maximum(np.arange(len(episode.states)) - back, 0)]
        gaps = np.linalg.norm(episode.states - now, axis=1)
        return np.where(gaps <= reach, np.hypot(gaps, np.linalg.norm(earlier - before, axis=1)), np.inf)

    closest = min(shown, key=lambda episode: distances(episode).min())
    if np.isinf(distances(closest).min()):
        return motion
    row = distances(closest).argmin()
    fade = np.maximum(1 - np.arange(1, len(closest.states) - row) / (_JOIN_S * fps), 0)[:, None]

    def joined(own: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.concatenate([own, other[row + 1 :] + fade * (own[-1] - other[row])], dtype=np.float32)

    return Episode(
        motion.index, joined(motion.states, closest.states), joined(motion.actions, closest.actions)
    )
