"""One policy's error on recorded episodes, called row by row as the daemon would call it."""

import itertools
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from so101d.core.joints import JOINTS
from so101d.core.policy import Decline, Image, Observation, Policy
from so101d.datasets.reading import Episode
from so101d.kinds.base import fingerprint
from so101d.kinds.lookup import Lookup
from so101d.kinds.policy_file import FittedPolicy
from so101d.policies.calling import ask, reset, spec_of

# An episode's task, and its pictures by camera for each row.
Scene = Callable[[Episode], tuple[str, Iterable[Mapping[str, Image]]]]


@dataclass(frozen=True)
class Score:
    """`seen` counts the episodes that the policy was fitted on. Only `lookup` has `hits`."""

    name: str
    error: float
    by_joint: dict[str, float]
    ms_per_call: float
    declined: int
    hits: int | None
    seen: int


def blind(episode: Episode) -> tuple[str, Iterable[Mapping[str, Image]]]:
    return "", itertools.repeat({})


def score(name: str, policy: Policy, episodes: list[Episode], fps: float, scene: Scene = blind) -> Score:
    """Compares each answer's first row with the recorded action. Where the policy declines, the arm holds."""
    spec, rng = spec_of(policy), np.random.default_rng(0)
    errors, seconds, declined, sourced = [], [], 0, 0
    for episode in episodes:
        reset(policy, rng)
        task, pictures = scene(episode)
        for row, (state, images) in enumerate(zip(episode.states, pictures, strict=False)):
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
        hits=sourced if isinstance(policy, Lookup) else None,
        seen=sum(fingerprint(episode) in fitted_on for episode in episodes),
    )
