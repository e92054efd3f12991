"""`hold`, `mean` and `lookup`: what any policy must beat."""

import numpy as np

from so101d.core.joints import JOINTS
from so101d.core.policy import Action, Floats, Observation
from so101d.kinds.policy_file import Fitted, FittedPolicy
from so101d.kinds.table import Demonstrations


class Hold(FittedPolicy):
    def __call__(self, observation: Observation) -> Floats:
        return observation.state


class Mean(FittedPolicy):
    def __init__(self, fitted: Fitted) -> None:
        super().__init__(fitted)
        self._mean = fitted.array("mean", len(JOINTS))

    def __call__(self, observation: Observation) -> Action:
        return Action(self._mean)


class Lookup(Mean):
    """The action of the first row with exactly this pose, with its source. On a miss, the mean with none."""

    counts_hits = True

    def __init__(self, fitted: Fitted) -> None:
        super().__init__(fitted)
        self._shown = Demonstrations(fitted)
        self._keys, self._places = np.unique(_keys(self._shown.states), return_index=True)

    def __call__(self, observation: Observation) -> Action:
        key = _keys(observation.state)[0]
        found = min(int(np.searchsorted(self._keys, key)), len(self._keys) - 1)
        if self._keys[found] != key:
            return super().__call__(observation)
        place = self._places[found]
        return Action(self._shown.actions[place], source=int(self._shown.episode[place]))


def _keys(poses: np.ndarray) -> np.ndarray:
    """Each pose's bytes, in the precision that datasets store. Adding 0 turns -0 into 0."""
    return (np.array(poses, np.float32, order="C") + 0).view(f"V{4 * len(JOINTS)}").ravel()
