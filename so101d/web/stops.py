"""Keeps a command from undoing a stop that was sent after it.

What waits through a stall of this process is handled in any order, so a stop among it counts as the later.
"""

import asyncio
import math
import time
from collections.abc import Callable

_STALL_SECONDS = 0.25
# A waiting request takes several turns of the event loop to reach its handler, however slow they are.
_TURNS = 8


class Stops:
    def __init__(self, rate_hz: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._longest_gap = clock, max(_STALL_SECONDS, 2 / rate_hz)
        self._awake_at = self._stalled_at = self._stopped_at = -math.inf
        self._behind_since: float | None = None
        self._turns = 0

    def note_ticks(self, with_stop: bool) -> None:
        """For each batch, which is one turn of the event loop. It shows the stops that came by other ways."""
        now = self._wake()
        self._turns += 1
        if with_stop and self._behind_since is not None:
            self._stopped_at = now

    def note_stop(self) -> None:
        self._stopped_at = self._wake()

    async def arrival(self) -> float:
        """From when on a stop outranks the command in hand. After a stall, it first lets the others in."""
        now, since = self._wake(), self._behind_since
        if since is None:
            return now
        for _ in range(_TURNS):
            await asyncio.sleep(_STALL_SECONDS / _TURNS)
        return since

    def came_since(self, moment: float) -> bool:
        return self._stopped_at >= moment

    def _wake(self) -> float:
        now = self._clock()
        if now - self._awake_at > self._longest_gap:
            self._stalled_at, self._turns = now, 0
            if self._behind_since is None:
                self._behind_since = now
        elif self._turns >= _TURNS and now - self._stalled_at >= _STALL_SECONDS:
            self._behind_since = None
        self._awake_at = now
        return now
