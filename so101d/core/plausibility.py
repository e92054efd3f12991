"""Whether joint values can be meant for this arm, and the likely cause when they cannot.

Each function gives the end of a sentence that begins "The values", or None. docs/policies.md states the rule.
"""

import numpy as np
from numpy.typing import ArrayLike

from so101d.core.calibration import Calibration
from so101d.core.joints import GRIPPER, JOINTS, MAX_COUNT, Units
from so101d.core.policy import Floats

# In the values' own units. Owners' ranges differ by up to 30°, and the limiter clamps what is left.
OVERSHOOT = 60
_PAN, _LIFT, _ELBOW = 0, 1, 2
_BENDING = slice(1, 4)
_MAX_RADIANS = 3.3
_MAX_GRIPPER_RADIANS = 2
# The old shoulder_lift and elbow_flex ran from about 0 to 190, and were both near 180 at rest.
_OLD_RANGE = (-45, 225)
_OLD_FOLDED = 110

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
    values = _table(rows)
    arm = values[:, :GRIPPER]
    if np.abs(arm).max() <= _MAX_RADIANS and (np.ptp(arm, axis=0) > 0.1).sum() >= 2:
        return _RADIANS
    if _are_counts(values):
        return _COUNTS
    return _OLD_DEGREES if _fit_old_range(values) and (old_names or _fold_as_of_old(values)) else None


def doubt_about_pose(rows: ArrayLike, present: ArrayLike | None = None) -> str | None:
    """For one pose, or the chunk that begins with it. `present` is the arm's own pose, in degrees."""
    values = _table(rows)
    here = None if present is None else _table(present)
    if _are_counts(values):
        return _COUNTS
    if _fit_old_range(values) and _fold_as_of_old(values) and (here is None or not _fold_as_of_old(here)):
        return _OLD_DEGREES
    return _RADIANS if _is_radian_pose(values, here) else None


def doubt_about_range(
    rows: ArrayLike, calibration: Calibration, units: Units, present: ArrayLike | None = None
) -> str | None:
    """`present` is the arm's own pose, in `units`. It may lie anywhere, and a policy may answer that."""
    values = _table(rows)
    ends = np.array(
        [
            calibration.to_values([joint.range_min for joint in calibration.joints], units),
            calibration.to_values([joint.range_max for joint in calibration.joints], units),
        ]
    )
    known = ends if present is None else np.vstack([ends, _table(present)])
    excess = np.maximum(known.min(axis=0) - values, values - known.max(axis=0))
    row, joint = np.unravel_index(excess.argmax(), excess.shape)
    if excess[row, joint] <= OVERSHOOT:
        return None
    low, high = sorted(ends[:, joint])
    where = f" in row {row}" if len(values) > 1 else ""
    old = joint in (_LIFT, _ELBOW) and _fit_old_range(values)
    return (
        f"lie far outside this arm's calibration: {JOINTS[joint]} is {values[row, joint]:.4g}{where}, and "
        f"its range is {low:.0f} to {high:.0f} {'percent' if joint == GRIPPER else units}. "
        + ("They may be in the old degrees, from before June 2025. " if old else "")
        + "Check their units, the order of the joints, and that the calibration covers the whole travel."
    )


def _table(rows: ArrayLike) -> Floats:
    return np.asarray(rows, dtype=np.float64).reshape(-1, len(JOINTS))


def _are_counts(values: Floats) -> bool:
    typical = np.median(values, axis=0)
    return bool((typical > 360).sum() >= 4 and typical.min() >= 0 and typical.max() <= 1.1 * MAX_COUNT)


def _fit_old_range(values: Floats) -> bool:
    both = values[:, [_LIFT, _ELBOW]]
    return bool(_OLD_RANGE[0] <= both.min() and both.max() <= _OLD_RANGE[1])


def _fold_as_of_old(values: Floats) -> bool:
    """A policy that overshoots every joint is only sloppy, so the pan must be in range."""
    folded = values[:, [_LIFT, _ELBOW]].min(axis=1) > _OLD_FOLDED
    return bool((folded & (np.abs(values[:, _PAN]) < 90)).any())


def _is_radian_pose(values: Floats, here: Floats | None) -> bool:
    """Small angles are also valid degrees, so this needs more evidence than their size."""
    pose = values[0, :GRIPPER]
    if np.abs(values[:, :GRIPPER]).max() > _MAX_RADIANS or (np.abs(pose[_BENDING]) >= 0.4).sum() < 2:
        return False
    if here is not None:
        lying = here[0, :GRIPPER]
        if np.abs(lying).max() < 10:
            return False
        if np.abs(pose - np.radians(lying)).max() < 0.3 and (pose % 1).any():
            return True
    # An arm that works at a table bends its elbow against its shoulder. People type round degrees.
    typical = pose[_LIFT] * pose[_ELBOW] < 0 and np.abs(pose[_BENDING]).max() < 2
    return bool(typical and (pose % 0.5).any() and np.abs(values[:, GRIPPER]).max() < _MAX_GRIPPER_RADIANS)
