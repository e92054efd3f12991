"""What datasets tell about a policy: how its demonstrations ended, and how its trials went."""

from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

import msgspec
import numpy as np

from so101d.core.errors import InputError
from so101d.core.messages import Decision
from so101d.core.policy import Floats
from so101d.datasets import layout, sidecar
from so101d.datasets.journal import TrialOutcome
from so101d.datasets.labelling import read_outcomes
from so101d.datasets.reading import Episode, read_episodes
from so101d.kinds.base import fingerprint
from so101d.kinds.retrieval import Retrieval


@dataclass(frozen=True)
class Trial:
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
    trials: list[Trial] = field(default_factory=list)
    # The dataset of each trial that has no outcome, and of each that followed other demonstrations.
    unlabelled: list[Path] = field(default_factory=list)
    foreign: list[Path] = field(default_factory=list)


class _Row(msgspec.Struct):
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


def gather(policy: Retrieval, roots: list[Path]) -> Evidence:
    evidence = Evidence()
    for root in {root.resolve(): root for root in roots}.values():
        episodes, outcomes = read_episodes(root), read_outcomes(root)
        matches = _demonstrations(policy, episodes).items()
        found = {at: Demonstration(each, outcomes[each.index]) for at, each in matches}
        if _completeness(found) > _completeness(evidence.demonstrations):
            evidence.home, evidence.demonstrations = root, found
        for episode, outcome in outcomes.items():
            _add_trial(evidence, policy, root, episode, outcome)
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
    evidence: Evidence, policy: Retrieval, root: Path, episode: int, outcome: TrialOutcome | None
) -> None:
    if not (file := sidecar.rows_file(root, episode)).exists():
        return
    with layout.reading(file):
        table = layout.read_table(file)
        columns = [name for name in _Row.__struct_fields__ if name in table.column_names]
        rows = msgspec.convert(table.select(columns).to_pylist(), list[_Row])
        unaided = list(takewhile(lambda row: row.driver == "policy", rows))
        decisions = [decision for row in unaided for decision in row.decisions]
        declined = bool(unaided) and not any(row.requested for row in unaided)
        if any(decision.table != policy.table for decision in decisions):
            evidence.foreign.append(root)
        elif not all(_is_possible(decision, len(policy.merits)) for decision in decisions):
            raise ValueError("it holds an impossible decision")
        elif (decisions or declined) and outcome is None:
            evidence.unlabelled.append(root)
        elif decisions or declined:
            # A success that needed the operator is not the policy's.
            evidence.trials.append(Trial(decisions, outcome == "success" and len(unaided) == len(rows)))


def _is_possible(decision: Decision, places: int) -> bool:
    return bool(
        0 <= decision.taken < len(decision.places) == len(decision.distances)
        and all(0 <= place < places for place in decision.places)
        and np.isfinite(decision.distances).all()
        and 0 < decision.probability <= 1
    )
