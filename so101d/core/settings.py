"""The configuration's keys, defaults and bounds. NaN fails every bound.

`scripts/make-reference` puts the text below each key into docs/reference/configuration.md.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from so101d.core.joints import Units
from so101d.core.rig import ONE_ARM, TWO_ARMS, Rig

Text = Annotated[str, Meta(min_length=1)]
Pixels = Annotated[int, Meta(ge=16, le=4096)]
Seconds = Annotated[float, Meta(ge=0.1, le=3600)]
Celsius = Annotated[int, Meta(ge=30, le=70)]
JointValue = Annotated[float, Meta(ge=-360, le=360)]
Millimetres = Annotated[float, Meta(ge=-10_000, le=10_000)]
MAX_OFFSET_DEG = 15
Offset = Annotated[float, Meta(ge=-MAX_OFFSET_DEG, le=MAX_OFFSET_DEG)]
_NARROWEST_BOX_MM = 100


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class ArmSettings(Section, frozen=True):
    port: Text
    """The arm's serial port. A name under `/dev/serial/by-id/` stays the same after a restart."""
    calibration: Text
    """The arm's calibration file."""


class FollowerSettings(ArmSettings, frozen=True):
    rest_pose: Annotated[tuple[JointValue, ...], Meta(min_length=6, max_length=6)] | None = None
    """Where the arm parks before its torque goes off, in `units`, within 5° of the calibrated ranges.
    `calibrate` records it. Without it, the arm parks where it lay at the start."""


class BasePose(Section, frozen=True):
    x_mm: Millimetres = 0
    """Forward."""
    y_mm: Millimetres = 0
    """To the left."""
    z_mm: Millimetres = 0
    """Up."""
    yaw_deg: Annotated[float, Meta(ge=-360, le=360)] = 0
    """Anticlockwise, seen from above."""


class Station(Section, frozen=True):
    """One follower, and the leader that drives it."""

    follower: FollowerSettings
    """Has the same keys as `follower` at the top."""
    leader: ArmSettings | None = None
    """Has the same keys as `leader` at the top. Give both arms a leader, or neither."""
    base: BasePose | None = None
    """Where the arm stands on the table. Give both arms a base, or neither."""


class CameraSettings(Section, frozen=True):
    source: Text | Annotated[int, Meta(ge=0, le=255)]
    """A device or its index, the URL of a network camera, an MJPEG stream in a named pipe, or a video file,
    which plays in a loop at its own rate."""
    width: Pixels | None = None
    """In pixels, after the rotation. Give both sizes or neither. Frames of another size are scaled. Without
    them, a device is asked for 640 by 480 and its frames are used as they come."""
    height: Pixels | None = None
    """Frames larger than 1920 by 1080 need both sizes."""
    fps: Annotated[float, Meta(ge=1, le=240)] = 30
    """The frame rate to ask a device for."""
    reference: str = ""
    """The picture that is used to notice swapped cameras. The default is `snapshots/NAME.reference.ppm`."""
    rotation: Literal[0, 90, 180, 270, -90] = 0
    """Turns the picture clockwise, in degrees. LeRobot writes 270 as -90."""
    exposure: Annotated[float, Meta(ge=-100_000, le=100_000)] | None = None
    """A fixed exposure, in the device's units: usually 0.1 ms. Without it, the device chooses."""
    white_balance: Annotated[int, Meta(ge=1000, le=20_000)] | None = None
    """A fixed colour temperature, in kelvin. Without it, the device chooses."""
    focus: Annotated[int, Meta(ge=0, le=100_000)] | None = None
    """A fixed focus, in the device's units: often 0 (far) to 250 (near). Without it, the device chooses."""

    def __post_init__(self) -> None:
        if (self.width is None) != (self.height is None):
            raise ValueError("Give both `width` and `height`, or neither")


class LimitSettings(Section, frozen=True):
    speed_deg_s: Annotated[float, Meta(ge=1, le=1000)] = 300
    """The highest speed of a goal. Both speeds must allow one encoder count per tick: 2.7°/s at 30 Hz."""
    engage_deg_s: Annotated[float, Meta(ge=1, le=60)] = 60
    """The highest speed while the arm starts, resumes or parks."""
    # Real demonstrations lead the arm by up to 38 degrees. Under 15, a block could not be told from sag.
    lead_deg: Annotated[float, Meta(ge=15, le=180)] = 45
    """How far a goal may be ahead of the measured position."""
    wrist_roll_deg: Annotated[float, Meta(ge=1, le=175)] = 160
    """How far wrist_roll may turn each way, if it is calibrated as a full turn."""
    warm_c: Celsius = 55
    """A servo at this temperature gives a warning. It must be below `hot_c`."""
    hot_c: Celsius = 65
    """A servo at this temperature parks the arm."""
    # 57 % of full drive. A joint that has been seen to carry more is allowed more.
    blocked_deg: Annotated[float, Meta(ge=5, le=45)] = 12.3
    """A joint that stands still this far from its goal counts as blocked. It must be below `lead_deg`."""
    park_tolerance_deg: Annotated[float, Meta(ge=1, le=20)] = 6
    """How close to the rest pose the arm must be before its torque goes off."""

    def __post_init__(self) -> None:
        if self.warm_c >= self.hot_c:
            raise ValueError("`warm_c` must be below `hot_c`")
        if self.blocked_deg >= self.lead_deg:
            raise ValueError("`blocked_deg` must be below `lead_deg`, or no block would be noticed")


class Box(Section, frozen=True):
    """The two ends of each axis that is to be limited."""

    x_mm: tuple[Millimetres, Millimetres] | None = None
    """`[lowest, highest]` forward, at least 100 mm apart."""
    y_mm: tuple[Millimetres, Millimetres] | None = None
    """The same, to the left."""
    z_mm: tuple[Millimetres, Millimetres] | None = None
    """The same, upward."""

    def __post_init__(self) -> None:
        for key in self.__struct_fields__:
            if (ends := getattr(self, key)) and ends[1] - ends[0] < _NARROWEST_BOX_MM:
                raise ValueError(f"`{key}` must be [lowest, highest], at least {_NARROWEST_BOX_MM} mm apart")


class Table(Section, frozen=True):
    """What `so101d workspace` finds."""

    floor_mm: Annotated[float, Meta(ge=-1000, le=1000)] | None = None
    """The hand, the wrist and the elbow stay above this height."""
    offsets_deg: tuple[Offset, Offset, Offset] = (0, 0, 0)
    """The calibration errors of shoulder_lift, elbow_flex and wrist_flex. Only the workspace guard uses
    them."""


class WorkspaceSettings(Table, frozen=True):
    box: Box | None = None
    """The hand stays inside this box."""
    left: Table | None = None
    """For the left arm of a pair. Its own `floor_mm` replaces the shared one."""
    right: Table | None = None
    """The same, for the right arm."""

    def table_of(self, arm: str) -> Table:
        own = {"left": self.left, "right": self.right}.get(arm) or self
        return Table(self.floor_mm if own.floor_mm is None else own.floor_mm, own.offsets_deg)


class PolicySettings(Section, frozen=True):
    timeout_s: Seconds = 5
    """A policy that does not answer for this long is restarted."""
    start_timeout_s: Seconds = 60
    """The time that a policy has to load and to answer its trial call."""


class WebSettings(Section, frozen=True):
    """The token itself is never here, since the settings go to logs and to every subscriber."""

    address: Text | Annotated[int, Meta(ge=0, le=65535)] | None = None
    """Where the dashboard listens: `HOST:PORT` or a port. `--http` overrides it. With neither, it is off."""
    token_file: Text | None = None
    """A file that holds the access token. The variable `SO101D_TOKEN` overrides it."""
    hosts: tuple[Annotated[str, Meta(pattern=r"^[\w.-]+$")], ...] = ()
    """Other names by which this computer is reached, such as the name of a proxy."""
    policies: dict[str, Text] = {}
    """The policies that a client may start: a name, and what `--policy` would take."""
    policy_folder: Text = "."
    """Where the paths and modules in `policies` are looked for."""
    # Nothing else uses the default folder, so no client reaches data that was not meant for it.
    datasets: dict[str, Text] = field(default_factory=lambda: {"dashboard": "dashboard-data"})
    """The folders in which a client may record, review, replay and fit: a name, and a path. `{}` allows none.
    `hf://OWNER` in place of a path lets it replay that owner's datasets from the Hub."""


class TickLogSettings(Section, frozen=True):
    enabled: bool | None = None
    """Without it, the log is on for `serve`, and for every command if `folder` is given."""
    folder: str = ""
    """Give each arm its own. The default is `/var/log/so101d/NAME` under systemd, and otherwise
    `~/.local/state/so101d/ticks/PORT` on Linux."""
    max_mb: Annotated[int, Meta(ge=8, le=100_000)] = 256
    """The most disk space that the log takes."""


class Settings(Section, frozen=True):
    """One arm is given as `follower` and `leader`, and a pair as `arms`. Read either as `stations`."""

    follower: FollowerSettings | None = None
    """The arm that so101d moves. It is required, unless you give `arms`."""
    leader: ArmSettings | None = None
    """The arm that you move by hand."""
    cameras: dict[str, CameraSettings] = {}
    """Up to 16 cameras. A name has up to 64 letters, digits, `_`, `-` and `.`, and does not start with `-` or
    `.`."""
    rate_hz: Annotated[float, Meta(ge=1, le=200)] = 30
    """Control ticks per second."""
    units: Units = "degrees"
    """The units of `rest_pose`, of new recordings, and of policies that state none."""
    limits: LimitSettings = LimitSettings()
    """Safety limits. They apply to every source of targets."""
    policy: PolicySettings = PolicySettings()
    """Time limits for policies."""
    tick_log: TickLogSettings = TickLogSettings()
    """The log of every tick, which `so101d report` reads."""
    web: WebSettings = WebSettings()
    """The dashboard and the HTTP API."""
    arms: dict[str, Station] = {}
    """Two arms, named `left` and `right`, in place of `follower` and `leader`."""
    workspace: WorkspaceSettings | None = None
    """Turns the workspace guard on. `so101d workspace` writes it."""

    def __post_init__(self) -> None:
        if self.arms and (self.follower or self.leader):
            raise ValueError("Give either `arms`, for a pair, or `follower` and `leader`, for one arm")
        if not self.arms and not self.follower:
            raise ValueError("`follower` is missing. Give its `port` and `calibration`, or `arms` for a pair")
        if self.arms and set(self.arms) != set(TWO_ARMS.arms):
            raise ValueError("`arms` must hold `left` and `right`. Give one arm as `follower` and `leader`")
        if len({station.leader is None for station in self.arms.values()}) > 1:
            raise ValueError("Give both of `arms` a `leader`, or neither")
        if len({station.base is None for station in self.arms.values()}) > 1:
            raise ValueError("Give both of `arms` a `base`, or neither")
        if (workspace := self.workspace) and not self.arms and (workspace.left or workspace.right):
            raise ValueError(
                "`workspace.left` and `workspace.right` are for a pair. Put their keys one level up"
            )
        if workspace and self.arms and any(workspace.offsets_deg):
            raise ValueError("In a pair, `offsets_deg` belongs under `workspace.left` or `workspace.right`")

    @property
    def rig(self) -> Rig:
        return TWO_ARMS if self.arms else ONE_ARM

    @property
    def stations(self) -> dict[str, Station]:
        """By the arm's name, in the rig's order."""
        if self.follower:
            return {"": Station(self.follower, self.leader)}
        return {name: self.arms[name] for name in TWO_ARMS.arms}

    @property
    def port(self) -> str:
        """The first follower's, by which a daemon and its files are found."""
        return self.stations[self.rig.arms[0]].follower.port


def key_of(arm: str, key: str) -> str:
    """Where a station's key stands in the file: `leader.port`, or `arms.left.leader.port`."""
    return f"arms.{arm}.{key}" if arm else key
