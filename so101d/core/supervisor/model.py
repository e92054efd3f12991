"""What the supervisor remembers, hears and asks for. Times are on the monotonic clock."""

from typing import Literal

from msgspec import Struct

from so101d.core.errors import Error
from so101d.core.joints import Pose
from so101d.core.messages import Act, Acted, Progress, Subject, Tick
from so101d.core.requests import PolicyChoice, RecordingOrder, Request
from so101d.core.state import DRIVEN, ENERGISING, Command, Mode, Source, State, Verb


class PolicyPart(Struct, frozen=True):
    """It has the `id` of the command that asked for it, and reaches the control process by its `feed`."""

    id: int
    choice: PolicyChoice
    feed: str


class RecordingPart(Struct, frozen=True):
    id: int
    order: RecordingOrder
    policy: PolicyChoice | None

    @property
    def subject(self) -> Subject:
        return "leader" if not self.policy else "policy" if self.policy.episode is None else "replay"


Part = PolicyPart | RecordingPart
# The id of what the command line asked for. The daemon ends with it.
FIRST = 0
Origin = Literal["caller", "command line", "daemon"]


class Job(Struct, frozen=True):
    """`source` drives, or would after `resume`. With `afresh`, the policy first goes to its start pose."""

    source: Source | None = None
    policy: PolicyPart | None = None
    recording: RecordingPart | None = None
    afresh: bool = False

    @property
    def taken_over(self) -> bool:
        return self.policy is not None and self.source != Source.POLICY


class Order(Struct, frozen=True):
    """A request that has not taken effect yet. Its `part` is started for it, and is not in the job yet."""

    id: int
    request: Request
    origin: Origin = "caller"
    part: Part | None = None
    sent: bool = False
    # A stop came while it was on its way, and only a tick can tell whether that was in time.
    overtaken: bool = False
    hindered_since: float | None = None
    awaits: str | None = None

    @property
    def only_loads(self) -> bool:
        return isinstance(self.part, PolicyPart) and self.part.choice.paused


class Stop(Struct, frozen=True):
    """`cause` is the name of a command, of a condition, or of something else that stopped the arm."""

    cause: str
    message: str


class Supervision(Struct):
    has_leader: bool
    # For each arm, whether the configuration gives one.
    has_rest_pose: tuple[bool, ...]
    rate_hz: float = 30
    dry_run: bool = False
    # Whom `teleop`, `record` and a take-over follow.
    operator: Source = Source.LEADER
    # A script has shown itself, so there is always something to resume.
    has_script: bool = False
    job: Job = Job()
    orders: tuple[Order, ...] = ()
    last_id: int = FIRST
    # None while no control process ticks.
    tick: Tick | None = None
    # The start pose of each policy that has passed its trial call.
    starts: dict[int, Pose | None] = {}
    progress: Progress | None = None
    recorder_trouble: str | None = None
    # What the first motion waits for, such as a camera.
    unready: str | None = None
    # Whatever was asked up to `stopped_at` is void. Up to `faulted_at`, whatever would turn torque on.
    stopped_at: float = float("-inf")
    faulted_at: float = float("-inf")
    # Why the arm is not driven. None from the moment that it is told to move.
    stop: Stop | None = None
    # The caller that last told the arm to move, and those that have stopped it since. A fault counts as 0.
    starter: int = 0
    stoppers: frozenset[int] = frozenset()
    # The operator's hold is in force, so the daemon starts no motion by itself.
    held: bool = False
    # When the timer for the next trial was set.
    timer_at: float | None = None
    # How the last policy or recording ended, until the next command that drives.
    ended: Stop | None = None
    # The command line's job is over. `finishing` is how the daemon ends, once it may.
    over: bool = False
    finishing: Verb | None = None
    failure: Error | None = None

    @property
    def arm(self) -> State:
        return self.tick.state if self.tick else State()

    @property
    def arms(self) -> tuple[State, ...]:
        """Each arm's own state. Empty while no control process ticks."""
        return self.tick.states if self.tick else ()

    def reaches(self, verb: Verb) -> bool:
        """One arm of a pair can still be parked or released when the other is unplugged."""
        connected = [arm.mode != Mode.DISCONNECTED for arm in self.arms]
        return all(connected) if verb in ENERGISING else verb == Verb.HOLD or any(connected)

    @property
    def driven(self) -> bool:
        return self.arm.mode in DRIVEN and self.stop is None

    @property
    def parts(self) -> list[Part]:
        """The processes that should be running."""
        wanted = (self.job.policy, self.job.recording, *(order.part for order in self.orders))
        return [part for part in wanted if part]

    @property
    def recording(self) -> RecordingPart | None:
        """Under way, or starting."""
        return next((part for part in self.parts if isinstance(part, RecordingPart)), None)

    @property
    def loading(self) -> PolicyPart | None:
        """The one that was asked for last. An earlier one gets its turn only if that fails."""
        return next((each.part for each in self.orders[::-1] if isinstance(each.part, PolicyPart)), None)


# Events, beside a `Request`, which gets the id `last_id + 1`, the control process's `Tick`, and the
# recorder's `Progress` and `Acted`.


class Start(Struct, frozen=True):
    """The command line's job. With neither a policy nor a recording, it is teleoperation."""

    policy: PolicyChoice | None = None
    recording: RecordingOrder | None = None


class Withdrawn(Struct, frozen=True):
    """Whoever waited for this order has gone, and does not expect the arm to set off later."""

    id: int


class Finish(Struct, frozen=True):
    """End the daemon. With `by_itself` nobody has just asked for that, so it waits while the arm is held."""

    failure: Error | None = None
    verb: Verb = Verb.FINISH
    by_itself: bool = False


class Readiness(Struct, frozen=True):
    unready: str | None


class ScriptSeen(Struct, frozen=True):
    pass


class ControlLost(Struct, frozen=True):
    cause: str


class PolicyReady(Struct, frozen=True):
    id: int
    start: Pose | None


class RecorderLost(Struct, frozen=True):
    """It has died or does not answer. Its next `Progress` ends that."""

    cause: str
    died: bool


class EpisodeEnded(Struct, frozen=True):
    pass


class SavingFailed(Struct, frozen=True):
    """After its recording has ended."""

    error: Error


class PartEnded(Struct, frozen=True):
    part: Part
    error: Error | None = None


Event = (
    Start | Request | Withdrawn | Finish | Tick | Readiness | ControlLost | PolicyReady | PartEnded
    | Progress | RecorderLost | EpisodeEnded | Acted | SavingFailed | ScriptSeen
)  # fmt: skip


# Effects, beside a `Command` for the control process and an `Act` for the recorder.


class Reply(Struct, frozen=True):
    id: int
    error: Error | None = None


class Launch(Struct, frozen=True):
    part: Part


class Close(Struct, frozen=True):
    part: Part


Effect = Command | Reply | Act | Launch | Close
