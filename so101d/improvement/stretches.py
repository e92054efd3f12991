"""A retrieval policy as a finite decision process. An action is to follow one stretch of a demonstration."""

from collections.abc import Container
from contextlib import suppress

import numpy as np
from scipy import sparse

from so101d.core.policy import Decline, Floats
from so101d.improvement.evidence import Trial, odds
from so101d.improvement.tabular import Actions, Experience, Process, Step, offers
from so101d.kinds.retrieval import Retrieval

# What is left of a success after the length of a typical demonstration. With less, `nearest` would gain
# by jumping from the start of the task to its end, where the pose is the same.
_KEPT = 0.99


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

    def graph(self, failed: Container[int]) -> Process:
        """State n is the start of stretch n. `failed` holds positions in the policy's table.

        Nothing tells where a failed demonstration went wrong, and a lost brick does not come back when the
        policy changes to a better one. So each of its stretches is taken to be as likely the fatal one.
        """
        left = np.concatenate([np.arange(count, 0, -1) for count in self._counts])
        doomed = np.repeat([at in failed for at in range(len(self._counts))], self._counts)
        survival = np.where(doomed, 1 - 1 / left, left > 1)
        moves = sparse.csr_array(sparse.diags(survival[:-1], 1, shape=(len(left), len(left))))
        offered = offers([self._offered_at(place) for place in self._firsts.tolist()])
        return Process(offered, np.where(doomed, 0.0, left == 1), moves, self._discount(self._rows))

    def experience(self, trials: list[Trial]) -> Experience:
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
