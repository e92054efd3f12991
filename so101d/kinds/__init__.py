"""Policies that `so101d fit` makes from demonstrations. They run on numpy, SciPy and OpenCV."""

from collections.abc import Callable
from pathlib import Path

from so101d.core.errors import InputError
from so101d.core.policy import Policy
from so101d.kinds.lookup import Hold, Lookup, Mean
from so101d.kinds.mlp import Mlp
from so101d.kinds.nearest import Nearest
from so101d.kinds.policy_file import Fitted, read_fitted
from so101d.kinds.recipe import Kind


def _vision(fitted: Fitted) -> Policy:
    # Imported here, since the other kinds need no OpenCV.
    from so101d.kinds.vision import Vision

    return Vision(fitted)


_CLASSES: dict[Kind, Callable[[Fitted], Policy]] = {
    "nearest": Nearest,
    "vision": _vision,
    "mlp": Mlp,
    "lookup": Lookup,
    "mean": Mean,
    "hold": Hold,
}


def policy_of(fitted: Fitted) -> Policy:
    return _CLASSES[fitted.recipe.kind](fitted)


def load_fitted(path: Path) -> Policy:
    try:
        return policy_of(read_fitted(path))
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}. Copy or fit it again.") from None
