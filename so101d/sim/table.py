"""A hand that rests the limp follower's fingertip on the table, whenever `so101d workspace` looks."""

import cmath
import math
from collections.abc import Sequence
from itertools import cycle

from so101d.core.calibration import Calibration
from so101d.core.joints import short_way
from so101d.core.kinematics import PAN_AXIS, joints_for
from so101d.servos import registers as reg
from so101d.sim.chain import BusRequest, Instruction
from so101d.sim.script import REST
from so101d.sim.servo import Servo

# As in the physics scene.
HEIGHT_MM = -10.0
_FINGER_MM = 8.0
# How far from the pan axis, how many degrees to the left, and the hand's pitch.
_PLACES = ((140, 0, 90), (230, 30, 88), (230, -30, 50), (340, 30, 45), (405, -30, 25), (300, 0, 20))
_POSITION_AND_SPEED = bytes([reg.POSITION.address, reg.VELOCITY.end - reg.POSITION.address])


def touches() -> list[list[float]]:
    """In degrees. A slanted finger touches with its back, which is below the point that names the tip."""
    poses = []
    for reach, bearing, pitch in _PLACES:
        ground = PAN_AXIS + cmath.rect(reach, math.radians(bearing))
        z = HEIGHT_MM + _FINGER_MM * math.cos(math.radians(pitch))
        poses.append(joints_for((ground.real, ground.imag, z, pitch, 0, 0), REST))
    return poses


class TableHand:
    def __init__(self, servos: Sequence[Servo], calibration: Calibration) -> None:
        self._servos, self._calibration, self._poses = servos, calibration, cycle(touches())
        self._pose = calibration.to_counts(REST, "degrees")

    def hear(self, request: BusRequest) -> None:
        if request.instruction == Instruction.SYNC_READ and request.parameters[:2] == _POSITION_AND_SPEED:
            # A request for fewer servos repeats one whose replies were lost.
            if len(request.parameters) == 2 + len(self._servos):
                self._pose = self._calibration.to_counts(next(self._poses), "degrees")
            for servo, count, offset in zip(self._servos, self._pose, self._calibration.offsets, strict=True):
                if not servo[reg.TORQUE_ENABLE]:
                    servo.motor.shaft += short_way(round(count + offset - servo.motor.shaft))
                    servo.motor.speed = 0.0
