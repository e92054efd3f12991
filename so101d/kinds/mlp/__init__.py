"""`mlp`. scikit-learn trains it, and is imported only then: running needs numpy alone."""

import warnings

import numpy as np
from numpy.typing import ArrayLike, NDArray

from so101d.core.errors import needing_extra
from so101d.core.policy import Floats, Observation
from so101d.files.progress import progress
from so101d.kinds.base import Episodes, FittedPolicy, Footage, Options, action_bounds, moving_rows, ticks
from so101d.kinds.policy_file import Fitted, Recipe

HIDDEN = (128, 128)
LAYERS = len(HIDDEN) + 1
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


def lags(history: int) -> NDArray[np.intp]:
    """How many ticks back the network looks: 1, 3, 9 and so on, and the whole history."""
    return np.unique(np.minimum(3 ** np.arange(6), history)) if history else np.empty(0, np.intp)


def features(states: Floats, rows: NDArray[np.intp], back: NDArray[np.intp]) -> Floats:
    """For each of these rows of a path, the pose and its change over each lag. Before row 0 all was still."""
    now = states[rows, None]
    changes = now - states[np.maximum(rows[:, None] - back, 0)]
    return np.concatenate([now, changes], axis=1).reshape(len(rows), -1)


class Mlp(FittedPolicy):
    """A small network from the pose and its recent changes to a chunk of targets."""

    takes_takeovers = serves_pairs = True

    @classmethod
    def defaults(cls, fps: float, given: Options) -> Options:
        lengths = {"horizon": ticks(0.5, fps), "history": ticks(0.9, fps)}
        return {**lengths, "action_space": "delta", "keep_idle": False, "seed": 0}

    @classmethod
    def train(cls, draft: Fitted, episodes: Episodes, footage: Footage) -> Fitted:
        return _train(draft, episodes)

    def __init__(self, fitted: Fitted) -> None:
        super().__init__(fitted)
        self._delta = fitted.recipe.action_space == "delta"
        self._lags = lags(fitted.recipe.history)
        self._low, self._high = fitted.array("bounds", 2, self.rig.width)
        self._layers = []
        width = (1 + len(self._lags)) * self.rig.width
        for layer in range(LAYERS):
            outputs = fitted.recipe.horizon * self.rig.width if layer == LAYERS - 1 else None
            weights = fitted.array(f"weights{layer}", width, outputs)
            width = weights.shape[1]
            self._layers.append((weights, fitted.array(f"biases{layer}", width)))

    def __call__(self, observation: Observation) -> Floats:
        path = np.vstack([observation.history.reshape(-1, self.rig.width), observation.state])
        values = features(path, np.array([len(path) - 1]), self._lags)[0].astype(np.float32)
        for weights, biases in self._layers[:-1]:
            values = np.maximum(values @ weights + biases, 0)
        weights, biases = self._layers[-1]
        rows = (values @ weights + biases).reshape(-1, self.rig.width) + observation.state * self._delta
        # A network extrapolates without limit, so each joint stays within what was demonstrated.
        return np.asarray(np.clip(rows, self._low, self._high))


def _train(draft: Fitted, episodes: Episodes) -> Fitted:
    with needing_extra("fit", "Fitting mlp"):
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPRegressor
        from threadpoolctl import threadpool_limits

    lessons = _Lessons(episodes, draft.rate_hz, draft.recipe)
    inputs, outputs = lessons.draw()
    centre, spread = inputs.mean(axis=0), np.maximum(inputs.std(axis=0), 0.1)
    middle, size = outputs.mean(axis=0), np.maximum(outputs.std(axis=0), 0.1)
    size[: draft.rig.width] /= FIRST_ROW_WEIGHT
    network = MLPRegressor(hidden_layer_sizes=HIDDEN, batch_size=BATCH, random_state=draft.recipe.seed)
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
    arrays: dict[str, ArrayLike] = {"bounds": action_bounds(episodes)}
    for layer in range(LAYERS):
        arrays |= {f"weights{layer}": weights[layer], f"biases{layer}": biases[layer]}
    return draft.with_arrays(arrays)


class _Lessons:
    """Examples from the demonstrations as recorded, and as another arm would have followed their commands.

    From the recordings alone a network learns to carry on at its present speed, which scores well and
    fails in closed loop. The other arms lag more or less and drift off the path, so it learns the way back.
    """

    def __init__(self, episodes: Episodes, fps: float, recipe: Recipe) -> None:
        self._fps, self._recipe = fps, recipe
        self._rng = np.random.default_rng(recipe.seed)
        kept = (np.arange(len(it.states)) if recipe.keep_idle else moving_rows(it, fps) for it in episodes)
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
        noise = self._rng.normal(size=(rows, len(self._spread)))
        # Smoothed twice, then scaled back to a spread of about one.
        wander = self._lagging(self._lagging(noise, DRIFT_S), DRIFT_S) * 2 * np.sqrt(DRIFT_S * self._fps)
        offset = self._rng.normal(0, 0.5, len(self._spread))
        return np.asarray((offset + wander) * self._spread * MAX_DRIFT * self._rng.uniform() ** 3)

    def _lagging(self, values: Floats, seconds: float) -> Floats:
        """A first-order lag from zero, one tick late."""
        from scipy.signal import lfilter

        decay = np.exp(-1 / (seconds * self._fps))
        return np.asarray(lfilter([0, 1 - decay], [1, -decay], values, axis=0))


KINDS = {"mlp": Mlp}
