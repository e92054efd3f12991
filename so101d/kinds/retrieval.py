"""Choosing among candidates, by their score q: minus a distance, plus what `improve` has learned."""

import zlib
from abc import ABC, abstractmethod

import numpy as np

from so101d.core.messages import Decision
from so101d.core.policy import Floats
from so101d.kinds.policy_file import Fitted, FittedPolicy
from so101d.kinds.recipe import Recipe
from so101d.kinds.table import Demonstrations, Places

MERITS = "merits"


def chances(q: Floats, recipe: Recipe) -> Floats:
    if recipe.select == "softmax":
        weights: Floats = np.exp((q - q.max()) / recipe.temperature)
        return weights / float(weights.sum())
    epsilon = recipe.epsilon if recipe.select == "epsilon-greedy" else 0.0
    result = np.full(len(q), epsilon / len(q))
    result[q.argmax()] += 1 - epsilon
    return result


class Retrieval(FittedPolicy, ABC):
    """A policy that follows its demonstrations. Beyond `reach` of them it declines."""

    _rng: np.random.Generator

    def __init__(self, fitted: Fitted) -> None:
        super().__init__(fitted)
        self.recipe, self.rate = fitted.recipe, fitted.rate_hz
        self.shown = Demonstrations(fitted)
        self.reach = float(fitted.array("reach"))
        # Policies with the same checksum mean the same by a place.
        self.table = zlib.crc32(fitted.arrays["states"].data)
        count = len(self.shown.states)
        self.merits = fitted.array(MERITS, count) if MERITS in fitted.arrays else np.zeros(count, np.float32)

    @abstractmethod
    def candidates_at(self, place: int) -> Places:
        """What it would choose among, if the arm and the scene were just as a demonstration has them."""

    def odds(self, places: Places, distances: Floats) -> Floats:
        return chances(self.merits[places] - distances, self.recipe)

    def _decide(self, places: Places, distances: Floats) -> Decision:
        odds = self.odds(places, distances)
        taken = int(self._rng.choice(len(places), p=odds))
        return Decision(
            self.table, tuple(places.tolist()), tuple(distances.tolist()), taken, float(odds[taken])
        )
