"""What datasets tell about a policy: its outcomes, and by importance sampling those of a new policy."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

import msgspec
import numpy as np

from so101d.core.errors import InputError
from so101d.core.messages import Decision
from so101d.core.policy import Floats
from so101d.core.text import sentence_key
from so101d.datasets import file_io, sidecar
from so101d.datasets.journal import TrialOutcome
from so101d.datasets.reader import Dataset, Episode
from so101d.kinds.base import fingerprint
from so101d.kinds.retrieval import Retrieval

MIN_EFFECTIVE = 10
# The weights average 1 if the trials cover what the new policy does.
MIN_COVERAGE, _WIDE_COVERAGE = 0.5, 0.9


@dataclass(frozen=True)
class LoggedTrial:
    """It has no decisions if the policy declined throughout."""

    decisions: list[Decision]
    succeeded: bool


@dataclass(frozen=True)
class Demonstration:
    episode: Episode
    outcome: TrialOutcome | None


@dataclass
class Evidence:
    """`demonstrations` are those found in `home`, by their position in the policy's table."""

    home: Path | None = None
    demonstrations: dict[int, Demonstration] = field(default_factory=dict)
    # Whether `home` holds failures that the policy was not fitted on.
    failures_left_out: bool = False
    trials: list[LoggedTrial] = field(default_factory=list)
    # The dataset of each trial that has no outcome, and of each that followed other demonstrations.
    unlabelled: list[Path] = field(default_factory=list)
    foreign: list[Path] = field(default_factory=list)


class _TrialRow(msgspec.Struct):
    driver: str
    requested: list[float] | None = None
    decisions: list[Decision] = []


def odds(policy: Retrieval, decision: Decision) -> Floats:
    """Each candidate's chance, had this policy been asked."""
    return policy.odds(np.array(decision.places), np.array(decision.distances))


def no_outcomes(root: Path, what: str) -> InputError:
    return InputError(
        f"The policy's {what} in {root} have no outcomes. Add them, as in `so101d dataset label {root} "
        "--success 0,2:5 --failure 1`. In simulation, `so101d rollout --record` stores them itself."
    )


def gather(policy: Retrieval, roots: list[Path], task: str | None = None) -> Evidence:
    """With a `task`, the episodes of other tasks are passed over."""
    evidence = Evidence()
    for root in {root.resolve(): root for root in roots}.values():
        dataset = Dataset(root)
        episodes = [
            it for it in dataset.episodes() if task is None or sentence_key(it.task) == sentence_key(task)
        ]
        notes = {each.index: dataset.notes(each.index) or sidecar.Notes() for each in episodes}
        outcomes = {index: each.outcome for index, each in notes.items()}
        matches = _demonstrations(policy, episodes).items()
        found = {at: Demonstration(each, outcomes[each.index]) for at, each in matches}
        if _completeness(found) > _completeness(evidence.demonstrations):
            evidence.home, evidence.demonstrations = root, found
            used = {each.episode.index for each in found.values()}
            evidence.failures_left_out = any(outcomes[index] == "failure" for index in outcomes.keys() - used)
        for episode, own in notes.items():
            _add_trial(evidence, policy, dataset, episode, own)
    return evidence


def _completeness(found: dict[int, Demonstration]) -> tuple[int, int]:
    return len(found), sum(each.outcome is not None for each in found.values())


def _demonstrations(policy: Retrieval, episodes: list[Episode]) -> dict[int, Episode]:
    """They are told by their rows, since `dataset drop` changes their numbers."""
    shown, found = policy.shown, {}
    samples = [{row.tobytes() for row in rows[::5]} for rows in np.split(shown.states, shown.firsts[1:])]
    for episode in episodes:
        if fingerprint(episode) in policy.fitted_on:
            rows = {row.tobytes() for row in episode.states}
            matches = (at for at, sample in enumerate(samples) if at not in found and sample <= rows)
            if (match := next(matches, None)) is not None:
                found[match] = episode
    return found


def _add_trial(
    evidence: Evidence, policy: Retrieval, dataset: Dataset, episode: int, notes: sidecar.Notes
) -> None:
    if not (table := dataset.sidecar_rows(episode)):
        return
    with file_io.reading(sidecar.rows_file(root := dataset.root, episode)):
        columns = [name for name in _TrialRow.__struct_fields__ if name in table.column_names]
        rows = msgspec.convert(table.select(columns).to_pylist(), list[_TrialRow])
        unaided = list(takewhile(lambda row: row.driver == "policy", rows))
        decisions = [decision for row in unaided for decision in row.decisions]
        declined = bool(unaided) and not any(row.requested for row in unaided)
        if any(decision.table != policy.table for decision in decisions):
            evidence.foreign.append(root)
        elif not all(_is_possible(decision, len(policy.merits)) for decision in decisions):
            raise ValueError("it holds an impossible decision")
        elif (decisions or declined) and notes.outcome is None:
            evidence.unlabelled.append(root)
        elif decisions or declined:
            # A success that needed the operator is not the policy's.
            helped = notes.taken_over(row.driver for row in rows)
            evidence.trials.append(LoggedTrial(decisions, notes.outcome == "success" and not helped))


def _is_possible(decision: Decision, places: int) -> bool:
    return bool(
        0 <= decision.taken < len(decision.places) == len(decision.distances)
        and all(0 <= place < places for place in decision.places)
        and np.isfinite(decision.distances).all()
        and 0 < decision.probability <= 1
    )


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
                f"too few match the new policy's choices (effective sample size {self.effective:.1f}, "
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


def estimate(pairs: Iterable[tuple[Retrieval, LoggedTrial]]) -> Estimate:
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
