"""A running daemon's newest observation, for a program that asks now and then."""

import dataclasses
import math
import select
import time
import weakref
from collections.abc import Sequence

from so101d.core.conditions import Severity
from so101d.core.errors import Error
from so101d.core.messages import LOST_CAMERA_SECONDS, Tick
from so101d.core.policy import Observation
from so101d.core.state import Mode
from so101d.ipc.calls import Subscription
from so101d.ipc.observer import Observer

# The first observation waits for so long for cameras that are starting.
_WARM_UP_SECONDS = 10.0
_PATIENCE_SECONDS = 5.0


class Watcher:
    def __init__(self, address: str) -> None:
        self._feed = Subscription(address)
        self.close = weakref.finalize(self, self._feed.close)
        self.config = config = self._feed.config
        self._observer = Observer(config.calibration, config.settings.units, self._feed.rings)
        self._period, self._since = 1 / config.settings.rate_hz, time.monotonic()
        self._tick: Tick | None = None
        self._origin: float | None = None
        # When the last observation's joints were read.
        self.seen_at = -math.inf

    def observe(self, cameras: Sequence[str] | None = None, after: float = -math.inf) -> Observation:
        """From a tick later than `after`. A camera that delivers no frames is left out."""
        names = list(self.config.settings.cameras)
        wanted = set(names if cameras is None else cameras)
        while True:
            # Ticks are dropped while nobody reads them, so the last one that waits may be old.
            tick = self._newest(max(after, time.monotonic() - 2 * self._period))
            if tick.state.mode == Mode.DISCONNECTED or not tick.state.positions:
                causes = [each.message for each in tick.state.findings if each.severity > Severity.WARN]
                raise Error(
                    " ".join(causes) or "There is no contact with the arm. Check its cable and power."
                )
            frames = zip(names, tick.frames, strict=True)
            live = {name for name, each in frames if each and tick.time - each.captured < LOST_CAMERA_SECONDS}
            seen = self._observer.observe(tick.state.positions, tick.frames, wanted & live)
            # A live camera's frame is missing if it was overwritten while this process was held up.
            starting = self._origin is None and tick.time < self._since + _WARM_UP_SECONDS
            awaited = wanted if starting else wanted & live
            if awaited.issubset(seen.images):
                self._origin, self.seen_at = self._origin or tick.time, tick.time
                return dataclasses.replace(seen, time=tick.time - self._origin)
            after = tick.time

    def whole(self, cameras: Sequence[str], after: float = -math.inf) -> Observation:
        """Raises unless it has an image from each of these cameras."""
        seen = self.observe(cameras, after)
        for name in (name for name in cameras if name not in seen.images):
            raise Error(f"The camera {name} delivers no frames. Check it, or take it out of `cameras`.")
        return seen

    def _newest(self, after: float) -> Tick:
        ticks, ending = self._feed.ticks, self._feed.connection.fileno()
        while True:
            self._tick = next(reversed(ticks.receive()), self._tick)
            if self._tick and self._tick.time > after:
                return self._tick
            ready = select.select([ticks.fileno(), ending], [], [], _PATIENCE_SECONDS + self._period)[0]
            if ending in ready:
                raise Error("The daemon has ended. Check its log.")
            if not ready:
                raise Error(f"The daemon has sent nothing for {_PATIENCE_SECONDS:g} s. Check its log.")
