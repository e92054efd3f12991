"""The kinds of fitted policy, and the options of `so101d fit` that each takes."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from so101d.core.errors import InputError

MAX_TICKS = 200

Kind = Literal["nearest", "vision", "mlp", "lookup", "mean", "hold"]
ActionSpace = Literal["absolute", "delta"]
Selection = Literal["greedy", "epsilon-greedy", "softmax", "average"]


class Recipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The defaults here make the plainest policy. `recipe_for` gives those that work on an arm."""

    kind: Kind
    horizon: Annotated[int, Meta(ge=1, le=MAX_TICKS)] = 1
    history: Annotated[int, Meta(ge=0, le=MAX_TICKS)] = 0
    action_space: ActionSpace = "absolute"
    keep_idle: bool = True
    scaled: bool = False
    neighbours: Annotated[int, Meta(ge=1, le=100)] = 1
    select: Selection = "average"
    epsilon: Annotated[float, Meta(ge=0, le=1)] = 0.1
    temperature: Annotated[float, Meta(ge=1e-6, le=1e6)] = 1.0
    seed: Annotated[int, Meta(ge=0, le=2**32 - 1)] = 0


def recipe_for(kind: Kind, fps: float, **options: Any) -> Recipe:
    """The kind's defaults with the options that are not None. One that would have no effect is refused."""

    def ticks(seconds: float) -> int:
        return min(max(1, round(seconds * fps)), MAX_TICKS)

    given = {option: value for option, value in options.items() if value is not None}
    moving = {"horizon": ticks(0.5), "history": ticks(0.3), "keep_idle": False}
    defaults: dict[str, Any] = {}
    if kind == "mlp":
        defaults = moving | {"history": ticks(0.9), "action_space": "delta", "seed": 0}
    elif kind == "nearest":
        defaults = moving | {"action_space": "absolute", "scaled": False, "neighbours": 5}
        defaults["select"] = "average" if "neighbours" in given else "greedy"
    elif kind == "vision":
        defaults = {"horizon": ticks(0.5), "neighbours": 5, "select": "greedy"}
    for option, selection in (("epsilon", "epsilon-greedy"), ("temperature", "softmax")):
        if option in given and given.get("select") != selection:
            raise InputError(
                f"--{option} needs --select {selection} and --kind nearest or vision. Add that, or drop it."
            )
    for option in given.keys() - defaults.keys():
        if "select" not in defaults or option not in ("epsilon", "temperature"):
            raise InputError(f"--kind {kind} takes no --{option.replace('_', '-')}. Leave it out.")
    try:
        return msgspec.convert({"kind": kind} | defaults | given, Recipe)
    except msgspec.ValidationError as error:
        problem, _, option = str(error).partition(" - at `$.")
        raise InputError(f"--{option.rstrip('`')} is out of range. {problem}.") from None
