"""Training `mlp` with scikit-learn. Only plain arrays leave this file."""

import warnings

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.signal import lfilter

from so101d.core.errors import needing_extra
from so101d.core.joints import JOINTS
from so101d.core.policy import Floats
from so101d.datasets.reading import Episode
from so101d.files.progress import progress
from so101d.kinds.idle import moving_rows
from so101d.kinds.mlp import LAYERS, features, lags
from so101d.kinds.recipe import Recipe

WIDTH = 128
# Every round draws fresh examples, so the time does not grow with the dataset.
ROUNDS = 80
EXAMPLES = 24_000
ROWS_PER_EPISODE = 500
BATCH = 200
# A chunk's first row is the best known and the soonest due.
FIRST_ROW_WEIGHT = 3.0
FIRST_RATE, LAST_RATE = 4e-3, 1e-4
SERVO_LAG_S = (0.03, 0.15)
# As a share of each joint's spread.
MAX_DRIFT = 0.2
DRIFT_S = 0.5
RETURN_S = 0.15


def train(episodes: list[Episode], fps: float, recipe: Recipe) -> dict[str, ArrayLike]:
    with needing_extra("fit", "Fitting mlp"):
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPRegressor
        from threadpoolctl import threadpool_limits

    lessons = _Lessons(episodes, fps, recipe)
    inputs, outputs = lessons.draw()
    centre, spread = inputs.mean(axis=0), np.maximum(inputs.std(axis=0), 0.1)
    middle, size = outputs.mean(axis=0), np.maximum(outputs.std(axis=0), 0.1)
    size[: len(JOINTS)] /= FIRST_ROW_WEIGHT
    network = MLPRegressor(
        hidden_layer_sizes=(WIDTH,) * (LAYERS - 1), batch_size=BATCH, random_state=recipe.seed
    )
    # Matrices this small are slower on several threads.
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        # scikit-learn would turn Ctrl-C into this warning and train on.
        warnings.filterwarnings("error", "Training interrupted")
        for rate in progress(np.geomspace(FIRST_RATE, LAST_RATE, ROUNDS).tolist(), "Training"):
            inputs, outputs = lessons.draw()
            # The optimiser reads its rate only when it is made, and a warm start makes a new one.
            network.set_params(learning_rate_init=rate, warm_start=True, max_iter=1)
            try:
                network.fit(np.float32((inputs - centre) / spread), np.float32((outputs - middle) / size))
            except UserWarning:
                raise KeyboardInterrupt from None

    # The scaling is folded into the first and last layers.
    weights, biases = list(network.coefs_), list(network.intercepts_)
    weights[0], biases[0] = weights[0] / spread[:, None], biases[0] - (centre / spread) @ weights[0]
    weights[-1], biases[-1] = weights[-1] * size, biases[-1] * size + middle
    actions = np.concatenate([episode.actions for episode in episodes])
    arrays: dict[str, ArrayLike] = {"bounds": np.array([actions.min(axis=0), actions.max(axis=0)])}
    for layer in range(LAYERS):
        arrays |= {f"weights{layer}": weights[layer], f"biases{layer}": biases[layer]}
    return arrays


class _Lessons:
    """Examples from the demonstrations as recorded, and as another arm would have followed their commands.

    From the recordings alone a network learns to carry on at its present speed, which scores well and
    fails in closed loop. The other arms lag more or less and drift off the path, so it learns the way back.
    """

    def __init__(self, episodes: list[Episode], fps: float, recipe: Recipe) -> None:
        self._fps, self._recipe = fps, recipe
        self._rng = np.random.default_rng(recipe.seed)
        kept = (
            np.arange(len(each.states)) if recipe.keep_idle else moving_rows(each, fps) for each in episodes
        )
        self._episodes = [(each, rows) for each, rows in zip(episodes, kept, strict=True) if len(rows)]
        self._spread = np.concatenate([each.states for each in episodes]).std(axis=0, dtype=np.float64)

    def draw(self) -> tuple[Floats, Floats]:
        pairs, count = [], 0
        # The arm settles at the end for as long as it remembers moving, and no longer, or it would stay.
        settling = self._recipe.history
        while count < EXAMPLES:
            episode, kept = self._episodes[self._rng.integers(len(self._episodes))]
            states = episode.states[: kept[-1] + 1 + settling].astype(np.float64)
            recorded = self._examples(states, np.zeros_like(states), episode.actions, kept)
            commands = np.pad(episode.actions[kept].astype(np.float64), ((0, settling), (0, 0)), "edge")
            path = commands[0] + self._lagging(commands - commands[0], self._rng.uniform(*SERVO_LAG_S))
            replayed = self._examples(path, self._drift(len(path)), commands, np.arange(len(kept)))
            pairs += [recorded, replayed]
            count += len(recorded[0]) + len(replayed[0])
        inputs, outputs = zip(*pairs, strict=True)
        return np.concatenate(inputs), np.concatenate(outputs)

    def _examples(
        self, path: Floats, drift: Floats, actions: np.ndarray, kept: NDArray[np.intp]
    ) -> tuple[Floats, Floats]:
        """A row's chunk is its own action, then those of the kept rows after it, as the drift fades."""
        states, steps = path + drift, np.arange(self._recipe.horizon)
        rows = self._rng.permutation(len(states))[:ROWS_PER_EPISODE]
        later = np.searchsorted(kept, rows, side="right")[:, None] + steps[:-1]
        chunks = actions[np.column_stack([rows, kept[np.minimum(later, len(kept) - 1)]])]
        chunks = chunks + drift[rows, None] * np.exp(-steps / (RETURN_S * self._fps))[:, None]
        if self._recipe.action_space == "delta":
            chunks = chunks - states[rows, None]
        return features(states, rows, lags(self._recipe.history)), chunks.reshape(len(rows), -1)

    def _drift(self, rows: int) -> Floats:
        """A steady offset and a slow wander, mostly small and sometimes large."""
        noise = self._rng.normal(size=(rows, len(JOINTS)))
        # Smoothed twice, then scaled back to a spread of about one.
        wander = self._lagging(self._lagging(noise, DRIFT_S), DRIFT_S) * 2 * np.sqrt(DRIFT_S * self._fps)
        offset = self._rng.normal(0, 0.5, len(JOINTS))
        return np.asarray((offset + wander) * self._spread * MAX_DRIFT * self._rng.uniform() ** 3)

    def _lagging(self, values: Floats, seconds: float) -> Floats:
        """A first-order lag from zero, one tick late."""
        decay = np.exp(-1 / (seconds * self._fps))
        return np.asarray(lfilter([0, 1 - decay], [1, -decay], values, axis=0))
