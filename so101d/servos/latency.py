"""How long a USB adapter holds a reply back, learned from the replies themselves."""

import re
from collections import deque

# Added by USB on top of the wire time. Most adapters take 0.4 to 1.1 ms, and FTDI's can take 16.
QUICK_SECONDS = 0.002
_SLOWEST_SECONDS = 0.04
_SAMPLES = 9
# An adapter that echoes returns our own requests, which in a tick are all broadcasts.
_REPLY = re.compile(rb"\xff\xff[^\xfe\xff]")


class Latency:
    """`allowed` is how long to wait, beyond the wire time, before a reply counts as lost."""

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
