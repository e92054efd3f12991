"""The tick log's records. They are stored, so a field may be added with a default, and never changed.

They share nothing with the daemon's own structs but names. Positions are in encoder counts.
"""

from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

# Version 2 adds pairs and the workspace. A log with neither is still version 1, which every release reads.
VERSION = 2
# The name of the MCAP metadata record that holds the version.
MARK = "so101d.tick_log"

Item = TypeVar("Item")
PerJoint = Annotated[tuple[Item, ...], Meta(min_length=6, max_length=6)]
# Six for each arm.
PerRigJoint = Annotated[tuple[Item, ...], Meta(min_length=6, max_length=12)]
Milliseconds = Annotated[float, Meta(ge=-1e12, le=1e12)]


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    pass


class JointCalibration(Record, frozen=True):
    id: int
    drive_mode: int
    homing_offset: int
    range_min: int
    range_max: int


class Calibration(Record, frozen=True):
    joints: PerJoint[JointCalibration]


class Mount(Record, frozen=True):
    zeros: PerJoint[float]
    opens: int
    x: float
    y: float
    z: float
    yaw: float


class Boundaries(Record, frozen=True):
    mount: Mount
    floor: float | None = None
    box: Annotated[tuple[tuple[float, float] | None, ...], Meta(max_length=3)] = ()
    neighbour: Mount | None = None


class Rules(Record, frozen=True):
    calibration: Calibration
    rate_hz: Annotated[float, Meta(ge=0.001, le=1e6)]
    low: PerJoint[int]
    high: PerJoint[int]
    step: int
    engage_step: int
    engage_speed: int
    lead: int
    warm_celsius: int
    hot_celsius: int
    rest: PerJoint[int] | None = None
    blocked_error: int = 140
    park_tolerance: int = 68
    probation_speed: int = 0
    arm: str = ""
    workspace: Boundaries | None = None


class Run(Record, frozen=True):
    """What holds for the ticks after it: one control process of one daemon."""

    command: str
    port: str
    control_pid: int
    realtime: bool
    locked_memory: bool
    rules: Rules
    # In a pair, `rules` is the left arm's.
    right_rules: Rules | None = None

    @property
    def arms(self) -> tuple[Rules, ...]:
        return (self.rules, self.right_rules) if self.right_rules else (self.rules,)

    @property
    def version(self) -> int:
        """The oldest that can hold it."""
        return 2 if self.right_rules or self.rules.workspace else 1


class Reading(Record, frozen=True):
    position: int
    goal: int
    torque: bool
    load: int
    decivolts: int
    celsius: int
    status: int = 0
    speed_cap: int = 0
    rebooted: bool = False


class Finding(Record, frozen=True):
    condition: str
    joints: tuple[int, ...] = ()
    detail: str = ""
    arm: str = ""


class Command(Record, frozen=True):
    verb: str
    source: str | None = None
    start: PerRigJoint[int] | None = None
    speed: float = 1.0


class Probation(Record, frozen=True):
    start: int
    low: int
    high: int
    ticks: int
    was_limp: bool = False


class Effort(Record, frozen=True):
    anchor: int
    still_for: int
    loads: tuple[int, int]
    stalled_for: int
    blocked: int
    recovering_for: int
    resume: int | None
    travel: int
    timers: dict[int, int] = {}


class Watch(Record, frozen=True):
    """`anchor` and `stalled_for` are only in logs from before `effort`."""

    last: Reading | None
    silent_for: int
    symptoms: dict[str, int]
    probation: Probation | None = None
    effort: Effort | None = None
    driven_for: int = 0
    anchor: int = 0
    stalled_for: int = 0
    eased: int | bool = 0


class State(Record, frozen=True):
    """What `step` remembers, before the next tick in the file. A pair has two in a row, left then right."""

    mode: str
    source: str | None
    engagement: int
    approach: PerJoint[int] | None
    goals: PerJoint[int | None]
    steady_for: int
    released: frozenset[int]
    limp_pose: PerJoint[int] | None
    watches: PerJoint[Watch]
    findings: tuple[Finding, ...]
    fault: Finding | None
    stopped_by: Finding | None
    finishing: bool
    regripping: bool
    caught_up: frozenset[int] = frozenset()
    speed: float = 1.0
    park_again_in: int = 0


class Stages(Record, frozen=True):
    wake: Milliseconds
    read: Milliseconds
    policy: Milliseconds
    step: Milliseconds
    write: Milliseconds


class Joint(Record, frozen=True):
    """`goal` and `torque` are what was written in this tick, if anything."""

    min_decivolts: int
    max_decivolts: int
    reading: Reading | None = None
    target: float | None = None
    goal: int | None = None
    torque: int | None = None
    limited: int = 0
    lost: int = 0
    corrupt: int = 0


class Frame(Record, frozen=True):
    camera: str
    age_ms: Milliseconds | None = None


class PolicyUse(Record, frozen=True):
    missed: bool
    call_ms: Milliseconds | None = None


class Tick(Record, frozen=True):
    """A tick `after_gap` does not follow from the state before it, so the state after it comes next."""

    slot: int
    mode: str
    stages_ms: Stages
    overrun_ms: Milliseconds
    connected: bool
    joints: PerRigJoint[Joint]
    source: str | None = None
    bad_target: bool = False
    commands: tuple[Command, ...] = ()
    input_findings: tuple[Finding, ...] = ()
    findings: tuple[Finding, ...] = ()
    fault: Finding | None = None
    frames: tuple[Frame, ...] = ()
    policy: PolicyUse | None = None
    dropped: int = 0
    after_gap: bool = False


TOPICS: dict[type[Record], str] = {Run: "/run", State: "/state", Tick: "/tick"}


def by_name(value: Any, kind: type[Item]) -> Item:
    """A record from one of the daemon's structs, or the reverse."""
    return msgspec.convert(value, kind, from_attributes=True)


def tick_schema() -> bytes:
    """Without references or unions, which viewers do not follow. A tick leaves out what is None."""
    (root,), definitions = msgspec.json.schema_components([Tick], ref_template="{name}")

    def plain(node: dict[str, Any]) -> dict[str, Any]:
        if "$ref" in node:
            return plain(definitions[node["$ref"]])
        if "anyOf" in node:
            return plain(next(each for each in node["anyOf"] if each.get("type") != "null"))
        if "properties" in node:
            return {"type": "object", "properties": {k: plain(v) for k, v in node["properties"].items()}}
        return {"type": node["type"]} | ({"items": plain(node["items"])} if "items" in node else {})

    return msgspec.json.encode(plain(root))
