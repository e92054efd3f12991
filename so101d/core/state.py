"""What `step` takes, remembers and gives."""

from enum import StrEnum, auto

from msgspec import Struct

from so101d.core.conditions import Finding
from so101d.core.joints import JOINTS, Pose
from so101d.core.protection import Watch
from so101d.core.readings import Readings

# None for a joint that we are not driving.
Goals = tuple[int | None, ...]
NO_GOALS: Goals = (None,) * len(JOINTS)
NO_READINGS: Readings = (None,) * len(JOINTS)


class Mode(StrEnum):
    DISCONNECTED = auto()
    IDLE = auto()
    HOLD = auto()
    ENGAGING = auto()
    ACTIVE = auto()
    PARKING = auto()
    FAULT = auto()


DRIVEN = (Mode.ENGAGING, Mode.ACTIVE)


class Source(StrEnum):
    POLICY = auto()
    LEADER = auto()
    SCRIPT = auto()
    KEYBOARD = auto()
    GAMEPAD = auto()
    DASHBOARD = auto()


# Their targets come from the main process, and expire.
SENDERS = (Source.SCRIPT, Source.KEYBOARD, Source.GAMEPAD, Source.DASHBOARD)
# What a person drives with.
OPERATORS = (Source.LEADER, Source.KEYBOARD, Source.GAMEPAD, Source.DASHBOARD)
# One policy can drive while others load.
POLICY_FEEDS = ("policy A", "policy B", "policy C")


class Verb(StrEnum):
    # Follow a source, or the last one again. It clears a fault.
    DRIVE = auto()
    HOLD = auto()
    PARK = auto()
    # Leave a fault, and hold with every joint.
    CLEAR = auto()
    # Torque off at once: the arm drops.
    RELEASE = auto()
    # Park if that is possible, then end.
    FINISH = auto()
    # End where the arm is, for the next daemon to adopt.
    LEAVE = auto()


# These may turn torque on, and so can be refused.
ENERGISING = (Verb.DRIVE, Verb.CLEAR)


class Command(Struct, frozen=True, tag=True):
    """With DRIVE, the arm ramps to `start`, and then follows `feed` at this share of the speed limit.

    With HOLD, a `feed` is asked and not obeyed. `seen_slot` is the last tick that the sender knew of.
    """

    verb: Verb
    source: Source | None = None
    start: Pose | None = None
    speed: float = 1.0
    feed: str = ""
    id: int = 0
    seen_slot: int | None = None


class Inputs(Struct, frozen=True, array_like=True):
    """`findings` are those that only the caller can see: of ports, cameras and the policy."""

    connected: bool = True
    readings: Readings = NO_READINGS
    target: tuple[float, ...] | None = None
    commands: tuple[Command, ...] = ()
    findings: tuple[Finding, ...] = ()
    volt_limits: tuple[tuple[int, int], ...] = ((0, 0),) * len(JOINTS)


class State(Struct, frozen=True, array_like=True):
    mode: Mode = Mode.DISCONNECTED
    source: Source | None = None
    # Counts the times that a source took over. An answer from an earlier one is void.
    engagement: int = 0
    approach: Pose | None = None
    goals: Goals = NO_GOALS
    # Ticks for which the goals have not moved.
    steady_for: int = 0
    released: frozenset[int] = frozenset()
    # Where the arm lay before we turned torque on.
    limp_pose: Pose | None = None
    watches: tuple[Watch, ...] = (Watch(),) * len(JOINTS)
    findings: tuple[Finding, ...] = ()
    fault: Finding | None = None
    stopped_by: Finding | None = None
    finishing: bool = False
    # A fault has been cleared, and the joints that it let go are to hold again.
    regripping: bool = False
    # The joints that have met their target in this ramp.
    caught_up: frozenset[int] = frozenset()
    speed: float = 1.0
    # Ticks until a hot servo's park, which was stopped or blocked, is tried again.
    park_again_in: int = 0

    @property
    def wants_targets(self) -> bool:
        return self.mode in DRIVEN and self.approach is None

    @property
    def positions(self) -> Pose:
        """The last known position of each joint. Empty until all have answered."""
        known = tuple([watch.last.position for watch in self.watches if watch.last])
        return known if len(known) == len(self.watches) else ()

    @property
    def is_limp(self) -> bool:
        return all(goal is None for goal in self.goals)


class Output(Struct, frozen=True, array_like=True):
    """The writes of one tick, by joint, in the order in which they must go out."""

    speed_caps: dict[int, int] = {}
    goals: dict[int, int] = {}
    torque: dict[int, int] = {}
    # The limiter's bits for each joint.
    limited: tuple[int, ...] = (0,) * len(JOINTS)
    refused: Finding | None = None
    done: bool = False
