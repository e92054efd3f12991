"""`mlp`: a small network from the pose and its recent changes to a chunk of targets."""

import numpy as np
from numpy.typing import NDArray

from so101d.core.joints import JOINTS
from so101d.core.policy import Floats, Observation
from so101d.kinds.policy_file import Fitted, FittedPolicy

LAYERS = 3


def lags(history: int) -> NDArray[np.intp]:
    """How many ticks back the network looks: 1, 3, 9 and so on, and the whole history."""
    return np.unique(np.minimum(3 ** np.arange(6), history)) if history else np.empty(0, np.intp)


def features(states: Floats, rows: NDArray[np.intp], back: NDArray[np.intp]) -> Floats:
    """For each of these rows of a path, the pose and its change over each lag. Before row 0 all was still."""
    now = states[rows, None]
    changes = now - states[np.maximum(rows[:, None] - back, 0)]
    return np.concatenate([now, changes], axis=1).reshape(len(rows), -1)


class Mlp(FittedPolicy):
    def __init__(self, fitted: Fitted) -> None:
        super().__init__(fitted)
        self._delta = fitted.recipe.action_space == "delta"
        self._lags = lags(fitted.recipe.history)
        self._low, self._high = fitted.array("bounds", 2, len(JOINTS))
        self._layers = []
        width = (1 + len(self._lags)) * len(JOINTS)
        for layer in range(LAYERS):
            outputs = fitted.recipe.horizon * len(JOINTS) if layer == LAYERS - 1 else None
            weights = fitted.array(f"weights{layer}", width, outputs)
            width = weights.shape[1]
            self._layers.append((weights, fitted.array(f"biases{layer}", width)))

    def __call__(self, observation: Observation) -> Floats:
        path = np.vstack([observation.history.reshape(-1, len(JOINTS)), observation.state])
        values = features(path, np.array([len(path) - 1]), self._lags)[0].astype(np.float32)
        for weights, biases in self._layers[:-1]:
            values = np.maximum(values @ weights + biases, 0)
        weights, biases = self._layers[-1]
        rows = (values @ weights + biases).reshape(-1, len(JOINTS)) + observation.state * self._delta
        # A network extrapolates without limit, so each joint stays within what was demonstrated.
        return np.asarray(np.clip(rows, self._low, self._high))
