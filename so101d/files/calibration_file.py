"""LeRobot's calibration JSON: found, read and written."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from so101d.core.calibration import Calibration, JointCalibration
from so101d.core.errors import InputError
from so101d.core.joints import JOINTS, Role
from so101d.core.rig import TWO_ARMS
from so101d.core.validation import in_words
from so101d.files.disk import folded, read_small, write_atomically
from so101d.files.hub import lerobot_home

# Of a configuration or a calibration. Neither needs more than three levels.
MAX_DEPTH = 16
_REMEDY = "Recalibrate the arm with `so101d calibrate`."
_FOREIGN_FORMATS = {
    "calib_mode": "LeRobot's old format from before June 2025, whose zero points differ",
    "servos_offsets": "phosphobot's format, which holds no joint ranges",
}
_KINDS: dict[Role, str] = {"follower": "robots", "leader": "teleoperators"}
# Up to LeRobot 0.4.2 the folders were named after the model. It keeps a pair's files among those of
# single arms, but also makes an empty folder for the pair, where people put them.
_PREFIXES = ("so", "so101", "so100", "bi_so")


def load_calibration(path: Path) -> Calibration:
    if not os.path.lexists(path):
        raise InputError(f"There is no calibration file {path}. Check the path, or run `so101d calibrate`.")
    try:
        document = json.loads(read_small(path, "calibration file"), object_pairs_hook=folded)
        too_deep = _is_too_deep(document)
    except RecursionError:
        too_deep = True
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}. Fix it, or recalibrate the arm.") from None
    if too_deep:
        raise InputError(
            f"{path} is nested too deeply for a calibration: more than {MAX_DEPTH} levels. Check the path, "
            "or recalibrate the arm."
        )
    if not isinstance(document, dict):
        raise InputError(f"{path} is not a calibration: it must map joint names to their ranges. {_REMEDY}")
    for key, foreign_format in _FOREIGN_FORMATS.items():
        if key in document:
            raise InputError(f"{path} is in {foreign_format}. {_REMEDY}")
    faults = [f"{name}: missing" for name in JOINTS if name not in document]
    faults += [f"{name}: not a joint of the SO-101" for name in document if name not in JOINTS]
    if not faults:
        calibration = Calibration(tuple(_joint(path, name, document[name]) for name in JOINTS))
        faults = list(calibration.faults())
        if not faults:
            return calibration
    raise InputError("\n".join([f"{path} is refused:", *(f"  {fault}" for fault in faults), _REMEDY]))


def _is_too_deep(value: Any, levels: int = MAX_DEPTH) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_too_deep(child, levels - 1) for child in children)


def _joint(path: Path, name: str, entry: Any) -> JointCalibration:
    try:
        return msgspec.convert(entry, JointCalibration, strict=False)
    except msgspec.ValidationError as error:
        cause = in_words(error, within=name)
        raise InputError(f"{path}: {cause}. Fix the entry, or recalibrate the arm.") from None


def save_calibration(path: Path, calibration: Calibration) -> None:
    document = msgspec.to_builtins(dict(zip(JOINTS, calibration.joints, strict=True)))
    write_atomically(path.resolve(), json.dumps(document, indent=4).encode() + b"\n")


def lerobot_files() -> Iterator[tuple[Role, Path]]:
    """Each file that LeRobot has left here, with the role that its folder gives it. Newer folders first."""
    base = (
        Path(os.environ.get("HF_LEROBOT_CALIBRATION", lerobot_home() / "calibration")).expanduser().absolute()
    )
    for prefix in _PREFIXES:
        for role, kind in _KINDS.items():
            for path in sorted((base / kind / f"{prefix}_{role}").glob("*.json")):
                yield role, path


def file_name(robot_id: str, side: str) -> str:
    """LeRobot keeps a pair as two files, with the side after its `id`."""
    return f"{robot_id}_{side}.json" if side else f"{robot_id}.json"


def side_in_name(path: Path) -> str:
    """Empty for a single arm's file."""
    return next((side for side in TWO_ARMS.arms if path.stem.lower().endswith(f"_{side}")), "")
