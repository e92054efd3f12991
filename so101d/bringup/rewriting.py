"""Changing several servos' EEPROM, all or not at all."""

from collections import defaultdict
from collections.abc import Mapping

from so101d.core.errors import Error
from so101d.servos import registers as reg
from so101d.servos.bus import Bus
from so101d.servos.registers import Register


class Rewrite:
    """Whatever ends its `with` block early puts back every register that was written."""

    def __init__(self, bus: Bus, memories: list[bytes]) -> None:
        self._bus = bus
        self._memories = {reg.ID.decode(memory): memory for memory in memories}
        self._originals: dict[int, dict[Register, int]] = defaultdict(dict)

    def __enter__(self) -> "Rewrite":
        return self

    def __exit__(self, _: object, cause: BaseException | None, __: object) -> None:
        if cause is None:
            return
        unknown = [str(servo) for servo in self._originals if not self._restored(servo)]
        if unknown:
            raise Error(
                f"{cause}\nID {', '.join(unknown)} could not be put back. Once the arm answers again, run "
                "this command again, or `so101d calibration apply` to return to the calibration file."
            ) from None
        if isinstance(cause, Error):
            raise type(cause)(f"{cause} The servos' calibration is as it was.") from None

    def save(self, servo: int, values: Mapping[Register, int]) -> None:
        """Also writes a value that reads right already: it may have been written locked, and never saved."""
        if values:
            self._originals[servo] |= {each: each.decode(self._memories[servo]) for each in values}
            self._write(servo, values)

    def _restored(self, servo: int) -> bool:
        try:
            self._write(servo, self._originals[servo])
        except Error:
            return False
        return True

    def _write(self, servo: int, values: Mapping[Register, int]) -> None:
        for register, value in {reg.LOCK: 0, **values}.items():
            self._bus.write(servo, register, value)
        self._bus.write(servo, reg.LOCK, 1)
