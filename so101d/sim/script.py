"""A scripted pick and place, in degrees. It moves the emulated leader and makes the demo's data."""

import random
from bisect import bisect_right
from collections.abc import Callable

REST = (0.0, -99.0, 95.0, 70.0, 0.0, 2.0)
SECONDS = 10.0
_RIGHT_LAG_SECONDS = 0.6
_MIRROR = (-1, 1, 1, 1, -1, 1)


class PickAndPlace:
    """Starts and ends still, at rest. The seed varies where it picks and places."""

    def __init__(self, seed: int = 0) -> None:
        vary = random.Random(seed).uniform
        pick, place, reach = vary(-32, -18), vary(22, 36), vary(-5, 5)
        self._keyframes = [
            (0.0, REST),
            (1.0, REST),
            (2.6, (pick, -10 + reach, 5, 75, -25, 40)),
            (3.4, (pick, 22 + reach, -2, 70, -25, 40)),
            (4.0, (pick, 22 + reach, -2, 70, -25, 6)),
            (4.8, (pick, -5, -15, 85, -25, 6)),
            (6.0, (place, 0, -20, 85, 10, 6)),
            (6.6, (place, 20, -18, 80, 10, 6)),
            (7.1, (place, 20, -18, 80, 10, 40)),
            (7.8, (place / 2, -30, 0, 90, 20, 40)),
            (9.3, REST),
            (SECONDS, REST),
        ]

    def __call__(self, seconds: float) -> list[float]:
        """The pose at a time. The motion repeats."""
        seconds %= SECONDS
        index = bisect_right(self._keyframes, seconds, key=lambda keyframe: keyframe[0])
        (start, before), (end, after) = self._keyframes[index - 1 : index + 1]
        share = (seconds - start) / (end - start)
        eased = share * share * (3 - 2 * share)
        return [a + (b - a) * eased for a, b in zip(before, after, strict=True)]


def motion_of(side: str) -> Callable[[float], list[float]]:
    """The right arm of a pair mirrors the left, a little later, and reaches for other places."""
    if side != "right":
        return PickAndPlace()
    task = PickAndPlace(seed=1)
    return lambda seconds: [
        sign * value for sign, value in zip(_MIRROR, task(seconds - _RIGHT_LAG_SECONDS), strict=True)
    ]
