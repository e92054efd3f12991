"""Targets from the leader arm."""

from so101d.control.arm import Arm
from so101d.core.conditions import Condition, Finding, describe_silence
from so101d.core.following import Following
from so101d.core.joints import JOINTS, names
from so101d.core.launch import Config
from so101d.core.readings import Readings, Status
from so101d.core.rules import Rules
from so101d.core.state import State

_STALE_SECONDS = 0.1
_SILENT_SECONDS = 0.5
_AILMENTS = {Status.VOLTAGE: "a wrong voltage", Status.OVERHEAT: "overheating"}


class LeaderFeed:
    def __init__(self, arm: Arm, config: Config, rules: Rules) -> None:
        self.arm, self._config, self._rules = arm, config, rules
        self._following: Following | None = None
        self._engagement = -1
        self._readings: Readings = ()
        self._silent_for = [0] * len(JOINTS)
        self._statuses = [0] * len(JOINTS)
        self._ailing_for = 0

    def update(self, readings: Readings) -> None:
        self._statuses = [
            each.status if each else last for each, last in zip(readings, self._statuses, strict=True)
        ]
        self._ailing_for = self._ailing_for + 1 if self.arm.connected and any(self._statuses) else 0
        self._readings = tuple(
            each if each and not each.status & Status.ENCODER else None for each in readings
        )
        self._silent_for = [
            0 if each else age + 1 for each, age in zip(self._readings, self._silent_for, strict=True)
        ]

    def health(self) -> list[Finding]:
        if self._ailing_for < self._rules.ticks(_SILENT_SECONDS):
            return []
        ailing = {text: self._with(bit) for bit, text in _AILMENTS.items()}
        return [Finding(Condition.LEADER_UNWELL, joints, text) for text, joints in ailing.items() if joints]

    def findings(self) -> list[Finding]:
        if not self.arm.connected:
            return [Finding(Condition.LEADER_LOST, detail=self.arm.trouble)]
        silent = [at for at, age in enumerate(self._silent_for) if age >= self._rules.ticks(_SILENT_SECONDS)]
        if not silent:
            return []
        if blind := self._with(Status.ENCODER):
            return [
                Finding(
                    Condition.LEADER_LOST, detail=f"{names(blind)} reports an encoder fault. Cycle its power."
                )
            ]
        return [
            Finding(Condition.LEADER_LOST, detail=f"{describe_silence(silent, self.arm.calibration.ids)}.")
        ]

    def target(self, state: State) -> tuple[float, ...] | None:
        if self._following is None or state.engagement != self._engagement:
            units = self._config.settings.units
            self._following = Following(self.arm.calibration, self._config.follower, units, state.positions)
            self._engagement = state.engagement
        return self._following.target(self._readings, self._rules.ticks(_STALE_SECONDS))

    def _with(self, bit: Status) -> tuple[int, ...]:
        return tuple(joint for joint, status in enumerate(self._statuses) if status & bit)
