"""Writing a first configuration from what is plugged in. No servo is written to."""

import json
import os
import tempfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import get_args

from so101d.bringup import devices
from so101d.bringup.camera_probe import Measurement, attached, measure, save_snapshot
from so101d.bringup.configured_arm import (
    ArmName,
    agrees,
    as_other,
)
from so101d.bringup.dialogue import Dialogue, say
from so101d.bringup.port_assignment import assign_ports
from so101d.core.addresses import is_url, shown
from so101d.core.calibration import Calibration
from so101d.core.errors import Error, InputError
from so101d.core.joints import Role
from so101d.core.rig import ONE_ARM, TWO_ARMS, Rig
from so101d.core.settings import CameraSettings
from so101d.files.calibration_file import (
    file_name,
    lerobot_files,
    load_calibration,
    save_calibration,
    side_in_name,
)
from so101d.files.config import CAMERA_NAME, SNAPSHOTS, camera_source, parse_settings
from so101d.files.disk import back_up, write_atomically
from so101d.files.references import save_reference, thumbnail

_NAME_RULE = "Give each camera its own name, of up to 64 letters, digits, _, - and dots."


def initialise(
    config: Path,
    ports: list[str],
    named: dict[ArmName, str],
    camera_options: list[str],
    force: bool,
    rig: Rig = ONE_ARM,
) -> list[str]:
    """Where no device is named, it searches. Gives the commands to run next."""
    sources = _parse_cameras(camera_options) if ports or named or camera_options else None
    with Dialogue() as dialogue:
        if os.path.lexists(config) and not force and not dialogue.confirm(f"{config} exists. Replace it?"):
            raise InputError(f"{config} already exists. Add --force, or give -c another name.")
        ports = [_absolute(port) for port in ports] if ports or named else devices.find_ports()
        named = {name: _absolute(port) for name, port in named.items()}
        arms, held = assign_ports(dialogue, rig, named, ports)
        found = {name: _matching_file(dialogue, config, name, held.get(port)) for name, port in arms.items()}
        files = {name: found[name] or _new_file(name, found.values()) for name in arms}
        cameras = _name_cameras(dialogue, sources)
        text = _render(arms, files, cameras).encode()
        settings = parse_settings(text, config)
        if backup := back_up(config):
            say(f"The old configuration is kept in {backup}.")
        write_atomically(config.resolve(), text)
        uncalibrated = [
            name
            for name, port in arms.items()
            if not (found[name] or _save_held(config.parent / files[name], name, held.get(port)))
        ]
        for camera, seen in cameras.items():
            if seen.picture:
                save_snapshot(config.parent / SNAPSHOTS / f"{camera}.jpg", *seen.picture)
                save_reference(Path(settings.cameras[camera].reference), thumbnail(*seen.picture))
    steps = [f"calibrate --arm {name}" for name in uncalibrated]
    return [*steps, "doctor", "selftest", *["teleop"] * any(name.role == "leader" for name in arms)]


def _warn(message: str) -> None:
    say(f"warning: {message}")


def _absolute(path: str) -> str:
    return str(Path(path).absolute())


def _parse_cameras(options: list[str]) -> list[tuple[str, str | int]]:
    pairs = [
        option.split("=", 1) if "=" in option and not is_url(option.partition("=")[0] + "=") else ["", option]
        for option in options
    ]
    names = [name.strip() for name, _ in pairs if name]
    if len(set(names)) < len(names) or not all(map(CAMERA_NAME.fullmatch, names)):
        raise InputError(f"--camera: {_NAME_RULE}")
    try:
        return [(name.strip(), camera_source(source.strip(), _absolute)) for name, source in pairs]
    except ValueError as error:
        raise InputError(f"--camera: {error}.") from None


def _local(name: ArmName) -> str:
    return f"calibration/{file_name(name.role, name.side)}"


def _new_file(name: ArmName, taken: Collection[str | None]) -> str:
    """An arm that has changed places keeps its file, which has the name of its old place."""
    return _local(name) if _local(name) not in taken else _local(name).replace("/", "/new_")


def _matching_file(dialogue: Dialogue, config: Path, name: ArmName, held: Calibration | None) -> str | None:
    """The offsets in the servos tell which of the files on this machine is theirs."""
    if held is None:
        return None
    local = [ArmName(side, role) for side in (name.side, "", *TWO_ARMS.arms) for role in get_args(Role)]
    candidates = {_local(owner): owner for owner in local}
    candidates |= {str(path): ArmName(side_in_name(path), role) for role, path in lerobot_files()}
    matches: list[tuple[bool, bool, bool, int, str]] = []
    for file, owner in candidates.items():
        with suppress(InputError):
            if (filed := load_calibration(config.parent / file)).offsets == held.offsets:
                other_side = owner.side != name.side
                is_foreign = owner.role != name.role or bool(other_side and owner.side and name.side)
                matches.append((is_foreign, not agrees(filed, held), other_side, len(matches), file))
    if not matches:
        return None
    is_foreign, *_, file = min(matches)
    match, whose = f"The {name}'s servos match {file}", f"the {as_other(candidates[file])}'s file"
    if is_foreign and not dialogue.confirm(f"{match}, {whose}. Is it really the {name}?"):
        raise Error(f"{match}, {whose}, so the arms look swapped. Connect all, and check which is which.")
    say(f"{match}.")
    return file


def _save_held(path: Path, name: ArmName, held: Calibration | None) -> bool:
    """An arm that was calibrated on another machine carries its calibration with it."""
    if held is None or any(held.faults()):
        return False
    if backup := back_up(path):
        say(f"{path} did not match the {name}, and is kept in {backup}.")
    save_calibration(path, held)
    say(f"The {name}'s servos hold a calibration, which is now also in {path}.")
    return True


def _name_cameras(dialogue: Dialogue, given: list[tuple[str, str | int]] | None) -> dict[str, Measurement]:
    """`given` has each source with its name, which may be empty. Without it, we search."""
    sources = [("", source) for source in devices.find_cameras()] if given is None else given
    if sources:
        say("Looking through the cameras.")
    tried = measure({str(at): CameraSettings(each) for at, (_, each) in enumerate(sources)}, dialogue.pause)
    cameras, taken = {}, {name for name, _ in sources}
    for at, seen in (attached(tried, _warn) if given is None else tried).items():
        for complaint in seen.complaints:
            _warn(f"camera {shown(seen.camera.source)}: {complaint}")
        if name := sources[int(at)][0] or _ask_name(dialogue, seen, taken):
            cameras[name] = seen
            taken.add(name)
    return cameras


def _ask_name(dialogue: Dialogue, seen: Measurement, taken: set[str]) -> str:
    default = next(name for at in range(len(taken) + 1) if (name := f"camera{at + 1}") not in taken)
    if not (seen.picture and dialogue.has_terminal):
        return default if seen.picture else ""
    with tempfile.TemporaryDirectory(prefix="so101d-") as folder:
        save_snapshot(snapshot := Path(folder) / "view.jpg", *seen.picture)
        source = shown(seen.camera.source)
        question = f"{snapshot} shows what {source} sees. Name it, as in wrist, or `-` to leave it out."
        while (name := dialogue.ask(f"{question} [{default}]") or default) != "-":
            if CAMERA_NAME.fullmatch(name) and name not in taken:
                return name
            say(_NAME_RULE)
    return ""


def _render(ports: dict[ArmName, str], files: dict[ArmName, str], cameras: dict[str, Measurement]) -> str:
    def quoted(value: str | int) -> str:
        return json.dumps(value, ensure_ascii=False)

    lines = ["# Paths are relative to this file. docs/reference/configuration.md lists every key."]
    lines += ["rate_hz: 30", "units: degrees"]
    lines += ["arms:"] * any(arm.side for arm in ports)
    for arm, port in ports.items():
        if arm.side and arm.role == "follower":
            lines.append(f"  {arm.side}:")
        section = [f"{arm.role}:", f"  port: {quoted(port)}", f"  calibration: {quoted(files[arm])}"]
        lines += ["    " * bool(arm.side) + line for line in section]
    lines += ["cameras:"] * bool(cameras)
    for name, seen in cameras.items():
        size = ", width: {}, height: {}".format(*seen.picture[1:]) if seen.picture else ""
        lines.append(f"  {name}: {{source: {quoted(seen.camera.source)}{size}}}")
    return "\n".join(lines) + "\n"
