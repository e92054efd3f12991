"""One chain of servos on one port. The SDK builds the packets."""

import select
import time
from collections.abc import Mapping, Sequence
from typing import Any

from so101d.core.errors import Error
from so101d.servos import registers
from so101d.servos.exchange import Exchange, FailureCounts, transact
from so101d.servos.port import QUICK_SECONDS, Port
from so101d.servos.registers import Register

# For set-up, where no tick is waiting. Saving to EEPROM delays a servo's reply.
PATIENT_SECONDS = 0.05
WRITE_ATTEMPTS = 5
_RESET_TURNS = 0x0A


class Bus:
    """Every method raises `PortError` once the port has vanished."""

    def __init__(self, path: str, baud: int = registers.BAUD_RATES[0]) -> None:
        self._packets = _packet_handler()
        self.port = Port(path, baud)
        self._last_read: tuple[object, bytes] = (None, b"")
        self.tally = FailureCounts()

    def __enter__(self) -> "Bus":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.port.close()

    def read(self, servo: int, register: Register, budget: float = PATIENT_SECONDS) -> int | None:
        def send(_: list[int]) -> None:
            self._packets.readTx(self.port, servo, register.address, register.size)

        replies = _replies(Exchange(self.port, send, [servo], register.size, self.tally), budget)
        return register.decode(replies[servo], register.address) if replies else None

    def write(self, servo: int, register: Register, value: int) -> None:
        """Write, and prove it by reading back."""
        for _ in range(WRITE_ATTEMPTS):
            self.write_unverified(servo, register, value)
            if (found := self.read(servo, register)) == value:
                return
        outcome = "does not answer" if found is None else f"keeps {found}"
        raise Error(
            f"Servo {servo} on {self.port.path} {outcome} when {register.name} is set to {value}. "
            "Check its cable and the power supply, then run `so101d doctor`."
        )

    def write_unverified(self, servo: int, register: Register, value: int) -> None:
        self.send_write(servo, register, value)
        self.await_acknowledgement()

    def send_write(self, servo: int, register: Register, value: int) -> None:
        """Does not wait, so nothing else may be sent until the acknowledgement has passed."""
        data = register.encode(value)
        self._packets.writeTxOnly(self.port, servo, register.address, register.size, list(data))

    def send_turn_reset(self, servo: int) -> None:
        """Makes a servo forget the turns that it has counted. It also cuts its torque. Does not wait."""
        self._packets.txPacket(self.port, [0, 0, servo, 2, _RESET_TURNS, 0])

    def await_acknowledgement(self) -> None:
        """Lets it pass, if one comes. It proves nothing, and may carry a new ID."""
        heard = b""
        while len(heard.removeprefix(self.port.last_sent)) < 6:
            if not select.select([self.port], [], [], PATIENT_SECONDS)[0]:
                break
            heard += self.port.take()

    def sync_read(self, ids: Sequence[int], address: int, length: int) -> Exchange:
        """A read of one block from several servos, to hand to `transact`."""

        def send(asked: list[int]) -> None:
            # Each tick asks the same, and the SDK builds a packet slowly.
            if (question := (address, length, asked)) == self._last_read[0]:
                self.port.clearPort()
                self.port.writePort(self._last_read[1])
            else:
                self._packets.syncReadTx(self.port, address, length, asked, len(asked))
                self._last_read = question, self.port.last_sent

        return Exchange(self.port, send, ids, length, self.tally)

    def read_blocks(
        self, ids: Sequence[int], address: int, length: int, budget: float = PATIENT_SECONDS
    ) -> dict[int, bytes]:
        """The block of each servo that answers, by ID. A retry changes their order."""
        return _replies(self.sync_read(ids, address, length), budget)

    def sync_write(self, register: Register, values: Mapping[int, int]) -> None:
        """Never acknowledged."""
        if values:
            data: list[int] = []
            for servo, value in values.items():
                data += (servo, *register.encode(value))
            self._packets.syncWriteTxOnly(self.port, register.address, register.size, data, len(data))


def _replies(exchange: Exchange, budget: float) -> dict[int, bytes]:
    transact([exchange], budget)
    if exchange.failure:
        raise exchange.failure
    # A slow adapter still holds the replies to the retries, which would pass for the next read's.
    if exchange.attempts > 1 and exchange.delay and exchange.delay > 2 * QUICK_SECONDS:
        time.sleep(min(exchange.delay, PATIENT_SECONDS) + QUICK_SECONDS)
    return exchange.replies


def _packet_handler() -> Any:
    try:
        from scservo_sdk import PacketHandler

        # The byte order is global in the SDK, so words are encoded by `Register` and never by it.
        return PacketHandler(0)
    except (ImportError, TypeError):
        raise Error(
            "The module scservo_sdk is missing, or another package has overwritten it. Run `pip uninstall "
            "ftservo-python-sdk vassar-feetech-servo-sdk`, then `pip install --force-reinstall "
            "feetech-servo-sdk`."
        ) from None
