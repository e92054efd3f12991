"""What a fit reads from datasets: episodes, their video, and what the operator drove in a policy's trials."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import cast

import msgspec
import numpy as np

from so101d.core.errors import InputError
from so101d.core.joints import Units
from so101d.core.policy import Image
from so101d.datasets import layout, sidecar
from so101d.datasets.episodes import Episode, read_episodes
from so101d.datasets.frames import decode_clip
from so101d.datasets.layout import read_info, stored_units
from so101d.datasets.ranges import numbers_in
from so101d.kinds.base import Footage, moving_rows, part_of
from so101d.kinds.retrieval import metric

SHORTEST_S = 0.3
# A path can pass one pose on its way out and on its way back. The pose this long before tells which.
_LOOK_BACK_S = 0.3
_JOIN_S = 0.5


def episodes_in(episodes: list[Episode], text: str) -> list[Episode]:
    wanted = numbers_in(text, episodes[-1].index + 1, "--episodes")
    # To `record`, a lone number is a count.
    if text.strip().isdigit():
        number = int(text)
        raise InputError(
            f"--episodes {number} could be a count or one episode. Give 0:{number}, or {number}:{number + 1}."
        )
    if chosen := [episode for episode in episodes if episode.index in wanted]:
        return chosen
    raise InputError(f"--episodes {text} names none of these episodes. `so101d dataset info` lists them.")


def dataset_footage(root: Path) -> Footage:
    info = read_info(root)
    entries = {entry.index: entry for entry in layout.list_entries(root, info)}
    if not (keys := {key.removeprefix(layout.CAMERA_PREFIX): key for key in layout.video_keys(info)}):
        raise InputError(f"{root} has no video. Record with a camera, or use a kind that needs none.")

    def pictures(episode: int, camera: str, rows: Sequence[int]) -> Iterable[Image]:
        entry = entries[episode]
        for row, frame in enumerate(decode_clip(entry.clips[keys[camera]], rows[-1] + 1, info.fps)):
            if row in rows:
                yield cast(Image, frame.to_ndarray(format="rgb24"))

    # Datasets order a picture's shape in different ways, so a frame is asked.
    shapes = {camera: next(iter(pictures(min(entries), camera, [0]))).shape for camera in keys}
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
    rate, own_units = read_info(root).fps, stored_units(root) or units
    if (rate, own_units) != (fps, units):
        raise InputError(
            f"{root} is in {own_units} at {rate:g} Hz, and the demonstrations are in {units} at {fps:g} Hz. "
            "Record the trials with the demonstrations' `units` and `rate_hz`."
        )
    found = [each for trial in read_episodes(root) for each in _in_trial(root, trial, fps)]
    if not found:
        raise InputError(
            f"{root} holds no take-over in which the arm moves for {SHORTEST_S} s after the ramp. Record "
            "trials with `so101d run --record`, and press t to take over with the leader."
        )
    return found


def _in_trial(root: Path, trial: Episode, fps: float) -> Iterator[Takeover]:
    notes, file = sidecar.read_notes(root, trial.index), sidecar.rows_file(root, trial.index)
    if not (notes and file.exists()):
        return
    with layout.reading(file):
        rows = msgspec.convert(layout.read_table(file).to_pylist(), list[_Row])
        if len(rows) != len(trial.states):
            raise ValueError(f"it has {len(rows)} rows, and its episode {len(trial.states)}")
    if notes.policy is None and all(row.driver == "leader" for row in rows):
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
    keys = [(row.driver == "leader" and bool(row.requested), pauses[at]) for at, row in enumerate(rows)]
    for (driven, _), group in groupby(range(len(rows)), keys.__getitem__):
        if driven:
            numbers = list(group)
            yield range(numbers[0], numbers[-1] + 1)


def as_demonstrations(
    takeovers: list[Takeover], shown: list[Episode], fps: float, first_number: int
) -> list[Episode]:
    """A policy stops where a demonstration stops, so a take-over that ends midway goes on as `shown` do."""
    reach = float(np.asarray(metric(shown, scaled=False)["reach"]))
    motions = (
        each.motion if each.finishes else _continued(each.motion, shown, fps, reach) for each in takeovers
    )
    return [Episode(number, each.states, each.actions) for number, each in enumerate(motions, first_number)]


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
