"""The serial port under the SDK's packet handler.

It stands in for the SDK's `PortHandler`, which waits 34 ms on the wall clock for a reply, spins
meanwhile, keeps stale input, blocks on writes, shares the port, and stays busy after an exception.
"""

import errno
import fcntl
import os
import re
import termios
from collections import deque
from contextlib import suppress

import serial

from so101d.core.errors import Error

# termios.error is neither of the other two.
_FAILURES = (OSError, serial.SerialException, termios.error)
_CLOSED = 2**31 - 1
_BUSY = "another program has it. Stop that program first."
_REMEDIES = {
    errno.ENOENT: "there is no such port. Check the USB cable and the port's name (`so101d doctor`).",
    errno.EACCES: "permission denied. Run `sudo usermod -aG dialout $USER`, then log in again.",
    errno.EBUSY: _BUSY,
    errno.EAGAIN: _BUSY,
}
# Added by USB on top of the wire time. Most adapters take 0.4 to 1.1 ms, and FTDI's can take 16.
QUICK_SECONDS = 0.002
_SLOWEST_SECONDS = 0.04
_SAMPLES = 9
# An adapter that echoes returns our own requests, which in a tick are all broadcasts.
_REPLY = re.compile(rb"\xff\xff[^\xfe\xff]")


class Latency:
    """How long a USB adapter holds a reply back, learned from the replies themselves.

    `allowed` is how long to wait, beyond the wire time, before a reply counts as lost.
    """

    def __init__(self) -> None:
        self.typical, self.allowed = 0.0, QUICK_SECONDS
        # The last question got no answer in time, and then one came after all.
        self.unanswered = self.overdue = self.was_overdue = False
        self._samples: deque[float] = deque(maxlen=_SAMPLES)

    def answered(self, seconds: float) -> None:
        if self.overdue:
            self._samples.clear()
        self.unanswered = self.overdue = self.was_overdue = False
        self._samples.append(seconds)
        # One more quick reply changes nothing for a quick adapter.
        if seconds > QUICK_SECONDS or self.allowed > QUICK_SECONDS:
            self._estimate()

    def timed_out(self) -> None:
        self.unanswered, self.was_overdue, self.overdue = True, self.overdue, False
        self._estimate()

    def discarded(self, data: bytes) -> None:
        """What arrived between an unanswered question and the next."""
        if _REPLY.search(data):
            self.overdue, self.allowed = True, _SLOWEST_SECONDS

    def _estimate(self) -> None:
        """By rank, so that a stall of the host or a lost reply does not make a quick adapter look slow."""
        ranked = sorted(self._samples) or [0.0]
        self.typical = ranked[(len(ranked) - 1) // 2]
        nearly_worst = ranked[-2:][0] if self.typical > QUICK_SECONDS else 0.0
        self.allowed = min(nearly_worst + QUICK_SECONDS, _SLOWEST_SECONDS)


class PortError(Error):
    """The port cannot be opened, or has vanished."""


class _Serial(serial.Serial):
    def _set_special_baudrate(self, baudrate: int) -> None:
        try:
            super()._set_special_baudrate(baudrate)  # type: ignore[misc]
        except OSError as error:
            # macOS cannot set such a speed on a pseudo-terminal, which needs none.
            if error.errno != errno.ENOTTY:
                raise


class Port:
    def __init__(self, path: str, baud: int) -> None:
        self.path = path
        self.byte_seconds = 10 / baud
        self.last_sent = b""
        self.latency = Latency()
        try:
            # With an inter-byte timeout, reading nothing is an error, and only a lost port reads as empty.
            self._serial = _Serial(path, baud, inter_byte_timeout=0, exclusive=True)
        except (*_FAILURES, ValueError) as error:
            other = f"{error}. Check that it is a servo adapter's port, and that it can do {baud} baud."
            remedy = _REMEDIES.get(getattr(error, "errno", None) or 0, other)
            raise PortError(f"Cannot open {path}: {remedy}") from None
        # Reads and writes go straight to it, since pyserial's own would take much of a tick's CPU time.
        self._descriptor = self._serial.fileno()
        try:
            # pyserial's lock only keeps out programs that ask for it too.
            fcntl.ioctl(self._descriptor, termios.TIOCEXCL)
        except _FAILURES:
            raise self._lost() from None
        # FTDI adapters otherwise hold a reply for 16 ms. Others have no such setting.
        with suppress(ValueError, NotImplementedError):
            self._serial.set_low_latency_mode(True)

    def fileno(self) -> int:
        return self._descriptor

    def take(self) -> bytes:
        """What has arrived, without waiting."""
        try:
            data = os.read(self._descriptor, 4096)
        except BlockingIOError:
            return b""
        except _FAILURES:
            raise self._lost() from None
        if not data:
            raise self._lost()
        return data

    def close(self) -> None:
        with suppress(*_FAILURES):
            fcntl.ioctl(self._serial.fileno(), termios.TIOCNXCL)
        # Its number may soon be another file's.
        self._descriptor = _CLOSED
        with suppress(*_FAILURES):
            self._serial.close()

    def _lost(self) -> PortError:
        # Closing would wait for output that can no longer leave.
        with suppress(*_FAILURES):
            self._serial.reset_output_buffer()
        return PortError(f"{self.path} has disappeared or stopped responding. Check its USB cable.")

    # The rest is what the SDK calls.

    @property
    def is_using(self) -> bool:
        return False

    @is_using.setter
    def is_using(self, _: bool) -> None:
        """One thread owns the port, so the flag could only ever get stuck."""

    def clearPort(self) -> None:  # noqa: N802
        if self.latency.unanswered:
            self.latency.discarded(self.take())
        try:
            termios.tcflush(self._descriptor, termios.TCIFLUSH)
        except _FAILURES:
            raise self._lost() from None

    def writePort(self, packet: list[int] | bytes) -> int:  # noqa: N802
        self.last_sent = bytes(packet)
        try:
            written = os.write(self._descriptor, self.last_sent)
        except _FAILURES:
            written = 0
        if written != len(packet):
            raise self._lost()
        return written

    def setPacketTimeout(self, _: int) -> None:  # noqa: N802
        """Deadlines belong to `exchange`, which reads the replies."""
