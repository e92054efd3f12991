"""What each camera saw when it was named, as a small PPM picture, to notice cameras that trade places."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from statistics import StatisticsError, correlation, pstdev

from so101d.files.disk import write_atomically

# A camera's first frames are dark, until its exposure has settled.
SETTLED_FRAME = 10
_WIDTH, _HEIGHT = 64, 48
_HEADER = b"P6\n%d %d\n255\n" % (_WIDTH, _HEIGHT)
_CLEARLY = 0.15
_SAME_VIEW = 0.7
# Of 255. A picture with less contrast, as from a covered lens, is mostly noise.
_LEAST_CONTRAST = 4


def thumbnail(pixels: bytes | bytearray, width: int, height: int, rotation: int = 0) -> bytes:
    """It undoes the picture's `rotation`, so that a reference stays valid when that key is changed."""
    # Bytes from one pixel to the next, to the right and down, as the sensor sees them.
    origin, right, down = 0, 3, 3 * width
    for _ in range(rotation // 90 % 4):
        origin, right, down, width, height = origin + right * (width - 1), down, -right, height, width
    rows = [(2 * row + 1) * height // (2 * _HEIGHT) for row in range(_HEIGHT)]
    columns = [(2 * column + 1) * width // (2 * _WIDTH) for column in range(_WIDTH)]
    starts = (origin + row * down + column * right for row in rows for column in columns)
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


def is_same_view(seen: bytes, known: Sequence[bytes]) -> bool:
    """Whether `seen` is like any of the known pictures. True if none of them shows anything."""
    telling = [picture for picture in known if pstdev(picture) >= _LEAST_CONTRAST]
    return not telling or any(_likeness(seen, picture) >= _SAME_VIEW for picture in telling)


def _likeness(one: bytes, other: bytes) -> float:
    """Correlation, which a change of exposure leaves alone."""
    try:
        return correlation(one, other)
    except StatisticsError:
        return 0.0
