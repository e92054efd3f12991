"""A new policy's success, from another's trials, by importance sampling."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from so101d.improvement.evidence import Trial, odds
from so101d.kinds.retrieval import Retrieval

MIN_EFFECTIVE = 10
# The weights average 1 if the trials cover what the new policy does.
MIN_COVERAGE, _WIDE_COVERAGE = 0.5, 0.9


@dataclass(frozen=True)
class Estimate:
    """`effective` is the effective sample size, and `coverage` the mean weight."""

    trials: int
    ordinary: float
    weighted: float
    effective: float
    coverage: float
    greedy: bool

    @property
    def objection(self) -> str | None:
        """Why the figures mean nothing, if so."""
        if self.greedy:
            return "they were greedy, so they never tried another choice"
        if self.effective < MIN_EFFECTIVE:
            return (
                f"too few went as the new policy would (effective sample size {self.effective:.1f}, "
                f"of the {MIN_EFFECTIVE} needed)"
            )
        if self.coverage < MIN_COVERAGE:
            return f"they cover only {self.coverage:.0%} of what the new policy would do"
        return None

    def __str__(self) -> str:
        if self.objection:
            return f"The {self.trials} trials cannot support an estimate of its success: {self.objection}."
        unseen = (
            f" They cover {self.coverage:.0%} of what it would do. The weighted figure assumes that the rest "
            "goes as well, and the ordinary one that it fails."
        )
        return (
            f"Its success, estimated from {self.trials} trials: {self.weighted:.0%} by weighted importance "
            f"sampling, {self.ordinary:.0%} by ordinary. Effective sample size: {self.effective:.0f}."
        ) + (unseen if self.coverage < _WIDE_COVERAGE else "")


def estimate(pairs: Iterable[tuple[Retrieval, Trial]]) -> Estimate:
    """Each trial comes with the new policy, which must not have learned from it."""
    weights, successes, greedy = [], [], True
    for policy, trial in pairs:
        old = np.array([decision.probability for decision in trial.decisions])
        new = np.array([odds(policy, decision)[decision.taken] for decision in trial.decisions])
        greedy &= bool((old == 1).all())
        weights.append(np.prod(new / old))
        successes.append(trial.succeeded)
    total, won = float(np.sum(weights)), float(np.dot(weights, successes))
    shares = np.divide(weights, total or 1)
    effective = 1 / float(shares @ shares) if total else 0.0
    count = len(weights)
    return Estimate(count, won / count, won / (total or 1), effective, total / count, greedy)
