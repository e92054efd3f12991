"""How far an exported model's actions are from the original's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from so101d.core.errors import Error
from so101d.core.joints import GRIPPER, JOINTS, Units
from so101d.core.policy import Floats

FLOAT32_LIMIT = 0.01
INT8_MEAN_LIMIT = 2.0
# In the maker's model, with a full turn of the wrist. A model carries no calibration to be more exact by.
_DEGREES_PER_PERCENT = np.array([1.1, 1.0, 0.97, 0.95, 1.8])


@dataclass(frozen=True)
class Difference:
    """Over all rows of all chunks. The arm's joints are in degrees, and the gripper in percent."""

    mean_deg: float
    p99_deg: float
    largest_deg: float
    gripper_mean_percent: float
    gripper_largest_percent: float


def difference(chunks: Sequence[Floats], others: Sequence[Floats], units: Units | None) -> Difference:
    """Rows that one of a pair lacks, as near the end of an episode, are left out."""
    gaps = [one[: len(other)] - other[: len(one)] for one, other in zip(chunks, others, strict=True)]
    table = np.abs(np.concatenate(gaps)).reshape(-1, len(JOINTS))
    arm, gripper = table[:, :GRIPPER] * (_DEGREES_PER_PERCENT if units == "percent" else 1), table[:, GRIPPER]
    figures = arm.mean(), np.percentile(arm, 99), arm.max(), gripper.mean(), gripper.max()
    return Difference(*map(float, figures))


def check_float32(chunks: Sequence[Floats], originals: Sequence[Floats], units: Units | None) -> Difference:
    if not np.isfinite(originals).all():
        raise Error(
            "The checkpoint answers NaN or infinity, so no file was kept. Export an earlier checkpoint."
        )
    remedy = "so no file was kept. Run the checkpoint itself, and report this with your version of LeRobot."
    if np.shape(chunks) != np.shape(originals):
        raise Error(f"The exported model's answer has another shape than the original's, {remedy}")
    found = difference(chunks, originals, units)
    if not (largest := np.max([found.largest_deg, found.gripper_largest_percent])) <= FLOAT32_LIMIT:
        raise Error(
            f"The exported model differs from the original by {largest:.3g}°, "
            f"more than {FLOAT32_LIMIT}°, {remedy}"
        )
    return found


def check_int8(chunks: Sequence[Floats], originals: Sequence[Floats], units: Units | None) -> Difference:
    found = difference(chunks, originals, units)
    if not np.max([found.mean_deg, found.gripper_mean_percent]) <= INT8_MEAN_LIMIT:
        raise Error(
            f"In int8 the joints are off by {found.mean_deg:.2f}° on average, and the gripper by "
            f"{found.gripper_mean_percent:.2f}%. The limit is {INT8_MEAN_LIMIT:g}, so no file was kept. "
            "Give --int8 the training dataset, or leave it out."
        )
    return found
