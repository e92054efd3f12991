"""A loaded joint lies below its goal by the sag, so it would sink if its position became its goal."""

import numpy as np

from so101d.core.effort import HOLDING_ERROR
from so101d.core.joints import HEAVY_JOINTS, JOINTS
from so101d.core.messages import Sample
from so101d.core.policy import Floats


class Staying:
    """A joint that is told to stay keeps the goal that it had when it was first told so.

    Each sample's own goal will not do: it is older than a slow policy's last answer, so the two alternate.
    """

    def __init__(self) -> None:
        self._kept: dict[tuple[int, int], int] = {}

    def keep_goals(self, rows: Floats, sample: Sample) -> None:
        """Changes the first rows, as far as they round to the measured count."""
        stays = np.logical_and.accumulate(np.abs(rows - sample.positions) < 0.5)
        before, self._kept = self._kept, {}
        for joint, present in enumerate(sample.goals):
            if JOINTS[joint % len(JOINTS)] not in HEAVY_JOINTS:
                continue
            key = sample.engagement, joint
            goal = before.get(key, present)
            if goal is not None and stays[0, joint] and abs(goal - sample.positions[joint]) <= HOLDING_ERROR:
                rows[stays[:, joint], joint] = self._kept[key] = goal
