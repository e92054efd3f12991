"""A person at the emulated arm."""

from collections import deque
from itertools import pairwise

from so101d.core.joints import JOINTS, TURN, WRIST_ROLL
from so101d.servos import registers as reg
from so101d.sim.chain import Instruction
from tests.rig import wait_until

CALIBRATION = (reg.HOMING_OFFSET, reg.MIN_POSITION, reg.MAX_POSITION)
ROLL_TRAVEL = 3640
_DWELL, _STRIDE = 10, 150


def saved(servos, registers=CALIBRATION):
    """What is left after a power cut."""
    for servo in servos:
        servo.reboot()
    return [tuple(servo[register] for register in registers) for servo in servos]


def rows(calibration):
    return [(joint.homing_offset, joint.range_min, joint.range_max) for joint in calibration.joints]


def make_new(tap):
    """Forgets the calibration, as in servos from the box."""
    with tap.wire.lock:
        for servo in tap.servos:
            servo[reg.HOMING_OFFSET], servo[reg.MIN_POSITION], servo[reg.MAX_POSITION] = 85, 0, 4095
            servo.reboot()


class Hand:
    """Moves one step for each request on the wire, so a stall of the machine loses no part of the motion."""

    def __init__(self, tap):
        self._tap, self._steps = tap, deque()
        tap.chain.script = None
        for servo in tap.servos:
            servo.motor.falls_to, servo.motor.shaft = None, round(servo.motor.shaft)
        self.rest = [servo.motor.shaft for servo in tap.servos]
        self.stops = [servo.motor.stops for servo in tap.servos]
        self.stops[WRIST_ROLL] = (self.rest[WRIST_ROLL] - 1700, self.rest[WRIST_ROLL] - 1700 + ROLL_TRAVEL)
        tap.chain.on_request = self._on_request

    def move(self, **paths):
        self.start_moving(**paths)
        wait_until(lambda: not self._steps)

    def start_moving(self, **paths):
        """Each joint through its shaft positions."""
        for name, path in paths.items():
            motor = self._tap[name].motor
            for start, end in pairwise([motor.shaft, *path]):
                count = int(abs(end - start)) // _STRIDE + 1
                way = [start] * _DWELL + [start + (end - start) * step / count for step in range(count)]
                self._steps.extend((motor, shaft) for shaft in way + [end] * _DWELL)

    def sweep(self, *joints):
        """To both stops, and back to rest."""
        at = {name: JOINTS.index(name) for name in joints or JOINTS}
        self.move(**{name: [*self.stops[joint], self.rest[joint]] for name, joint in at.items()})

    def ends(self, joint, entry):
        """What the joint reads at its stops, under a calibration."""
        return tuple(round(stop - entry.homing_offset) % TURN for stop in self.stops[joint])

    def _on_request(self, request):
        self._tap.requests.append(request)
        retry = request.instruction == Instruction.SYNC_READ and len(request.parameters) < 2 + len(JOINTS)
        if self._steps and not retry:
            motor, shaft = self._steps.popleft()
            motor.shaft = shaft
