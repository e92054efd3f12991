"""Figures from the samples of a move."""

from collections.abc import Sequence
from statistics import median, median_low

from so101d.core.joints import short_way
from so101d.core.rules import Rules
from so101d.selftest.driver import Response
from so101d.selftest.plan import Move

# The parts of the way out and of the way back in which the speed is steady, and the link is off the table.
_OUT, _BACK = (0.6, 0.99), (0.3, 0.65)
_SETTLED_SAMPLES = 5


def positions(samples: Sequence[Response], joint: int) -> list[int]:
    return [reading.position for sample in samples if (reading := sample.readings[joint])]


def settled(samples: Sequence[Response], joint: int) -> int:
    return median_low(positions(samples, joint)[-_SETTLED_SAMPLES:])


def jump(samples: Sequence[Response], joint: int, start: int) -> int:
    """The furthest that the joint was from `start`."""
    return max((short_way(each - start) for each in positions(samples, joint)), key=abs, default=0)


def lag_ms(rules: Rules, move: Move, out: Sequence[Response], back: Sequence[Response]) -> float | None:
    """Weight holds a joint back one way as much as it helps it the other way, so the mean is free of sag."""
    ways = (
        _behind(rules, move, out, _OUT),
        _behind(rules, Move(move.joint, move.end, move.start), back, _BACK),
    )
    return round(max(sum(map(median, ways)) / 2, 0) * 1000, 1) if all(ways) else None


def lowest_volts(samples: Sequence[Response]) -> float | None:
    return min((each.decivolts / 10 for sample in samples for each in sample.readings if each), default=None)


def _behind(rules: Rules, move: Move, samples: Sequence[Response], part: tuple[float, float]) -> list[float]:
    """Seconds behind a smooth goal, which passes each step of the real one half a tick after it is sent."""
    travel, period = move.end - move.start, 1 / rules.rate_hz
    speed = rules.step / period * (1 if travel > 0 else -1)
    return [
        (goal - reading.position) / speed + sample.age - period / 2
        for sample in samples
        if (reading := sample.readings[move.joint]) and (goal := sample.goals[move.joint]) is not None
        if part[0] <= (goal - move.start) / travel <= part[1] and sample.age < 1.5 * period
    ]
