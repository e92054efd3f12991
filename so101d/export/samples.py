"""The observations on which an export is calibrated and checked."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from so101d.core.errors import InputError
from so101d.core.policy import Floats, Observation, Spec
from so101d.datasets.frames import frames
from so101d.datasets.reader import Dataset, Episode
from so101d.files.progress import progress
from so101d.policies.outside.images import Size

_MOST_EPISODES = 8
_CALIBRATION_FRAMES, _HELD_OUT_FRAMES = 32, 48
_HELD_OUT_ONE_IN = 4


@dataclass(frozen=True, eq=False)
class Sample:
    """`actions` are those that were demonstrated from this row on."""

    episode: int
    observation: Observation
    actions: Floats


def random_observations(
    statistics: Mapping[str, Floats], width: int, sizes: Mapping[str, Size]
) -> Iterator[Observation]:
    """States like those of the training, with pictures of ever larger random squares."""
    rng = np.random.default_rng(0)
    for square in (1, 8, 40):
        state = rng.normal(statistics.get("mean", 0), statistics.get("std", 10), width)
        images = {}
        for name, (across, down) in sizes.items():
            colours = rng.integers(256, size=(down, across, 3), dtype=np.uint8)
            images[name] = colours[np.arange(down) // square][:, np.arange(across) // square]
        yield Observation(state, images)


def dataset_samples(root: Path, spec: Spec, sources: Mapping[str, str]) -> tuple[list[Sample], list[Sample]]:
    """Samples to calibrate on, and samples of other episodes.

    `sources` maps the model's name for each camera to the name that it has in an observation.
    """
    dataset = Dataset(root)
    rig = dataset.joints.rig
    if rig != spec.rig:
        raise InputError(f"{root} is for {rig.in_words}, unlike the model. Give --int8 the training dataset.")
    if len(dataset.entries) < 2:
        raise InputError(
            f"{root} has too few episodes for --int8. Give at least two: one to calibrate on, and one to "
            "measure the error on."
        )
    cameras = _cameras(dataset, sources)
    numbers = [entry.index for entry in dataset.entries]
    held_out = numbers[::-_HELD_OUT_ONE_IN][::-1]
    calibration, judged = (
        [dataset.episode(group[at]) for at in _spread(len(group), _MOST_EPISODES)]
        for group in (sorted({*numbers} - {*held_out}), held_out)
    )
    if dataset.stored_units not in (None, spec.units):
        raise InputError(
            f"{root} was recorded in {dataset.stored_units}, and the model works in {spec.units}. "
            "Check the option `units`, or give --int8 the training dataset."
        )
    dataset.check_values(calibration + judged)
    return (
        _read(dataset, calibration, cameras, _CALIBRATION_FRAMES),
        _read(dataset, judged, cameras, _HELD_OUT_FRAMES),
    )


def _cameras(dataset: Dataset, sources: Mapping[str, str]) -> dict[str, str]:
    """The training dataset has the model's names, and one that was recorded later the configuration's."""
    if sources.keys() <= dataset.cameras.keys():
        return {source: name for name, source in sources.items()}
    if missing := sorted(set(sources.values()) - dataset.cameras.keys()):
        raise InputError(
            f"The model needs the camera {', '.join(missing)}, which {dataset.root} does not have. Give "
            "--int8 the training dataset, or end the checkpoint with #camera.NAME=NAME_IN_THE_DATASET."
        )
    return {source: source for source in sources.values()}


def _read(dataset: Dataset, episodes: list[Episode], cameras: Mapping[str, str], count: int) -> list[Sample]:
    samples = []
    for turn, episode in enumerate(progress(episodes, "Reading frames")):
        # Each episode gives other moments of the task.
        moments = np.arange(turn, count, len(episodes)) / count
        rows = sorted({int(moment * len(episode.states)) for moment in moments})
        pictures = {
            source: {
                row: frame.to_ndarray(format="rgb24").astype(np.uint8)
                for row, frame in enumerate(frames(dataset, episode.index, name))
                if row in rows
            }
            for source, name in cameras.items()
        }
        for row in rows:
            images = {source: film[row] for source, film in pictures.items()}
            seen = Observation(episode.states[row], images, episode.task)
            samples.append(Sample(episode.index, seen, episode.actions[row:].astype(np.float64)))
    return samples


def _spread(length: int, most: int) -> list[int]:
    return [round(at) for at in np.linspace(0, length - 1, min(length, most))]
