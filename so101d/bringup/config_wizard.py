"""Writing a first configuration from what is plugged in. No servo is written to."""

import json
import os
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from so101d.bringup import devices
from so101d.bringup.camera_probe import NO_CAMERA_ON_MACOS, Measurement, is_absent, measure, save_snapshot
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


# A name, which may be empty, a source, and what it delivered.
_View = tuple[str, str | int, Measurement]


@dataclass
class Given:
    """The devices named on the command line. With none, we search."""

    ports: list[str]
    roles: dict[Role, str]
    cameras: list[str]


def initialise(config: Path, given: Given, force: bool) -> list[str]:
    """The commands to run next."""
    searching = not (given.ports or given.roles or given.cameras)
    sources = _parse_cameras(given.cameras)
    with Dialogue() as dialogue:
        if os.path.lexists(config) and not force and not dialogue.confirm(f"{config} exists. Replace it?"):
            raise InputError(f"{config} exists, and is left alone. Give --force, or -c another name.")
        roles = {role: _absolute(port) for role, port in given.roles.items()}
        if len(set(map(os.path.realpath, roles.values()))) < len(roles):
            raise InputError("--follower and --leader name the same port. Give each arm its own.")
        named = given.ports or given.roles
        ports = [_absolute(port) for port in given.ports] if named else devices.find_ports()
        held = _assign_roles(dialogue, roles, ports)
        files = {role: _matching_file(dialogue, config, role, held.get(port)) for role, port in roles.items()}
        cameras = _name_cameras(dialogue, _found_cameras(dialogue) if searching else _look(dialogue, sources))
        text = _render(roles, {role: files[role] or _local(role) for role in roles}, cameras).encode()
        settings = parse_settings(text, config)
        if backup := back_up(config):
            say(f"The old configuration is kept in {backup}.")
        write_atomically(config.resolve(), text)
        ready = [role for role in roles if files[role] or _save_held(config, role, held.get(roles[role]))]
        for name, (_, seen) in cameras.items():
            if seen.picture:
                save_snapshot(config.parent / SNAPSHOTS / f"{name}.jpg", *seen.picture)
                save_reference(Path(settings.cameras[name].reference), thumbnail(*seen.picture))
    steps = [f"calibrate --arm {role}" for role in sorted(roles) if role not in ready]
    return [*steps, "doctor", *["teleop"] * ("leader" in roles)]


def _absolute(path: str) -> str:
    return str(Path(path).absolute())


def _parse_cameras(options: list[str]) -> list[tuple[str, str | int]]:
    pairs = [
        option.split("=", 1) if "=" in option and not is_url(option) else ["", option] for option in options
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
                say(f"warning: {error}")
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


def _look(dialogue: Dialogue, sources: list[tuple[str, str | int]]) -> list[_View]:
    if sources:
        say("Looking through the cameras.")
    seen = measure(
        {str(at): CameraSettings(source) for at, (_, source) in enumerate(sources)}, dialogue.pause
    )
    return [(*source, measured) for source, measured in zip(sources, seen.values(), strict=True)]


def _found_cameras(dialogue: Dialogue) -> list[_View]:
    tried = _look(dialogue, [("", source) for source in devices.find_cameras()])
    found = [(name, source, seen) for name, source, seen in tried if not is_absent(source, seen)]
    if tried and not found:
        say(f"warning: {NO_CAMERA_ON_MACOS}")
    return found


def _name_cameras(dialogue: Dialogue, views: list[_View]) -> dict[str, tuple[str | int, Measurement]]:
    cameras, taken = {}, {name for name, _, _ in views}
    for name, source, measured in views:
        for complaint in measured.complaints:
            say(f"warning: camera {shown(source)}: {complaint}")
        if name := name or _ask_name(dialogue, source, measured, taken):
            cameras[name] = source, measured
            taken.add(name)
    return cameras


def _ask_name(dialogue: Dialogue, source: str | int, seen: Measurement, taken: set[str]) -> str:
    default = next(name for at in range(len(taken) + 1) if (name := f"camera{at + 1}") not in taken)
    if not (seen.picture and dialogue.has_terminal):
        return default if seen.picture else ""
    with tempfile.TemporaryDirectory(prefix="so101d-") as folder:
        save_snapshot(snapshot := Path(folder) / "view.jpg", *seen.picture)
        question = (
            f"{snapshot} shows what {shown(source)} sees. Name it, as in wrist, or `-` to leave it out."
        )
        while (name := dialogue.ask(f"{question} [{default}]") or default) != "-":
            if CAMERA_NAME.fullmatch(name) and name not in taken:
                return name
            say(_NAME_RULE)
    return ""


def _render(
    ports: dict[Role, str], files: dict[Role, str], cameras: dict[str, tuple[str | int, Measurement]]
) -> str:
    def quoted(value: str | int) -> str:
        return json.dumps(value, ensure_ascii=False)

    lines = ["# Paths are relative to this file. docs/configuration.md lists every key."]
    lines += ["rate_hz: 30", "units: degrees"]
    for role in sorted(ports):
        lines += [f"{role}:", f"  port: {quoted(ports[role])}", f"  calibration: {quoted(files[role])}"]
    lines += ["cameras:"] * bool(cameras)
    for name, (source, seen) in cameras.items():
        size = ", width: {}, height: {}".format(*seen.picture[1:]) if seen.picture else ""
        lines.append(f"  {name}: {{source: {quoted(source)}{size}}}")
    return "\n".join(lines) + "\n"
