"""One policy's error on recorded episodes, called row by row as the daemon would call it."""

import contextlib
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from so101d.core.addresses import without_secrets
from so101d.core.errors import Error, InputError
from so101d.core.joints import JOINTS, Units
from so101d.core.policy import Decline, Observation, Policy, Spec
from so101d.datasets.episodes import Episode, beyond_percent
from so101d.datasets.layout import list_entries, read_info
from so101d.datasets.video import read_frames
from so101d.kinds.base import FittedPolicy, fingerprint
from so101d.policies.answers import ask, describe_exception, reset, spec_of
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


def score(name: str, policy: Policy, episodes: list[Episode], fps: float, root: Path | None = None) -> Score:
    """Compares each answer's first row with the recorded action. Where the policy declines, the arm holds."""
    spec, rng = spec_of(policy), np.random.default_rng(0)
    cameras, tasks = _cameras_and_tasks(name, spec, root) if root else ([], {})
    errors, seconds, declined, sourced = [], [], 0, 0
    for episode in episodes:
        reset(policy, rng)
        films = {camera: read_frames(root, episode.index, camera) for camera in cameras if root}
        task = tasks.get(episode.index, "")
        for row, state in enumerate(episode.states):
            images = {camera: next(film) for camera, film in films.items()}
            history = episode.states[np.arange(row - spec.history, row).clip(0)].astype(np.float64)
            observation = Observation(state.astype(np.float64), images, task, row / fps, history)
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
    fitted_on = policy.fitted_on if isinstance(policy, FittedPolicy) else ()
    return Score(
        name=name,
        error=float(by_joint.mean()),
        by_joint=dict(zip(JOINTS, by_joint.tolist(), strict=True)),
        ms_per_call=1000 * float(np.median(seconds)),
        declined=declined,
        hits=sourced if isinstance(policy, FittedPolicy) and policy.counts_hits else None,
        seen=sum(fingerprint(episode) in fitted_on for episode in episodes),
    )


def score_given(name: str, root: Path, episodes: list[Episode], units: Units | None) -> Score:
    """`units` are the dataset's, if known."""
    info = read_info(root)
    # What a policy prints must not end up in our results.
    with contextlib.redirect_stdout(sys.stderr):
        policy, name = load_policy(name), without_secrets(name)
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
        try:
            return score(name, policy, episodes, info.fps, root)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise Error(f"{name} failed: {describe_exception(error)}. Fix it, or leave it out.") from error


def _cameras_and_tasks(name: str, spec: Spec, root: Path) -> tuple[list[str], dict[int, str]]:
    """The cameras that the policy is shown, and each episode's task."""
    info = read_info(root)
    filmed = list(info.cameras)
    for camera in spec.cameras or ():
        if camera not in filmed:
            raise InputError(
                f"{name} needs the camera `{camera}`, and {root} has {', '.join(filmed) or 'no video'}. "
                "Give a dataset with that camera."
            )
    tasks = {entry.index: next(iter(entry.tasks), "") for entry in list_entries(root, info)}
    return filmed if spec.cameras is None else list(spec.cameras), tasks
