"""A loaded joint lies below its goal by the sag, so it would sink if its position became its goal."""

from collections.abc import Container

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

    def keep_goals(self, rows: Floats, sample: Sample, unnamed: Container[int] = ()) -> None:
        """Changes the first rows, while they round to the measured count, and all of an `unnamed` joint."""
        stays = np.logical_and.accumulate(np.abs(rows - sample.positions) < 0.5)
        before, self._kept = self._kept, {}
        for joint, present in enumerate(sample.goals):
            key = sample.engagement, joint
            goal = before.get(key, present)
            heavy = JOINTS[joint % len(JOINTS)] in HEAVY_JOINTS
            if goal is None:
                continue
            if joint in unnamed:
                rows[:, joint] = self._kept[key] = goal
            elif heavy and stays[0, joint] and abs(goal - sample.positions[joint]) <= HOLDING_ERROR:
                rows[stays[:, joint], joint] = self._kept[key] = goal
