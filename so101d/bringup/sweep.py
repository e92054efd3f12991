"""A joint's travel, followed across the encoder's seam, and the offset that centres it."""

from collections import deque
from collections.abc import Sequence

from msgspec.structs import replace

from so101d.core.calibration import MAX_OFFSET, JointCalibration
from so101d.core.joints import MAX_COUNT, TURN, short_way

# Two bad samples in a row are outvoted.
_WINDOW = 5


class Sweep:
    """`position`, `low` and `high` count on past 0 and 4095."""

    def __init__(self) -> None:
        self.position = self.low = self.high = 0
        self.started = False
        self._recent: deque[int] = deque(maxlen=_WINDOW)

    @property
    def span(self) -> int:
        return self.high - self.low

    def add(self, sample: int) -> None:
        self._recent.append(sample)
        if len(self._recent) < _WINDOW:
            return
        # The median, on a circle.
        median = min(self._recent, key=lambda one: sum(abs(short_way(one - each)) for each in self._recent))
        if not self.started:
            self.position = self.low = self.high = median
            self.started = True
        self.position += short_way(median - self.position)
        self.low, self.high = min(self.low, self.position), max(self.high, self.position)


def feed(sweeps: Sequence[Sweep], samples: Sequence[int | None]) -> None:
    for sweep, sample in zip(sweeps, samples, strict=True):
        if sample is not None:
            sweep.add(sample)


def centred(entry: JointCalibration, low: int, high: int) -> JointCalibration:
    """The entry that puts `low`..`high`, as read under `entry`'s offset, in the middle of the encoder."""
    shift = (low + high) // 2 - MAX_COUNT // 2
    offset = short_way(entry.homing_offset + shift)
    # Of the 4,096 offsets, the register cannot hold one. The range then lies a count off centre.
    if offset < -MAX_OFFSET:
        offset, shift = offset + 1, shift + 1
    return replace(
        entry, homing_offset=offset, range_min=max(low - shift, 0), range_max=min(high - shift, MAX_COUNT)
    )


def full_turn(entry: JointCalibration, zero: int) -> JointCalibration:
    return replace(centred(entry, zero, zero), range_min=0, range_max=MAX_COUNT)


def shifted(position: int, before: JointCalibration, after: JointCalibration) -> int:
    """What a servo reads once its offset has changed."""
    return (position + before.homing_offset - after.homing_offset) % TURN
