"""Poses as people write them: all the values in order, or a dict of some joints."""

import math
from collections.abc import Mapping, Sequence

from so101d.core.errors import InputError

# None for a joint that is to stay as it is.
PartialRow = list[float | None]

MAX_ROWS = 1000
_MAX_DEPTH = 3


def plain(given: object, depth: int = 0) -> object:
    """Arrays, tensors and their numbers as lists and floats, without importing any library."""
    if depth > _MAX_DEPTH:
        raise InputError("The pose is nested too deeply. Give one pose, or a list of poses.")
    if hasattr(given, "tolist"):
        given = given.tolist()
    if isinstance(given, Mapping):
        return {str(name): plain(value, depth + 1) for name, value in given.items()}
    if isinstance(given, Sequence) and not isinstance(given, str | bytes | bytearray):
        if len(given) > MAX_ROWS:
            raise InputError(f"There are {len(given)} rows. Give at most {MAX_ROWS} at a time.")
        return [plain(each, depth + 1) for each in given]
    return given


def has_names(given: object) -> bool:
    first = given[0] if isinstance(given, list | tuple) and given else given
    return isinstance(first, Mapping)


def rows_of(given: object, joints: Sequence[str]) -> list[PartialRow]:
    """From one pose, a list of poses, or a dict that has a list for each joint.

    A joint that a later pose leaves out stays as in the pose before.
    """
    given = plain(given)
    if isinstance(given, dict) and given and all(isinstance(each, list) for each in given.values()):
        if len(lengths := {len(each) for each in given.values()}) > 1 or not min(lengths):
            raise InputError("The joints have lists of different lengths, or empty ones. Give equal lists.")
        given = [dict(zip(given, row, strict=True)) for row in zip(*given.values(), strict=True)]
    poses = given if isinstance(given, list) and given and isinstance(given[0], list | dict) else [given]
    rows: list[PartialRow] = []
    for pose in poses:
        row = _row(pose, joints)
        before = rows[-1] if rows else row
        rows.append([old if new is None else new for new, old in zip(row, before, strict=True)])
    return rows


def number(value: object, name: str) -> float:
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < math.inf:
        # Far outside any range, yet safe to scale.
        return float(min(max(value, -1e6), 1e6))
    # JSON has no NaN, and carries it as null.
    shown = "NaN or None" if value is None else f"{value!r:.40}"
    raise InputError(f"{name} is {shown}. Give a finite number.")


def _row(pose: object, joints: Sequence[str]) -> PartialRow:
    if isinstance(pose, list) and len(pose) == len(joints):
        return [number(value, name) for value, name in zip(pose, joints, strict=True)]
    if not isinstance(pose, dict) or not pose:
        found = f"has {len(pose)} values" if isinstance(pose, list) else f"is {pose!r:.40}"
        raise InputError(
            f"The pose {found}. Give {len(joints)} numbers, or a dict of some joints: {', '.join(joints)}."
        )
    row: PartialRow = [None] * len(joints)
    for key, value in pose.items():
        name = key.strip().lower().removesuffix(".pos")
        if name not in joints:
            raise InputError(f"There is no joint {key!r:.40}. The joints are {', '.join(joints)}.")
        if row[joints.index(name)] is not None:
            raise InputError(f"The pose names {name} twice. Give it once.")
        row[joints.index(name)] = number(value, name)
    return row
