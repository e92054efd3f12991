"""The grid of slots. Times are counted from its origin, never from the last tick, so nothing drifts."""

from msgspec import Struct

# A control process that is this late with a tick hangs, unless the whole computer was suspended.
HANG_SECONDS = 2.0


class Grid(Struct, frozen=True):
    origin: float
    period: float

    def start(self, slot: int) -> float:
        return self.origin + slot * self.period

    def slot_at(self, moment: float) -> int:
        return int((moment - self.origin) // self.period)

    def slot_to_run(self, planned: int, now: float) -> int:
        """The planned slot while it lasts. After that, missed ones are skipped and never made up.

        A slot that is half gone by then is skipped too, so that two ticks cannot follow in a burst.
        """
        return planned if now < self.start(planned + 1) else self.slot_at(now + self.period / 2)

    @property
    def read_budget(self) -> float:
        """How long a tick may wait for the servos, beyond what a slow adapter adds."""
        return min(0.008, self.read_limit)

    @property
    def read_limit(self) -> float:
        """How long it may wait for them at most, however slow the adapter."""
        return 0.7 * self.period

    @property
    def cutoff(self) -> float:
        """How far into its slot a tick may wait for the policy."""
        return 0.75 * self.period
