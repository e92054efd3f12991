"""How much of the disk a recording leaves free, so that its journals can still be encoded."""

from so101d.datasets.journal import Setup

_LEAST_BYTES = 10_000_000
# A busy picture, as a JPEG.
_BYTES_PER_PIXEL = 0.2
_SECONDS = 30


def reserve_bytes(setup: Setup) -> int:
    pixels = sum(width * height for width, height in setup.cameras.values())
    return _LEAST_BYTES + int(pixels * _BYTES_PER_PIXEL * setup.fps * _SECONDS)


def megabytes(count: int) -> str:
    return f"{count / 1e6:,.0f} MB"
