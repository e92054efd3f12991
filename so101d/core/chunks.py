"""The plan: a policy's rows, each due at one tick, and when to ask for more."""

import math
from collections import deque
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
_RECENT_CALLS = 5
_LATENCY_MARGIN = 1.25
# An arm that has gone this far is seen to be on its way.
_DEPARTURE = 5 * COUNTS_PER_DEGREE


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
            ahead = self._blended(ahead, before, ahead[0], fade, elapsed)
        self._first, self._rows = observed + elapsed, ahead

    def append(self, observed: int, rows: Sequence[Row], now: int, start: int) -> int:
        """Takes a chunk that is to take over at `start`, and gives the number of its rows that are skipped.

        Those stand for the rows played since the observation. A tick spent waiting costs no row.
        """
        end = min(start, self._first + len(self._rows)) if self._rows else observed
        skipped = min(max(end - observed, 0), len(rows) - 1)
        ahead = list(rows[skipped:])
        if skipped:
            fade = min(self._fade, skipped, len(ahead) - 1)
            ahead = self._blended(ahead, self._rows[end - 1 - self._first], rows[skipped - 1], fade, skipped)
        self._first, self._rows = now, self._rows[now - self._first : start - self._first] + ahead
        return skipped

    def _blended(self, rows: list[Row], old: Row, new: Row, fade: int, elapsed: int) -> list[Row]:
        """`old` and `new` are what the two chunks say of one tick."""
        columns = [list(column) for column in zip(*rows, strict=True)]
        for before, after, column in zip(old, new, columns, strict=True):
            self._close_gap(column, before - after, fade, elapsed >= self._slow)
        return [list(row) for row in zip(*columns, strict=True)]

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


class Pacing:
    """For a policy with `action_steps`: when its next chunk takes over, and when to ask for it.

    Latencies are in ticks. An answer within `instant` can be waited for in the tick that needs it.
    """

    def __init__(self, plan: Plan, instant: float) -> None:
        self._plan, self._instant = plan, instant
        self._latencies: deque[float] = deque(maxlen=_RECENT_CALLS)
        self.clear()

    def clear(self) -> None:
        self._plan.clear()
        # The ticks that the newest chunk's rows are for, skipped ones included.
        self._ticks = range(0)
        self._ask_at = self._takeover = 0

    def wants_chunk(self, tick: int) -> bool:
        return tick >= self._ask_at

    def awaits_instant_chunk(self, tick: int) -> bool:
        return bool(self._ticks) and tick == self._takeover and not self._latency()

    def played(self, tick: int) -> int | None:
        """How many rows of the newest chunk lie behind."""
        return min(tick - self._ticks.start, len(self._ticks)) if self._ticks else None

    def delay(self, tick: int) -> int:
        """How long it should be until a chunk that is asked for now takes over."""
        return max(self._takeover - tick, math.ceil(self._latency()))

    def take(self, observed: int, rows: Sequence[Row], steps: int, now: int, latency: float) -> int:
        """Gives the tick in which the chunk takes over."""
        start = max(now, self._takeover)
        # The policy's own measure leaves out the way there and back.
        self._latencies.append(max(latency, now - observed - 1) if now > self._takeover else latency)
        first = start - self._plan.append(observed, rows, now, start)
        self._ticks = range(first, first + len(rows))
        self._takeover = min(start + steps, self._ticks.stop)
        # A single row holds no wait, and an ensemble wants every chunk that it can get.
        departure = first + _rows_to_depart(rows[: self._takeover - first]) if steps > 1 else now
        self._ask_at = max(self._takeover - self._lead(len(rows)), departure)
        return start

    def _latency(self) -> float:
        worst = max(self._latencies, default=0)
        return worst if worst > self._instant else 0

    def _lead(self, length: int) -> int:
        """Each tick of it costs the next chunk a row, so with over half a chunk it is better to wait."""
        if not self._latency() or min(self._latencies) > length / 2:
            return 0
        return min(math.ceil(_LATENCY_MARGIN * self._latency()) + 1, length // 2)


def _rows_to_depart(rows: Sequence[Row]) -> int:
    """Many chunks begin with a wait. A model that is asked during it sees no change, and waits again."""
    distances = [max([abs(value - first) for value, first in zip(row, rows[0], strict=True)]) for row in rows]
    enough = min(_DEPARTURE, max(distances) / 2)
    return next(at for at, distance in enumerate(distances) if distance >= enough) + 1
