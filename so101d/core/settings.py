"""The configuration's keys, defaults and bounds. NaN fails every bound."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from so101d.core.joints import Units
from so101d.core.rig import ONE_ARM, TWO_ARMS, Rig

Text = Annotated[str, Meta(min_length=1)]
Pixels = Annotated[int, Meta(ge=16, le=4096)]
Seconds = Annotated[float, Meta(ge=0.1, le=3600)]
Celsius = Annotated[int, Meta(ge=30, le=70)]
JointValue = Annotated[float, Meta(ge=-360, le=360)]
Millimetres = Annotated[float, Meta(ge=-10_000, le=10_000)]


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
    # By name: folders that hold datasets.
    datasets: dict[str, Text] = {}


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
