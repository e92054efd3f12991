"""Two ways to reach an emulated chain: a pseudo-terminal, as a USB adapter presents it, and directly."""

import fcntl
import heapq
import os
import select
import struct
import sys
import termios
import threading
import time
import tty
from collections import deque
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from so101d.core.readings import Readings
from so101d.core.state import Output
from so101d.ipc.realtime import take_priority
from so101d.servos.poller import read_block, writes_of
from so101d.servos.registers import BAUD_RATES
from so101d.servos.servo_setup import driving_values
from so101d.sim.chain import Chain

# Above the control process: real servos do not wait for the host's scheduler.
PRIORITY = 60
_IDLE_SECONDS = 0.01
# Real buses work at the same time, and these share one interpreter. So a request is timed when it comes, and
# worked on only once the other buses have had time to take theirs. Its replies are timed from its arrival.
_GRACE_SECONDS = 0.0003
_ABANDONED_SECONDS = 0.2
_TCGETS2 = 0x802C542A


class Wire:
    """`port` is a link to the terminal. Hold `lock` to change several things in the chain at once."""

    def __init__(self, chain: Chain, port: Path) -> None:
        self.chain, self.port = chain, port
        self.lock = threading.RLock()
        self._terminal: tuple[int, int] | None = None
        self._incoming: deque[tuple[float, bytes, int]] = deque()
        self._outgoing: list[tuple[float, bytes]] = []
        self._heard_at = 0.0
        self._closed = False
        self.plug()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def plug(self) -> None:
        with self.lock:
            if self._terminal is None:
                self._terminal = ours, theirs = os.openpty()
                tty.setraw(theirs)
                os.set_blocking(ours, False)
                self.port.unlink(missing_ok=True)
                self.port.symlink_to(os.ttyname(theirs))

    def unplug(self) -> None:
        """The port vanishes. The servos have their own supply, and keep their goals."""
        with self.lock:
            if self._terminal:
                self.port.unlink(missing_ok=True)
                for descriptor in self._terminal:
                    os.close(descriptor)
            self._terminal = None
            self._outgoing.clear()

    def close(self) -> None:
        self._closed = True
        self._thread.join()
        self.unplug()

    def _serve(self) -> None:
        take_priority(PRIORITY)
        while not self._closed:
            with self.lock:
                wake_at = self._pump()
                watched = self._terminal[:1] if self._terminal else ()
            # It may be unplugged meanwhile.
            with suppress(OSError):
                if select.select(watched, [], [], max(wake_at - time.monotonic(), 0))[0]:
                    self._hear()

    def _hear(self) -> None:
        with self.lock:
            if self._terminal:
                self._heard_at = time.monotonic()
                self._incoming.append(
                    (self._heard_at, os.read(self._terminal[0], 4096), _baud_rate(self._terminal[1]))
                )

    def _pump(self) -> float:
        now = time.monotonic()
        while self._incoming and self._incoming[0][0] + _GRACE_SECONDS <= now:
            heard_at, data, baud = self._incoming.popleft()
            for reply in self.chain.receive(data, heard_at, baud):
                heapq.heappush(self._outgoing, reply)
        while self._outgoing and self._outgoing[0][0] <= time.monotonic():
            _, packet = heapq.heappop(self._outgoing)
            with suppress(BlockingIOError):
                if self._terminal:
                    os.write(self._terminal[0], packet)
        due = [at for at, _ in self._outgoing[:1]]
        if self._incoming:
            due.append(self._incoming[0][0] + _GRACE_SECONDS)
        if due:
            return min(due)
        # A real port forgets the exclusive claim of a killed program. A pseudo-terminal does not.
        if self._terminal and now - self._heard_at > _ABANDONED_SECONDS:
            fcntl.ioctl(self._terminal[1], termios.TIOCNXCL)
        # Straight after a request there is little to do, and the other buses may still be answering.
        if self.chain.is_behind(now):
            self.chain.advance(now)
        return now + _IDLE_SECONDS


def _baud_rate(terminal: int) -> int:
    if sys.platform != "linux":
        return BAUD_RATES[0]
    return int(struct.unpack_from("I", fcntl.ioctl(terminal, _TCGETS2, bytes(44)), 40)[0]) or BAUD_RATES[0]


class DirectArm:
    """A follower on a virtual clock, without a port. The joints in `silent` neither answer nor hear."""

    def __init__(self, chain: Chain) -> None:
        self.chain, self.servos, self.now = chain, chain.servos, 0.0
        self.silent: Container[int] = set()
        self.configure()

    def configure(self) -> None:
        for joint, servo in enumerate(self.servos):
            for register, value in driving_values(joint).items():
                servo[register] = value

    def wait(self, seconds: float) -> None:
        self.now += seconds
        self.chain.advance(self.now)

    def read(self) -> Readings:
        return tuple(
            None if at in self.silent else read_block(each.read) for at, each in enumerate(self.servos)
        )

    def write(self, output: Output) -> None:
        for register, values in writes_of(output):
            for joint, value in values.items():
                if joint not in self.silent:
                    self.servos[joint].write(register.address, register.encode(value))
