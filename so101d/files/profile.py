"""The file that `selftest` writes and `emulate --profile` reads. It holds no path, name or serial number."""

import json
import os
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from so101d.core.calibration import Calibration, JointCalibration
from so101d.core.errors import InputError
from so101d.core.joints import JOINTS, TURN, Role
from so101d.core.validation import in_words
from so101d.files.disk import back_up, folded, read_small, write_atomically

FORMAT, VERSION = "so101d-selftest", 1
_REMEDY = "Give the file that `so101d selftest` wrote, unchanged."

Byte = Annotated[int, Meta(ge=0, le=255)]
Counts = Annotated[int, Meta(ge=-TURN, le=TURN)]
Milliseconds = Annotated[float, Meta(ge=0, le=10_000)]
Volts = Annotated[float, Meta(ge=0, le=25.5)]


class JointProfile(Struct):
    """None stands for what was not measured."""

    calibration: JointCalibration
    firmware: tuple[Byte, Byte]
    min_volts: Volts
    max_volts: Volts
    celsius: Byte
    start_position: int
    torque_on_counts: Counts | None = None
    ran_away: bool = False
    asked_counts: Counts | None = None
    moved_counts: Counts | None = None
    lag_ms: Milliseconds | None = None
    sag_counts: Counts | None = None
    reach_sag_counts: Counts | None = None
    looked_right: bool | None = None
    leader_agrees: bool | None = None


class ArmProfile(Struct):
    joints: dict[str, JointProfile]
    volts: Volts
    round_trip_ms: Milliseconds
    slow_round_trip_ms: Milliseconds
    # The round trip less the time on the wire.
    adapter_ms: Milliseconds
    lost_replies: Annotated[float, Meta(ge=0, le=1)]
    lowest_volts: Volts | None = None

    @property
    def rows(self) -> list[JointProfile]:
        return [self.joints[name] for name in JOINTS]

    @property
    def calibration(self) -> Calibration:
        return Calibration(tuple(row.calibration for row in self.rows))


class Verdict(Struct):
    level: Literal["ok", "warning", "error"]
    subject: str
    message: str


class Profile(Struct, kw_only=True):
    format: str = FORMAT
    version: int = VERSION
    release: str
    system: str
    finished: bool = False
    # What ended it early, with the joints that each cause concerns.
    stopped_by: dict[str, list[str]] = {}
    arms: dict[Role, ArmProfile]
    # Whether each hands-on step passed. One that was skipped is left out.
    steps: dict[str, bool] = {}
    verdicts: list[Verdict] = []


def make_way(path: Path) -> Path | None:
    """Gives the backup of an earlier profile. Any other file is refused, since its name may be a slip."""
    if not os.path.lexists(path):
        return None
    if not path.is_file() or ((content := read_small(path, "profile")) and FORMAT.encode() not in content):
        raise InputError(f"{path} exists, and is not a self-test result. Give --out another name.")
    return back_up(path) if content else None


def save_profile(path: Path, profile: Profile) -> None:
    write_atomically(path.resolve(), msgspec.json.format(msgspec.json.encode(profile)) + b"\n")


def load_profile(path: Path) -> Profile:
    try:
        document = json.loads(read_small(path, "profile"), object_pairs_hook=folded)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}. {_REMEDY}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path} is not a self-test result: its `format` is not {FORMAT}. {_REMEDY}")
    if document.get("version") not in (VERSION, str(VERSION)):
        raise InputError(
            f"{path} has version {document.get('version')!r:.20}, and this release reads version {VERSION}. "
            "Upgrade so101d, or run `so101d selftest` again."
        )
    try:
        profile = msgspec.convert(document, Profile, strict=False)
        _check(profile)
    except ValueError as error:
        raise InputError(f"{path} is damaged: {in_words(error)}. {_REMEDY}") from None
    if "follower" not in profile.arms:
        raise InputError(
            f"{path} describes no follower: that test ended too early. Run `so101d selftest` again."
        )
    return profile


def _check(profile: Profile) -> None:
    for role, arm in profile.arms.items():
        if set(arm.joints) != set(JOINTS):
            raise ValueError(f"the {role}'s joints must be {', '.join(JOINTS)}")
        if fault := next(arm.calibration.faults(), None):
            raise ValueError(f"the {role}'s {fault}")
