"""What a policy sees, and what it may answer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from so101d.core.errors import InputError
from so101d.core.joints import JOINTS, Units
from so101d.core.messages import Decision
from so101d.core.rig import Rig
from so101d.core.text import listed, printable, sentence_key

Floats = NDArray[np.float64]
Image = NDArray[np.uint8]
# One pose or a chunk, by the names of some joints.
NamedTargets = Mapping[str, ArrayLike] | Sequence[Mapping[str, ArrayLike]]


@dataclass(frozen=True, eq=False)
class Observation:
    """What a policy is given in each call."""

    state: Floats
    """The six measured joint values. For two arms there are 12: left, then right."""
    images: Mapping[str, Image] = field(default_factory=dict)
    """By camera name, an RGB `uint8` array of shape (height, width, 3)."""
    task: str = ""
    """The text of `--task`."""
    time: float = 0.0
    """Seconds since the policy started."""
    history: Floats = field(default_factory=lambda: np.empty(0))
    """As many earlier states as the `Spec` asks for, one per tick, oldest first."""
    image_history: Sequence[Mapping[str, Image]] = ()
    """The same for `images`. A camera keeps 16 frames. An older frame, as needed at a low `--speed`, is
    replaced by the next newer one."""
    unplayed: Floats = field(default_factory=lambda: np.empty(0))
    """With `action_steps`: the targets that are left of the last chunk, from this tick on."""
    delay: int = 0
    """With `action_steps`: in how many ticks this answer is expected to take over."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "state", np.asarray(self.state, dtype=np.float64))
        width = self.state.size
        if self.state.ndim != 1 or not Rig.of_width(width):
            raise InputError(
                f"The state has shape {self.state.shape}. Give six values: {', '.join(JOINTS)}. "
                "For two arms give 12, left then right."
            )
        for name in ("history", "unplayed"):
            rows = np.asarray(getattr(self, name), dtype=np.float64)
            if rows.size and rows.shape[1:] != (width,):
                count = "six" if width == len(JOINTS) else width
                raise InputError(f"The {name} has shape {rows.shape}. Give rows of {count} values.")
            object.__setattr__(self, name, rows.reshape(-1, width))


@dataclass(frozen=True, eq=False)
class Action:
    """An answer with details for the log. A policy may also return its targets alone."""

    targets: ArrayLike | NamedTargets
    """One pose, or a chunk of poses."""
    probability: float = 1.0
    """The probability of this choice, from 0 to 1. State it only in the call that makes the choice."""
    source: int | str | None = None
    """The demonstration that the policy follows."""


@dataclass(frozen=True, eq=False)
class Retrieved(Action):
    """A retrieval policy's answer. In the call that chooses, it tells `improve` what else was on offer."""

    decision: Decision | None = None


class Decline(Exception):  # noqa: N818 (declining is an answer, not an error)
    """Raised by a policy that has no good answer. The arm holds, and the operator sees the reason."""


class _Unstated(tuple[str, ...]):
    """Reads as one arm's joints, and marks a `Spec` that names none."""


UNSTATED_JOINTS = _Unstated(JOINTS)


@dataclass(frozen=True, kw_only=True)
class Spec:
    """What a policy needs. Give it to the policy as its attribute `spec`."""

    units: Units | None = None
    """The units that the policy reads and returns. The daemon converts. None means the configuration's."""
    cameras: Sequence[str] | Mapping[str, tuple[int, int]] | None = None
    """The names of the cameras that it needs, or each name with (width, height). None means all,
    unchecked."""
    rate_hz: float | None = None
    """The rate that it was made for. Any other rate is refused."""
    history: int = 0
    """How many earlier states it gets, up to 1000."""
    start_pose: Sequence[float] | None = None
    """The arm ramps to this pose before the first call."""
    action_space: Literal["absolute", "delta", "end_effector"] = "absolute"
    """With `delta`, every row is an offset from the observed state. With `end_effector`, every row is a pose
    as `so101d.end_effector` gives it, and `units` must be degrees."""
    joints: Sequence[str] = UNSTATED_JOINTS
    """The six joint names in order, or the 12 of two arms. By default they are those of the configuration."""
    action_steps: int | None = None
    """How many rows of a chunk are played before the next chunk takes over. With None it takes over at
    once."""
    temporal_ensemble: float | None = None
    """ACT's coefficient, from -10 to 10. Each target is then a weighted mean of the chunks for its tick."""
    image_history: int = 0
    """How many earlier sets of images it gets, up to 8."""

    @property
    def names_joints(self) -> bool:
        return not isinstance(self.joints, _Unstated)

    @property
    def rig(self) -> Rig | None:
        """None if nothing says how many arms the policy is for."""
        stated = self.joints if self.names_joints else self.start_pose
        return None if stated is None else Rig.of_width(len(stated))


Policy = Callable[[Observation], ArrayLike | NamedTargets | Action]


class Traits:
    """What our own policies say of themselves beyond their `spec`. Any other policy has these defaults."""

    # Whether `#key=value` may follow its name, so that a message can offer that as a remedy.
    takes_options = False
    # Whether it was trained to follow the task's sentence.
    needs_task = False
    # Whether an answer with no source is a miss.
    counts_hits = False
    # The actions that it learned from or replays, or two rows with each joint's lowest and highest.
    demonstrated: NDArray[np.float32] | None = None
    # By sentence, the policy for each task that it knows. With none, it takes any sentence.
    tasks: Mapping[str, Policy] = {}


def traits_of(policy: Policy) -> Traits:
    return policy if isinstance(policy, Traits) else Traits()


def for_task(policy: Policy, sentence: str) -> Policy:
    """The part of a policy that does this task, with that task's own start pose."""
    if not (tasks := traits_of(policy).tasks):
        return policy
    wanted = sentence_key(sentence)
    for known, part in tasks.items():
        if sentence_key(known) == wanted or (not wanted and len(tasks) == 1):
            return part
    problem = f'does not know the task "{printable(sentence)}"' if wanted else "knows several tasks"
    choices = listed((f'"{known}"' for known in tasks), 50)
    raise InputError(f"The policy {problem}. Give one of these as the task (--task): {choices}.")
