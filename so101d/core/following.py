"""From the leader's encoders to the follower's target, as LeRobot maps them."""

from so101d.core.calibration import Calibration
from so101d.core.joints import JOINTS, TURN, Pose, Units
from so101d.core.readings import Readings

# No hand moves a joint this far in a tick, and one glitched reading seldom does.
_WRAP_JUMP = TURN * 3 // 4
_NEAR_SEAM = TURN // 12


class Following:
    """Counts the leader's crossings of the seam, so that the target goes on past it and is clamped."""

    def __init__(self, leader: Calibration, follower: Calibration, units: Units, follower_pose: Pose) -> None:
        self._leader, self._follower, self._units = leader, follower, units
        # Near the seam a reading fits both ends of the travel. Start from the end where the follower is.
        self._positions = list(follower_pose)
        self._ages: list[int | None] = [None] * len(JOINTS)

    def target(self, readings: Readings, patience: int) -> tuple[float, ...] | None:
        """Called once a tick. None while a joint's last reading is more than `patience` ticks old."""
        for joint, (reading, age) in enumerate(zip(readings, self._ages, strict=True)):
            if reading:
                jump = reading.position - self._positions[joint]
                ambiguous = age is not None or min(reading.position, TURN - reading.position) < _NEAR_SEAM
                turns = round(jump / TURN) if ambiguous and abs(jump) > _WRAP_JUMP else 0
                self._positions[joint], self._ages[joint] = reading.position - turns * TURN, 0
            elif age is not None:
                self._ages[joint] = age + 1
        if any(age is None or age > patience for age in self._ages):
            return None
        return self._follower.to_counts(self._leader.to_values(self._positions, self._units), self._units)
