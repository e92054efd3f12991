"""A check of the whole rig, which writes to no servo."""

import grp
import os
import subprocess
import sys
from pathlib import Path

from so101d.bringup import devices
from so101d.bringup.camera_probe import NO_CAMERA_ON_MACOS, Measurement, is_absent, measure, save_snapshot
from so101d.bringup.configured_arm import DEFAULT_IDS, Arm, agrees, configured_arm, held_calibration
from so101d.bringup.dialogue import Dialogue
from so101d.bringup.doctor_report import ArmReport, CameraReport, Report
from so101d.bringup.servo_checks import check_servos
from so101d.core.errors import Error, InputError
from so101d.core.joints import JOINTS, Role
from so101d.core.settings import CameraSettings, FollowerSettings, Settings
from so101d.files.calibration_file import load_calibration
from so101d.files.config import SNAPSHOTS, load_config, load_settings
from so101d.files.references import load_reference, save_reference, swaps, thumbnail
from so101d.ipc.realtime import CONTROL_PRIORITY
from so101d.servos.identity import check_identity

# In a process of its own, because neither can be handed back.
_TRY_PRIVILEGES = "from so101d.ipc.realtime import *; print(take_priority(CONTROL_PRIORITY), lock_memory())"


def examine(config: Path | None) -> Report:
    """Without a configuration, it examines every port and camera that it finds."""
    report = Report()
    with Dialogue() as dialogue:
        if config:
            cameras = _check_configured(report, config)
            seen = measure(cameras, dialogue.pause)
        else:
            _check_found_ports(report)
            cameras, seen = _find_cameras(report, dialogue)
        _check_cameras(report, cameras, seen)
        try:
            _keep_pictures(report, cameras, seen, (config.parent if config else Path()) / SNAPSHOTS)
        except Error as error:
            report.warn("cameras", str(error))
        _check_privileges(report)
    return report


def _check_found_ports(report: Report) -> None:
    for port in devices.find_ports():
        _check_port(report, ArmReport(None, port), DEFAULT_IDS, Settings(FollowerSettings(port, "")))
    if not report.arms:
        _no_port(report, "ports", "There is no USB serial port. Plug the adapter in, with a data cable.")


def _find_cameras(
    report: Report, dialogue: Dialogue
) -> tuple[dict[str, CameraSettings], dict[str, Measurement]]:
    tried = {f"camera{at + 1}": CameraSettings(source) for at, source in enumerate(devices.find_cameras())}
    seen = measure(tried, dialogue.pause)
    found = {name: camera for name, camera in tried.items() if not is_absent(camera.source, seen[name])}
    if tried and not found:
        report.warn("cameras", NO_CAMERA_ON_MACOS)
    return found, seen


def _check_configured(report: Report, config: Path) -> dict[str, CameraSettings]:
    settings = load_settings(config)
    roles: list[Role] = ["follower", "leader"] if settings.leader else ["follower"]
    arms = [configured_arm(settings, role) for role in roles]
    for arm in arms:
        memories = _check_port(report, ArmReport(arm.role, arm.port), arm.ids, settings)
        try:
            _check_calibration(report, arm, memories)
        except Error as error:
            report.fail(arm.role, str(error))
    if all(arm.own for arm in arms):
        try:
            load_config(config)
        except InputError as error:
            report.fail("follower", str(error))
    return settings.cameras


def _check_port(report: Report, arm: ArmReport, ids: tuple[int, ...], settings: Settings) -> list[bytes]:
    report.arms.append(arm)
    subject, path = arm.role or arm.port, Path(arm.port)
    _check_name(report, subject, arm.port)
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises in a folder that we may not enter)
        _no_port(
            report, subject, f"There is no port {path}. Check its USB cable; `so101d init` finds the ports."
        )
    elif not os.access(path, os.R_OK | os.W_OK):
        groups = {group.gr_gid: group.gr_name for group in grp.getgrall() if group.gr_gid}
        remedy = f"sudo usermod -aG {groups.get(path.stat().st_gid, 'dialout')} $USER"
        report.fail(subject, f"You have no permission for {path}. Run `{remedy}`, then log in again.")
    elif users := devices.users_of(arm.port):
        report.fail(subject, f"{path} is in use by another program: {', '.join(users)}. Stop that first.")
    else:
        try:
            return check_servos(report, arm, ids, settings.limits, settings.rate_hz)
        except Error as error:
            report.fail(subject, str(error))
    return []


def _no_port(report: Report, subject: str, message: str) -> None:
    if devices.has_brltty():
        message += (
            " The braille service brltty is installed, and it takes some USB serial adapters for itself. If "
            "nobody here uses a braille display, run `sudo apt remove brltty` and plug the adapter in again."
        )
    report.fail(subject, message)


def _check_name(report: Report, subject: str, source: str | int) -> None:
    if name := devices.better_name(source):
        report.warn(subject, f"The name {source} follows the plug order, and can swap. Use {name}.")


def _check_calibration(report: Report, arm: Arm, memories: list[bytes]) -> None:
    complete = len(memories) == len(JOINTS)
    if complete:
        arm.refuse_the_other(memories)
    if not os.path.lexists(arm.file):
        raise Error(f"There is no {arm.file} yet. Run `so101d calibrate --arm {arm.role} -c CONFIG`.")
    own = load_calibration(arm.file)
    for warning in own.warnings():
        report.warn(arm.role, warning)
    if complete:
        check_identity(arm.port, arm.role, memories, own, arm.other)
        if not agrees(own, held_calibration(memories)):
            report.warn(
                arm.role,
                f"The servos' position limits differ from {arm.file}, so LeRobot would ask to recalibrate. "
                f"Run `so101d calibration apply --arm {arm.role} -c CONFIG`.",
            )


def _check_cameras(report: Report, cameras: dict[str, CameraSettings], seen: dict[str, Measurement]) -> None:
    hubs = {name: devices.usb_hub(camera.source) for name, camera in cameras.items()}
    for name, camera in cameras.items():
        subject, picture = f"camera {name}", seen[name].picture
        size = picture[1:] if picture else (None, None)
        report.cameras.append(CameraReport(name, camera.source, round(seen[name].fps, 1), *size))
        _check_name(report, subject, camera.source)
        for complaint in seen[name].complaints:
            (report.warn if picture else report.fail)(subject, complaint)
        sharing = [other for other in cameras if other != name and hubs[name] and hubs[other] == hubs[name]]
        if sharing and seen[name].fps < 0.8 * camera.fps:
            report.warn(
                subject,
                f"It shares the USB hub {hubs[name]} with {', '.join(sharing)}, and they may not fit on it "
                "together. Move one to a port on another hub, or ask for a smaller size.",
            )


def _keep_pictures(
    report: Report, cameras: dict[str, CameraSettings], seen: dict[str, Measurement], folder: Path
) -> None:
    """A reference is stored once, and never replaced: cameras that had swapped would become the rule."""
    pictures = {name: each.picture for name, each in seen.items() if each.picture}
    small = {name: thumbnail(*picture, cameras[name].rotation) for name, picture in pictures.items()}
    paths = {name: Path(cameras[name].reference) for name in pictures if cameras[name].reference}
    for message in swaps(small, {name: kept for name in paths if (kept := load_reference(paths[name]))}):
        report.fail("cameras", message)
    for camera in report.cameras:
        if camera.name in pictures:
            save_snapshot(snapshot := folder.absolute() / f"{camera.name}.jpg", *pictures[camera.name])
            camera.snapshot = str(snapshot)
    for name, path in paths.items():
        if not path.exists():
            save_reference(path, small[name])
        elif not load_reference(path):
            report.warn(
                f"camera {name}", f"{path} is not a reference picture. Remove it, and run this again."
            )


def _check_privileges(report: Report) -> None:
    trial = subprocess.run([sys.executable, "-P", "-c", _TRY_PRIVILEGES], capture_output=True, text=True)
    report.realtime, report.locked_memory = trial.stdout.startswith("True"), trial.stdout.endswith("True\n")
    needs = {f"rtprio {CONTROL_PRIORITY}": report.realtime, "memlock unlimited": report.locked_memory}
    if missing := [f"`USER - {limit}`" for limit, granted in needs.items() if not granted]:
        report.warn(
            "system",
            "Without real-time privileges a busy machine can delay ticks. On Linux, put your user's name in "
            f"{' and '.join(missing)}, add that to /etc/security/limits.d/so101d.conf, and log in again.",
        )
