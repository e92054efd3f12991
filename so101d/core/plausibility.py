"""Whether joint values can be meant for these arms, and the likely cause when they cannot.

Each function gives the end of a sentence that begins "The values", or None.
docs/reference/policy-answers.md states the rule.
"""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from so101d.core.joints import GRIPPER, JOINTS, MAX_COUNT, Units
from so101d.core.policy import Floats
from so101d.core.rig import RigCalibration

Convention = Literal["radians", "old_degrees", "counts"]
# In the values' own units. Owners' ranges differ by up to 30°, and the limiter clamps what is left.
OVERSHOOT = 60
_PAN, _LIFT, _ELBOW = 0, 1, 2
_MAX_RADIANS = 3.3
# The old shoulder_lift and elbow_flex ran from about 0 to 190, and were both near 180 at rest.
_OLD_RANGE = (-45, 225)
_OLD_FOLDED = 110
# About 20 past the end of today's shoulder_lift, in degrees or in percent.
_OLD_LIFT = 120

_RADIANS = (
    "look like radians, so the arm would go to the middle of every range. Convert them to degrees, "
    "and the gripper to 0..100."
)
_OLD_DEGREES = (
    "look like LeRobot's old format, from before June 2025. Those old degrees have other zero points and "
    "directions, and no choice of units fits them. Record new data, or convert them as LeRobot's guide to "
    "backward compatibility describes."
)
_COUNTS = (
    f"look like raw encoder counts (0..{MAX_COUNT}). Convert them to degrees or percent, with the "
    "calibration of the arm that they come from."
)


def doubt_about_motion(rows: ArrayLike, old_names: bool = False) -> str | None:
    """For whole demonstrations, of any arm. `old_names` says that the joints are named as before 2025."""
    arms = _by_arm(rows)
    # Of all arms together, since one of a pair may only tremble near the middle.
    angles = np.hstack([values[:, :GRIPPER] for values in arms])
    if np.abs(angles).max() <= _MAX_RADIANS and (np.ptp(angles, axis=0) > 0.1).sum() >= 2:
        return _RADIANS
    if any(map(_are_counts, arms)):
        return _COUNTS
    old = any(_fit_old_range(values) and (old_names or _fold_as_of_old(values)) for values in arms)
    return _OLD_DEGREES if old else None


def convention_of(rows: ArrayLike, old_names: bool = False) -> Convention | None:
    """The cause that `doubt_about_motion` gives, by name."""
    names: dict[str | None, Convention] = {
        _RADIANS: "radians",
        _OLD_DEGREES: "old_degrees",
        _COUNTS: "counts",
    }
    return names.get(doubt_about_motion(rows, old_names))


def doubt_about_pose(rows: ArrayLike, present: ArrayLike | None = None, vouched: bool = False) -> str | None:
    """For one pose, or the chunk that begins with it. `present` is the arm's own pose, in degrees.

    One pose is weak evidence, so it does not count against units that their author has `vouched` for.
    """
    arms = _by_arm(rows)
    poses = [None] * len(arms) if present is None else _by_arm(present)
    doubts = (_doubt_about_arm(values, here, vouched) for values, here in zip(arms, poses, strict=True))
    return next(filter(None, doubts), None)


def _doubt_about_arm(values: Floats, here: Floats | None, vouched: bool) -> str | None:
    if _are_counts(values):
        return _COUNTS
    if vouched:
        return None
    if _fit_old_range(values) and _fold_as_of_old(values) and (here is None or not _fold_as_of_old(here)):
        return _OLD_DEGREES
    return _RADIANS if _is_radian_pose(values, here) else None


def doubt_about_range(
    rows: ArrayLike, calibration: RigCalibration, units: Units, present: ArrayLike | None = None
) -> str | None:
    """`present` is the arm's own pose, in `units`. It may lie anywhere, and a policy may answer that."""
    values, rig = _table(rows), calibration.rig
    ends = np.array(
        [
            calibration.to_values([joint.range_min for joint in calibration.joints], units),
            calibration.to_values([joint.range_max for joint in calibration.joints], units),
        ]
    )
    known = ends if present is None else np.vstack([ends, _table(present)])
    excess = np.maximum(known.min(axis=0) - values, values - known.max(axis=0))
    # Any large number is a common way to say open or closed.
    excess[:, rig.grippers] = 0
    row, joint = np.unravel_index(excess.argmax(), excess.shape)
    if excess[row, joint] <= OVERSHOOT:
        return None
    low, high = sorted(ends[:, joint])
    where = f" in row {row}" if len(values) > 1 else ""
    arm, own = divmod(int(joint), len(JOINTS))
    old = own in (_LIFT, _ELBOW) and _fit_old_range(_by_arm(values)[arm])
    return (
        f"lie far outside this arm's calibration: {rig.joints[joint]} is {values[row, joint]:.4g}{where}, "
        f"and its range is {low:.0f} to {high:.0f} {units}. "
        + ("They may be in the old degrees, from before June 2025. " if old else "")
        + "Check their units, the order of the joints, and that the calibration covers the whole travel."
    )


def _table(rows: ArrayLike) -> Floats:
    return np.atleast_2d(np.asarray(rows, dtype=np.float64))


def _by_arm(rows: ArrayLike) -> list[Floats]:
    values = _table(rows)
    return np.hsplit(values, values.shape[1] // len(JOINTS))


def _are_counts(values: Floats) -> bool:
    typical = np.median(values, axis=0)
    return bool((typical > 360).sum() >= 4 and typical.min() >= 0 and typical.max() <= 1.1 * MAX_COUNT)


def _fit_old_range(values: Floats) -> bool:
    both = values[:, [_LIFT, _ELBOW]]
    return bool(_OLD_RANGE[0] <= both.min() and both.max() <= _OLD_RANGE[1])


def _fold_as_of_old(values: Floats) -> bool:
    """A policy that overshoots every joint is only sloppy, so the pan must be in range."""
    lift, elbow = values[:, _LIFT], values[:, _ELBOW]
    folded = (np.minimum(lift, elbow) > _OLD_FOLDED) | ((lift > _OLD_LIFT) & (elbow > 0))
    return bool((folded & (np.abs(values[:, _PAN]) < 90)).any())


def _is_radian_pose(values: Floats, here: Floats | None) -> bool:
    """Small angles are also valid degrees: people type round ones, and wave a joint or two around zero."""
    pose = values[0, :GRIPPER]
    near = here is not None and np.abs(here[0, :GRIPPER]).max() < 10
    if near or np.abs(values[:, :GRIPPER]).max() > _MAX_RADIANS or np.abs(pose).max() < 0.4:
        return False
    right_angles = np.isclose(np.abs(pose), np.pi / 2, atol=0.002).sum()
    bent = np.count_nonzero(pose) >= 3 and np.ptp(pose) > 0
    return bool(right_angles >= 2 or (bent and np.count_nonzero(values[0] % 1) >= 2))
