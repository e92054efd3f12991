"""A retrieval policy as a finite decision process, and six ways to give each of its actions a value.

An action is to follow one stretch of a demonstration. A state is known by the actions that it offers:
a row of their numbers, padded by repeating the first.
"""

from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.linalg import spsolve

from so101d.core.policy import Decline, Floats
from so101d.improvement.evidence import LoggedTrial, odds
from so101d.kinds.retrieval import Retrieval

Actions = NDArray[np.intp]

_SETTLED = 1e-9
# An entry's starting value counts as this many visits, so that one trial cannot decide it.
_PRIOR_VISITS = 2.0
_STEP_SIZE = 4.0
# What is left of a success after the length of a typical demonstration. With less, `nearest` would gain
# by jumping from the start of the task to its end, where the pose is the same.
_KEPT = 0.99


def offers(states: Sequence[ArrayLike]) -> Actions:
    rows = [np.asarray(state, np.intp) for state in states]
    width = max(map(len, rows))
    return np.array([np.append(row, np.repeat(row[0], width - len(row))) for row in rows])


@dataclass(frozen=True)
class DecisionProcess:
    """`moves` gives each action's chance of leading to each state. What is short of 1 ends the episode."""

    offered: Actions
    rewards: Floats
    moves: sparse.csr_array
    discount: float

    def worth(self, state_values: Floats) -> Floats:
        return np.asarray(self.rewards + self.discount * (self.moves @ state_values))


@dataclass(frozen=True)
class Step:
    """`taken` is a position in `offered`, and `chances` are those of the policy that is being improved."""

    offered: Actions
    chances: Floats
    taken: int
    reward: float = 0.0


class Experience:
    """Episodes of one step or more, laid end to end."""

    def __init__(self, episodes: Sequence[Sequence[Step]], discount: float) -> None:
        self.steps = steps = [step for episode in episodes for step in episode]
        self.offered = offers([step.offered for step in steps])
        self.taken: Actions = np.array([step.offered[step.taken] for step in steps])
        self._rewards = np.array([step.reward for step in steps], np.float64)
        self._discounts = np.full(len(steps), discount)
        self._discounts[np.cumsum([len(episode) for episode in episodes]) - 1] = 0
        self.returns = self._rewards.copy()
        for at in reversed(range(len(steps) - 1)):
            self.returns[at] += self._discounts[at] * self.returns[at + 1]

    def worth(self, step_values: Floats) -> Floats:
        """Each step's reward, plus the discounted value of the step after it."""
        return np.asarray(self._rewards + self._discounts * np.roll(step_values, -1))

    def average(self, targets: Floats, start: Floats) -> Floats:
        """For each action, over the steps that took it."""
        sums, visits = (np.bincount(self.taken, each, len(start)) for each in (targets, None))
        return np.asarray((sums + _PRIOR_VISITS * start) / (visits + _PRIOR_VISITS))


def _settle(update: Callable[[Floats], Floats], table: Floats) -> Floats:
    while np.abs((updated := update(table)) - table).max() > _SETTLED:
        table = updated
    return updated


def value_iteration(process: DecisionProcess) -> Floats:
    return _settle(
        lambda table: process.worth(table[process.offered].max(axis=1)), np.zeros(len(process.rewards))
    )


def policy_iteration(process: DecisionProcess) -> Floats:
    offered, states = process.offered, np.arange(len(process.offered))
    chosen = offered[:, 0]
    while True:
        equations = sparse.identity(len(states), format="csr") - process.discount * process.moves[chosen]
        table = process.worth(spsolve(equations, process.rewards[chosen]))
        best = offered[states, table[offered].argmax(axis=1)]
        # Rounding must not make it go back and forth between equals.
        better = table[best] > table[chosen] + _SETTLED
        if not better.any():
            return table
        chosen = np.where(better, best, chosen)


def monte_carlo(experience: Experience, start: Floats) -> Floats:
    """One round of every-visit Monte Carlo control. Choosing by the result is the improvement."""
    return experience.average(experience.returns, start)


def sarsa(experience: Experience, start: Floats) -> Floats:
    """With batch updating: the steps are replayed until the table stops changing."""
    return _settle(lambda table: experience.average(experience.worth(table[experience.taken]), start), start)


def q_learning(experience: Experience, start: Floats) -> Floats:
    """As `sarsa`, but it counts on the best next action, so it does not matter who chose."""

    def update(table: Floats) -> Floats:
        return experience.average(experience.worth(table[experience.offered].max(axis=1)), start)

    return _settle(update, start)


def reinforce(experience: Experience, start: Floats) -> Floats:
    """One step up the gradient of softmax preferences, with the mean return as the baseline."""
    gradient, variance = np.zeros(len(start)), np.zeros(len(start))
    for step, advantage in zip(experience.steps, experience.returns - experience.returns.mean(), strict=True):
        taken = np.arange(len(step.offered)) == step.taken
        np.add.at(gradient, step.offered, advantage * (taken - step.chances))
        np.add.at(variance, step.offered, step.chances * (1 - step.chances))
    # The gradient grows with the number of trials, and the step must not.
    return np.asarray(start + _STEP_SIZE * gradient / (variance + _PRIOR_VISITS))


class Stretches:
    """Each demonstration, cut into stretches of about `seconds`. They are numbered from end to end."""

    def __init__(self, policy: Retrieval, seconds: float) -> None:
        shown = policy.shown
        self._policy = policy
        self._lengths = shown.last[shown.firsts] + 1 - shown.firsts
        self._rows = max(round(seconds * policy.rate), policy.recipe.horizon)
        self._counts = np.maximum(self._lengths // self._rows, 1)
        begins = np.zeros(len(shown.states), bool)
        for first, count in zip(shown.firsts, self._counts, strict=True):
            begins[first : first + count * self._rows : self._rows] = True
        self._firsts = np.flatnonzero(begins)
        self.of_place: Actions = np.cumsum(begins) - 1

    def means(self, by_place: Floats) -> Floats:
        return np.bincount(self.of_place, by_place) / np.bincount(self.of_place)

    def graph(self, failed: Container[int]) -> DecisionProcess:
        """State n is the start of stretch n. `failed` holds positions in the policy's table.

        Nothing tells where a failed demonstration went wrong, and a lost brick does not come back when the
        policy changes to a better one. So each of its stretches is taken to be as likely the fatal one.
        """
        left = np.concatenate([np.arange(count, 0, -1) for count in self._counts])
        doomed = np.repeat([at in failed for at in range(len(self._counts))], self._counts)
        survival = np.where(doomed, 1 - 1 / left, left > 1)
        moves = sparse.csr_array(sparse.diags(survival[:-1], 1, shape=(len(left), len(left))))
        offered = offers([self._offered_at(place) for place in self._firsts.tolist()])
        return DecisionProcess(offered, np.where(doomed, 0.0, left == 1), moves, self._discount(self._rows))

    def experience(self, trials: list[LoggedTrial]) -> Experience:
        episodes = [
            [
                Step(
                    self.of_place[list(decision.places)],
                    odds(self._policy, decision),
                    decision.taken,
                    trial.succeeded and number == len(trial.decisions),
                )
                for number, decision in enumerate(trial.decisions, 1)
            ]
            for trial in trials
        ]
        return Experience(episodes, self._discount(self._policy.recipe.horizon))

    def _offered_at(self, place: int) -> Actions:
        places = [place]
        with suppress(Decline):
            places += self._policy.candidates_at(place).tolist()
        return self.of_place[places]

    def _discount(self, rows: int) -> float:
        return float(_KEPT ** (rows / np.median(self._lengths)))
