"""From a policy and its evidence to a new policy, by each `--method`, and what `improve` says of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
from msgspec.structs import replace

from so101d.core.errors import InputError
from so101d.core.policy import for_task
from so101d.datasets.episodes import Episode
from so101d.improvement import tabular
from so101d.improvement.evidence import Estimate, Evidence, LoggedTrial, estimate, gather, no_outcomes, odds
from so101d.kinds import fit, load_fitted
from so101d.kinds.base import without_tasks
from so101d.kinds.fit_inputs import dataset_footage
from so101d.kinds.policy_file import Fitted, read_fitted
from so101d.kinds.retrieval import MERITS, Retrieval

BASELINE = "drop-failures"
PLANNERS = {"value-iteration": tabular.value_iteration, "policy-iteration": tabular.policy_iteration}
LEARNERS = {
    "monte-carlo": tabular.monte_carlo,
    "sarsa": tabular.sarsa,
    "q-learning": tabular.q_learning,
    "reinforce": tabular.reinforce,
}
# The graph is known in full, and can be fine. Trials are few, so their table must be small.
_PLANNED_S, _LEARNED_S = 0.5, 2.0
# The distance that the policy would go for a certain success over a certain failure, in units of its reach.
_WORTH = 10.0
_FOLDS = 5
_LISTED = 40
_EXPLORE = "Fit with `--select softmax`, and record trials with `rollout --record` or `run --record`"


@dataclass(frozen=True)
class Improved:
    """`basis` says what it learned from. There is no `estimate` without trials, or for the baseline."""

    fitted: Fitted
    basis: str
    estimate: Estimate | None = None


class Improver:
    def __init__(self, path: Path, datasets: list[Path], task: str = "") -> None:
        """Of a policy with several tasks, it improves the one named."""
        loaded, self._whole = load_fitted(path), read_fitted(path)
        if self._whole.arms > 1:
            raise InputError(
                f"`improve` does not support a pair of arms, which {path} is for. Mark the failures with "
                "`so101d dataset label` and fit it again: `fit` leaves them out."
            )
        policy = for_task(loaded, task)
        self._task = next((known for known, part in loaded.tasks.items() if part is policy), None)
        self._fitted = self._whole if self._task is None else self._whole.tasks[self._task]
        if not isinstance(policy, Retrieval):
            raise InputError(
                f"{path} is of the kind {self._fitted.recipe.kind}, which does not choose among "
                "demonstrations. Give a policy of the kind nearest or vision, or fit it again with "
                "--episodes and the successes that `so101d dataset label` lists."
            )
        self._path: Path = path
        self.policy: Retrieval = policy
        self.evidence: Evidence = gather(policy, datasets, self._task)

    def whole(self, improved: Improved) -> Fitted:
        """With the other tasks as they were."""
        if self._task is None:
            return improved.fitted
        return replace(self._whole, tasks=self._whole.tasks | {self._task: improved.fitted})

    def improve(self, method: str, greedy: bool = False) -> Improved:
        recipe = self._fitted.recipe
        averages = recipe.select == "average"
        base = replace(self._fitted, recipe=replace(recipe, select="greedy")) if greedy else self._fitted
        if method == BASELINE:
            return self._drop(base)
        if averages or recipe.neighbours == 1:
            raise InputError(
                f"{self._path} {'averages its neighbours' if averages else 'has one candidate'}, so it has "
                f"no choice to learn. Fit it with `-k 5 --select softmax`, or use --method {BASELINE}."
            )
        return self._plan(method, base) if method in PLANNERS else self._learn(method, base)

    def _drop(self, base: Fitted) -> Improved:
        failed, found, shown = (
            self._failures(done_by_fit=self.evidence.failures_left_out),
            self.evidence.demonstrations,
            self.policy.shown,
        )
        kept = without_tasks([each.episode for at, each in sorted(found.items()) if at not in failed])
        # Take-overs are in no dataset as they were fitted, so they come from the policy itself.
        rows = np.split(np.arange(len(shown.states)), shown.firsts[1:])
        absent = (own for at, own in enumerate(rows) if at not in found)
        # After `dataset drop`, another episode may have one's number.
        others = [
            Episode(max(int(shown.episode[own[0]]), unused), shown.states[own], shown.actions[own])
            for unused, own in enumerate(absent, 1 + max(each.episode.index for each in found.values()))
        ]
        home = cast(Path, self.evidence.home)
        # `vision` cannot use an episode without its video: one that has left the dataset leaves the policy.
        footage, others = (
            (dataset_footage(home, base.cameras), []) if self.policy.needs_footage else (None, others)
        )
        return Improved(fit(kept, base.units, base.rate_hz, base.recipe, footage, others), self._labels())

    def _plan(self, method: str, base: Fitted) -> Improved:
        stretches = tabular.Stretches(self.policy, _PLANNED_S)
        values = PLANNERS[method](stretches.graph(self._failures()))
        fitted = base.with_arrays({MERITS: _WORTH * self.policy.reach * (values - 1)[stretches.of_place]})
        new, trials = type(self.policy)(fitted), self.evidence.trials
        return Improved(fitted, self._labels(), estimate((new, each) for each in trials) if trials else None)

    def _learn(self, method: str, base: Fitted) -> Improved:
        trials, old = self._trials_for(method), self.policy
        stretches, merits = tabular.Stretches(old, _LEARNED_S), old.merits.astype(np.float64)
        scale = old.recipe.temperature if method == "reinforce" else _WORTH * old.reach

        def learned(some: list[LoggedTrial]) -> Fitted:
            if not (some := [trial for trial in some if trial.decisions]):
                return base
            experience = stretches.experience(some)
            start = stretches.means(merits - merits.mean()) / scale + experience.returns.mean()
            change = LEARNERS[method](experience, start) - start
            return base.with_arrays({MERITS: merits + scale * change[stretches.of_place]})

        # A policy favours the very trials that taught it, so each is weighed by one that learned without it.
        pairs = []
        for fold in range(min(_FOLDS, len(trials))):
            new = type(old)(learned([each for at, each in enumerate(trials) if at % _FOLDS != fold]))
            pairs += [(new, each) for each in trials[fold::_FOLDS]]
        successes = sum(trial.succeeded for trial in trials)
        basis = f"{len(trials)} trials, of which {len(trials) - successes} failed"
        return Improved(learned(trials), basis, estimate(pairs))

    def _failures(self, done_by_fit: bool = False) -> set[int]:
        """It is no error to drop failures that `fit` has left out already."""
        evidence = self.evidence
        if not evidence.home:
            other = ", or learn from these trials with --method monte-carlo" if evidence.trials else ""
            raise InputError(
                f"No episode is a demonstration of {self._path}. Add the dataset it was fitted on{other}."
            )
        if not done_by_fit and not any(each.outcome for each in evidence.demonstrations.values()):
            raise no_outcomes(evidence.home, "demonstrations")
        failed = {at for at, each in evidence.demonstrations.items() if each.outcome == "failure"}
        if len(failed) == len(evidence.demonstrations):
            raise InputError(
                "Every demonstration failed, so none can be preferred. Record some that succeed."
            )
        if failed or done_by_fit:
            return failed
        raise InputError(
            f"No demonstration of {self._path} is marked as a failure, so this method has nothing to learn. "
            "Mark them with `so101d dataset label`; `fit` leaves out those already marked, unless given "
            "--keep-failures. Or learn from trials with --method monte-carlo."
        )

    def _labels(self) -> str:
        outcomes = [each.outcome for each in self.evidence.demonstrations.values()]
        unknown = f" and {outcomes.count(None)} had no outcome" if None in outcomes else ""
        return f"{len(outcomes)} demonstrations, of which {outcomes.count('failure')} failed{unknown}"

    def _trials_for(self, method: str) -> list[LoggedTrial]:
        evidence, path = self.evidence, self._path
        if evidence.foreign:
            raise InputError(
                f"{evidence.foreign[0]} holds trials of a policy with other demonstrations than {path}, and "
                f"no method can learn from those. Leave it out, and record trials of {path} in a new dataset."
            )
        chose = any(trial.decisions for trial in evidence.trials)
        if not chose and evidence.unlabelled:
            raise no_outcomes(evidence.unlabelled[0], "trials")
        if not chose:
            raise InputError(
                f"{method} learns from trials of {path}, and no episode is one in which it made a choice. "
                f"{_EXPLORE}. Demonstrations alone are enough for {BASELINE}, {' and '.join(PLANNERS)}."
            )
        if method != "q-learning" and (others := sum(not self._made(each) for each in evidence.trials)):
            raise InputError(
                f"{method} is on-policy, and {others} of the {len(evidence.trials)} trials come from another "
                f"policy than {path}. Use --method q-learning, which can learn from them, or record trials "
                f"of {path} in a new dataset. {' and '.join(PLANNERS)} use them for their estimate."
            )
        if method == "reinforce" and self.policy.recipe.select != "softmax":
            raise InputError(f"reinforce needs a softmax policy, and {path} is not one. {_EXPLORE}.")
        return evidence.trials

    def _made(self, trial: LoggedTrial) -> bool:
        own = [odds(self.policy, each)[each.taken] for each in trial.decisions]
        return bool(np.allclose(own, [each.probability for each in trial.decisions], rtol=1e-6, atol=0))


def report(improver: Improver, method: str, improved: Improved) -> Iterator[str]:
    evidence = improver.evidence
    yield f"Method: {method}, on {improved.basis}."
    found = evidence.demonstrations.values()
    kept = [each.episode.index for each in found if each.outcome != "failure"]
    failed = [each.episode.index for each in found if each.outcome == "failure"]
    preferred, avoided = (kept, failed) if method == BASELINE else _ranked(improver, improved)
    verbs = ("Keeps", "Leaves out") if method == BASELINE else ("Prefers", "Avoids")
    yield f"{verbs[0]} demonstrations: {_listed(preferred)}."
    yield f"{verbs[1]}: {_listed(avoided)}."
    if evidence.home and (absent := len(improver.policy.shown.firsts) - len(evidence.demonstrations)):
        fate = "left out" if method == BASELINE and improver.policy.needs_footage else "kept"
        yield f"Demonstrations that are not in {evidence.home}, and are {fate}: {absent}."
    if method not in LEARNERS and improver.policy.merits.any():
        yield "This method starts over: what the old policy had learned from `improve` is not kept."
    if evidence.failures_left_out:
        yield "`fit` had already left out some failures. With --keep-failures it keeps them."
    if evidence.unlabelled:
        yield f"Trials left out, as they have no outcome: {len(evidence.unlabelled)}."
    if evidence.foreign:
        yield f"Trials left out, as their policy had other demonstrations: {len(evidence.foreign)}."
    if improved.estimate:
        yield str(improved.estimate)
    elif method == BASELINE:
        yield "No estimate of its success: it was fitted again, so no trial has tried its candidates."
    else:
        yield "No estimate of its success: that needs a dataset of the old policy's trials."


def _ranked(improver: Improver, improved: Improved) -> tuple[list[int], list[int]]:
    """Those whose mean merit is clearly over the average, and under it, the clearest first."""
    shown, found = improver.policy.shown, improver.evidence.demonstrations
    by_demonstration = np.split(improved.fitted.array(MERITS, None), shown.firsts[1:])
    merits = np.array([each.mean() for each in by_demonstration])
    merits -= merits.mean()
    as_fitted = dict(enumerate(shown.episode[shown.firsts].tolist()))
    numbers = {at: each.episode.index for at, each in found.items()} or as_fitted
    order, clear = sorted(numbers, key=lambda at: (-merits[at], at)), merits.std() / 2
    return (
        [numbers[at] for at in order if merits[at] > clear],
        [numbers[at] for at in order[::-1] if merits[at] < -clear],
    )


def _listed(numbers: list[int]) -> str:
    more = f" and {len(numbers) - _LISTED} more" if len(numbers) > _LISTED else ""
    return (", ".join(map(str, numbers[:_LISTED])) or "none") + more
