"""Setting the registers that we rely on, whatever another program left in them."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial

from so101d.core.calibration import Calibration, JointCalibration
from so101d.core.effort import HOLDING_ERROR
from so101d.core.errors import Error
from so101d.core.joints import GRIPPER, MAX_COUNT, clamp, short_way
from so101d.core.readings import Status
from so101d.servos import registers as reg
from so101d.servos.bus import Bus
from so101d.servos.registers import Register

# LeRobot's values, so that its policies meet the dynamics that they were trained on.
_GAINS = {reg.P_GAIN: 16, reg.I_GAIN: 0, reg.D_GAIN: 32}
_GRIPPER_LIMITS = {reg.MAX_TORQUE: 500, reg.PROTECTION_CURRENT: 250, reg.OVERLOAD_TORQUE: 25}
# The factory's values. A servo that was once a gripper would trip under the arm's own weight.
_TRIPS = {
    reg.OVERLOAD_TORQUE: 80,
    reg.PROTECTIVE_TORQUE: 20,
    reg.PROTECTION_TIME: 200,
    reg.OVERCURRENT_TIME: 200,
}
# Sources give the factory's value as 310, 500 or 511.
_PROTECTION_CURRENTS = (310, 511)
_ACCELERATION = 254
_SELF_PROTECTION = Status.OVERHEAT | Status.OVERCURRENT | Status.OVERLOAD
_MAX_CELSIUS = 70
CYCLE_THE_POWER = (
    "Now switch the arm's power off and on. Until then a servo may remember a turn from its old calibration."
)
# In counts/s. A cap of 0 would mean none.
_CRAWL, _TOP_SPEED, _MOVING = 1, 3400, 100


def driving_values(joint: int) -> dict[Register, int]:
    """The registers that decide how a follower's joint moves, as `configure_follower` leaves them."""
    values = _GAINS | {reg.MAX_TORQUE: 1000} | (_GRIPPER_LIMITS if joint == GRIPPER else {})
    return values | {reg.TORQUE_LIMIT: values[reg.MAX_TORQUE], reg.ACCELERATION: _ACCELERATION}


def leader_fixes(bus: Bus, memories: list[bytes]) -> list[Callable[[], None]]:
    """The packets that the leader needs, none of which waits. Its memories, read again, are the proof."""
    fixes: list[Callable[[], None]] = []
    for memory in memories:
        servo, wanted = reg.ID.decode(memory), position_mode(memory)
        limp = [(reg.TORQUE_ENABLE, 0)] if reg.TORQUE_ENABLE.decode(memory) else []
        fixes += [partial(bus.send_write, servo, *write) for write in limp + _to_store(memory, wanted)]
        if wanted[reg.PHASE] != reg.PHASE.decode(memory):
            fixes.append(partial(bus.send_turn_reset, servo))
    return fixes


def configure_follower(bus: Bus, calibration: Calibration, memories: list[bytes]) -> None:
    """A servo that is holding a pose goes on holding it. One with an empty memory is left alone."""
    for joint, (entry, memory) in enumerate(zip(calibration.joints, memories, strict=True)):
        if not memory:
            continue
        _make_calm(bus, entry.id, memory)
        wanted = _follower_eeprom(entry, memory) | (_GRIPPER_LIMITS if joint == GRIPPER else {})
        for register, value in _to_store(memory, wanted):
            bus.write(entry.id, register, value)
        if wanted[reg.PHASE] != reg.PHASE.decode(memory):
            _forget_turns(bus, entry.id)
        # Max_Torque_Limit only comes into force at the next power-up.
        if reg.TORQUE_LIMIT.decode(memory) != wanted[reg.MAX_TORQUE]:
            bus.write(entry.id, reg.TORQUE_LIMIT, wanted[reg.MAX_TORQUE])
        if reg.ACCELERATION.decode(memory) != _ACCELERATION:
            # Some firmware may refuse the first and cap the second, which only makes the servo gentler.
            if bus.read(entry.id, reg.MAX_ACCELERATION) != _ACCELERATION:
                bus.write_unverified(entry.id, reg.MAX_ACCELERATION, _ACCELERATION)
            bus.write_unverified(entry.id, reg.ACCELERATION, _ACCELERATION)
            if not bus.read(entry.id, reg.ACCELERATION):
                bus.write(entry.id, reg.ACCELERATION, _ACCELERATION)


@contextmanager
def turns_forgotten(bus: Bus, servos: Iterable[int]) -> Iterator[None]:
    """Around writes of an offset or of Phase, which leave a servo's hidden turn count as it was."""
    try:
        yield
    finally:
        with suppress(Error):
            for servo in servos:
                _forget_turns(bus, servo)


def _forget_turns(bus: Bus, servo: int) -> None:
    if bus.read(servo, reg.TORQUE_ENABLE) == 0:
        bus.send_turn_reset(servo)
        bus.await_acknowledgement()


def _to_store(memory: bytes, wanted: Mapping[Register, int]) -> list[tuple[Register, int]]:
    """Saves to EEPROM, which wears, only the values that differ from `memory`. Leaves it locked."""
    changes = [(register, value) for register, value in wanted.items() if register.decode(memory) != value]
    if changes:
        return [(reg.LOCK, 0), *changes, (reg.LOCK, 1)]
    return [] if reg.LOCK.decode(memory) else [(reg.LOCK, 1)]


def position_mode(memory: bytes) -> dict[Register, int]:
    """What makes a servo answer promptly, with a position in 0..4095."""
    return {
        reg.RESPONSE_LEVEL: 1,
        reg.RETURN_DELAY: 0,
        reg.PHASE: reg.PHASE.decode(memory) & ~reg.PHASE_MULTI_TURN,
        reg.ANGULAR_RESOLUTION: 1,
        reg.OPERATING_MODE: 0,
    }


def _follower_eeprom(entry: JointCalibration, memory: bytes) -> dict[Register, int]:
    return {
        **position_mode(memory),
        **_GAINS,
        **_TRIPS,
        reg.PROTECTION_CURRENT: clamp(reg.PROTECTION_CURRENT.decode(memory), *_PROTECTION_CURRENTS),
        reg.MIN_POSITION: entry.range_min,
        reg.MAX_POSITION: entry.range_max,
        reg.MAX_TORQUE: 1000,
        reg.UNLOADING: reg.UNLOADING.decode(memory) | int(_SELF_PROTECTION),
        reg.MAX_TEMPERATURE: min(reg.MAX_TEMPERATURE.decode(memory), _MAX_CELSIUS),
    }


def _make_calm(bus: Bus, servo: int, memory: bytes) -> None:
    """New gains, limits or modes must not send a live servo after an old goal."""
    if not reg.TORQUE_ENABLE.decode(memory):
        return
    position = reg.POSITION.decode(memory)
    holds_a_pose = reg.TORQUE_ENABLE.decode(memory) == 1 and reg.OPERATING_MODE.decode(memory) == 0
    if not holds_a_pose or not 0 <= position <= MAX_COUNT:
        bus.write(servo, reg.TORQUE_ENABLE, 0)
    elif abs(reg.GOAL_POSITION.decode(memory) - position) > HOLDING_ERROR:
        _stop_at(bus, servo, position)


def _stop_at(bus: Bus, servo: int, position: int) -> None:
    """A goal sets off a servo with a hidden turn, so it is left at a crawl until the loop can watch it."""
    aim, speed = bus.read(servo, reg.TARGET), bus.read(servo, reg.VELOCITY)
    if aim is None or speed is None:
        raise Error(f"Servo {servo} on {bus.port.path} does not answer. Check its cable.")
    # One that is stalled already must first draw back its own aim, which the cap would prevent.
    if abs(short_way(aim - position)) > HOLDING_ERROR and abs(speed) < _MOVING:
        bus.write(servo, reg.GOAL_VELOCITY, 0)
        bus.write(servo, reg.GOAL_POSITION, position)
        time.sleep(1.5 * abs(aim - position) / _TOP_SPEED)
    bus.write(servo, reg.GOAL_VELOCITY, _CRAWL)
    bus.write(servo, reg.GOAL_POSITION, position)
