"""What the processes tell each other. Times are on the monotonic clock, and positions in ticks."""

from msgspec import Struct

from so101d.core.joints import Pose, Role
from so101d.core.state import Command, Inputs, Output, State

Row = tuple[float, float, float, float, float, float]


class FrameRef(Struct, frozen=True, array_like=True, gc=False):
    """A frame in its camera's ring. They count from 1."""

    number: int
    captured: float


# One entry per camera, in the configuration's order; None before its first frame.
Frames = tuple[FrameRef | None, ...]


class Sample(Struct, frozen=True, tag=True):
    """Control to policy: what was seen in one slot. `elapsed` counts slots since the policy started."""

    slot: int
    engagement: int
    elapsed: int
    positions: Pose
    frames: Frames


class Decision(Struct, frozen=True):
    """A retrieval policy took one of these `places`, in the demonstrations whose checksum is `table`."""

    table: int
    places: tuple[int, ...]
    distances: tuple[float, ...]
    taken: int
    probability: float


class Choice(Struct, frozen=True, array_like=True):
    """An answer that was not certain, or that was one of several candidates."""

    probability: float
    source: str | None
    decision: Decision | None = None


class Chunk(Struct, frozen=True, tag=True):
    """Policy to control: the answer to one sample. With no rows, the arm holds."""

    slot: int
    engagement: int
    rows: list[Row]
    seconds: float
    # The cameras that the policy has asked for or looked at.
    cameras: tuple[int, ...] = ()
    probability: float = 1.0
    source: str | None = None
    seed: int | None = None
    decision: Decision | None = None

    @property
    def choices(self) -> tuple[Choice, ...]:
        chose = self.probability < 1 or self.decision
        return (Choice(self.probability, self.source, self.decision),) if chose else ()


NO_ANSWER = Chunk(slot=-1, engagement=-1, rows=[], seconds=0.0)


class PolicyUse(Struct, frozen=True, array_like=True):
    """How a tick fared with the policy. `seconds` is the time taken by an answer that came in it.

    `choices` came in this tick, and in no other. `seed` is this engagement's, once the policy has answered.
    """

    missed: bool
    unanswered_seconds: float
    seconds: float | None
    choices: tuple[Choice, ...]
    source: str | None
    seed: int | None = None


class Stages(Struct, frozen=True, array_like=True):
    """Seconds spent in each part of a tick. `wake` runs from the start of the slot that was planned."""

    wake: float
    read: float
    policy: float
    step: float
    write: float

    @property
    def total(self) -> float:
        return self.wake + self.read + self.policy + self.step + self.write


class Tick(Struct, frozen=True, tag=True):
    """Control to main and recorder: all about one tick. `state` is the one after it.

    `time` is when the arms were read. `overrun` is how long after its deadline the tick ended, or 0.
    """

    slot: int
    time: float
    stages: Stages
    overrun: float
    inputs: Inputs
    state: State
    output: Output
    frames: Frames
    policy: PolicyUse | None
    # Failed replies from each of the follower's joints in this tick, if any failed.
    lost: tuple[int, ...] = ()
    corrupt: tuple[int, ...] = ()

    def age_of(self, frame: FrameRef | None) -> float | None:
        """In seconds, when this tick named its frames."""
        return self.time + self.stages.read - frame.captured if frame else None


class Privileges(Struct, frozen=True, tag=True):
    """Control to main, at its start."""

    realtime: bool
    locked_memory: bool


class WrongArm(Struct, frozen=True, tag=True):
    """Control to main: an arm answers, and must not be used."""

    role: Role
    message: str


class Heartbeat(Struct, frozen=True, tag=True):
    """A sign of life. Without those of the main process, control parks the arm."""


class Forget(Struct, frozen=True, tag=True):
    """Main to control: the policy has died, and its plan with it."""


class Note(Struct, frozen=True, tag=True):
    """Any process to main: a line for the log. Notes on one `topic` are throttled together."""

    level: int
    text: str
    topic: str = ""


class Loaded(Struct, frozen=True, tag=True):
    """Policy to main: it awaits a trial."""


class Trial(Struct, frozen=True, tag=True):
    """Main to policy: call it once on this, and throw the answer away."""

    positions: Pose
    frames: Frames


class Ready(Struct, frozen=True, tag=True):
    """Policy to main: it has passed its trial. With `counts_hits`, an answer with no source is a miss."""

    start: Pose | None
    counts_hits: bool = False


class Finished(Struct, frozen=True, tag=True):
    """Policy to main: it has nothing more to do, as at the end of a replay."""


class Failed(Struct, frozen=True, tag=True):
    """Any process to main: it cannot do its job."""

    message: str
    exit_status: int = 1


ToControl = Command | Heartbeat | Forget
FromControl = Tick | Privileges | WrongArm
FromPolicy = Note | Loaded | Ready | Finished | Failed
FromCamera = Note | Heartbeat
