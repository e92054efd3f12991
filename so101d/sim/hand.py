"""Servos from the box, and a hand that does what `setup-motors`, `init` and `calibrate` ask of a person.

The hand knows only the requests on the wire.
"""

import math
from collections.abc import Sequence

from so101d.core.calibration import FULL_TURN_SPAN, Calibration
from so101d.core.joints import COUNTS_PER_DEGREE, JOINTS
from so101d.servos import registers as reg
from so101d.sim.chain import BusRequest, Chain, Instruction
from so101d.sim.script import motion_of
from so101d.sim.servo import Servo

_ROLL_REACH = 160 * COUNTS_PER_DEGREE
# A sweep advances with each reading, so that a slow reader misses none of it.
_STRIDE_POLLS, _DWELL_POLLS = 40, 8
_LET_GO_SECONDS = 0.5
_POSITION_ALONE = bytes([reg.POSITION.address, reg.POSITION.size])


class Hand:
    """Makes the chain's servos new. A leader's hand is given the follower's."""

    def __init__(
        self, chain: Chain, calibration: Calibration, follower: "Hand | None" = None, side: str = ""
    ) -> None:
        self._servos, self._calibration, self._follower = chain.servos, calibration, follower
        # `init` watches all arms, asks for one at a time, and stops watching each that it has found.
        self.waits_for: Sequence[Hand] = ()
        # Where position 0 of the true calibration lies on each shaft, whatever offset is stored later.
        self._zeros = [servo.shaft_at(0) for servo in self._servos]
        self._rest = [servo.position for servo in self._servos]
        self._sweep = _sweep(calibration, self._rest)
        self._polls: int | None = None
        self._polled_at, self._idle_at = -math.inf, 0.0
        self._task = motion_of(side)
        self._loose = list(range(len(JOINTS)))
        self._given: int | None = None
        factory = Servo()
        for servo in self._servos:
            for register in (reg.ID, reg.HOMING_OFFSET, reg.MIN_POSITION, reg.MAX_POSITION):
                servo[register] = factory[register]
            servo.reboot()
        self._connect()
        chain.on_request, chain.script = self.hear, self._positions

    def hear(self, request: BusRequest) -> None:
        if self._loose:
            self._number(request)
        if request.instruction != Instruction.SYNC_READ:
            return
        if request.parameters[:1] == b"\0":
            # A command that begins reads the whole memory.
            self._polls = 0
        elif self._polls is not None and request.parameters[:2] == _POSITION_ALONE:
            self._polls, self._polled_at = self._polls + self._has_turn(request.time), request.time

    def _number(self, request: BusRequest) -> None:
        """The next servo is connected once the program has done with the one that it numbered."""
        servo = self._servos[self._loose[-1]]
        if self._given is not None and request.servo != self._given:
            self._put_aside(servo)
        elif any(address == reg.ID.address for _, address, _ in request.writes()):
            self._given = request.parameters[-1]

    def _put_aside(self, servo: Servo) -> None:
        given, self._given = servo[reg.ID], None
        # New servos are all alike, so it can trade places with the one at the joint that has this ID.
        if (joint := given - 1) in range(len(JOINTS)):
            servo[reg.ID] = Servo()[reg.ID]
            self._servos[joint][reg.ID] = given
            self._loose = [each for each in self._loose if each != joint]
        self._connect()

    def _connect(self) -> None:
        for joint, servo in enumerate(self._servos):
            servo.powered = not self._loose or joint == self._loose[-1]

    def _is_watched(self, now: float) -> bool:
        return now - self._polled_at < _LET_GO_SECONDS

    def _has_turn(self, now: float) -> bool:
        return not any(hand._is_watched(now) for hand in self.waits_for)

    def _positions(self, now: float) -> list[float]:
        return [
            zero + position - servo.shaft_at(0)
            for servo, zero, position in zip(self._servos, self._zeros, self._pose(now), strict=False)
        ]

    def _pose(self, now: float) -> Sequence[float]:
        if self._is_watched(now) and self._has_turn(now):
            return self._sweep[min(self._polls or 0, len(self._sweep) - 1)]
        if self._follower and any(servo[reg.TORQUE_ENABLE] for servo in self._follower._servos):
            return self._calibration.to_counts(self._task(now - self._idle_at), "degrees")
        self._idle_at = now
        # A limp follower is left to its weight.
        return self._rest if self._follower or now - self._polled_at < 2 * _LET_GO_SECONDS else ()


def _sweep(calibration: Calibration, rest: Sequence[float]) -> list[Sequence[float]]:
    """Every joint from rest to one end, to the other, and back."""
    reaches = [each.span / 2 if each.span < FULL_TURN_SPAN else _ROLL_REACH for each in calibration.joints]
    low, high = (
        [each.middle + side * reach for each, reach in zip(calibration.joints, reaches, strict=True)]
        for side in (-1, 1)
    )
    poses: list[Sequence[float]] = []
    for start, end in ((rest, low), (low, high), (high, rest)):
        poses += [start] * _DWELL_POLLS
        for poll in range(_STRIDE_POLLS):
            poses.append([a + (b - a) * poll / _STRIDE_POLLS for a, b in zip(start, end, strict=True)])
    return [*poses, rest]
