"""The read of every tick: position and health of a whole arm in one block."""

import struct
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

from so101d.core.joints import MAX_COUNT
from so101d.core.readings import Reading, Readings
from so101d.core.state import Output
from so101d.servos import registers as reg
from so101d.servos.bus import Bus
from so101d.servos.exchange import Exchange
from so101d.servos.registers import Register

_SPARE_BYTES = reg.CURRENT.end - reg.STATUS.end
_CLEAN_POLLS_TO_SETTLE = 200


def _layout(*registers: Register) -> struct.Struct:
    """Unpacks their raw values from a block that begins with the first."""
    ends = [registers[0].address, *(register.end for register in registers)]
    fields = (f"{each.address - end}x{'xBH'[each.size]}" for each, end in zip(registers, ends, strict=False))
    return struct.Struct("<" + "".join(fields))


_LEADER = _layout(reg.POSITION, reg.STATUS)
# It starts at Torque_Enable, to see a servo that has switched itself off before a goal undoes that.
_FOLLOWER = _layout(
    reg.TORQUE_ENABLE,
    reg.ACCELERATION,
    reg.GOAL_POSITION,
    reg.GOAL_VELOCITY,
    reg.POSITION,
    reg.LOAD,
    reg.VOLTAGE,
    reg.TEMPERATURE,
    reg.STATUS,
)


def _leader_reading(block: bytes) -> Reading | None:
    position, status = _LEADER.unpack_from(block)
    return Reading(position, status=status) if position <= MAX_COUNT else None


def _follower_reading(block: bytes) -> Reading | None:
    torque, acceleration, goal, cap, position, load, decivolts, celsius, status = _FOLLOWER.unpack_from(block)
    if position > MAX_COUNT:
        return None
    if goal | cap > MAX_COUNT:
        goal, cap = reg.GOAL_POSITION.signed(goal), reg.GOAL_VELOCITY.signed(cap)
    load = reg.LOAD.signed(load)
    return Reading(position, goal, torque == 1, load, decivolts, celsius, status, cap, acceleration == 0)


class Block(NamedTuple):
    start: int
    length: int
    reading: Callable[[bytes], Reading | None]


FOLLOWER_BLOCK = Block(reg.TORQUE_ENABLE.address, _FOLLOWER.size, _follower_reading)
# Being shorter, it has come and been parsed while the follower is still answering.
LEADER_BLOCK = Block(reg.POSITION.address, _LEADER.size, _leader_reading)


class Poller:
    """Replies carry no sequence number, so the block's length serves as one.

    It changes after every poll that left a request unanswered, and a late reply then no longer fits.
    """

    def __init__(
        self, bus: Bus, ids: Sequence[int], absent: Container[int] = (), block: Block = FOLLOWER_BLOCK
    ) -> None:
        self._bus, self._ids, self._block = bus, list(ids), block
        self._order = [servo for servo in ids if servo not in absent]
        self._turn = 0
        self._clean_polls = 0

    def request(self) -> Exchange:
        length = self._block.length + self._turn % (_SPARE_BYTES + 1)
        return self._bus.sync_read(self._order, self._block.start, length)

    def readings(self, done: Exchange) -> Readings:
        if done.pending or done.attempts > 1:
            self._turn, self._clean_polls = self._turn + 1, 0
        else:
            self._clean_polls += 1
            if self._clean_polls == _CLEAN_POLLS_TO_SETTLE:
                self._turn = 0
        replies, reading = done.replies, self._block.reading
        self._order = [servo for servo in self._ids if servo in replies] + done.pending
        return tuple([reading(replies[servo]) if servo in replies else None for servo in self._ids])


def read_block(read: Callable[[int, int], bytes]) -> Reading | None:
    """A follower's reading without a bus, from a function of address and length."""
    return _follower_reading(read(FOLLOWER_BLOCK.start, FOLLOWER_BLOCK.length))


def writes_of(output: Output) -> tuple[tuple[Register, dict[int, int]], ...]:
    """A tick's values by joint, in the order in which they must go out."""
    return (
        (reg.GOAL_VELOCITY, output.speed_caps),
        (reg.GOAL_POSITION, output.goals),
        (reg.TORQUE_ENABLE, output.torque),
    )
