"""Trials of a policy in the simulation, and what they add up to."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from statistics import NormalDist
from typing import Any

import numpy as np

from so101d.core.policy import Policy
from so101d.core.requests import PolicyChoice
from so101d.learning.lockstep import RATE_HZ, LockStep, Moment
from so101d.policies.loading import load_policy
from so101d.sim.physics.expert import Expert
from so101d.sim.physics.filming import Cameras
from so101d.sim.physics.judging import Judge
from so101d.sim.physics.world import TASK, World

SECONDS = 15.0
_STILL_TICKS = 5
_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Trial:
    """`seconds` runs until success, or else to the end. `detail` is the reason of a decline or a stop."""

    outcome: str
    seconds: float
    brick_mm: tuple[float, float]
    detail: str | None
    seed: int
    moments: list[Moment]


class Simulation:
    def __init__(self, spec: str, cameras: Cameras, delay_s: float = 0.0, seconds: float = SECONDS) -> None:
        self.world, self._cameras = World(), cameras
        self._spec, self._delay_s, self._ticks = spec, delay_s, max(round(seconds * RATE_HZ), 1)
        self._policy: Policy = Expert(self.world) if spec.strip() == "expert" else load_policy(spec)

    def trial(self, seed: int, number: int, whole: bool = False) -> Trial:
        """No two seeds share a scene. A `whole` trial goes on after its success, until the arm is still."""
        rng = np.random.default_rng([seed, number])
        choice = PolicyChoice(self._spec, TASK, int(rng.integers(2**32)))
        loop = LockStep(self.world, self._cameras, self._policy, choice, self._delay_s)
        ticks = islice(loop.start(rng), self._ticks)
        x, y, _ = self.world.brick * 1000
        judge, moments = Judge(self.world), []
        for moment in ticks:
            moments.append(moment)
            judge.watch()
            if judge.succeeded:
                break
        outcome, detail = (judge.outcome, None) if judge.succeeded else _failure(judge, loop)
        seconds = len(moments) / RATE_HZ
        if whole:
            moments += _until(lambda moment: moment.tick.state.steady_for >= _STILL_TICKS, ticks)
        return Trial(outcome, seconds, (x, y), detail, choice.seed, moments)


def _failure(judge: Judge, loop: LockStep) -> tuple[str, str | None]:
    if finding := loop.state.stopped_by:
        return "stopped", finding.message
    return "declined" if loop.refusal and judge.outcome == "never touched" else judge.outcome, loop.refusal


def _until(done: Callable[[Moment], bool], moments: Iterator[Moment]) -> Iterator[Moment]:
    for moment in moments:
        yield moment
        if done(moment):
            return


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """At 95 % confidence."""
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    half = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    return max(centre - half, 0.0), min(centre + half, 1.0)


class Tally:
    def __init__(self) -> None:
        self._results: list[dict[str, Any]] = []

    def add(self, trial: Trial) -> None:
        self._results.append(
            {
                "outcome": trial.outcome,
                "seconds": round(trial.seconds, 2),
                "brick_mm": [round(float(each), 1) for each in trial.brick_mm],
                "detail": trial.detail,
            }
        )

    def document(self) -> dict[str, Any]:
        failures = Counter(result["outcome"] for result in self._results)
        trials, successes = len(self._results), failures.pop("success", 0)
        return {
            "trials": trials,
            "successes": successes,
            "interval": [round(end, 4) for end in wilson_interval(successes, trials)],
            "failures": dict(failures.most_common()),
            "results": self._results,
        }

    def lines(self) -> Iterator[str]:
        document = self.document()
        trials, successes, (low, high) = document["trials"], document["successes"], document["interval"]
        yield (
            f"{successes} of {trials} simulated trials succeeded: {successes / trials:.0%} "
            f"(95% confidence: {low:.0%} to {high:.0%})."
        )
        for outcome, count in document["failures"].items():
            details = (each["detail"] for each in self._results if each["outcome"] == outcome)
            detail = next(filter(None, details), None)
            yield f"  {count} {outcome}" + (f", as in: {detail}" if detail else "")
