"""Which of a camera's frames a tick takes.

A camera's clock drifts slowly past ours. While its frames arrive just as the ticks look for them, the newest
frame is now one ahead and now one behind, so always taking it would repeat and skip frames for many seconds.
"""

from so101d.core.messages import FrameRef
from so101d.ipc.ring import RingIndex

# Wider than the usual scatter of a frame's arrival.
_CLOSE_CALL_SECONDS = 0.004


class FramePicker:
    def __init__(self, ring: RingIndex, period: float) -> None:
        self._ring, self._period = ring, period
        self._last: FrameRef | None = None

    def pick(self, now: float) -> FrameRef | None:
        """The newest frame, unless it has only just come and the one before it is still unused."""
        last, frame = self._last, self._ring.newest()
        if last and frame and frame.number == last.number + 2:
            # A faster camera has a frame for the next tick in any case.
            keeps_our_pace = frame.captured - last.captured > 1.5 * self._period
            if keeps_our_pace and now - self._ring.arrival(frame.number) < _CLOSE_CALL_SECONDS:
                frame = self._ring.frame(last.number + 1)
        self._last = frame
        return frame
