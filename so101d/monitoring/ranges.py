"""What a policy asked of each joint, beside what the limiter allows."""

import math

from so101d.core import limiter
from so101d.core.joints import JOINTS
from so101d.core.launch import Config
from so101d.core.messages import Tick
from so101d.core.rules import make_rules


class Ranges:
    def __init__(self, config: Config) -> None:
        self._units, self._rules = config.settings.units, make_rules(config.settings, config.follower)
        self._asked = [(math.inf, -math.inf)] * len(JOINTS)

    def add(self, tick: Tick) -> None:
        if tick.policy and (target := tick.inputs.target) and limiter.usable(target):
            pairs = zip(self._asked, target, strict=True)
            self._asked = [(min(low, value), max(high, value)) for (low, high), value in pairs]

    def summary(self) -> str:
        if math.isinf(self._asked[0][0]):
            return "Targets: the policy gave none"
        lines = [
            f"Targets, in {self._units} (the gripper from 0 to 100)",
            f"{'requested':>35}{'allowed':>20}",
        ]
        for joint, (low, high) in enumerate(self._asked):
            least, most = self._rules.low[joint], self._rules.high[joint]
            mark = "  OUTSIDE" if round(low) < least or round(high) > most else ""
            spans = self._span(joint, low, high) + self._span(joint, least, most)
            lines.append(f"  {JOINTS[joint]:<13}{spans}{mark}")
        return "\n".join(lines)

    def _span(self, joint: int, *ticks: float) -> str:
        # `to_value` would clamp percent, and so hide what this is meant to show.
        zero, one = (self._rules.calibration.to_tick(joint, value, self._units) for value in (0, 1))
        low, high = sorted((tick - zero) / (one - zero) for tick in ticks)
        return f" {f'{low:z.1f} to {high:z.1f}':>19}"
