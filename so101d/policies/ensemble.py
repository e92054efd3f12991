"""ACT's temporal ensembling: each target is a weighted mean of all the chunks that cover its tick."""

import numpy as np

from so101d.core.policy import Floats


class Ensemble:
    """A chunk that is k ticks older than another weighs exp(coefficient * k) times as much.

    Going by ticks and not by calls keeps the weights when a slow model cannot be asked at every tick.
    """

    def __init__(self, coefficient: float) -> None:
        self._coefficient = coefficient
        self._means: Floats = np.empty((0, 0))
        self._log_weights: Floats = np.empty(0)

    def add(self, rows: Floats, played: int | None) -> Floats:
        """The means from this tick on. `played` rows of the last result lie behind; None starts anew."""
        means, log_weights = rows.copy(), np.zeros(len(rows))
        if played is not None and len(older := self._means[played:][: len(rows)]):
            count = len(older)
            aged = self._log_weights[played:][:count] + self._coefficient * played
            log_weights[:count] = np.logaddexp(aged, 0)
            means[:count] = older + (rows[:count] - older) * np.exp(-log_weights[:count, None])
        self._means, self._log_weights = means, log_weights
        return means
