"""Targets from the leader arms."""

from collections.abc import Sequence

from so101d.control.arm import Arm
from so101d.control.controller import Moment, Target
from so101d.core.calibration import LeaderMap
from so101d.core.conditions import Condition, Finding, describe_silence
from so101d.core.joints import JOINTS, Pose, Units, names
from so101d.core.readings import Readings, Status
from so101d.core.rig import split
from so101d.core.rules import Rules

_STALE_SECONDS = 0.1
_SILENT_SECONDS = 0.5
_AILMENTS = {Status.VOLTAGE: "a wrong voltage", Status.OVERHEAT: "overheating"}


class Leader:
    """One leader, and the target that it gives its follower."""

    def __init__(self, arm: Arm, units: Units, rules: Rules) -> None:
        self.arm, self._units, self._follower = arm, units, rules.calibration
        self._stale_after, self._patience = rules.ticks(_STALE_SECONDS), rules.ticks(_SILENT_SECONDS)
        self._following: LeaderMap | None = None
        self._engagement = -1
        self._readings: Readings = ()
        self._silent_for = [0] * len(JOINTS)
        self._statuses = [0] * len(JOINTS)
        self._ailing_for = 0

    def update(self, readings: Readings) -> None:
        usable = list(readings)
        for joint, reading in enumerate(readings):
            if reading:
                self._statuses[joint] = reading.status
                if reading.status and reading.status & Status.ENCODER:
                    usable[joint] = None
            self._silent_for[joint] = 0 if usable[joint] else self._silent_for[joint] + 1
        self._readings = tuple(usable)
        self._ailing_for = self._ailing_for + 1 if any(self._statuses) and self.arm.connected else 0

    def health(self) -> list[Finding]:
        if self._ailing_for < self._patience:
            return []
        ailing = {text: self._with(bit) for bit, text in _AILMENTS.items()}
        return [
            Finding(Condition.LEADER_UNWELL, joints, text, self.arm.name)
            for text, joints in ailing.items()
            if joints
        ]

    def trouble(self) -> str | None:
        """Why it cannot lead."""
        if not self.arm.connected:
            return self.arm.trouble
        if max(self._silent_for) < self._patience:
            return None
        if blind := self._with(Status.ENCODER):
            return f"{names(blind)} reports an encoder fault. Switch its power off and on."
        silent = [joint for joint, age in enumerate(self._silent_for) if age >= self._patience]
        return f"{describe_silence(silent, self.arm.calibration.ids)}."

    def target(self, engagement: int, follower_pose: Pose) -> Target | None:
        if self._following is None or engagement != self._engagement:
            self._following = LeaderMap(self.arm.calibration, self._follower, self._units, follower_pose)
            self._engagement = engagement
        return self._following.target(self._readings, self._stale_after)

    def _with(self, bit: Status) -> tuple[int, ...]:
        return tuple(joint for joint, status in enumerate(self._statuses) if status & bit)


class LeaderFeed:
    """It has a target only while every leader has one."""

    def __init__(self, leaders: Sequence[Leader]) -> None:
        self._leaders = leaders

    def findings(self, moment: Moment, asked: bool) -> list[Finding]:
        return [
            Finding(Condition.LEADER_LOST, (), trouble, leader.arm.name)
            for leader in self._leaders
            if (trouble := leader.trouble()) is not None
        ]

    def target(self, moment: Moment) -> tuple[Target | None, None]:
        whole: Target = ()
        for leader, pose in zip(self._leaders, split(moment.positions), strict=True):
            whole += leader.target(moment.engagement, pose) or ()
        return whole if len(whole) == len(moment.positions) else None, None
