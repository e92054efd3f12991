"""One STS3215's firmware: its registers, position loop and self-protection.

Where sources disagree it behaves in the more dangerous way; docs/guides/emulator.md lists those choices.
"""

import math
from collections.abc import Mapping

from so101d.core.joints import TURN, clamp
from so101d.core.readings import Status
from so101d.servos import registers as reg
from so101d.servos.registers import Register
from so101d.sim.motor import DUTY_PER_COUNT, MAX_DUTY, TOP_SPEED, Motor

_MEMORY_BYTES = 87
_RECENTRE = 128
_AMPS_PER_COUNT = 0.0065
# The firmware adds this to any drive, and its overload timer sees the sum.
_STARTING_DUTY = 0.012
_OVERLOAD_TRAVEL = 50
_FACTORY = {
    reg.FIRMWARE_MAJOR: 3,
    reg.FIRMWARE_MINOR: 10,
    reg.MODEL: reg.MODEL_STS3215,
    reg.ID: 1,
    reg.RESPONSE_LEVEL: 1,
    reg.MAX_POSITION: 4095,
    reg.MAX_TEMPERATURE: 70,
    reg.MAX_VOLTAGE: 140,
    reg.MIN_VOLTAGE: 40,
    reg.MAX_TORQUE: 1000,
    reg.PHASE: 12,
    reg.UNLOADING: 44,
    reg.LED_ALARM: 47,
    reg.P_GAIN: 32,
    reg.D_GAIN: 32,
    reg.STARTUP_FORCE: 16,
    reg.CW_DEAD_ZONE: 1,
    reg.CCW_DEAD_ZONE: 1,
    reg.PROTECTION_CURRENT: 310,
    reg.ANGULAR_RESOLUTION: 1,
    reg.HOMING_OFFSET: 85,
    reg.PROTECTIVE_TORQUE: 20,
    reg.PROTECTION_TIME: 200,
    reg.OVERLOAD_TORQUE: 80,
    reg.SPEED_P_GAIN: 10,
    reg.OVERCURRENT_TIME: 200,
    reg.SPEED_I_GAIN: 200,
}


class Servo:
    """`servo[register]` reads; assigning to it changes memory and EEPROM behind the firmware's back."""

    def __init__(self, saved: Mapping[Register, int] = {}, motor: Motor | None = None) -> None:
        self.motor = motor or Motor()
        self.volts = 12.0
        # The volts that the supply loses under the whole arm's current.
        self.dip = 0.0
        self.powered = True
        self.forced_status = 0
        # Whether it obeys instruction 0x0A.
        self.resets_turns = True
        self.eeprom_writes = 0
        self._memory = bytearray(_MEMORY_BYTES)
        # Decoded registers, by address. Decoding at each use would make replies late on a slow host.
        self._values: dict[int, int] = {}
        self._eeprom = bytearray(reg.TORQUE_ENABLE.address)
        for register, value in (_FACTORY | dict(saved)).items():
            self[register] = value
        self.reboot()

    def __getitem__(self, register: Register) -> int:
        try:
            return self._values[register.address]
        except KeyError:
            return self._values.setdefault(register.address, register.decode(self._memory))

    def __setitem__(self, register: Register, value: int) -> None:
        if register.address >= len(self._eeprom) and self._values.get(register.address) == value:
            return
        self._memory[register.address : register.end] = register.encode(value)
        self._values[register.address] = int(value)
        if register.end <= len(self._eeprom):
            self._eeprom[register.address : register.end] = register.encode(value)

    @property
    def position(self) -> float:
        """In the scale of goals. It leaves 0..4095 when the shaft is turned across the seam."""
        return self.motor.shaft - self[reg.HOMING_OFFSET] - self._turns * TURN

    @property
    def _counted(self) -> float:
        """Where the position loop believes that it is."""
        return self.position + self.hidden_turns * TURN

    @property
    def _decivolts(self) -> float:
        return (self.volts - self.dip) * 10

    def shaft_at(self, position: float) -> float:
        return self.motor.shaft + position - self.position

    def place(self, position: float) -> None:
        """Move the shaft by hand."""
        self.motor.shaft = self.shaft_at(position)

    @property
    def status(self) -> int:
        in_range = self[reg.MIN_VOLTAGE] <= self._decivolts <= self[reg.MAX_VOLTAGE]
        return int(self._tripped | self.forced_status | (0 if in_range else Status.VOLTAGE))

    def reboot(self) -> None:
        """As after a power cut or a brown-out."""
        self._memory[:] = self._eeprom.ljust(_MEMORY_BYTES, b"\0")
        self._values.clear()
        self[reg.TORQUE_LIMIT], self[reg.LOCK] = self[reg.MAX_TORQUE], 1
        self._tripped = 0
        self._duty = self._overloaded_for = self._overcurrent_for = 0.0
        # The direction and the place in which the overload timer started, while it runs or has tripped.
        self._overload: tuple[float, float] | None = None
        self.forget_turns()
        self._aim = self._target = self.position

    def forget_turns(self) -> None:
        multi_turn = self[reg.PHASE] & reg.PHASE_MULTI_TURN
        self._turns = 0 if multi_turn else round(self.motor.shaft - self[reg.HOMING_OFFSET]) // TURN
        self.hidden_turns = 0

    def reset_state(self) -> None:
        """Instruction 0x0A."""
        if self.resets_turns:
            self[reg.TORQUE_ENABLE] = 0
            self.forget_turns()
            self._target = self.position

    def hide_turns(self, turns: int) -> None:
        """A servo that is holding stays where it is until its next goal."""
        shift = (turns - self.hidden_turns) * TURN
        self.hidden_turns, self._aim, self._target = turns, self._aim + shift, self._target + shift

    def restore_factory(self) -> None:
        self._eeprom[reg.ID.address :] = Servo()._eeprom[reg.ID.address :]
        self.reboot()

    def trip_overcurrent(self) -> None:
        self._tripped |= Status.OVERCURRENT
        self[reg.TORQUE_ENABLE] = 0

    def read(self, address: int, count: int) -> bytes:
        position = round(self._counted)
        multi_turn = self[reg.PHASE] & reg.PHASE_MULTI_TURN
        self[reg.POSITION] = clamp(position, -32767, 32767) if multi_turn else position % TURN
        self[reg.VELOCITY] = round(self.motor.speed)
        self[reg.LOAD] = round(self._duty * 1000)
        self[reg.VOLTAGE] = clamp(round(self._decivolts), 0, 255)
        self[reg.TEMPERATURE] = clamp(round(self.motor.celsius), 0, 255)
        self[reg.STATUS] = self.status
        self[reg.MOVING] = abs(self.motor.speed) > 20
        self[reg.TARGET] = round(self._target) % TURN
        self[reg.CURRENT] = round(self.motor.amps / _AMPS_PER_COUNT)
        return bytes(self._memory[address : address + count])

    def write(self, address: int, data: bytes) -> None:
        written = range(max(address, reg.ID.address), min(address + len(data), reg.POSITION.address))
        saving = not self[reg.LOCK] and written.start < len(self._eeprom)
        self.eeprom_writes += saving
        turns = round(self._counted) // TURN
        for at in written:
            self._memory[at] = data[at - address]
            self._values.pop(at, None)
            self._values.pop(at - 1, None)
            if saving and at < len(self._eeprom):
                self._eeprom[at] = data[at - address]
        if self[reg.TORQUE_ENABLE] == _RECENTRE:
            self[reg.HOMING_OFFSET] = max(round(self.motor.shaft) % TURN - TURN // 2, -2047)
            self[reg.TORQUE_ENABLE] = 0
            self.forget_turns()
        if reg.HOMING_OFFSET.address in written or reg.PHASE.address in written:
            self.forget_turns()
            self.hidden_turns = turns - round(self.position) // TURN
            if not self[reg.TORQUE_ENABLE]:
                self._target = self._counted
        if reg.GOAL_POSITION.address in written:
            self[reg.TORQUE_ENABLE] = 1
        if reg.GOAL_POSITION.address in written or reg.TORQUE_ENABLE.address in written:
            self._take_goal()

    def advance(self, seconds: float) -> None:
        # Nearly always 0, and then no flag is tested: that would take a fifth of the emulator's time.
        unloaded = self._tripped and self._tripped & self[reg.UNLOADING]
        if self.powered and self[reg.TORQUE_ENABLE] == 1 and not (unloaded and unloaded & Status.OVERHEAT):
            limit = min(self[reg.TORQUE_LIMIT] / 1000, MAX_DUTY)
            if unloaded and unloaded & Status.OVERLOAD:
                limit = min(limit, self[reg.PROTECTIVE_TORQUE] / 100)
            self._duty = min(max(self._wanted_duty(seconds), -limit), limit)
            self.motor.advance(seconds, self._duty)
        else:
            self.motor.advance(seconds, None)
            self._duty, self._target = 0.0, self._counted
        self._protect(seconds)

    def _take_goal(self) -> None:
        goal, low, high = self[reg.GOAL_POSITION], self[reg.MIN_POSITION], self[reg.MAX_POSITION]
        # The limits pull in a joint that is outside them, and do not stop one from leaving.
        if low < high and not low <= self._counted <= high:
            goal = clamp(goal, low, high)
        if self[reg.TORQUE_ENABLE]:
            self._tripped &= ~int(Status.OVERCURRENT)
        self._aim = goal

    def _wanted_duty(self, seconds: float) -> float:
        if self[reg.OPERATING_MODE]:
            return self[reg.GOAL_VELOCITY] / TOP_SPEED
        reach = min(abs(self[reg.GOAL_VELOCITY]) or math.inf, TOP_SPEED) * seconds
        self._target += min(max(self._aim - self._target, -reach), reach)
        return (self._target - self._counted) * self[reg.P_GAIN] * DUTY_PER_COUNT

    def _protect(self, seconds: float) -> None:
        percent, shaft = (abs(self._duty) + _STARTING_DUTY) * 100, self.motor.shaft
        if self._overload:
            duty, start = self._overload
            eased = percent < self[reg.PROTECTIVE_TORQUE] or duty * self._duty <= 0
            if eased or (abs(shaft - start) > _OVERLOAD_TRAVEL and not self._tripped & Status.OVERLOAD):
                self._overload = None
                self._tripped &= ~int(Status.OVERLOAD)
        elif percent > self[reg.OVERLOAD_TORQUE]:
            self._overload = self._duty, shaft
        self._overloaded_for = self._overloaded_for + seconds if self._overload else 0.0
        if self._overloaded_for * 100 > self[reg.PROTECTION_TIME]:
            self._tripped |= int(Status.OVERLOAD)
        straining = self.motor.amps >= self[reg.PROTECTION_CURRENT] * _AMPS_PER_COUNT
        self._overcurrent_for = self._overcurrent_for + seconds if straining else 0.0
        if self._overcurrent_for * 100 > self[reg.OVERCURRENT_TIME]:
            self.trip_overcurrent()
        if self.motor.celsius > self[reg.MAX_TEMPERATURE]:
            self._tripped |= int(Status.OVERHEAT)
        elif self._tripped and self.motor.celsius < self[reg.MAX_TEMPERATURE] - 5:
            self._tripped &= ~int(Status.OVERHEAT)
