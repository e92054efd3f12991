"""The plan: a policy's rows, each due at one tick."""

from collections.abc import Sequence

Row = Sequence[float]

# How long after its tick the last row still counts, so that a slow one-step policy can move the arm.
LINGER_SECONDS = 0.3
FADE_SECONDS = 0.5


class Plan:
    def __init__(self, rate_hz: float) -> None:
        self._linger = max(round(LINGER_SECONDS * rate_hz), 1)
        self._fade = round(FADE_SECONDS * rate_hz)
        self._first = 0
        self._rows: list[Row] = []

    def clear(self) -> None:
        self._rows = []

    def covers(self, tick: int) -> bool:
        """Whether a row is meant for exactly this tick."""
        return 0 <= tick - self._first < len(self._rows)

    def row(self, tick: int) -> Row | None:
        if not self._rows or tick - self._first >= len(self._rows) + self._linger:
            return None
        return self._rows[min(tick - self._first, len(self._rows) - 1)]

    def merge(self, observed: int, rows: Sequence[Row], now: int) -> None:
        """Takes a chunk whose row k is for tick `observed + k`.

        The gap between the old plan and the new one closes gradually, so the arm is not tugged. A slow
        policy's chunks disagree more and come less often, so it gets as long as its answer took.
        """
        elapsed = min(now - observed, len(rows) - 1)
        before, ahead = self.row(now), list(rows[elapsed:])
        if before is not None:
            gaps = [old - new for old, new in zip(before, ahead[0], strict=True)]
            fade = min(max(self._fade, elapsed), len(ahead) - 1)
            for k in range(fade):
                share = (fade - k) / (fade + 1)
                ahead[k] = [value + gap * share for value, gap in zip(ahead[k], gaps, strict=True)]
        self._first, self._rows = observed + elapsed, ahead
