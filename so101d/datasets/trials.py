"""Successes by policy and task, and whether they show that one policy is better."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from so101d.core.proportions import trials_needed, wilson_interval
from so101d.core.text import printable, sentence_key
from so101d.datasets.journal import TrialOutcome

_LEVEL = 0.05
# An interval wider than this says little even of one policy.
_WIDE = 0.4


class Trial(NamedTuple):
    """No `policy` means a person's demonstration."""

    policy: str | None
    task: str
    outcome: TrialOutcome | None
    taken_over: bool
    policy_date: str | None = None


@dataclass
class Result:
    """`trials` counts those with an outcome. One that was `taken_over` is no success of the policy's."""

    policy: str | None
    task: str
    successes: int = 0
    trials: int = 0
    taken_over: int = 0
    unmarked: int = 0
    interval: tuple[float, float] | None = None

    @property
    def rate(self) -> float:
        return self.successes / self.trials


@dataclass(frozen=True)
class Verdict:
    """`policy` has the best rate at the task. `p` is Fisher's, times the number of pairs of policies."""

    task: str
    policy: str
    other: str
    better: bool
    p: float
    trials_needed: int | None


def results(trials: Iterable[Trial]) -> list[Result]:
    """By task, and the best first."""
    found: dict[tuple[str, str | None], Result] = {}
    for trial in _told_apart(list(trials)):
        result = found.setdefault((sentence_key(trial.task), trial.policy), Result(trial.policy, trial.task))
        result.unmarked += trial.outcome is None
        if trial.outcome:
            result.trials += 1
            result.taken_over += trial.taken_over
            result.successes += trial.outcome == "success" and not trial.taken_over
            result.interval = wilson_interval(result.successes, result.trials)
    shown = (each for each in found.values() if each.trials or each.policy)
    return sorted(shown, key=lambda each: (sentence_key(each.task), -each.rate if each.trials else 1))


def _told_apart(trials: list[Trial]) -> Iterator[Trial]:
    """A policy that was fitted again under its old name is another policy."""
    versions = Counter(name for name, _ in {(each.policy, each.policy_date) for each in trials})
    for each in trials:
        renamed = each.policy and each.policy_date and versions[each.policy] > 1
        yield each._replace(policy=f"{each.policy} (saved {each.policy_date})") if renamed else each


def verdicts(found: list[Result]) -> Iterator[Verdict]:
    by_task: dict[str, list[Result]] = {}
    for each in found:
        if each.policy and each.trials:
            by_task.setdefault(sentence_key(each.task), []).append(each)
    for best, *others in by_task.values():
        for other in others:
            # Imported here, since it takes a second.
            from scipy.stats import fisher_exact

            table = [[each.successes, each.trials - each.successes] for each in (best, other)]
            # The best is picked after the trials, so any pair could have been the one compared.
            p = min(float(fisher_exact(table).pvalue) * math.comb(len(others) + 1, 2), 1.0)
            needed = trials_needed(best.rate, other.rate) if p >= _LEVEL and best.rate > other.rate else None
            yield Verdict(best.task, str(best.policy), str(other.policy), p < _LEVEL, p, needed)


def as_lines(found: list[Result], judged: list[Verdict]) -> Iterator[str]:
    for task in {sentence_key(each.task): each.task for each in found}:
        own = [each for each in found if sentence_key(each.task) == task]
        yield f'\nSuccesses at "{printable(own[0].task)}", with 95 % intervals:'
        yield from (f"  {_line(each)}" for each in own)
        compared = [each for each in judged if sentence_key(each.task) == task]
        yield from (f"  {printable(_sentence(each))}" for each in compared)
        widths = [each.interval[1] - each.interval[0] for each in own if each.policy and each.interval]
        if not compared and max(widths, default=0) > _WIDE:
            yield "  The trials are too few to tell how good it is. Record at least 25."


def _line(result: Result) -> str:
    figures = "no outcomes"
    if result.interval:
        low, high = (f"{100 * end:.0f}" for end in result.interval)
        figures = (
            f"{result.successes:>4} of {result.trials:<4} {100 * result.rate:3.0f} % ({low} to {high} %)"
        )
    notes = {"taken over, counted as failed": result.taken_over, "without an outcome": result.unmarked}
    remark = "".join(f"; {count} {note}" for note, count in notes.items() if count)
    return f"{figures:<33} {printable(result.policy or 'demonstrations')}{remark}"


def _sentence(verdict: Verdict) -> str:
    if verdict.better:
        return f"{verdict.policy} is better than {verdict.other} (p = {verdict.p:.2g})."
    needed = verdict.trials_needed
    more = f" A difference of this size takes about {needed:,} trials of each." if needed else ""
    return f"The trials are too few to tell {verdict.policy} from {verdict.other}.{more}"
