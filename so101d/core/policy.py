"""What a policy sees, and what it may answer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from so101d.core.errors import InputError
from so101d.core.joints import JOINTS, Units
from so101d.core.messages import Decision

Floats = NDArray[np.float64]
Image = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Observation:
    """Six joint values, RGB images by camera name, the task, and seconds since the policy started.

    `history` holds as many earlier states as the policy's `Spec` asks for, one per tick, oldest first.
    """

    state: Floats
    images: Mapping[str, Image] = field(default_factory=dict)
    task: str = ""
    time: float = 0.0
    history: Floats = field(default_factory=lambda: np.empty((0, len(JOINTS))))

    def __post_init__(self) -> None:
        object.__setattr__(self, "state", np.asarray(self.state, dtype=np.float64))
        object.__setattr__(self, "history", np.asarray(self.history, dtype=np.float64))
        if self.state.shape != (len(JOINTS),):
            raise InputError(f"The state has shape {self.state.shape}. Give six values: {', '.join(JOINTS)}.")
        if self.history.size and self.history.shape[1:] != (len(JOINTS),):
            raise InputError(f"The history has shape {self.history.shape}. Give rows of six values.")


@dataclass(frozen=True, eq=False)
class Action:
    """Targets of shape (6,) or (H, 6), the chance of this choice, and the demonstration it follows."""

    targets: ArrayLike
    probability: float = 1.0
    source: int | str | None = None


@dataclass(frozen=True, eq=False)
class Retrieved(Action):
    """A retrieval policy's answer. In the call that chooses, it tells `improve` what else was on offer."""

    decision: Decision | None = None


class Decline(Exception):  # noqa: N818 (declining is an answer, not an error)
    """Raised by a policy that has no good answer. The arm holds, and the operator sees the reason."""


@dataclass(frozen=True, kw_only=True)
class Spec:
    """What a policy needs, as its `spec` attribute. None leaves a choice to the configuration.

    `cameras` lists names, or maps each to its (width, height). The arm ramps to `start_pose` before
    the first call. In the `delta` action space every row is an offset from the observed state.
    In `end_effector` it is a pose as `so101d.end_effector` gives it, and `units` must be degrees.
    """

    units: Units | None = None
    cameras: Sequence[str] | Mapping[str, tuple[int, int]] | None = None
    rate_hz: float | None = None
    history: int = 0
    start_pose: Sequence[float] | None = None
    action_space: Literal["absolute", "delta", "end_effector"] = "absolute"
    joints: Sequence[str] = JOINTS


Policy = Callable[[Observation], ArrayLike | Action]


class Traits:
    """What our own policies say of themselves beyond their `spec`. Any other policy has these defaults."""

    # Whether `#key=value` may follow its name, so that a message can offer that as a remedy.
    takes_options = False
    # Whether an answer with no source is a miss.
    counts_hits = False
    # The actions that it learned from or replays, or two rows with each joint's lowest and highest.
    demonstrated: NDArray[np.float32] | None = None


def traits_of(policy: Policy) -> Traits:
    return policy if isinstance(policy, Traits) else Traits()
