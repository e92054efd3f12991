"""The plan: a policy's rows, each due at one tick."""

from collections.abc import Sequence

from so101d.core.joints import COUNTS_PER_DEGREE

Row = Sequence[float]

# How long after its tick the last row still counts, so that a slow one-step policy can move the arm.
LINGER_SECONDS = 0.3
FADE_SECONDS = 0.5
_SLOW_SECONDS = 0.06
# A larger gap is a change of mind, and a joint that is slower counts as still. Both may go back.
_DISAGREEMENT = 8 * COUNTS_PER_DEGREE
_CREEP_PER_SECOND = 0.5 * COUNTS_PER_DEGREE
_YIELDED_SHARE = 0.7


class Plan:
    def __init__(self, rate_hz: float) -> None:
        self._linger = max(round(LINGER_SECONDS * rate_hz), 1)
        self._fade = round(FADE_SECONDS * rate_hz)
        self._slow, self._creep = _SLOW_SECONDS * rate_hz, _CREEP_PER_SECOND / rate_hz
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
            fade = min(max(self._fade, elapsed), len(ahead) - 1)
            columns = [list(column) for column in zip(*ahead, strict=True)]
            for old, column in zip(before, columns, strict=True):
                self._close_gap(column, old - column[0], fade, elapsed >= self._slow)
            ahead = [list(row) for row in zip(*columns, strict=True)]
        self._first, self._rows = observed + elapsed, ahead

    def _close_gap(self, values: list[float], gap: float, fade: int, slow: bool) -> None:
        """A joint that is ahead of a slow policy's new chunk slows down for it, and does not go back."""
        side, left = (1 if gap > 0 else -1), abs(gap)
        pace, yields = left / (fade + 1), slow and left <= _DISAGREEMENT
        for k in range(len(values) - 1):
            advance = (values[k + 1] - values[k]) * side
            left -= min(pace, advance * _YIELDED_SHARE) if yields and advance > self._creep else pace
            if left <= 1e-9:
                return
            values[k] += left * side
        values[-1] += max(left - pace, 0) * side
