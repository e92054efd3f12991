"""What a daemon can be asked to do, by its own command line, a key, `ctl` or the client."""

import random
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from so101d.core.addresses import shown_spec
from so101d.core.joints import Units

Sentence = Annotated[str, Meta(max_length=1000)]
Place = Annotated[str, Meta(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]


class PolicyChoice(Struct, frozen=True):
    """`spec` is what `--policy` takes, as seen from `folder`. With an `episode` it is a dataset to replay.

    At a `speed` of 0.5 the policy's time passes at half the pace. In a `dry_run` it is asked, and not obeyed.
    One that is `paused` is loaded, and the arm holds until `resume` or `record`.
    """

    spec: Place
    task: Sentence = ""
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = field(
        default_factory=lambda: random.SystemRandom().getrandbits(32)
    )
    speed: Annotated[float, Meta(ge=0.05, le=1)] = 1.0
    folder: Place | None = None
    episode: Annotated[int, Meta(ge=0, le=2**31)] | None = None
    units: Units | None = None
    dry_run: bool = False
    paused: bool = False

    def __str__(self) -> str:
        name = shown_spec(self.spec)
        return (
            f"the policy {name}" if self.episode is None else f"the replay of {name}, episode {self.episode}"
        )

    def seeded(self, seed: int | None) -> "PolicyChoice":
        """None keeps the seed that was drawn."""
        return self if seed is None else replace(self, seed=seed)


def next_seed(seed: int) -> int:
    """For a policy's next engagement. Adding 1 would make runs with neighbouring seeds share their trials."""
    return random.Random(seed).getrandbits(48)


class RecordingOrder(Struct, frozen=True):
    """Records the policy that is loaded, or else whatever drives. `dataset` is an absolute path.

    Without `episodes` it goes on until it is ended. Without `codec` it is the dataset's, or H.264.
    """

    dataset: Place
    task: Sentence
    episodes: Annotated[int, Meta(ge=1, le=100_000)] | None = None
    episode_seconds: Annotated[float, Meta(ge=0.1, le=3600)] = 60
    reset_seconds: Annotated[float, Meta(ge=0, le=3600)] = 10
    codec: Literal["h264", "av1"] | None = None
    # Those of an existing dataset that does not state them.
    units: Units | None = None
    # If nothing drives yet, it records a script and not the operator.
    scripted: bool = False
    # Whether the first episode has a countdown too, so that the operator can take hold of the leader.
    lead_in: bool = False
    # The command whose source it records, in place of what had the arm last.
    driver: Literal["teleop", "jog"] | None = None

    def __str__(self) -> str:
        return f"the recording to {self.dataset}"


Duration = Annotated[float, Meta(gt=0, le=600)]


class JointMove(Struct, frozen=True):
    """`pose` is as the script gave it. Without `seconds`, a move goes at its usual speed."""

    pose: Any
    seconds: Duration | None = None


class TipMove(Struct, frozen=True):
    """The parts of an end-effector pose. One that is None stays as it is."""

    x: float
    y: float
    z: float
    pitch: float | None = None
    roll: float | None = None
    gripper: float | None = None
    arm: str | None = None
    seconds: Duration | None = None


class Targets(Struct, frozen=True):
    targets: Any


def sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


class Request(Struct, frozen=True):
    """`asked_at` is on the monotonic clock, and no later than the moment at which somebody asked."""

    command: str
    asked_at: float = 0.0
    # A dict on the way, and then the struct that the command's rule names.
    options: Any = None
    # A client's own random number, or 0 for a caller that cannot be told from others.
    caller: int = 0
