"""Requests and their replies, on any number of ports at once, within one deadline.

Replies are parsed here, because the SDK drops the good ones that follow a bad one, and their status.
"""

import math
import select
import time
from collections import Counter
from collections.abc import Callable, Sequence

from so101d.servos.port import QUICK_SECONDS, Port, PortError

_HEADER = b"\xff\xff"
_FRAMING_BYTES = 6
_GAP_BYTES = 3
# The least that we wait for a reply, beyond its wire time.
_ADAPTER_SECONDS = QUICK_SECONDS


def checksum(body: bytes | bytearray) -> int:
    return ~sum(body) & 0xFF


def find_replies(received: bytes, length: int) -> dict[int, bytes]:
    """The data of each whole, valid reply of `length` data bytes, by ID. All else is skipped."""
    return _parse(received, length)[0]


def _parse(received: bytes, length: int) -> tuple[dict[int, bytes], bytes]:
    """The replies, and what follows the last of them."""
    replies, size, end = {}, length + _FRAMING_BYTES, 0
    at, last = received.find(_HEADER), len(received) - size
    while 0 <= at <= last:
        body = received[at + 2 : at + size]
        # With its checksum, a body adds up to all ones.
        if body[1] == length + 2 and sum(body) & 0xFF == 0xFF:
            replies[body[0]], end = body[3:-1], at + size
            at = received.find(_HEADER, end)
        else:
            at = received.find(_HEADER, at + 1)
    return replies, received[end:]


class FailureCounts:
    """Failed attempts, by servo ID."""

    def __init__(self) -> None:
        self.lost: Counter[int] = Counter()
        self.corrupt: Counter[int] = Counter()


class Exchange:
    """One question to some servos, asked again of those that have not answered."""

    def __init__(
        self,
        port: Port,
        send: Callable[[list[int]], object],
        ids: Sequence[int],
        length: int,
        tally: FailureCounts,
    ) -> None:
        self.port, self._send, self._length, self._tally = port, send, length, tally
        self.pending = list(ids)
        self.replies: dict[int, bytes] = {}
        self.attempts = 0
        self.failure: PortError | None = None
        self.quiet_at = self._first_due = 0.0
        # How late the replies were. After a retry, only the first says anything of the adapter.
        self.delay: float | None = None
        self._asked: list[int] = []
        self._received = self._unparsed = b""

    def wire_seconds(self) -> float:
        per_servo = 1 + self._length + _FRAMING_BYTES + _GAP_BYTES
        return (8 + per_servo * len(self.pending)) * self.port.byte_seconds

    @property
    def patience(self) -> float:
        return max(self.port.latency.allowed, _ADAPTER_SECONDS)

    def ask(self) -> None:
        self._asked, self._received, self._unparsed = list(self.pending), b"", b""
        self.attempts += 1
        self._send(self._asked)
        self.quiet_at = time.monotonic() + self.wire_seconds()
        if self.attempts == 1:
            self._first_due = self.quiet_at

    def listen(self) -> None:
        if not (news := self.port.take()):
            return
        self._received += news
        # Some adapters echo, and an earlier try's echo can come late.
        heard = (self._unparsed + news).replace(self.port.last_sent, b"")
        replies, self._unparsed = _parse(heard, self._length)
        if awaited := {servo: replies[servo] for servo in self.pending if servo in replies}:
            self.replies |= awaited
            self.pending = [servo for servo in self.pending if servo not in awaited]
            if self.delay is None or (self.attempts == 1 and not self.pending):
                self.delay = time.monotonic() - self._first_due

    def is_spent(self, now: float) -> bool:
        return self._asked[-1] in self.replies or now >= self.quiet_at + self.patience

    def count_failures(self) -> None:
        for servo in self.pending:
            garbled = _HEADER + bytes([servo, self._length + 2]) in self._received
            (self._tally.corrupt if garbled else self._tally.lost)[servo] += 1
        # A servo may wait for the one before it in the list, so the first silent one goes last.
        self.pending = self.pending[1:] + self.pending[:1]


def transact(exchanges: Sequence[Exchange], budget: float, limit: float = math.inf) -> None:
    """Sleeps until every servo has answered or the budget is spent. A lost port fails only its exchange.

    A slow adapter's delay is added to the budget, up to `limit`.
    """
    started = time.monotonic()
    waiting = [exchange for exchange in exchanges if _succeeds(exchange, exchange.ask)]
    slowest = max((exchange.patience for exchange in waiting), default=_ADAPTER_SECONDS)
    deadline = started + min(budget + slowest - _ADAPTER_SECONDS, limit)
    # One wake-up for all the replies instead of one for each.
    _sleep_until(min(max((exchange.quiet_at for exchange in waiting), default=0), deadline))
    while waiting:
        # The clock is read first: after a stall of the host, what has arrived meanwhile still counts.
        now = time.monotonic()
        waiting = [each for each in waiting if _succeeds(each, each.listen) and each.pending]
        if now >= deadline or not waiting:
            break
        wake_at = deadline
        for exchange in waiting:
            if now + exchange.wire_seconds() + exchange.patience - _ADAPTER_SECONDS / 2 < deadline:
                if exchange.is_spent(now):
                    exchange.count_failures()
                    _succeeds(exchange, exchange.ask)
                wake_at = min(wake_at, exchange.quiet_at + exchange.patience)
        waiting = [exchange for exchange in waiting if not exchange.failure]
        select.select([each.port for each in waiting], [], [], max(wake_at - time.monotonic(), 0))
    for exchange in waiting:
        exchange.count_failures()
    for exchange in exchanges:
        if exchange.delay is None:
            exchange.port.latency.timed_out()
        else:
            exchange.port.latency.answered(exchange.delay)
        # The wire is half duplex: a write must not run into the replies to a retry that proved needless.
        if exchange.attempts > 1:
            _sleep_until(exchange.quiet_at)


def _succeeds(exchange: Exchange, action: Callable[[], None]) -> bool:
    try:
        action()
    except PortError as error:
        exchange.failure = error
    return exchange.failure is None


def _sleep_until(moment: float) -> None:
    if (remaining := moment - time.monotonic()) > 0:
        time.sleep(remaining)
