"""What a policy asked of each joint, beside what the limiter allows."""

import math

from so101d.core.launch import Config
from so101d.core.messages import Tick
from so101d.core.rules import rules_of


class Ranges:
    def __init__(self, config: Config) -> None:
        self._units, self._calibration = config.settings.units, config.calibration
        self._allowed = [ends for each in rules_of(config) for ends in zip(each.low, each.high, strict=True)]
        self.asked = False
        self._asked = [(math.inf, -math.inf)] * config.rig.width

    def add(self, tick: Tick) -> None:
        self.asked |= tick.policy is not None
        if tick.policy and (target := tick.inputs.target) and all(map(math.isfinite, target)):
            pairs = zip(self._asked, target, strict=True)
            self._asked = [(min(low, value), max(high, value)) for (low, high), value in pairs]

    def by_joint(self) -> dict[str, dict[str, list[float]]]:
        """The lowest and highest, in the configuration's units. Empty until the policy has given a target."""
        return {
            name: {
                "requested": self._span(joint, *asked),
                "allowed": self._span(joint, *self._allowed[joint]),
            }
            for joint, (name, asked) in enumerate(zip(self._calibration.rig.joints, self._asked, strict=True))
            if math.isfinite(asked[0])
        }

    def _span(self, joint: int, *counts: float) -> list[float]:
        # `to_value` would clamp percent, and so hide what this is meant to show.
        zero, one = (self._calibration.to_count(joint, value, self._units) for value in (0, 1))
        return sorted(round((count - zero) / (one - zero), 1) for count in counts)
