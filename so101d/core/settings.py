"""The configuration's keys, defaults and bounds. NaN fails every bound."""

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
    calibration: Text


class FollowerSettings(ArmSettings, frozen=True):
    rest_pose: Annotated[tuple[JointValue, ...], Meta(min_length=6, max_length=6)] | None = None


class BasePose(Section, frozen=True):
    """Where an arm stands on the table that a pair shares. Its yaw is anticlockwise, seen from above."""

    x_mm: Millimetres = 0
    y_mm: Millimetres = 0
    z_mm: Millimetres = 0
    yaw_deg: Annotated[float, Meta(ge=-360, le=360)] = 0


class Station(Section, frozen=True):
    """One follower, and the leader that drives it."""

    follower: FollowerSettings
    leader: ArmSettings | None = None
    base: BasePose | None = None


class CameraSettings(Section, frozen=True):
    source: Text | Annotated[int, Meta(ge=0, le=255)]
    width: Pixels | None = None
    height: Pixels | None = None
    fps: Annotated[float, Meta(ge=1, le=240)] = 30
    # Left empty, it is filled in when the configuration is loaded.
    reference: str = ""
    # Clockwise. LeRobot writes 270 as -90.
    rotation: Literal[0, 90, 180, 270, -90] = 0
    # In the device's own units. Left out, each is the device's to choose.
    exposure: Annotated[float, Meta(ge=-100_000, le=100_000)] | None = None
    white_balance: Annotated[int, Meta(ge=1000, le=20_000)] | None = None
    focus: Annotated[int, Meta(ge=0, le=100_000)] | None = None

    def __post_init__(self) -> None:
        if (self.width is None) != (self.height is None):
            raise ValueError("Give both `width` and `height`, or neither")


class LimitSettings(Section, frozen=True):
    speed_deg_s: Annotated[float, Meta(ge=1, le=1000)] = 300
    engage_deg_s: Annotated[float, Meta(ge=1, le=60)] = 60
    # Real demonstrations lead the arm by up to 38 degrees. Under 15, a block could not be told from sag.
    lead_deg: Annotated[float, Meta(ge=15, le=180)] = 45
    wrist_roll_deg: Annotated[float, Meta(ge=1, le=175)] = 160
    warm_c: Celsius = 55
    hot_c: Celsius = 65
    # 57 % of full drive. A joint that has been seen to carry more is allowed more.
    blocked_deg: Annotated[float, Meta(ge=5, le=45)] = 12.3
    park_tolerance_deg: Annotated[float, Meta(ge=1, le=20)] = 6

    def __post_init__(self) -> None:
        if self.warm_c >= self.hot_c:
            raise ValueError("`warm_c` must be below `hot_c`")
        if self.blocked_deg >= self.lead_deg:
            raise ValueError("`blocked_deg` must be below `lead_deg`, or no block would be noticed")


class Box(Section, frozen=True):
    """The two ends of each axis that is to be limited."""

    x_mm: tuple[Millimetres, Millimetres] | None = None
    y_mm: tuple[Millimetres, Millimetres] | None = None
    z_mm: tuple[Millimetres, Millimetres] | None = None

    def __post_init__(self) -> None:
        for key in self.__struct_fields__:
            if (ends := getattr(self, key)) and ends[1] - ends[0] < _NARROWEST_BOX_MM:
                raise ValueError(f"`{key}` must be [lowest, highest], at least {_NARROWEST_BOX_MM} mm apart")


class Table(Section, frozen=True):
    """What `so101d workspace` finds. The offsets correct shoulder_lift, elbow_flex and wrist_flex."""

    floor_mm: Annotated[float, Meta(ge=-1000, le=1000)] | None = None
    offsets_deg: tuple[Offset, Offset, Offset] = (0, 0, 0)


class WorkspaceSettings(Table, frozen=True):
    box: Box | None = None
    # In a pair, each arm finds the table for itself.
    left: Table | None = None
    right: Table | None = None

    def table_of(self, arm: str) -> Table:
        own = {"left": self.left, "right": self.right}.get(arm) or self
        return Table(self.floor_mm if own.floor_mm is None else own.floor_mm, own.offsets_deg)


class PolicySettings(Section, frozen=True):
    timeout_s: Seconds = 5
    start_timeout_s: Seconds = 60


class WebSettings(Section, frozen=True):
    """The token itself is never here, since the settings go to logs and to every subscriber."""

    address: Text | Annotated[int, Meta(ge=0, le=65535)] | None = None
    token_file: Text | None = None
    hosts: tuple[Annotated[str, Meta(pattern=r"^[\w.-]+$")], ...] = ()
    # By name: what `--policy` takes, as seen from `policy_folder`.
    policies: dict[str, Text] = {}
    policy_folder: Text = "."
    # By name: folders for datasets, and for the policies that the dashboard fits. The default is one that
    # nothing else uses, so that no client reaches data that was not meant for it.
    datasets: dict[str, Text] = field(default_factory=lambda: {"dashboard": "dashboard-data"})


class TickLogSettings(Section, frozen=True):
    # Left out, it is on for `serve`, and for any command if `folder` is given.
    enabled: bool | None = None
    folder: str = ""
    max_mb: Annotated[int, Meta(ge=8, le=100_000)] = 256


class Settings(Section, frozen=True):
    """One arm is given as `follower` and `leader`, and a pair as `arms`. Read either as `stations`."""

    follower: FollowerSettings | None = None
    leader: ArmSettings | None = None
    cameras: dict[str, CameraSettings] = {}
    rate_hz: Annotated[float, Meta(ge=1, le=200)] = 30
    units: Units = "degrees"
    limits: LimitSettings = LimitSettings()
    policy: PolicySettings = PolicySettings()
    tick_log: TickLogSettings = TickLogSettings()
    web: WebSettings = WebSettings()
    arms: dict[str, Station] = {}
    workspace: WorkspaceSettings | None = None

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
