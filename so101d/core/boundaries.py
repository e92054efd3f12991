"""What an arm must stay clear of, and how far it is from each."""

import math
from collections.abc import Mapping, Sequence
from operator import sub

from msgspec import Struct

from so101d.core.body import (
    ELBOW,
    FINGER,
    FINGERTIP,
    JAW_TIP,
    PALM,
    WRIST,
    Body,
    Mount,
    body_at,
    make_mount,
    on_table,
)
from so101d.core.calibration import Calibration
from so101d.core.kinematics import SHOULDER
from so101d.core.settings import Settings

# These are also the limiter's bits, above its own.
FLOOR, BOX, BASE, OTHER_ARM = 16, 32, 64, 128
NAMES = {FLOOR: "floor", BOX: "box", BASE: "base", OTHER_ARM: "other_arm"}
_WORDS = {
    FLOOR: "above the floor",
    BOX: "inside the box",
    BASE: "clear of its own base",
    OTHER_ARM: "clear of the other arm",
}

# The base and the shoulder are a post round the pan axis, with a rounded top.
_POST_RADIUS, _POST_HEIGHT = 42.0, 110.0
_POST = ((20j, 0.0, 65.0, 0), (100j, 0.0, 55.0, 0))
# For what the balls leave uncovered, and for base poses that were measured with a ruler.
_BETWEEN_ARMS_MM = 10.0
_HAND = (PALM, FINGERTIP, JAW_TIP)

# The millimetres between a boundary and a ball, which boundary and which ball, and the direction
# that leads away: in the arm's plane, and to the left of it.
Gap = tuple[float, int, int, complex, float]


class Boundaries(Struct, frozen=True):
    """One arm's, in millimetres on the table. `box` has the two ends of x, y and z, where they are given."""

    mount: Mount
    floor: float | None = None
    box: tuple[tuple[float, float] | None, ...] = ()
    neighbour: Mount | None = None


def make_boundaries(settings: Settings, followers: Mapping[str, Calibration], name: str) -> Boundaries | None:
    workspace, stations = settings.workspace, settings.stations
    if workspace is None:
        return None
    mounts = {
        arm: make_mount(calibration, stations[arm].base, workspace.table_of(arm).offsets_deg)
        for arm, calibration in followers.items()
    }
    own, box = mounts.pop(name), workspace.box
    return Boundaries(
        own,
        workspace.table_of(name).floor_mm,
        (box.x_mm, box.y_mm, box.z_mm) if box else (),
        next(iter(mounts.values()), None) if stations[name].base else None,
    )


def named(limited: Sequence[int]) -> list[str]:
    """The boundaries among the limiter's bits."""
    if max(limited) < FLOOR:
        return []
    return [name for bit, name in NAMES.items() if any(bits & bit for bits in limited)]


def in_words(bits: int) -> str:
    return " and ".join([words for bit, words in _WORDS.items() if bits & bit])


def gaps(boundaries: Boundaries, body: Body, neighbour: Sequence[float] | None) -> list[Gap]:
    """`neighbour` is the other arm's pose. A gap is negative where the boundary is crossed."""
    balls, found = body.balls, []
    # The palm is left out, since it lies against the shoulder at rest. The fingers get there first.
    for index in (FINGERTIP, JAW_TIP, FINGER):
        at, left, radius, _ = balls[index]
        away = at.real + 0j if at.imag < _POST_HEIGHT else at - _POST_HEIGHT * 1j
        far = math.hypot(abs(away), left) or 1e-9
        found.append((far - radius - _POST_RADIUS, BASE, index, away / far, left / far))
    if boundaries.floor is not None:
        floor = boundaries.floor - boundaries.mount.z
        found += [
            (balls[index][0].imag - balls[index][2] - floor, FLOOR, index, 1j, 0.0)
            for index in (ELBOW, WRIST, *_HAND)
        ]
    if boundaries.box:
        found += _to_box(boundaries, body)
    if boundaries.neighbour and neighbour:
        found += _to_neighbour(boundaries.mount, body, boundaries.neighbour, neighbour)
    return found


def depths(
    boundaries: Boundaries, pose: Sequence[float], neighbour: Sequence[float] | None = None
) -> dict[int, float]:
    """By boundary: the smallest gap that a pose has."""
    found = sorted(gaps(boundaries, body_at(boundaries.mount, pose), neighbour), key=lambda gap: -gap[0])
    return {boundary: gap for gap, boundary, *_ in found}


def _to_box(boundaries: Boundaries, body: Body) -> list[Gap]:
    """From each of the hand's balls to the nearer wall of each pair."""
    bearing, balls = body
    centres, found = on_table(boundaries.mount, bearing, balls[PALM : JAW_TIP + 1]), []
    inward = ((bearing.real + 0j, -bearing.imag), (bearing.imag + 0j, bearing.real), (1j, 0.0))
    for axis, ends in enumerate(boundaries.box):
        if ends is None:
            continue
        (low, high), (away, left) = ends, inward[axis]
        for index, centre in zip(_HAND, centres, strict=True):
            if (over := centre[axis] - low) < (under := high - centre[axis]):
                found.append((over - balls[index][2], BOX, index, away, left))
            else:
                found.append((under - balls[index][2], BOX, index, -away, -left))
    return found


def _to_neighbour(mount: Mount, body: Body, other: Mount, pose: Sequence[float]) -> list[Gap]:
    """From each ball to the nearest of the other arm's."""
    bearing, balls = body_at(other, pose)
    theirs = (*balls, ((SHOULDER + balls[ELBOW][0]) / 2, 0.0, 36.0, 1), *_POST)
    places, radii = on_table(other, bearing, theirs), [ball[2] for ball in theirs]
    found = []
    for index, centre in enumerate(on_table(mount, *body)):
        spaces = list(map(sub, map(math.dist, places, (centre,) * len(places)), radii))
        nearest = spaces.index(space := min(spaces))
        (x, y, z), far = places[nearest], space + radii[nearest] or 1e-9
        ground = complex(centre[0] - x, centre[1] - y) / (body.bearing * far)
        gap = space - body.balls[index][2] - _BETWEEN_ARMS_MM
        found.append((gap, OTHER_ARM, index, complex(ground.real, (centre[2] - z) / far), ground.imag))
    return found
