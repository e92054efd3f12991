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
_TURN_SECONDS = _STALL_SECONDS / _TURNS


class Stops:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._awake_at = self._stopped_at = -math.inf
        self._turns_behind = self._turns_outranked = 0

    async def count_turns(self) -> None:
        while True:
            self.turn()
            await asyncio.sleep(_TURN_SECONDS)

    def turn(self) -> None:
        self._wake()
        self._turns_behind = max(self._turns_behind - 1, 0)
        self._turns_outranked = max(self._turns_outranked - 1, 0)

    def note_request(self) -> None:
        self._stopped_at = self._wake()
        if self._turns_behind:
            self._turns_outranked = _TURNS

    def note_tick(self) -> None:
        """For a stop that a tick shows, which may have come by another way than this process."""
        self._wake()
        if self._turns_behind:
            self.note_request()

    async def arrival(self) -> float:
        """From when on a stop outranks the command in hand. After a stall, it first lets the others in."""
        now = self._wake()
        if self._turns_outranked:
            return self._stopped_at
        for _ in range(self._turns_behind):
            await asyncio.sleep(_TURN_SECONDS)
        return now

    def came_since(self, moment: float) -> bool:
        return self._stopped_at >= moment

    def _wake(self) -> float:
        now = self._clock()
        if now - self._awake_at > _STALL_SECONDS:
            self._turns_behind = _TURNS
        self._awake_at = now
        return now
