"""What each camera saw when it was named, as a small PPM picture, to notice cameras that trade places."""

from collections.abc import Mapping
from itertools import combinations
from pathlib import Path
from statistics import StatisticsError, correlation

from so101d.files.disk import write_atomically

_WIDTH, _HEIGHT = 64, 48
_HEADER = b"P6\n%d %d\n255\n" % (_WIDTH, _HEIGHT)
_CLEARLY = 0.15


def thumbnail(pixels: bytearray, width: int, height: int) -> bytes:
    rows = [(2 * row + 1) * height // (2 * _HEIGHT) for row in range(_HEIGHT)]
    columns = [(2 * column + 1) * width // (2 * _WIDTH) for column in range(_WIDTH)]
    starts = (3 * (row * width + column) for row in rows for column in columns)
    return b"".join(pixels[start : start + 3] for start in starts)


def save_reference(path: Path, picture: bytes) -> None:
    write_atomically(path, _HEADER + picture)


def load_reference(path: Path) -> bytes | None:
    """None unless it is there, and one of ours."""
    size = len(_HEADER) + 3 * _WIDTH * _HEIGHT
    try:
        content = path.read_bytes() if path.stat().st_size == size else b""
    except OSError:
        return None
    return content.removeprefix(_HEADER) if content.startswith(_HEADER) else None


def swaps(seen: Mapping[str, bytes], references: Mapping[str, bytes]) -> list[str]:
    """A message for each two cameras that match each other's reference clearly better than their own."""

    def sees(camera: str, other: str) -> bool:
        own, theirs = (_likeness(seen[camera], references[each]) for each in (camera, other))
        return theirs > own + _CLEARLY

    return [
        f"The cameras {a} and {b} look swapped: each shows what the other's reference picture does. Exchange "
        "their cables or their `source` lines. If they were moved on purpose, delete their `reference` files "
        "and run `so101d doctor -c CONFIG`."
        for a, b in combinations(sorted(seen.keys() & references.keys()), 2)
        if sees(a, b) and sees(b, a)
    ]


def _likeness(one: bytes, other: bytes) -> float:
    """Correlation, which a change of exposure leaves alone."""
    try:
        return correlation(one, other)
    except StatisticsError:
        return 0.0
