"""When a request may have arrived. What waits through a stall of this process is handled in any order."""

import asyncio
import time
from collections.abc import Callable

_STALL_SECONDS = 0.25
# A waiting request takes several turns of the event loop to reach its handler, however slow they are.
_TURNS = 8
_TURN_SECONDS = _STALL_SECONDS / _TURNS


class Arrivals:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._awake_at = self._caught_up_at = clock()
        self._turns_behind = 0

    async def count_turns(self) -> None:
        while True:
            self.turn()
            await asyncio.sleep(_TURN_SECONDS)

    def turn(self) -> None:
        self._wake()
        self._turns_behind = max(self._turns_behind - 1, 0)

    async def earliest(self) -> float:
        """For the request in hand. After a stall, it first lets in a stop that has waited with it."""
        self._wake()
        earliest = self._caught_up_at
        for _ in range(self._turns_behind):
            await asyncio.sleep(_TURN_SECONDS)
        return earliest

    def _wake(self) -> None:
        before, self._awake_at = self._awake_at, self._clock()
        if self._awake_at - before > _STALL_SECONDS:
            self._turns_behind = _TURNS
        elif not self._turns_behind:
            self._caught_up_at = self._awake_at
