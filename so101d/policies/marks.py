"""A policy's `marks`: where in the pictures it sees its objects. They are only for people to look at."""

import logging
import math
from itertools import islice

from so101d.core.messages import MAX_MARKS, Mark, Marked
from so101d.core.text import printable

_INTERVAL_SECONDS = 0.1

log = logging.getLogger(__name__)


class MarkReader:
    def __init__(self, policy: object) -> None:
        self._policy, self._read_at = policy, -math.inf
        self._shown = self._warned = False

    def news(self, now: float) -> Marked | None:
        """None if there is nothing to tell. Bad marks never stop a policy."""
        if now - self._read_at < _INTERVAL_SECONDS:
            return None
        self._read_at, marks = now, []
        try:
            for camera, x, y, label in islice(getattr(self._policy, "marks", ()), MAX_MARKS):
                if 0 <= x <= 1 and 0 <= y <= 1:
                    marks.append(Mark(str(camera)[:200], float(x), float(y), printable(label)[:40]))
        except Exception:
            if not self._warned:
                log.warning("The policy's `marks` are not shown. Give a list of (camera, x, y, label).")
            self._warned = True
        shown, self._shown = self._shown, bool(marks)
        return Marked(tuple(marks)) if marks or shown else None
