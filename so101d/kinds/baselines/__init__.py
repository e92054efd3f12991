"""What any policy must beat."""

from typing import ClassVar

import numpy as np
from msgspec.structs import replace

from so101d.core.policy import Action, Floats, Observation
from so101d.kinds.base import Episodes, FittedPolicy, Footage
from so101d.kinds.policy_file import Fitted, Recipe
from so101d.kinds.retrieval import Demonstrations, table


class Hold(FittedPolicy):
    """The present pose."""

    baselines: ClassVar = {"hold": Recipe("hold")}
    swept = ("hold",)
    serves_pairs = True

    @classmethod
    def train(cls, draft: Fitted, episodes: Episodes, footage: Footage) -> Fitted:
        return replace(draft, start_pose=None)

    def __call__(self, observation: Observation) -> Floats:
        return observation.state


class Mean(FittedPolicy):
    """The mean action."""

    baselines: ClassVar = {"mean": Recipe("mean")}
    serves_pairs = True

    @classmethod
    def train(cls, draft: Fitted, episodes: Episodes, footage: Footage) -> Fitted:
        mean = np.concatenate([episode.actions for episode in episodes]).mean(axis=0, dtype=np.float64)
        return replace(draft, start_pose=None).with_arrays({"mean": mean})

    def __init__(self, fitted: Fitted) -> None:
        super().__init__(fitted)
        self._mean = fitted.array("mean", self.rig.width)

    def __call__(self, observation: Observation) -> Action:
        return Action(self._mean)


class Lookup(Mean):
    """The action of the first row with exactly this pose, or the mean action on a miss."""

    baselines: ClassVar = {"lookup": Recipe("lookup")}
    counts_hits = by_task = True

    @classmethod
    def train(cls, draft: Fitted, episodes: Episodes, footage: Footage) -> Fitted:
        return replace(draft, arrays=Mean.train(draft, episodes, footage).arrays).with_arrays(table(episodes))

    def __init__(self, fitted: Fitted) -> None:
        super().__init__(fitted)
        self.shown = Demonstrations(fitted)
        self.demonstrated = self.shown.actions
        self._keys, self._places = np.unique(_keys(self.shown.states), return_index=True)

    def __call__(self, observation: Observation) -> Action:
        key = _keys(observation.state)[0]
        found = min(int(np.searchsorted(self._keys, key)), len(self._keys) - 1)
        if self._keys[found] != key:
            return super().__call__(observation)
        place = self._places[found]
        return Action(self.shown.actions[place], source=int(self.shown.episode[place]))


def _keys(poses: np.ndarray) -> np.ndarray:
    """Each pose's bytes, in the precision that datasets store. Adding 0 turns -0 into 0."""
    return (np.array(poses, np.float32, order="C") + 0).view(f"V{4 * poses.shape[-1]}").ravel()


KINDS = {"lookup": Lookup, "mean": Mean, "hold": Hold}
