"""Trials of a policy in the simulation, and what they add up to."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

import numpy as np

from so101d.core.errors import InputError
from so101d.core.policy import Policy, traits_of
from so101d.core.proportions import wilson_interval
from so101d.core.requests import PolicyChoice
from so101d.policies.answers import spec_of
from so101d.policies.loader import load_policy
from so101d.rollout.lockstep import RATE_HZ, LockStep, Shot
from so101d.sim.physics.expert import SCRIPTED
from so101d.sim.physics.world import TASK, Cameras, Judge, World
from so101d.sim.rig import CAMERA_SIZE

SECONDS = 15.0
_STILL_TICKS = 5


@dataclass(frozen=True)
class Trial:
    """`seconds` runs until success, or else to the end. `detail` is the reason of a decline or a stop."""

    outcome: str
    seconds: float
    brick_mm: tuple[float, float]
    detail: str | None
    seed: int
    moments: list[Shot]


class Simulation:
    def __init__(
        self, spec: str, cameras: Cameras, delay_s: float = 0.0, seconds: float = SECONDS, task: str = TASK
    ) -> None:
        self.world, self._cameras = World(cameras.variations), cameras
        self._spec, self._delay_s, self._ticks = spec, delay_s, max(round(seconds * RATE_HZ), 1)
        self._task = task
        scripted = SCRIPTED.get(spec.strip())
        self._policy: Policy = scripted(self.world) if scripted else load_policy(spec)
        _check_needs(self._policy, cameras.names)

    def trial(self, seed: int, number: int, whole: bool = False) -> Trial:
        """No two seeds share a scene. A `whole` trial goes on after its success, until the arm is still."""
        policy_seed, rng = _chance(seed, number)
        choice = PolicyChoice(self._spec, self._task, policy_seed)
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
            for moment in ticks:
                moments.append(moment)
                if moment.tick.state.steady_for >= _STILL_TICKS:
                    break
        return Trial(outcome, seconds, (x, y), detail, choice.seed, moments)


def new_scenes(seed: int, taken: Container[int | None]) -> Iterator[int]:
    """The numbers of a seed's trials, but for those whose own `Trial.seed` is taken."""
    return (number for number in count() if _chance(seed, number)[0] not in taken)


def _chance(seed: int, number: int) -> tuple[int, np.random.Generator]:
    rng = np.random.default_rng([seed, number])
    return int(rng.integers(2**32)), rng


def _check_needs(policy: Policy, cameras: list[str]) -> None:
    """The runner would refuse these too, but its remedy is a configuration, and here there is none."""
    spec, options = spec_of(policy), traits_of(policy).takes_options
    remedy = "Use a policy made for the simulation, as from `so101d rollout --policy expert --record`"
    if spec.rate_hz is not None and abs(spec.rate_hz - RATE_HZ) > 0.01 * RATE_HZ:
        raise InputError(
            f"The policy was made for {spec.rate_hz:g} Hz; the simulation runs at {RATE_HZ}. {remedy}."
        )
    for name in spec.cameras or ():
        if name not in cameras:
            option = ", or end the policy with #camera.NAME=SIMULATED_NAME" if options else ""
            option += ", or add --scene wrist-camera" if name == "wrist" else ""
            raise InputError(
                f"The policy needs the camera {name}; the simulation has {', '.join(cameras)}. "
                f"{remedy}{option}."
            )
        if isinstance(spec.cameras, Mapping) and (size := spec.cameras[name]) != CAMERA_SIZE:
            option = ", or end the policy with #resize=pad" if options else ""
            raise InputError(
                f"The policy needs the camera {name} at {size[0]}x{size[1]}; the simulation's is "
                f"{CAMERA_SIZE[0]}x{CAMERA_SIZE[1]}. {remedy}{option}."
            )


def _failure(judge: Judge, loop: LockStep) -> tuple[str, str | None]:
    if finding := loop.controller.state.stopped_by:
        return "stopped", finding.message
    return (
        "declined" if loop.link.refusal and judge.outcome == "never touched" else judge.outcome,
        loop.link.refusal,
    )


class Scoreboard:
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
        for outcome, times in document["failures"].items():
            details = (each["detail"] for each in self._results if each["outcome"] == outcome)
            detail = next(filter(None, details), None)
            yield f"  {times} {outcome}" + (f", as in: {detail}" if detail else "")
