"""What each process is told at its start. The integers without a unit are inherited descriptors."""

from msgspec import Struct

from so101d.core.calibration import Calibration
from so101d.core.joints import ROLES, Pose
from so101d.core.requests import PolicyChoice
from so101d.core.rig import Rig, RigCalibration, qualified
from so101d.core.settings import CameraSettings, Settings


class ArmConfig(Struct, frozen=True):
    """One station's calibrations. `rest` is the follower's rest pose, in counts."""

    name: str
    follower: Calibration
    leader: Calibration | None = None
    rest: Pose | None = None


class Config(Struct, frozen=True):
    """Everything that a daemon needs from disk."""

    settings: Settings
    arms: tuple[ArmConfig, ...]

    @property
    def rig(self) -> Rig:
        return self.settings.rig

    @property
    def calibration(self) -> RigCalibration:
        """The followers'."""
        return RigCalibration(tuple([arm.follower for arm in self.arms]))

    @property
    def calibrations(self) -> dict[str, Calibration]:
        """Every follower's and leader's, by names such as `leader` or `left_leader`."""
        return {
            qualified(arm.name, role): calibration
            for arm in self.arms
            for role, calibration in zip(ROLES, (arm.follower, arm.leader), strict=True)
            if calibration
        }

    @property
    def has_leader(self) -> bool:
        return self.arms[0].leader is not None


class DaemonLaunch(Struct, frozen=True):
    """For the daemon that a script starts. `log` is the file that takes its output."""

    config: Config
    log: str


class CameraLaunch(Struct, frozen=True):
    name: str
    camera: CameraSettings
    main: int
    ring: int


class WebLaunch(Struct, frozen=True):
    # The address of the daemon's control socket.
    daemon: str
    hosts: tuple[str, ...]
    token: str | None
    replacement: bool
    main: int
    listener: int


class PolicyLaunch(Struct, frozen=True):
    config: Config
    choice: PolicyChoice
    main: int
    control: int
    rings: dict[str, int]
