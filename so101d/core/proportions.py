"""What a count of successes says about the rate behind it."""

import math
from statistics import NormalDist

_Z = NormalDist().inv_cdf(0.975)
_Z_POWER = NormalDist().inv_cdf(0.8)


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """At 95 % confidence."""
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    half = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    return max(centre - half, 0.0), min(centre + half, 1.0)


def trials_needed(one: float, other: float) -> int:
    """Of each policy, for an 80 % chance of showing that these two different rates differ."""
    mean, gap = (one + other) / 2, abs(one - other)
    spread = _Z * math.sqrt(2 * mean * (1 - mean)) + _Z_POWER * math.sqrt(
        one * (1 - one) + other * (1 - other)
    )
    # The last term is Fleiss's correction for an exact test.
    return math.ceil((spread / gap) ** 2 + 2 / gap)
