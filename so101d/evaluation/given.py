"""Scoring a policy that the user names, with the dataset's own pictures and task."""

import contextlib
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from so101d.core.errors import Error, InputError
from so101d.core.joints import Units
from so101d.core.policy import Image, Spec
from so101d.datasets.frames import read_frames
from so101d.datasets.layout import CAMERA_PREFIX, list_entries, video_keys
from so101d.datasets.reading import Episode, Info, beyond_percent, read_info
from so101d.evaluation.scores import Scene, Score, score
from so101d.policies.calling import spec_of
from so101d.policies.loading import describe_exception, load_policy


def score_given(name: str, root: Path, episodes: list[Episode], units: Units | None) -> Score:
    """`units` are the dataset's, if known."""
    info = read_info(root)
    # What a policy prints must not end up in our results.
    with contextlib.redirect_stdout(sys.stderr):
        policy = load_policy(name)
        spec = spec_of(policy)
        if units and spec.units not in (None, units):
            raise InputError(
                f"{name} works in {spec.units} and {root} is in {units}. Give a dataset in {spec.units}."
            )
        if spec.units == "percent" and beyond_percent(episodes):
            raise InputError(f"{name} works in percent and {root} goes past 100. Give a dataset in percent.")
        if spec.rate_hz not in (None, info.fps):
            raise InputError(
                f"{name} runs at {spec.rate_hz:g} Hz and {root} has {info.fps:g} rows a second. "
                "Give a dataset at the policy's rate."
            )
        scene = _scene(root, info, _cameras(name, spec, root, info))
        try:
            return score(name, policy, episodes, info.fps, scene)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise Error(f"{name} failed: {describe_exception(error)}. Mend it, or leave it out.") from error


def _cameras(name: str, spec: Spec, root: Path, info: Info) -> list[str]:
    filmed = [key.removeprefix(CAMERA_PREFIX) for key in video_keys(info)]
    for camera in spec.cameras or ():
        if camera not in filmed:
            raise InputError(
                f"{name} needs the camera `{camera}`, and {root} has {', '.join(filmed) or 'no video'}. "
                "Give a dataset with that camera."
            )
    return filmed if spec.cameras is None else list(spec.cameras)


def _scene(root: Path, info: Info, cameras: list[str]) -> Scene:
    tasks = {entry.index: next(iter(entry.tasks), "") for entry in list_entries(root, info)}

    def scene(episode: Episode) -> tuple[str, Iterable[Mapping[str, Image]]]:
        films = {camera: read_frames(root, episode.index, camera) for camera in cameras}
        pictures = ({camera: next(film) for camera, film in films.items()} for _ in episode.states)
        return tasks.get(episode.index, ""), pictures

    return scene
