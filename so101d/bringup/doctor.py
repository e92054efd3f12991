"""A check of the whole rig, which writes to no servo."""

import grp
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from msgspec import UNSET

from so101d.bringup import devices
from so101d.bringup.camera_probe import Measurement, attached, measure, save_snapshot
from so101d.bringup.configured_arm import (
    DEFAULT_IDS,
    ConfiguredArm,
    agrees,
    configured_arm,
    held_calibration,
    sections,
)
from so101d.bringup.dialogue import Dialogue
from so101d.bringup.doctor_report import ArmReport, CameraReport, DoctorReport
from so101d.bringup.servo_checks import check_servos
from so101d.core.errors import Error
from so101d.core.joints import JOINTS
from so101d.core.settings import CameraSettings, FollowerSettings, Settings
from so101d.files.calibration_file import load_calibration
from so101d.files.config import SNAPSHOTS, load_config, load_settings
from so101d.files.references import load_reference, save_reference, swaps, thumbnail
from so101d.ipc.realtime import GRANT_COMMAND
from so101d.servos.identity import check_identity

# In a process of its own, because none can be handed back.
_TRY_PRIVILEGES = (
    "import msgspec, so101d.ipc.realtime as realtime; "
    "print(*msgspec.structs.astuple(realtime.take_privileges()))"
)
_BRLTTY = (
    " The braille service brltty is installed, and it takes some USB serial adapters for itself. If "
    "nobody here uses a braille display, run `sudo apt remove brltty` and plug the adapter in again."
)


def examine(config: Path | None) -> DoctorReport:
    """Without a configuration, it examines every port and camera that it finds."""
    report = DoctorReport()
    with Dialogue() as dialogue:
        if config:
            seen = measure(_check_configured(report, config).cameras, dialogue.pause)
        else:
            _check_found_ports(report)
            found = {f"camera{at}": CameraSettings(each) for at, each in enumerate(devices.find_cameras(), 1)}
            seen = attached(measure(found, dialogue.pause), partial(report.warn, "cameras"))
        _check_cameras(report, seen)
        with report.failures_of("cameras", "warning"):
            _keep_pictures(report, seen, (config.parent if config else Path()) / SNAPSHOTS)
        _check_privileges(report)
    return report


def _check_found_ports(report: DoctorReport) -> None:
    for port in devices.find_ports():
        _check_port(report, ArmReport(None, port), DEFAULT_IDS, Settings(FollowerSettings(port, "")))
    if not report.arms:
        message = "There is no USB serial port. Plug the adapter in, with a data cable."
        report.add("error", "ports", message + _BRLTTY * devices.has_brltty())


def _check_configured(report: DoctorReport, config: Path) -> Settings:
    settings = load_settings(config)
    report.workspace = settings.workspace is not None
    arms = [configured_arm(settings, str(name)) for name in sections(settings)]
    for arm in arms:
        found = ArmReport(arm.name.role, arm.port, side=arm.name.side or UNSET)
        memories = _check_port(report, found, arm.ids, settings)
        with report.failures_of(found.subject):
            _check_calibration(report, arm, memories)
    if all(arm.own for arm in arms):
        with report.failures_of("arms" if settings.arms else "follower"):
            load_config(config)
    return settings


def _check_port(
    report: DoctorReport, arm: ArmReport, ids: tuple[int, ...], settings: Settings
) -> list[bytes]:
    report.arms.append(arm)
    path = Path(arm.port)
    _check_name(report, arm.subject, arm.port)
    with report.failures_of(arm.subject):
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises in a folder that we may not enter)
            message = f"There is no port {path}. Check its USB cable; `so101d init` finds the ports."
            raise Error(message + _BRLTTY * devices.has_brltty())
        if not os.access(path, os.R_OK | os.W_OK):
            groups = {group.gr_gid: group.gr_name for group in grp.getgrall() if group.gr_gid}
            remedy = f"sudo usermod -aG {groups.get(path.stat().st_gid, 'dialout')} $USER"
            raise Error(f"You have no permission for {path}. Run `{remedy}`, then log in again.")
        if users := devices.users_of(arm.port):
            raise Error(f"{path} is in use by another program: {', '.join(users)}. Stop that first.")
        return check_servos(report, arm, ids, settings)
    return []


def _check_name(report: DoctorReport, subject: str, source: str | int) -> None:
    if name := devices.better_name(source):
        report.warn(subject, f"The name {source} depends on the plug order, and can change. Use {name}.")


def _check_calibration(report: DoctorReport, arm: ConfiguredArm, memories: list[bytes]) -> None:
    name = str(arm.name)
    complete = len(memories) == len(JOINTS)
    if complete:
        arm.refuse_another(memories)
    if not os.path.lexists(arm.file):
        raise Error(f"There is no {arm.file} yet. Run `so101d calibrate --arm {name} -c CONFIG`.")
    own = load_calibration(arm.file)
    for warning in own.warnings():
        report.warn(name, warning)
    if arm.name.side and (twin := arm.twin()):
        report.warn(
            name,
            f"Its file holds the same offsets as the {twin}'s, so a swap of these two would go unnoticed. "
            f"If the file is a copy, run `so101d calibrate --arm {name} -c CONFIG`.",
        )
    if complete:
        check_identity(arm.port, name, memories, own, {})
        if not agrees(own, held_calibration(memories)):
            report.warn(
                name,
                f"The servos' position limits differ from {arm.file}, so LeRobot would ask to recalibrate. "
                f"Run `so101d calibration apply --arm {name} -c CONFIG`.",
            )


def _check_cameras(report: DoctorReport, cameras: dict[str, Measurement]) -> None:
    hubs = {name: devices.usb_hub(seen.camera.source) for name, seen in cameras.items()}
    for name, seen in cameras.items():
        subject, size = f"camera {name}", seen.picture[1:] if seen.picture else (None, None)
        report.cameras.append(CameraReport(name, seen.camera.source, round(seen.fps, 1), *size))
        _check_name(report, subject, seen.camera.source)
        for complaint in seen.complaints:
            report.add("warning" if seen.picture else "error", subject, complaint)
        sharing = [other for other in cameras if other != name and hubs[name] and hubs[other] == hubs[name]]
        if sharing and seen.fps < 0.8 * seen.camera.fps:
            report.warn(
                subject,
                f"It shares the USB hub {hubs[name]} with {', '.join(sharing)}, and they may not fit on it "
                "together. Move one to a port on another hub, or ask for a smaller size.",
            )


def _keep_pictures(report: DoctorReport, seen: dict[str, Measurement], folder: Path) -> None:
    """A reference is stored once, and never replaced: cameras that had swapped would become the rule."""
    pictures = {name: each.picture for name, each in seen.items() if each.picture}
    small = {name: thumbnail(*picture, seen[name].camera.rotation) for name, picture in pictures.items()}
    paths = {name: Path(file) for name in pictures if (file := seen[name].camera.reference)}
    for message in swaps(small, {name: kept for name in paths if (kept := load_reference(paths[name]))}):
        report.add("error", "cameras", message)
    for camera in report.cameras:
        if camera.name in pictures:
            save_snapshot(snapshot := folder.absolute() / f"{camera.name}.jpg", *pictures[camera.name])
            camera.snapshot = str(snapshot)
    for name, path in paths.items():
        if not path.exists():
            save_reference(path, small[name])
        elif not load_reference(path):
            message = f"{path} is not a reference picture. Remove it, and run this again."
            report.warn(f"camera {name}", message)


def _check_privileges(report: DoctorReport) -> None:
    trial = subprocess.run([sys.executable, "-P", "-c", _TRY_PRIVILEGES], capture_output=True, text=True)
    granted = [word == "True" for word in trial.stdout.split()] or [False] * 3
    report.realtime, report.locked_memory, report.short_slice = granted
    if not (report.realtime and report.locked_memory):
        lacking = "locked memory, swapping" if report.realtime else "real-time priority, a busy machine"
        remedy = f" To get it, run this and log in again: {GRANT_COMMAND}" if sys.platform == "linux" else ""
        report.warn("system", f"Without {lacking} can delay ticks.{remedy}")
