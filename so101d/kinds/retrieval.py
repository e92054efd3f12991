"""Policies that follow demonstrations. A candidate's score q is minus a distance, plus `improve`'s merit."""

import zlib

import numpy as np
from numpy.typing import ArrayLike, NDArray

from so101d.core.errors import InputError
from so101d.core.messages import Decision
from so101d.core.policy import Floats, Observation, Retrieved
from so101d.kinds.base import Episodes, FittedPolicy, Options, ticks
from so101d.kinds.policy_file import Fitted

MERITS = "merits"
Places = NDArray[np.intp]


class Demonstrations:
    """Laid end to end. A place is a row's number in that table."""

    def __init__(self, fitted: Fitted) -> None:
        self.states = fitted.array("states", None, fitted.rig.width)
        self.actions = fitted.array("actions", *self.states.shape)
        numbers, lengths = fitted.array("episodes", None, 2).astype(np.intp).T
        if lengths.min() < 1 or lengths.sum() != len(self.states):
            raise ValueError("its episodes do not match its rows")
        self.firsts: Places = np.cumsum(lengths) - lengths
        # These three are by place.
        self.episode: Places = np.repeat(numbers, lengths)
        self.first: Places = np.repeat(self.firsts, lengths)
        self.last: Places = np.repeat(self.firsts + lengths - 1, lengths)

    def earlier(self, places: Places, back: int) -> NDArray[np.float32]:
        """The pose so many ticks before each place, or else its demonstration's first."""
        return self.states[np.maximum(places - back, self.first[places])]

    def chunks(self, places: Places, rows: int) -> NDArray[np.float32]:
        """The actions from each place on, as (places, rows, joints). The last is repeated at the end."""
        ahead: Places = np.minimum(places[:, None] + np.arange(rows), self.last[places, None])
        return self.actions[ahead]


def table(episodes: Episodes) -> dict[str, ArrayLike]:
    return {
        "states": np.concatenate([episode.states for episode in episodes]),
        "actions": np.concatenate([episode.actions for episode in episodes]),
        "episodes": [(episode.index, len(episode.states)) for episode in episodes],
    }


def metric(episodes: Episodes, scaled: bool) -> dict[str, ArrayLike]:
    """Each joint's weight in a distance, and the distance beyond which the policy declines."""
    spread = np.concatenate([episode.states for episode in episodes]).std(axis=0, dtype=np.float64)
    # A joint that hardly moved would otherwise drown the rest in its noise.
    weights = 1 / np.maximum(spread, 1.0) if scaled else np.ones(len(spread))
    # This floor serves demonstrations that are few, or all alike.
    reach = float(np.linalg.norm(np.maximum(spread, 1.0) * weights)) / 3
    if len(episodes) > 1:
        from scipy.spatial import KDTree  # `lookup` runs without SciPy.

        one, other = (np.concatenate([each.states for each in episodes[half::2]]) for half in (0, 1))
        tree = KDTree(one * weights, balanced_tree=False)
        distances = tree.query(other[:: 1 + len(other) // 2000] * weights)[0]
        reach = float(np.clip(1.5 * np.quantile(distances, 0.99), reach, 2 * reach))
    return {"weights": weights, "reach": reach}


class Retrieval(FittedPolicy):
    """A policy that follows its demonstrations. Beyond `reach` of them it declines."""

    by_task = True

    @classmethod
    def defaults(cls, fps: float, given: Options) -> Options:
        for option, selection in (("epsilon", "epsilon-greedy"), ("temperature", "softmax")):
            if option in given and given.get("select") != selection:
                raise InputError(f"--{option} needs --select {selection}. Add that, or drop it.")
        choice = {"neighbours": 5, "select": "greedy", "epsilon": 0.1, "temperature": 1.0}
        return {"horizon": ticks(0.5, fps), **choice}

    def __init__(self, fitted: Fitted) -> None:
        super().__init__(fitted)
        self.recipe, self.rate = fitted.recipe, fitted.rate_hz
        self.shown = Demonstrations(fitted)
        self.demonstrated = self.shown.actions
        self.reach = float(fitted.array("reach"))
        # Policies with the same checksum mean the same by a place.
        self.table = zlib.crc32(fitted.arrays["states"].data)
        count = len(self.shown.states)
        self.merits = fitted.array(MERITS, count) if MERITS in fitted.arrays else np.zeros(count, np.float32)
        self.reset(np.random.default_rng())

    def reset(self, rng: np.random.Generator) -> None:
        self._rng, self._time = rng, -np.inf

    def candidates_at(self, place: int) -> Places:
        """What it would choose among, if the arm and the scene were just as a demonstration has them."""
        raise NotImplementedError

    def odds(self, places: Places, distances: Floats) -> Floats:
        q, recipe = self.merits[places] - distances, self.recipe
        if recipe.select == "softmax":
            weights: Floats = np.exp((q - q.max()) / recipe.temperature)
            return weights / float(weights.sum())
        epsilon = recipe.epsilon if recipe.select == "epsilon-greedy" else 0.0
        result = np.full(len(q), epsilon / len(q))
        result[q.argmax()] += 1 - epsilon
        return result

    def _tick(self, observation: Observation) -> tuple[int, bool]:
        """The tick, and whether time has passed. A caller with no clock gets a new choice at each call."""
        timed, self._time = observation.time > self._time, observation.time
        return round(observation.time * self.rate), timed

    def _answer(self, targets: Floats, place: int, decision: Decision | None) -> Retrieved:
        probability = decision.probability if decision else 1.0
        return Retrieved(targets, probability, int(self.shown.episode[place]), decision)

    def _decide(self, places: Places, distances: Floats) -> Decision:
        odds = self.odds(places, distances)
        taken = int(self._rng.choice(len(places), p=odds))
        return Decision(
            self.table, tuple(places.tolist()), tuple(distances.tolist()), taken, float(odds[taken])
        )
