"""One policy's error on recorded episodes, called row by row as the daemon would call it."""

import contextlib
import sys
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from so101d.core.addresses import without_secrets
from so101d.core.errors import Error, InputError
from so101d.core.joints import Units
from so101d.core.policy import Decline, Image, Observation, Policy, Spec, for_task
from so101d.core.rig import ONE_ARM, Rig
from so101d.core.text import listed
from so101d.datasets.frames import pictures
from so101d.datasets.reader import Dataset, Episode, beyond_percent
from so101d.kinds.base import FittedPolicy, by_task, fingerprint
from so101d.policies.answers import ask, check_rig, describe_exception, reset, spec_of
from so101d.policies.loader import load_policy


@dataclass(frozen=True)
class Score:
    """`seen` counts the episodes that the policy was fitted on. Only a kind that counts them has `hits`."""

    name: str
    error: float
    by_joint: dict[str, float]
    ms_per_call: float
    declined: int
    hits: int | None
    seen: int


def score(
    name: str, policy: Policy, episodes: list[Episode], fps: float, dataset: Dataset | None = None
) -> Score:
    """Compares each answer's first row with the recorded action. Where the policy declines, the arm holds."""
    spec, rng = spec_of(policy), np.random.default_rng(0)
    rig = Rig.of_width(episodes[0].states.shape[1]) or ONE_ARM
    check_rig(spec, rig)
    for task in by_task(episodes):
        for_task(policy, task)
    cameras = _cameras(name, spec, dataset) if dataset else []
    errors, seconds, declined, sourced = [], [], 0, 0
    for episode in dataset.progress(episodes, f"Scoring {name}") if dataset else episodes:
        reset(policy, rng)
        films = {camera: pictures(dataset, episode.index, camera) for camera in cameras if dataset}
        seen: deque[dict[str, Image]] = deque(maxlen=spec.image_history + 1)
        for row, state in enumerate(episode.states):
            images = {camera: next(film) for camera, film in films.items()}
            seen.extend([images] * (1 if row else spec.image_history + 1))
            history = episode.states[np.arange(row - spec.history, row).clip(0)].astype(np.float64)
            observation = Observation(
                state.astype(np.float64), images, episode.task, row / fps, history, list(seen)[:-1]
            )
            began = time.perf_counter()
            try:
                answer = ask(policy, spec, observation)
            except Decline:
                answer = None
            seconds.append(time.perf_counter() - began)
            declined += answer is None
            sourced += bool(answer and answer.source is not None)
            errors.append(np.abs((answer.rows[0] if answer else state) - episode.actions[row]))
    by_joint = np.array(errors, dtype=np.float64).mean(axis=0)
    fitted_on = set(policy.fitted_on) if isinstance(policy, FittedPolicy) else set()
    return Score(
        name=name,
        error=float(by_joint.mean()),
        by_joint=dict(zip(rig.joints, by_joint.tolist(), strict=True)),
        ms_per_call=1000 * float(np.median(seconds)),
        declined=declined,
        hits=sourced if isinstance(policy, FittedPolicy) and policy.counts_hits else None,
        seen=sum(fingerprint(episode) in fitted_on for episode in episodes),
    )


def score_given(name: str, root: Path, episodes: list[Episode], units: Units | None) -> Score:
    """`units` are the dataset's, if known."""
    dataset = Dataset(root, show_progress=True)
    info = dataset.info
    # What a policy prints must not end up in our results.
    with contextlib.redirect_stdout(sys.stderr):
        policy, name = load_policy(name), without_secrets(name)
        spec = spec_of(policy)
        if spec.units:
            dataset.check_values(episodes)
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
        try:
            return score(name, policy, episodes, info.fps, dataset)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise Error(f"{name} failed: {describe_exception(error)}. Fix it, or leave it out.") from error


def _cameras(name: str, spec: Spec, dataset: Dataset) -> list[str]:
    """Those that the policy is shown."""
    for camera in spec.cameras or ():
        try:
            dataset.camera(camera)
        except InputError:
            raise InputError(
                f"{name} needs the camera `{camera}`, and {dataset.root} has "
                f"{listed(dataset.cameras) or 'no video'}. Give a dataset with that camera."
            ) from None
    in_colour = [camera.alias for camera in dataset.cameras.values() if not camera.depth]
    return in_colour if spec.cameras is None else list(spec.cameras)
