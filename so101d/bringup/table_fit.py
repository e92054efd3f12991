"""The table's height, and the calibration's errors, from poses in which the fingertip touched it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from so101d.core.body import FINGERTIP, JAW_TIP, PALM, WRIST, Ball, body_at, make_mount
from so101d.core.calibration import Calibration
from so101d.core.errors import Error
from so101d.core.joints import Pose
from so101d.core.settings import MAX_OFFSET_DEG, BasePose, Table

# An error of one degree in the calibration is as likely as one of this many millimetres in a touch.
_MM_PER_DEGREE = 0.2
_WORST_MM = 4.0
# From the centre of a fingertip's ball.
_FINGER_END_MM, _FINGER_SIDE_MM = 6.0, 4.0
# With less variety, an error of a joint cannot be told from the table's height.
_LEAST_REACH_MM, _LEAST_TILT_DEG = 80, 30
_AGAIN = "Nothing was saved. Run it again"


class Fit(NamedTuple):
    table: Table
    # The furthest that a touch lies from the table, with the offsets and without them.
    worst_mm: float
    uncorrected_mm: float


def fit_table(calibration: Calibration, base: BasePose | None, touches: Sequence[Pose]) -> Fit:
    def heights(offsets: np.ndarray) -> np.ndarray:
        mount = make_mount(calibration, base, offsets.tolist())
        return np.array([_lowest(body_at(mount, pose).balls) + mount.z for pose in touches])

    def errors(offsets: np.ndarray) -> np.ndarray:
        found = heights(offsets)
        return np.concatenate([found - found.mean(), offsets * _MM_PER_DEGREE])

    _check_variety(calibration, touches)
    offsets = np.zeros(3)
    for _ in range(10):
        slopes = np.transpose([(errors(offsets + step) - errors(offsets)) * 100 for step in np.eye(3) / 100])
        offsets = offsets - np.linalg.lstsq(slopes, errors(offsets), rcond=None)[0]
    offsets = offsets.round(1) + 0.0
    worst, before = (float(np.abs(errors(each)[: len(touches)]).max()) for each in (offsets, np.zeros(3)))
    if worst > _WORST_MM:
        raise Error(
            f"The touches do not lie on one level table: one is {worst:.0f} mm off. {_AGAIN}, touch with the "
            "fingertip only, and check that the arm's base stands flat."
        )
    if np.abs(offsets).max() > MAX_OFFSET_DEG:
        raise Error(
            f"The touches fit only if a joint is {np.abs(offsets).max():.0f} degrees from its calibration. "
            f"{_AGAIN} with care, and if this stays, run `so101d calibrate`."
        )
    lift, elbow, flex = offsets.tolist()
    return Fit(Table(round(float(heights(offsets).mean()), 1) + 0.0, (lift, elbow, flex)), worst, before)


def _lowest(balls: Sequence[Ball]) -> float:
    """The height of the lower finger's edge, which is inside the ball that the guard puts round it."""
    hand = balls[PALM][0] - balls[WRIST][0]
    edge = (_FINGER_END_MM * abs(hand.imag) + _FINGER_SIDE_MM * abs(hand.real)) / abs(hand)
    return min(balls[FINGERTIP][0].imag, balls[JAW_TIP][0].imag) - edge


def _check_variety(calibration: Calibration, touches: Sequence[Pose]) -> None:
    mount = make_mount(calibration, None, (0, 0, 0))
    bodies = [body_at(mount, pose).balls for pose in touches]
    reaches = [balls[FINGERTIP][0].real for balls in bodies]
    tilts = np.angle([balls[FINGERTIP][0] - balls[WRIST][0] for balls in bodies], deg=True)
    if np.ptp(reaches) < _LEAST_REACH_MM or np.ptp(tilts) < _LEAST_TILT_DEG:
        raise Error(
            f"The touches are too similar: they span {np.ptp(reaches):.0f} mm of reach and "
            f"{np.ptp(tilts):.0f}° of tilt. {_AGAIN}, and touch near and far, upright and slanted."
        )
