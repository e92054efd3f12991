"""The two emulated arms, as if assembled and calibrated."""

from so101d.core.calibration import FULL_TURN_SPAN, Calibration, JointCalibration
from so101d.core.joints import HEAVY_JOINTS, JOINTS, TURN, Role, clamp
from so101d.servos import registers as reg
from so101d.sim.motor import Motor
from so101d.sim.script import REST
from so101d.sim.servo import Servo

# A hand sweeping a joint stops a little short of its hard stops.
_PLAY = 60


def _calibration(*rows: tuple[int, int, int]) -> Calibration:
    return Calibration(tuple(JointCalibration(joint + 1, 0, *row) for joint, row in enumerate(rows)))


# Homing offset, range_min, range_max.
FOLLOWER = _calibration(
    (-1210, 790, 3300),
    (640, 870, 3220),
    (-355, 940, 3150),
    (1475, 890, 3200),
    (-820, 0, 4095),
    (915, 2030, 3480),
)
LEADER = _calibration(
    (505, 770, 3330),
    (-1630, 850, 3230),
    (1120, 925, 3165),
    (-260, 880, 3215),
    (1790, 0, 4095),
    (-745, 2040, 3290),
)


def assemble(calibration: Calibration, role: Role) -> list[Servo]:
    """An arm lying limp in its rest pose. The leader has 7.4 V servos, and stays where it is put."""
    servos = []
    for name, entry, rest in zip(
        JOINTS, calibration.joints, calibration.to_ticks(REST, "degrees"), strict=True
    ):
        position = clamp(round(rest), entry.range_min, entry.range_max)
        saved = {
            reg.ID: entry.id,
            reg.HOMING_OFFSET: entry.homing_offset,
            reg.MIN_POSITION: entry.range_min,
            reg.MAX_POSITION: entry.range_max,
        }
        servo = Servo(saved, Motor((position + entry.homing_offset) % TURN))
        if entry.span < FULL_TURN_SPAN:
            servo.motor.stops = (
                servo.shaft_at(entry.range_min - _PLAY),
                servo.shaft_at(entry.range_max + _PLAY),
            )
        if role == "leader":
            servo[reg.MAX_VOLTAGE], servo.volts = 80, 5.0
        elif name in HEAVY_JOINTS:
            servo.motor.falls_to = servo.motor.shaft
        servos.append(servo)
    return servos
