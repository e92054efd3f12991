"""`nearest`: find the closest place in the demonstrations, follow it for a horizon, and choose again."""

from typing import ClassVar, Self

import numpy as np
from scipy.spatial import KDTree

from so101d.core.policy import Action, Decline, Floats, Observation
from so101d.kinds.base import Episodes, Footage, Options, ticks, without_idle
from so101d.kinds.policy_file import Fitted, Recipe
from so101d.kinds.retrieval import Places, Retrieval, metric, table

# An exact search takes tens of milliseconds where millions of rows are almost equally far. In a larger
# table than this, it skips the cells that cannot be over (1 + SLACK) times closer than what it has found.
EXACT_ROWS = 50_000
SLACK = 3.0
# The rows closest in pose, which history then ranks.
SHORTLIST = 64
ROWS_PER_CANDIDATE = 8
_NOWHERE: Places = np.empty(0, np.intp)


class _Index:
    def __init__(self, places: Places, poses: Floats, exact: bool) -> None:
        small = len(places) <= EXACT_ROWS
        self._places, self._slack = places, 0.0 if exact or small else SLACK
        self.tree = KDTree(poses, leafsize=32, balanced_tree=small)

    def closest(self, pose: Floats, count: int, within: float = np.inf) -> tuple[Floats, Places]:
        """Up to `count` places, closest first, after their distances."""
        found = self.tree.query(pose, count, eps=self._slack, distance_upper_bound=within)
        distances, entries = np.atleast_1d(*found)
        real = entries < self.tree.n
        return distances[real], self._places[entries[real]]


class Nearest(Retrieval):
    """What the closest demonstration did next. With -k and no --select, the mean of K neighbours."""

    baselines: ClassVar = {
        "nearest": Recipe("nearest"),
        "nearest scaled": Recipe("nearest", scaled=True),
        "nearest k=5": Recipe("nearest", neighbours=5),
        "nearest k=20": Recipe("nearest", neighbours=20),
        "nearest k=20 delta": Recipe("nearest", neighbours=20, action_space="delta"),
    }
    swept = ("nearest", "nearest k=20", "nearest k=20 delta")
    takes_takeovers = serves_pairs = True

    @classmethod
    def defaults(cls, fps: float, given: Options) -> Options:
        own = {"history": ticks(0.3, fps), "action_space": "absolute", "keep_idle": False, "scaled": False}
        select = "average" if "neighbours" in given else "greedy"
        return {**super().defaults(fps, given), **own, "select": select}

    @classmethod
    def train(cls, draft: Fitted, episodes: Episodes, footage: Footage) -> Fitted:
        used = without_idle(episodes, draft.rate_hz, draft.recipe.keep_idle)
        return draft.with_arrays(table(used) | metric(used, draft.recipe.scaled))

    @classmethod
    def as_baseline(cls, fitted: Fitted) -> Self:
        # Declining would score as `hold`, and flatter a policy with too little data.
        return cls(fitted.with_arrays({"reach": np.finfo(np.float32).max}), exact=True)

    def __init__(self, fitted: Fitted, exact: bool = False) -> None:
        """An `exact` one gives up its deadline in a large table."""
        super().__init__(fitted)
        shown = self.shown
        self._weights = fitted.array("weights", self.rig.width).astype(np.float64)
        # Near its end a demonstration has no whole chunk left, so that is the last resort.
        places = np.arange(len(shown.states))
        whole = (shown.last - places >= self.recipe.horizon - 1) | (places == shown.first)
        self._bodies, self._tails = (
            _Index(part, shown.states[part] * self._weights, exact)
            for part in (places[whole], places[~whole])
        )
        self._starts = KDTree(shown.states[shown.firsts] * self._weights)

    def reset(self, rng: np.random.Generator) -> None:
        super().reset(rng)
        self._chosen = _NOWHERE
        self._chosen_tick = 0
        self._offset = np.zeros(self.rig.width)

    def __call__(self, observation: Observation) -> Action:
        state, shown = observation.state, self.shown
        tick, timed = self._tick(observation)
        elapsed = tick - self._chosen_tick if timed else 1
        places = np.minimum(self._chosen + elapsed, shown.last[self._chosen])
        if len(places) and self._has_left(places[0], state):
            places = self._chosen = _NOWHERE
        decision = None
        if not (len(places) and timed and elapsed < self.recipe.horizon):
            places, distances = self._candidates(observation, places[:1])
            if self.recipe.select != "average":
                decision = self._decide(places, distances)
                places = places[[decision.taken]]
            self._chosen, self._chosen_tick = places, tick
            if self.recipe.action_space == "delta":
                self._offset = state - shown.states[places].mean(axis=0, dtype=np.float64)
        targets = shown.chunks(places, self.recipe.horizon).mean(axis=0, dtype=np.float64) + self._offset
        return self._answer(targets, places[0], decision)

    def candidates_at(self, place: int) -> Places:
        return self._candidates(Observation(self.shown.states[place]), np.array([place]))[0]

    def _has_left(self, place: int, state: Floats) -> bool:
        if self._distances(self.shown.states[place], state) <= self.reach:
            return False
        # A demonstration that ends in motion takes the arm past its last pose, to its last action.
        ended = self.recipe.horizon > 1 and place == self.shown.last[place]
        return not (ended and self._distances(self.shown.actions[place], state) <= self.reach)

    def _candidates(self, observation: Observation, followed: Places) -> tuple[Places, Floats]:
        """Places to go on from, closest first, and their distances."""
        state, shown, history = observation.state, self.shown, self.recipe.history
        ended = len(followed) and self.recipe.horizon > 1 and followed[0] == shown.last[followed[0]]
        places = self._starts_near(state) if ended else self._places_near(state, followed)
        if self.recipe.horizon > 1 and len(followed) and not ended:
            # The way along the same demonstration is forward, however the arm lags.
            elsewhere = (shown.first[places] != shown.first[followed]) | (places > followed)
            places = np.concatenate([followed, places[elsewhere]])
        distances = self._distances(shown.states[places], state)
        if history and not ended and (len(observation.history) or len(followed)):
            before = observation.history[0] if len(observation.history) else shown.earlier(followed, history)
            distances = np.hypot(distances, self._distances(shown.earlier(places, history), before))
        order = np.argsort(distances, kind="stable")
        if self.recipe.select != "average":
            # Neighbouring rows of one demonstration are one way to go on, not several.
            order = order[np.sort(np.unique(shown.first[places[order]], return_index=True)[1])]
        order = order[: self.recipe.neighbours]
        return places[order], distances[order]

    def _places_near(self, state: Floats, followed: Places) -> Places:
        count = self.recipe.neighbours
        if self.recipe.history or self.recipe.select != "average":
            count = max(ROWS_PER_CANDIDATE * count, SHORTLIST)
        pose = state * self._weights
        distances, places = self._bodies.closest(pose, count)
        if distances[0] <= self.reach:
            return places[distances <= self.reach]
        _, tails = self._tails.closest(pose, count, self.reach)
        # An inexact search can miss even the place that is being followed, which is within reach.
        if len(tails) or len(followed):
            return tails if len(tails) else followed
        gap = np.abs(self.shown.states[places[0]] * self._weights - pose)
        raise Decline(
            f"the arm is far from every demonstration ({distances[0]:.3g}, limit {self.reach:.3g}), "
            f"most of all in {self.rig.joints[gap.argmax()]}. Move it to a demonstrated pose, or record more"
        )

    def _starts_near(self, state: Floats) -> Places:
        found = self._starts.query(state * self._weights, min(self.recipe.neighbours, self._starts.n))
        distances, starts = np.atleast_1d(*found)
        if distances[0] > self.reach:
            raise Decline("the demonstration has ended, and none starts near here. Run the policy again")
        return self.shown.firsts[starts[distances <= self.reach]]  # type: ignore[no-any-return]

    def _distances(self, poses: np.ndarray, pose: np.ndarray) -> Floats:
        return np.asarray(np.linalg.norm((poses - pose) * self._weights, axis=-1))


KINDS = {"nearest": Nearest}
