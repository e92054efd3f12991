"""One arm's connection: identified before any write, and sought again whenever it is lost."""

import time
from collections.abc import Callable, Generator, Iterator

from msgspec.structs import replace

from so101d.core.conditions import Condition, Finding, describe_silence
from so101d.core.errors import Error
from so101d.core.joints import JOINTS, Role
from so101d.core.launch import Config
from so101d.core.readings import Reading, Readings
from so101d.core.rig import qualified
from so101d.core.schedule import Grid
from so101d.core.state import NO_READINGS, Inputs, Output
from so101d.servos import registers as reg
from so101d.servos.bus import PATIENT_SECONDS, WRITE_ATTEMPTS, Bus
from so101d.servos.exchange import Exchange
from so101d.servos.identity import (
    MEMORY_BYTES,
    SilenceError,
    WrongArmError,
    check_identity,
    in_order,
    read_memories,
)
from so101d.servos.poller import FOLLOWER_BLOCK, LEADER_BLOCK, Poller, writes_of
from so101d.servos.port import Latency, PortError
from so101d.servos.servo_setup import configure_follower, leader_fixes

_RETRY_SECONDS = 0.25
_SILENCE_SECONDS = 0.5
IDENTIFY_SECONDS = 0.015
# The follower's block is this long on the wire.
_READ_SECONDS = 0.003
# The arm is at a standstill then, and a miss would lose the command that asked for it.
_RECONNECT_SECONDS = 0.2


class Arm:
    """Nothing here raises: `trouble` says why the arm is not connected."""

    def __init__(self, role: Role, config: Config, name: str = "") -> None:
        station = config.settings.stations[name]
        settings = station.follower if role == "follower" else station.leader
        assert settings
        self.role, self.name, self._path, self._title = role, name, settings.port, qualified(name, role)
        self._others = config.calibrations
        self.calibration = self._others.pop(self._title)
        self._ids = self.calibration.ids
        self.trouble = "It has not answered yet."
        self.is_wrong_arm = False
        self.volt_limits = Inputs().volt_limits
        self._bus: Bus | None = None
        self._poller: Poller | None = None
        self._memories: list[bytes] = []
        self._retry_at = 0.0
        # In ticks, since a stall of the host is no silence of the arm.
        self._silent_for, self._patience = 0, _SILENCE_SECONDS * config.settings.rate_hz
        self._rate_hz = config.settings.rate_hz
        self._seeking: Iterator[None] | None = None
        self._absent: tuple[int, ...] = ()
        self._missed_before: tuple[int, ...] = ()

    @property
    def connected(self) -> bool:
        return self._poller is not None

    @property
    def delay(self) -> float:
        """What its adapter usually adds to a read."""
        return self._bus.port.latency.typical if self._bus else 0.0

    def findings(self) -> tuple[Finding, ...]:
        if not self.connected:
            return (Finding(Condition.FOLLOWER_LOST, (), self.trouble, self.name),)
        if self._absent:
            return (
                Finding(Condition.SILENT, self._absent, describe_silence(self._absent, self._ids), self.name),
            )
        return ()

    def identify(self, budget: float) -> bool:
        """Reads only. True if the right arm has just answered, and awaits `configure`."""
        if (self.connected and not self._absent) or time.monotonic() < self._retry_at:
            return False
        self._retry_at, self._seeking = time.monotonic() + _RETRY_SECONDS, None
        try:
            self._bus = self._bus or Bus(self._path)
            self._memories = self._read_memories(self._bus, budget)
            check_identity(self._path, self._title, self._memories, self.calibration, self._others)
        except Error as error:
            # The servos that were identified stay in hand, whatever is wrong with one that comes back.
            if isinstance(error, PortError) or not self.connected:
                self._lose(error)
            return False
        self.is_wrong_arm = False
        return True

    def configure(self) -> None:
        assert self._bus
        try:
            self._set_registers(self._bus)
        except Error as error:
            self._lose(error)
        else:
            self._start_polling(self._bus)

    def seek(self) -> None:
        """For the leader: one step of `identify` and `configure` that never waits, so no tick is lost."""
        if self.connected or (self._seeking is None and time.monotonic() < self._retry_at):
            return
        self._seeking = self._seeking or self._seek()
        try:
            next(self._seeking, None)
        except Error as error:
            self._lose(error)
            self._retry_at = time.monotonic() + _RETRY_SECONDS

    def _seek(self) -> Iterator[None]:
        bus = self._bus = self._bus or Bus(self._path)
        for _ in range(WRITE_ATTEMPTS):
            self._memories = yield from self._await_memories(bus)
            check_identity(self._path, self._title, self._memories, self.calibration, self._others)
            self.is_wrong_arm = False
            if not (fixes := self._fixes(bus)):
                self._start_polling(bus)
                return
            for fix in fixes:
                fix()
                yield from _pause(PATIENT_SECONDS)
        raise self._unconfigurable()

    def _await_memories(self, bus: Bus) -> Generator[None, None, list[bytes]]:
        exchange, corrupt_before = bus.sync_read(self._ids, 0, MEMORY_BYTES), bus.tally.corrupt.copy()
        while exchange.pending and exchange.attempts < WRITE_ATTEMPTS:
            exchange.ask()
            yield from _pause(PATIENT_SECONDS)
            exchange.listen()
            exchange.count_failures()
        return in_order(bus, self._ids, exchange.replies, corrupt_before)

    def _start_polling(self, bus: Bus) -> None:
        self.volt_limits = tuple(
            (reg.MIN_VOLTAGE.decode(m), reg.MAX_VOLTAGE.decode(m)) for m in self._memories
        )
        self._absent = _silent(self._memories)
        block = FOLLOWER_BLOCK if self.role == "follower" else LEADER_BLOCK
        self._poller = Poller(bus, self._ids, [self._ids[joint] for joint in self._absent], block)
        self._silent_for, self._seeking = 0, None

    def reconnect(self) -> None:
        """A servo that has restarted may have lost registers, its homing offset among them."""
        self._poller, self._retry_at = None, 0.0
        if self.identify(_RECONNECT_SECONDS):
            self.configure()

    def request(self) -> Exchange | None:
        return self._poller.request() if self._poller else None

    def readings(self, exchange: Exchange | None) -> Readings:
        if exchange is None or self._poller is None:
            return NO_READINGS
        readings = self._poller.readings(exchange)
        self._silent_for = 0 if any(readings) else self._silent_for + 1
        if exchange.failure:
            self._lose(exchange.failure)
        elif self._silent_for > self._patience:
            self._lose(Error(f"{self._path}: {self._why_silent(exchange.port.latency)}."))
        return readings

    def write(self, output: Output) -> None:
        try:
            for register, values in writes_of(output):
                if values and self._bus:
                    self._bus.sync_write(
                        register, {self._ids[joint]: value for joint, value in values.items()}
                    )
        except PortError as error:
            self._lose(error)

    def take_failures(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Each joint's lost and corrupt replies since the last call, or nothing if there were none."""
        if not self._bus or not (self._bus.tally.lost or self._bus.tally.corrupt):
            return (), ()
        ids, tally = self._ids, self._bus.tally
        return tuple(tally.lost.pop(servo, 0) for servo in ids), tuple(
            tally.corrupt.pop(servo, 0) for servo in ids
        )

    def close(self) -> None:
        if self._bus:
            self._bus.close()
        self._bus = self._poller = None

    def _read_memories(self, bus: Bus, budget: float) -> list[bytes]:
        """Makes do with some servos if they are under torque, for they must be held, parked or released."""
        missed_before, self._missed_before = self._missed_before, ()
        try:
            return read_memories(bus, self._ids, budget)
        except SilenceError as error:
            self._missed_before = _silent(error.memories)
            live = self.role == "follower" and any(map(reg.TORQUE_ENABLE.decode, error.memories))
            if self.connected or not live or self._missed_before != missed_before:
                raise
            return error.memories

    def _set_registers(self, bus: Bus) -> None:
        if self.role == "follower":
            configure_follower(bus, self.calibration, self._memories)
            return
        for _ in range(WRITE_ATTEMPTS):
            if not (fixes := self._fixes(bus)):
                return
            for fix in fixes:
                fix()
                bus.await_acknowledgement()
            self._memories = read_memories(bus, self._ids, _RECONNECT_SECONDS)
        raise self._unconfigurable()

    def _fixes(self, bus: Bus) -> list[Callable[[], None]]:
        return leader_fixes(bus, self._memories)

    def _unconfigurable(self) -> Error:
        return Error(f"{self._path}: the servos do not keep their settings. Run `so101d doctor`.")

    def _why_silent(self, latency: Latency) -> str:
        if latency.was_overdue or latency.typical + _READ_SECONDS > Grid(0, 1 / self._rate_hz).read_limit:
            return (
                f"The servos answer, but the USB adapter is too slow for {self._rate_hz:g} Hz. Lower "
                "`rate_hz`, or use another adapter"
            )
        return describe_silence(range(len(JOINTS)), self._ids)

    def _lose(self, error: Error) -> None:
        self.trouble, self.is_wrong_arm, self._poller = str(error), isinstance(error, WrongArmError), None
        self._seeking = None
        if isinstance(error, PortError):
            self.close()


def _pause(seconds: float) -> Iterator[None]:
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        yield


def _silent(memories: list[bytes]) -> tuple[int, ...]:
    return tuple(joint for joint, memory in enumerate(memories) if not memory)


class DryArm(Arm):
    """Reads the real arm and writes nothing. It reports the pose that its goals would have led to."""

    def __init__(self, role: Role, config: Config, name: str = "") -> None:
        super().__init__(role, config, name)
        self._goals: dict[int, int] = {}
        self._holding = False

    def findings(self) -> tuple[Finding, ...]:
        return super().findings() + (Finding(Condition.TORQUE_IN_DRY_RUN),) * self._holding

    def readings(self, exchange: Exchange | None) -> Readings:
        real = super().readings(exchange)
        self._holding |= any(reading and reading.torque for reading in real)
        return tuple(reading and self._pretend(joint, reading) for joint, reading in enumerate(real))

    def write(self, output: Output) -> None:
        self._goals = {
            at: goal for at, goal in (self._goals | output.goals).items() if output.torque.get(at, 1)
        }

    def _set_registers(self, bus: Bus) -> None:
        pass

    def _fixes(self, bus: Bus) -> list[Callable[[], None]]:
        return []

    def _pretend(self, joint: int, reading: Reading) -> Reading:
        position = self._goals.get(joint, reading.position)
        return replace(
            reading, position=position, goal=position, torque=joint in self._goals, load=0, rebooted=False
        )
