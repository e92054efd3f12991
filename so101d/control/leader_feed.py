"""Targets from the leader arm."""

from so101d.control.arm import Arm
from so101d.core.conditions import Condition, Finding, describe_silence
from so101d.core.following import Following
from so101d.core.launch import Config
from so101d.core.readings import Readings
from so101d.core.rules import Rules
from so101d.core.state import State

_STALE_SECONDS = 0.1
_SILENT_SECONDS = 0.5


class LeaderFeed:
    def __init__(self, arm: Arm, config: Config, rules: Rules) -> None:
        self.arm, self._config, self._rules = arm, config, rules
        self._following: Following | None = None
        self._engagement = -1
        self._readings: Readings = ()
        self._silent_for = [0] * len(arm.calibration.ids)

    def update(self, readings: Readings) -> None:
        self._readings = readings
        self._silent_for = [
            0 if each else age + 1 for each, age in zip(readings, self._silent_for, strict=True)
        ]

    def findings(self) -> list[Finding]:
        if not self.arm.connected:
            return [Finding(Condition.LEADER_LOST, detail=self.arm.trouble)]
        silent = [at for at, age in enumerate(self._silent_for) if age >= self._rules.ticks(_SILENT_SECONDS)]
        if not silent:
            return []
        return [
            Finding(Condition.LEADER_LOST, detail=f"{describe_silence(silent, self.arm.calibration.ids)}.")
        ]

    def target(self, state: State) -> tuple[float, ...] | None:
        if self._following is None or state.engagement != self._engagement:
            units = self._config.settings.units
            self._following = Following(self.arm.calibration, self._config.follower, units, state.positions)
            self._engagement = state.engagement
        return self._following.target(self._readings, self._rules.ticks(_STALE_SECONDS))
