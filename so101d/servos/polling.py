"""The read of every tick: position and health of a whole arm in one block."""

from collections.abc import Callable, Container, Sequence

from so101d.core.joints import MAX_TICK
from so101d.core.readings import Reading, Readings
from so101d.servos import registers as reg
from so101d.servos.bus import Bus
from so101d.servos.exchange import Exchange

# It starts at Torque_Enable, to see a servo that has switched itself off before a goal undoes that.
_START = reg.TORQUE_ENABLE.address
_LENGTHS = range(reg.STATUS.end - _START, reg.CURRENT.end - _START + 1)
_CLEAN_POLLS_TO_SETTLE = 200


class Poller:
    """Replies carry no sequence number, so the block's length serves as one.

    It changes after every poll that left a request unanswered, and a late reply then no longer fits.
    """

    def __init__(self, bus: Bus, ids: Sequence[int], absent: Container[int] = ()) -> None:
        self._bus, self._ids = bus, list(ids)
        self._order = [servo for servo in ids if servo not in absent]
        self._turn = 0
        self._clean_polls = 0

    def request(self) -> Exchange:
        return self._bus.sync_read(self._order, _START, _LENGTHS[self._turn % len(_LENGTHS)])

    def readings(self, done: Exchange) -> Readings:
        if done.pending or done.attempts > 1:
            self._turn, self._clean_polls = self._turn + 1, 0
        else:
            self._clean_polls += 1
            if self._clean_polls == _CLEAN_POLLS_TO_SETTLE:
                self._turn = 0
        self._order = [servo for servo in self._ids if servo in done.replies] + done.pending
        return tuple(_reading(done.replies.get(servo)) for servo in self._ids)


def read_block(read: Callable[[int, int], bytes]) -> Reading | None:
    """The same reading without a bus, from a function of address and length."""
    return _reading(read(_START, _LENGTHS[0]))


def _reading(block: bytes | None) -> Reading | None:
    if block is None or not 0 <= (position := reg.POSITION.decode(block, _START)) <= MAX_TICK:
        return None
    return Reading(
        position=position,
        goal=reg.GOAL_POSITION.decode(block, _START),
        torque=reg.TORQUE_ENABLE.decode(block, _START) == 1,
        load=reg.LOAD.decode(block, _START),
        decivolts=reg.VOLTAGE.decode(block, _START),
        celsius=reg.TEMPERATURE.decode(block, _START),
        status=reg.STATUS.decode(block, _START),
        speed_cap=reg.GOAL_VELOCITY.decode(block, _START),
        rebooted=reg.ACCELERATION.decode(block, _START) == 0,
    )
