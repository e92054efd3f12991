"""Servos on one wire: request bytes in, timed reply bytes out, with faults. It is told the time."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import reduce
from itertools import zip_longest
from operator import and_

from so101d.servos import registers as reg
from so101d.servos.exchange import checksum
from so101d.sim.arms import TWELVE_VOLT, Build
from so101d.sim.servo import Servo

BROADCAST = 0xFE
_STEP_SECONDS = 0.005
_GAP_BYTES = 3


class Instruction(IntEnum):
    PING = 0x01
    READ = 0x02
    WRITE = 0x03
    REG_WRITE = 0x04
    ACTION = 0x05
    RESTORE = 0x06
    REBOOT = 0x08
    RESET_TURNS = 0x0A
    SYNC_READ = 0x82
    SYNC_WRITE = 0x83


@dataclass(frozen=True)
class BusRequest:
    time: float
    servo: int
    instruction: int
    parameters: bytes

    def writes(self) -> Iterator[tuple[int, int, bytes]]:
        """The ID, address and data of each write in it."""
        data = self.parameters
        if self.instruction == Instruction.WRITE and data:
            yield self.servo, data[0], data[1:]
        elif self.instruction == Instruction.SYNC_WRITE and len(data) > 2:
            for at in range(2, len(data) - data[1], data[1] + 1):
                yield data[at], data[0], data[at + 1 : at + 1 + data[1]]


@dataclass
class Faults:
    """`lose`, `corrupt` and `late` are each reply's chance of that fate."""

    lose: float = 0.0
    corrupt: float = 0.0
    late: float = 0.0
    late_seconds: float = 1 / 30
    # The next so many replies of these IDs are lost.
    lose_next: Counter[int] = field(default_factory=Counter)
    # The cable is cut after this many servos.
    cut_after: int | None = None
    echo: bool = False
    # Added to every reply, beyond the adapter's own delay.
    delay_seconds: float = 0.0


def frame(servo: int, code: int, data: bytes = b"") -> bytes:
    body = bytes([servo, len(data) + 2, code, *data])
    return b"\xff\xff" + body + bytes([checksum(body)])


class Chain:
    def __init__(
        self, servos: Sequence[Servo], now: float = 0.0, seed: int = 0, build: Build = TWELVE_VOLT
    ) -> None:
        self.servos, self.build = list(servos), build
        self.faults = Faults()
        # A hand: the position of each servo at a time. It cannot move one whose torque is on.
        self.script: Callable[[float], Sequence[float]] | None = None
        self.on_request: Callable[[BusRequest], None] = lambda _: None
        # Another hand, which may move the servos before they answer.
        self.before_answer: Callable[[BusRequest], None] = lambda _: None
        self._random = random.Random(seed)
        self._now = self._free_at = now
        self._unparsed = b""
        self._held: dict[Servo, bytes] = {}

    def is_behind(self, now: float) -> bool:
        return now - self._now >= _STEP_SECONDS

    def advance(self, now: float) -> None:
        while (seconds := min(now - self._now, _STEP_SECONDS)) > 1e-6:
            self._step(seconds)
        if self.script:
            for servo, position in zip(self.servos, self.script(now), strict=False):
                if not servo[reg.TORQUE_ENABLE]:
                    servo.place(position)

    def receive(self, data: bytes, now: float, baud: int = reg.BAUD_RATES[0]) -> list[tuple[float, bytes]]:
        """The bytes that come back, each with the time at which their last one has crossed the wire."""
        self._catch_up(now)
        byte_seconds = 10 / baud
        self._free_at = max(self._free_at, now) + len(data) * byte_seconds
        outgoing = [(self._free_at, data)] if self.faults.echo else []
        for request in self._parse(data, now):
            self.on_request(request)
            self.before_answer(request)
            listening = [
                servo
                for servo in self.servos[: self.faults.cut_after]
                if servo.powered and reg.BAUD_RATES[servo[reg.BAUD_RATE] % 8] == baud
            ]
            for reply in self._answer(request, listening):
                self._free_at += (len(reply) + _GAP_BYTES) * byte_seconds
                outgoing += self._deliver(reply, self._free_at)
        delay = self.build.adapter_seconds + self.faults.delay_seconds
        return [(due + delay, reply) for due, reply in outgoing]

    def _step(self, seconds: float) -> None:
        self._now += seconds
        ohms = self.build.supply_ohms
        dip = ohms and ohms * sum(servo.motor.amps for servo in self.servos)
        for servo in self.servos:
            servo.dip = dip
            servo.advance(seconds)

    def _catch_up(self, now: float) -> None:
        self.advance(now)

    def _parse(self, data: bytes, now: float) -> Iterator[BusRequest]:
        self._unparsed += data
        while len(rest := self._unparsed) >= 4:
            size = rest[3] + 4
            if rest[:2] != b"\xff\xff" or rest[2] == 0xFF or size < 6:
                self._unparsed = rest[1:]
            elif len(rest) < size:
                return
            else:
                self._unparsed = rest[size:]
                if checksum(rest[2 : size - 1]) == rest[size - 1]:
                    yield BusRequest(now, rest[2], rest[4], rest[5 : size - 1])

    def _answer(self, request: BusRequest, listening: list[Servo]) -> Iterator[bytes]:
        def called(servo_id: int) -> list[Servo]:
            return [servo for servo in listening if servo_id in (servo[reg.ID], BROADCAST)]

        data = request.parameters
        if request.instruction == Instruction.SYNC_WRITE:
            for servo_id, address, values in request.writes():
                for servo in called(servo_id):
                    servo.write(address, values)
        elif request.instruction == Instruction.SYNC_READ:
            for servo_id in data[2:]:
                if not (servos := called(servo_id)):
                    # The later ones wait for a reply that never comes.
                    return
                yield _collide([_reply(servo, servo.read(data[0], data[1])) for servo in servos])
        else:
            replies = [reply for servo in called(request.servo) if (reply := self._obey(servo, request))]
            if replies and (request.servo != BROADCAST or request.instruction == Instruction.PING):
                yield _collide(replies)

    def _obey(self, servo: Servo, request: BusRequest) -> bytes | None:
        data = request.parameters
        match request.instruction:
            case Instruction.PING:
                return _reply(servo)
            case Instruction.READ if len(data) == 2:
                return _reply(servo, servo.read(data[0], data[1]))
            case Instruction.WRITE if data:
                servo.write(data[0], data[1:])
            case Instruction.REG_WRITE if data:
                self._held[servo] = data
            case Instruction.ACTION if servo in self._held:
                data = self._held.pop(servo)
                servo.write(data[0], data[1:])
            case Instruction.RESTORE:
                servo.restore_factory()
            case Instruction.RESET_TURNS:
                servo.reset_state()
            case Instruction.REBOOT:
                servo.reboot()
                return None
            case _:
                return None
        return _reply(servo) if servo[reg.RESPONSE_LEVEL] else None

    def _deliver(self, reply: bytes, due: float) -> list[tuple[float, bytes]]:
        faults, chance = self.faults, self._random.random()
        if faults.lose_next[reply[2]] > 0:
            faults.lose_next[reply[2]] -= 1
            return []
        if chance < faults.lose:
            return []
        if chance < faults.lose + faults.corrupt:
            return [(due, self._corrupted(reply))]
        if chance < faults.lose + faults.corrupt + faults.late:
            return [(due + faults.late_seconds, reply)]
        return [(due, reply)]

    def _corrupted(self, reply: bytes) -> bytes:
        at = self._random.randrange(1, len(reply))
        flipped = reply[:at] + bytes([reply[at] ^ 1 << self._random.randrange(8)]) + reply[at + 1 :]
        return self._random.choice([flipped, reply[:at], self._random.randbytes(3) + flipped])


def _reply(servo: Servo, data: bytes = b"") -> bytes:
    return frame(servo[reg.ID], servo.status, data)


def _collide(replies: list[bytes]) -> bytes:
    """Servos that talk at once pull the wire low together."""
    if len(replies) == 1:
        return replies[0]
    return bytes(reduce(and_, column) for column in zip_longest(*replies, fillvalue=0xFF))
