"""Targets that were sent, and that expire when their sender falls silent."""

from so101d.control.controller import Moment, Target
from so101d.core.conditions import Finding
from so101d.core.sent import EXPIRY_SECONDS, Sent


class SentFeed:
    def __init__(self, rate_hz: float) -> None:
        self._linger = int(EXPIRY_SECONDS * rate_hz)
        self._sent, self._first = Sent(-1, []), 0
        # Each joint's last target, until that expires.
        self._kept: list[float | None] = []

    def take(self, sent: Sent, slot: int) -> None:
        """`slot` is the next to run."""
        if sent.engagement != self._sent.engagement or self._row(slot) is None:
            self._kept = []
        # A row that is replaced before its tick has still said where its joints are to go.
        self._keep(
            self._row(slot) if self._first == slot and sent.engagement == self._sent.engagement else None
        )
        self._sent, self._first = sent, slot if sent.slot is None else min(sent.slot, slot)

    def target(self, moment: Moment) -> tuple[Target | None, None]:
        row = self._row(moment.slot)
        if row is None or self._sent.engagement != moment.engagement:
            return None, None
        self._keep(row)
        self._kept = [
            goal if kept is None else kept for kept, goal in zip(self._kept, moment.goals, strict=True)
        ]
        # A joint has no goal until its torque is on.
        pairs = zip(self._kept, moment.positions, strict=True)
        return tuple([position if kept is None else kept for kept, position in pairs]), None

    def findings(self, moment: Moment, asked: bool) -> list[Finding]:
        return []

    def _row(self, slot: int) -> list[float | None] | None:
        rows, at = self._sent.rows, slot - self._first
        return rows[min(at, len(rows) - 1)] if rows and at < len(rows) + self._linger else None

    def _keep(self, row: list[float | None] | None) -> None:
        if row:
            before = self._kept or row
            self._kept = [old if new is None else new for new, old in zip(row, before, strict=True)]
