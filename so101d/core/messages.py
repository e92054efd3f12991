"""What the processes tell each other. Times are on the monotonic clock, and positions in counts."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from so101d.core.conditions import Finding
from so101d.core.joints import Pose, Role
from so101d.core.launch import Config
from so101d.core.schedule import Grid
from so101d.core.sent import Sent
from so101d.core.state import NO_GOALS, Command, Goals, Inputs, Output, State

Row = tuple[float, ...]


class FrameRef(Struct, frozen=True, array_like=True, gc=False):
    """A frame in its camera's ring. They count from 1."""

    number: int
    captured: float


# One entry per camera, in the configuration's order; None before its first frame.
Frames = tuple[FrameRef | None, ...]
# A camera whose newest frame is older counts as lost.
LOST_CAMERA_SECONDS = 1.5


class ChunkRequest(Struct, frozen=True, array_like=True):
    """Open since the slot `since`. Every sample repeats it until it is answered, so none can be lost.

    `played` rows of the last answer lie behind, and the next should take over in `delay` ticks.
    """

    since: int
    played: int | None = None
    delay: int = 0


class Sample(Struct, frozen=True, tag=True):
    """Control to policy: what was seen in one slot. `elapsed` counts slots since the policy started."""

    slot: int
    engagement: int
    elapsed: int
    positions: Pose
    frames: Frames
    goals: Goals = NO_GOALS
    request: ChunkRequest | None = None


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
    """Policy to control: the answer to one sample. With no rows the arm holds, and `trouble` says why."""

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
    trouble: Finding | None = None
    # How many rows to play before the next chunk. With None, each chunk takes over as it comes.
    steps: int | None = None
    # When the oldest picture was taken, of the cameras that it uses.
    captured: float | None = None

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
    # Its process is being replaced.
    absent: bool = False
    # That of the chunk from which this tick's target came.
    captured: float | None = None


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
    # The ids of the commands that came. Those that were not void are in `inputs`.
    heard: tuple[int, ...] = ()
    # The feed in use.
    feed: str | None = None
    # By feed: why it could not drive now.
    obstacles: dict[str, Finding] = {}
    # In a pair, `state` joins these two.
    pair: tuple[State, ...] = ()

    @property
    def states(self) -> tuple[State, ...]:
        """Each arm's own."""
        return self.pair or (self.state,)

    def age_of(self, frame: FrameRef | None) -> float | None:
        """In seconds, when this tick named its frames."""
        return self.time + self.stages.read - frame.captured if frame else None

    @property
    def picture_age(self) -> float | None:
        """Seconds from the picture on which the policy based this tick's goals, to their write."""
        captured = self.policy.captured if self.policy else None
        return None if captured is None else self.time - self.stages.wake + self.stages.total - captured


class ControlLaunch(Struct, frozen=True):
    config: Config
    grid: Grid
    dry_run: bool
    # Each arm's last state in an earlier control process, for its source, its fault and the limp pose.
    states: tuple[State, ...]
    main: int
    policies: dict[str, int]
    recorder: int
    rings: dict[str, int]


class Privileges(Struct, frozen=True, tag=True):
    """Control to main, at its start."""

    realtime: bool
    locked_memory: bool
    # Asked for only without real-time priority.
    short_slice: bool = False

    def __str__(self) -> str:
        said = {True: "yes", False: "no"}
        instead = "" if self.realtime else f"; short time slice: {said[self.short_slice]}"
        return (
            f"real-time priority: {said[self.realtime]}; locked memory: {said[self.locked_memory]}{instead}"
        )


class WrongArm(Struct, frozen=True, tag=True):
    """Control to main: an arm answers, and must not be used."""

    role: Role
    message: str


class Heartbeat(Struct, frozen=True, tag=True):
    """A sign of life. Without those of the main process, control parks the arm."""


class Opening(Struct, frozen=True, tag=True):
    """A camera's process has loaded its libraries, which may take long on a busy machine."""


class Forget(Struct, frozen=True, tag=True):
    """Main to control: the policy on this feed has gone, and its plan with it."""

    feed: str
    # Nobody will answer until the next such message.
    absent: bool


class Note(Struct, frozen=True, tag=True):
    """Any process to main: a line for the log. Notes on one `topic` are throttled together."""

    level: int
    text: str
    topic: str = ""


class Fetching(Struct, frozen=True, tag=True):
    """Policy to main: it is still downloading, or has downloaded to the local `spec`."""

    spec: str | None = None


class Loaded(Struct, frozen=True, tag=True):
    """Policy to main: it awaits a trial."""


class TrialCall(Struct, frozen=True, tag=True):
    """Main to policy: call it once on this, and throw the answer away."""

    positions: Pose
    frames: Frames


class Ready(Struct, frozen=True, tag=True):
    """Policy to main: it has passed its trial. With `counts_hits`, an answer with no source is a miss."""

    start: Pose | None
    counts_hits: bool = False


Share = Annotated[float, Meta(ge=0, le=1)]
MAX_MARKS = 16


class Mark(Struct, frozen=True):
    """A place in a camera's picture, in shares of its width and height from the top left."""

    camera: str
    x: Share
    y: Share
    label: str


class Marked(Struct, frozen=True, tag=True):
    """Policy to main: what it takes for the objects now."""

    marks: Annotated[tuple[Mark, ...], Meta(max_length=MAX_MARKS)]


class Farewell(Struct, frozen=True, tag=True):
    """Main to web: the daemon ends, and leaves the arm so."""

    posture: Literal["limp", "holding", "unknown"]


class Finished(Struct, frozen=True, tag=True):
    """Policy to main: it has nothing more to do, as at the end of a replay."""


class Failed(Struct, frozen=True, tag=True):
    """Any process to main: it cannot do its job."""

    message: str
    exit_status: int = 1


Phase = Literal["starting", "recording", "paused", "resetting", "saving"]
# What is being recorded. Only a policy's episodes are trials, with a hold and a restart between them.
Subject = Literal["leader", "policy", "replay"]


CueName = Literal["countdown", "start", "end", "redo", "doubtful", "finished"]


class Cue(Struct, frozen=True):
    """A moment that the operator should hear of. `at` is on the monotonic clock, and rises with each cue."""

    name: CueName
    at: float


class Progress(Struct, frozen=True, tag=True):
    """Recorder to main, at every tick. `rests` counts the times that an episode gave way to a reset.

    `open` says that there is an episode which can still be marked or redone, and `done` includes it once
    it has ended. So do `successes` and `failures`, in which a trial that was taken over is no success.
    """

    phase: Phase = "starting"
    first: int = 0
    episode: int = 0
    done: int = 0
    rests: int = 0
    open: bool = False
    seconds: float = 0.0
    seconds_wanted: float = 0.0
    free_bytes: int = 0
    verdict: str | None = None
    outcome: Literal["success", "failure"] | None = None
    cues: tuple[Cue, ...] = ()
    successes: int = 0
    failures: int = 0

    def refusal(self, command: str) -> str | None:
        if command == "next" and self.phase in ("starting", "saving"):
            return "No episode or reset is under way, so `next` does not apply."
        if command not in ("next", "end") and not self.open:
            return f"No episode is open, so `{command}` does not apply. A saved one can still be dropped."
        return None


class Act(Struct, frozen=True, tag=True):
    """Main to recorder: a command, such as `next`."""

    id: int
    command: str


class Acted(Struct, frozen=True, tag=True):
    """Recorder to main."""

    id: int
    refusal: str | None


ToControl = Command | Heartbeat | Forget | Sent
FromControl = Tick | Privileges | WrongArm
FromPolicy = Note | Fetching | Loaded | Ready | Marked | Finished | Failed
FromCamera = Note | Opening | Heartbeat
