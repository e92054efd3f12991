"""The chance of each candidate, given its score q."""

import numpy as np

from so101d.core.policy import Floats
from so101d.policies.fitted.recipe import Recipe


def chances(q: Floats, recipe: Recipe) -> Floats:
    if recipe.select == "softmax":
        weights: Floats = np.exp((q - q.max()) / recipe.temperature)
        return weights / float(weights.sum())
    epsilon = recipe.epsilon if recipe.select == "epsilon-greedy" else 0.0
    result = np.full(len(q), epsilon / len(q))
    result[q.argmax()] += 1 - epsilon
    return result
