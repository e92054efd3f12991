"""What `doctor` found. As JSON, these are its keys."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from so101d.core.errors import Error
from so101d.core.joints import Role
from so101d.core.messages import Privileges
from so101d.core.rig import qualified

Level = Literal["warning", "error"]
_NO_WORKSPACE = (
    "No workspace is set, so nothing keeps the hand off the table. Run `so101d workspace -c CONFIG`."
)


class ServoReport(Struct):
    """A servo that does not answer has only its name."""

    joint: str
    id: int
    present: bool = False
    firmware: str | None = None
    volts: float | None = None
    celsius: int | None = None
    torque: bool | None = None
    faults: list[str] = []
    error_rate: float | None = None
    round_trip_ms: float | None = None


class ArmReport(Struct):
    role: Role | None
    port: str
    servos: list[ServoReport] = []
    # The read of all servos that each tick makes.
    block_read_ms: float | None = None
    # Only in a pair.
    side: str | UnsetType = UNSET

    @property
    def subject(self) -> str:
        return qualified(self.side or "", self.role) if self.role else self.port


class CameraReport(Struct):
    name: str
    source: str | int
    fps: float
    width: int | None = None
    height: int | None = None
    snapshot: str | None = None


class Diagnosis(Struct):
    severity: Level
    subject: str
    message: str


class DoctorReport(Struct):
    ok: bool = True
    arms: list[ArmReport] = []
    cameras: list[CameraReport] = []
    realtime: bool = False
    locked_memory: bool = False
    short_slice: bool = False
    findings: list[Diagnosis] = []
    # Whether the configuration, if there is one, sets it.
    workspace: bool | None = None

    def add(self, severity: Level, subject: str, message: str) -> None:
        self.ok &= severity != "error"
        self.findings.append(Diagnosis(severity, subject, message))

    def warn(self, subject: str, message: str) -> None:
        self.add("warning", subject, message)

    @contextmanager
    def failures_of(self, subject: str, severity: Level = "error") -> Iterator[None]:
        """An error ends the block, and becomes a finding."""
        try:
            yield
        except Error as error:
            self.add(severity, subject, str(error))

    def text(self) -> str:
        lines = []
        for arm in self.arms:
            lines.append(f"{arm.subject if arm.role else 'arm'} on {arm.port}")
            if arm.servos:
                lines.append(
                    "  joint          id  firmware  volts  deg C  torque  errors  round trip  faults"
                )
            lines += map(_servo_line, arm.servos)
            if arm.block_read_ms is not None:
                lines.append(f"  reading all servos takes {arm.block_read_ms:.1f} ms")
            lines.append("")
        for camera in self.cameras:
            size = f"{camera.width}x{camera.height} at {camera.fps:.1f} fps" if camera.width else "no frames"
            snapshot = f", snapshot in {camera.snapshot}" if camera.snapshot else ""
            lines.append(f"camera {camera.name} on {camera.source}: {size}{snapshot}")
        lines.append(str(Privileges(self.realtime, self.locked_memory, self.short_slice)))
        lines += [_NO_WORKSPACE, ""] if self.workspace is False else [""]
        lines += [f"{each.severity}: {each.subject}: {each.message}" for each in self.findings]
        return "\n".join([*lines, "No errors." if self.ok else "Fix the errors, then run this again."])


def _servo_line(servo: ServoReport) -> str:
    name = f"  {servo.joint:<14}{servo.id:>3}"
    if not servo.present:
        return f"{name}  no valid reply"
    round_trip = "-" if servo.round_trip_ms is None else f"{servo.round_trip_ms:.1f} ms"
    return (
        f"{name}{servo.firmware:>10}{servo.volts:>7.1f}{servo.celsius:>7}{'on' if servo.torque else 'off':>8}"
        f"{servo.error_rate:>8.0%}{round_trip:>12}  {', '.join(servo.faults) or 'none'}"
    )
