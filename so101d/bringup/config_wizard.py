"""Writing a first configuration from what is plugged in. No servo is written to."""

import json
import os
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import get_args

from so101d.bringup import devices
from so101d.bringup.camera_probe import Measurement, attached, measure, save_snapshot
from so101d.bringup.configured_arm import DEFAULT_IDS, agrees, held_calibration, read_arm, read_positions
from so101d.bringup.dialogue import Dialogue, say
from so101d.bringup.sweep import Sweep, feed
from so101d.core.addresses import is_url, shown
from so101d.core.calibration import Calibration
from so101d.core.errors import Error, InputError
from so101d.core.joints import COUNTS_PER_DEGREE, JOINTS, Role
from so101d.core.settings import CameraSettings
from so101d.files.calibration_file import lerobot_files, load_calibration, save_calibration
from so101d.files.config import CAMERA_NAME, SNAPSHOTS, camera_source, parse_settings
from so101d.files.disk import back_up, write_atomically
from so101d.files.references import save_reference, thumbnail
from so101d.servos.bus import Bus

_MOVED, _STILL = 15 * COUNTS_PER_DEGREE, 5 * COUNTS_PER_DEGREE
_NAME_RULE = "Give each camera its own name, of up to 64 letters, digits, _, - and dots."


def initialise(
    config: Path, ports: list[str], roles: dict[Role, str], camera_options: list[str], force: bool
) -> list[str]:
    """Where no device is named, it searches. Gives the commands to run next."""
    sources = _parse_cameras(camera_options) if ports or roles or camera_options else None
    with Dialogue() as dialogue:
        if os.path.lexists(config) and not force and not dialogue.confirm(f"{config} exists. Replace it?"):
            raise InputError(f"{config} exists, and is left alone. Give --force, or -c another name.")
        roles = {role: _absolute(port) for role, port in roles.items()}
        if len(set(map(os.path.realpath, roles.values()))) < len(roles):
            raise InputError("--follower and --leader name the same port. Give each arm its own.")
        ports = [_absolute(port) for port in ports] if ports or roles else devices.find_ports()
        held = _assign_roles(dialogue, roles, ports)
        files = {role: _matching_file(dialogue, config, role, held.get(port)) for role, port in roles.items()}
        cameras = _name_cameras(dialogue, sources)
        text = _render(roles, {role: files[role] or _local(role) for role in roles}, cameras).encode()
        settings = parse_settings(text, config)
        if backup := back_up(config):
            say(f"The old configuration is kept in {backup}.")
        write_atomically(config.resolve(), text)
        ready = [role for role in roles if files[role] or _save_held(config, role, held.get(roles[role]))]
        for name, seen in cameras.items():
            if seen.picture:
                save_snapshot(config.parent / SNAPSHOTS / f"{name}.jpg", *seen.picture)
                save_reference(Path(settings.cameras[name].reference), thumbnail(*seen.picture))
    steps = [f"calibrate --arm {role}" for role in sorted(roles) if role not in ready]
    return [*steps, "doctor", *["teleop"] * ("leader" in roles)]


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


def _assign_roles(dialogue: Dialogue, roles: dict[Role, str], ports: list[str]) -> dict[str, Calibration]:
    """Fills in `roles` from `ports`. Gives what the servos on each port hold."""
    held, buses = {}, {}
    with ExitStack() as stack:
        for port in dict.fromkeys([*roles.values(), *ports]):
            try:
                buses[port] = bus = stack.enter_context(Bus(port))
                held[port] = held_calibration(read_arm(bus, DEFAULT_IDS))
                say(f"An arm answers on {port}.")
            except Error as error:
                _warn(str(error))
        free = {port: buses[port] for port in held if port not in roles.values()}
        if "leader" not in roles and len(free) > ("follower" not in roles):
            roles["leader"] = _moved_arm(dialogue, free, "leader")
            del free[roles["leader"]]
        if "follower" not in roles:
            if not free:
                raise Error(
                    "No follower was found. Check its USB cable and power supply; new servos need "
                    "`so101d setup-motors` first. `so101d doctor` tells more, and --follower PORT names it."
                )
            roles["follower"] = _moved_arm(dialogue, free, "follower")
    return held


def _moved_arm(dialogue: Dialogue, buses: dict[str, Bus], role: Role) -> str:
    if len(buses) > 1:
        dialogue.require_terminal("Telling the arms apart", "Name them with --follower and --leader.")
        say(f"\nMove any joint of the {role} by hand, and leave the rest still.")
    moved = list(buses)
    while len(moved) > 1:
        sweeps = {port: [Sweep() for _ in JOINTS] for port in buses}
        while max((spans := {port: max(s.span for s in sweeps[port]) for port in buses}).values()) < _MOVED:
            dialogue.pause()
            for port, bus in buses.items():
                feed(sweeps[port], read_positions(bus, DEFAULT_IDS))
        moved = [port for port, span in spans.items() if span > _STILL]
        if len(moved) > 1:
            say(f"More than one arm moved. Move only the {role}.")
    say(f"The {role} is on {moved[0]}.")
    return moved[0]


def _local(role: Role) -> str:
    return f"calibration/{role}.json"


def _matching_file(dialogue: Dialogue, config: Path, role: Role, held: Calibration | None) -> str | None:
    """The offsets in the servos tell which of the files on this machine is theirs."""
    if held is None:
        return None
    candidates = [(owner, _local(owner)) for owner in get_args(Role)]
    matches: list[tuple[bool, bool, int, str]] = []
    for owner, name in candidates + [(owner, str(path)) for owner, path in lerobot_files()]:
        with suppress(InputError):
            if (filed := load_calibration(config.parent / name)).offsets == held.offsets:
                matches.append((owner != role, not agrees(filed, held), len(matches), name))
    if not matches:
        return None
    is_the_other_roles, _, _, name = min(matches)
    match = f"The {role}'s servos match {name}"
    if is_the_other_roles and not dialogue.confirm(
        f"{match}, the other arm's file. Is it really the {role}?"
    ):
        raise Error(f"{match}, so the arms look swapped. Connect both, and check which is which.")
    say(f"{match}.")
    return name


def _save_held(config: Path, role: Role, held: Calibration | None) -> bool:
    """An arm that was calibrated on another machine carries its calibration with it."""
    if held is None or any(held.faults()):
        return False
    path = config.parent / _local(role)
    if backup := back_up(path):
        say(f"{path} did not match the {role}, and is kept in {backup}.")
    save_calibration(path, held)
    say(f"The {role}'s servos hold a calibration, which is now also in {path}.")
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


def _render(ports: dict[Role, str], files: dict[Role, str], cameras: dict[str, Measurement]) -> str:
    def quoted(value: str | int) -> str:
        return json.dumps(value, ensure_ascii=False)

    lines = ["# Paths are relative to this file. docs/configuration.md lists every key."]
    lines += ["rate_hz: 30", "units: degrees"]
    for role in sorted(ports):
        lines += [f"{role}:", f"  port: {quoted(ports[role])}", f"  calibration: {quoted(files[role])}"]
    lines += ["cameras:"] * bool(cameras)
    for name, seen in cameras.items():
        size = ", width: {}, height: {}".format(*seen.picture[1:]) if seen.picture else ""
        lines.append(f"  {name}: {{source: {quoted(seen.camera.source)}{size}}}")
    return "\n".join(lines) + "\n"
