"""The arm's geometry, in millimetres and degrees, with x forward, y to the left and z up from the base.

An end-effector pose is x, y, z of the fixed jaw's tip, its pitch below the horizontal, roll, and gripper.
In the arm's own plane a point is a complex number, and a joint turns it by multiplication.
"""

import cmath
import math
from collections.abc import Iterable, Iterator, Sequence

RANGES = ((-110, 110), (-100, 100), (-96.8, 96.8), (-95, 95), (-157.2, 162.8))
# The moving jaw's angle when it is closed, and when it is fully open.
JAW_RANGE = (-10, 100)
# A pose that can be reached this closely counts as reached.
TOLERANCE_MM = 1.0

PAN_AXIS = 38.8
# Forward and up with every joint at zero. The first two are from the pan axis, each next from the one before.
_PAN, SHOULDER = complex(0, 62.4), complex(30.4, 116.6)
UPPER_ARM, FOREARM = complex(28.0, 112.6), complex(134.9, 5.2)
# The hand's points are all from the wrist, and the moving jaw's tip is from its hinge.
_ROLL, _HEEL, _TIP = complex(61.1, 0), complex(87.9, -17.4), complex(159.3, -7.9)
HINGE, _JAW = complex(84.5, 21.1), complex(74.8, -21.5)
# To the left of the arm's plane.
_ROLL_AXIS = -0.2
# This near to the pan axis, a millimetre sideways is degrees of pan.
_NEAR_AXIS_MM = 30
# A real arm's stops, on which it rests, lie some degrees beyond the ranges.
_PAST_RANGE = 10
# The most that a joint may turn for a move. Leaving full stretch takes nearly this much.
_LEAP_DEGREES, _LEAP_PER_MM = 20, 1.5

Point = tuple[float, float, float]


class UnreachableError(ValueError):
    pass


def link_points(state: Iterable[float]) -> dict[str, Point]:
    """Where each joint and the jaws are, for five angles in degrees and the gripper in percent."""
    pan, lift, elbow, flex, roll, gripper = map(float, state)
    at_elbow = SHOULDER + UPPER_ARM * _turn(lift)
    wrist, pitch = at_elbow + FOREARM * _turn(lift + elbow), _turn(lift + elbow + flex)
    jaw = HINGE + _JAW / _turn(gripper / 100 * (JAW_RANGE[1] - JAW_RANGE[0]))

    def place(point: complex, aside: float = 0) -> Point:
        ground = complex(point.real, aside) * _turn(pan) + PAN_AXIS
        return ground.real, ground.imag, point.imag

    points = {"pan": place(_PAN), "lift": place(SHOULDER), "elbow": place(at_elbow), "wrist": place(wrist)}
    points["roll"] = place(wrist + _ROLL * pitch, _ROLL_AXIS)
    for name, point in {"hinge": HINGE, "heel": _HEEL, "tip": _TIP, "jaw": jaw}.items():
        aside, rolled = _hand(roll, point)
        points[name] = place(wrist + rolled * pitch, aside)
    return points


def end_effector(state: Iterable[float]) -> list[float]:
    """[x, y, z, pitch, roll, gripper] for six joint values in degrees. Lengths are in millimetres."""
    pan, lift, elbow, flex, roll, gripper = map(float, state)
    return [*link_points((pan, lift, elbow, flex, roll, 0))["tip"], lift + elbow + flex, roll, gripper]


def joints_for(pose: Sequence[float], near: Sequence[float]) -> list[float]:
    """Of the allowed joint values that reach `pose`, those closest to `near`."""
    x, y, z, pitch, roll, gripper = pose
    aside, hand = _hand(roll, _TIP)
    found = []
    for pan, out in _pans(complex(x - PAN_AXIS, y), aside, near[0]):
        for lift, elbow in _bends(complex(out, z) - hand * _turn(pitch) - SHOULDER):
            angles = (pan, lift, elbow, _wrapped(pitch - lift - elbow), roll)
            if all(map(_allowed, angles, near, RANGES)):
                found.append(angles)
    if not found:
        raise UnreachableError(
            f"the arm cannot reach x {x:.0f}, y {y:.0f}, z {z:.0f} mm with pitch {pitch:.0f} and "
            f"roll {roll:.0f}. Ask for a pose within its reach and its joints' ranges"
        )
    return [*min(found, key=lambda angles: math.dist(angles, near[: len(angles)])), gripper]


def joints_after(present: Sequence[float], pose: Sequence[float]) -> list[float]:
    """As `joints_for`, but it refuses to flip the elbow or swing the arm round for a small move."""
    joints, start = joints_for(pose, present), end_effector(present)
    pitched, rolled = (math.radians(abs(_wrapped(pose[at] - start[at]))) for at in (3, 4))
    move = math.dist(pose[:3], start[:3]) + pitched * _TIP.real + rolled * abs(_TIP.imag)
    leap = max(abs(new - old) for new, old in zip(joints[:4], present, strict=False))
    if leap > _LEAP_DEGREES + _LEAP_PER_MM * move:
        raise UnreachableError(
            f"a move of {move:.0f} mm to x {pose[0]:.0f}, y {pose[1]:.0f}, z {pose[2]:.0f} mm would turn a "
            f"joint by {leap:.0f} degrees. Keep further from the joints' limits and from the pan axis"
        )
    return joints


def _allowed(angle: float, present: float, limits: tuple[float, float]) -> bool:
    """Within range, or else a short way from the present angle and not far beyond the range."""
    past, already = (max(limits[0] - each, each - limits[1]) for each in (angle, present))
    return past <= 0 or (abs(angle - present) <= _PAST_RANGE and past <= max(_PAST_RANGE, already + 0.01))


def _turn(degrees: float) -> complex:
    """Every joint turns clockwise, seen from above or from the arm's right."""
    return cmath.rect(1, -math.radians(degrees))


def _angle(start: complex, end: complex) -> float:
    return _wrapped(math.degrees(cmath.phase(start) - cmath.phase(end)))


def _wrapped(degrees: float) -> float:
    return (degrees + 180) % 360 - 180


def _hand(roll: float, point: complex) -> tuple[float, complex]:
    """How far a point of the hand is to the left of the arm's plane, and where it is in that plane."""
    offset = _ROLL_AXIS + complex(-_ROLL_AXIS, point.imag) * _turn(roll)
    return offset.real, complex(point.real, offset.imag)


def _pans(ground: complex, aside: float, present: float) -> Iterator[tuple[float, float]]:
    """Each pan that brings the arm's plane to a point, and how far out the point then lies."""
    unturned, distance = ground / _turn(present), math.hypot(ground.real, ground.imag)
    if distance < _NEAR_AXIS_MM and abs(unturned.imag - aside) <= TOLERANCE_MM:
        yield present, unturned.real
    if distance >= abs(aside) - TOLERANCE_MM:
        out = math.sqrt(max(distance * distance - aside * aside, 0))
        for signed in (out, -out):
            yield _angle(complex(signed, aside), ground), signed


def _bends(wrist: complex) -> Iterator[tuple[float, float]]:
    """Lift and elbow, with the elbow bent either way. At full stretch the two meet."""
    upper, fore, reach = abs(UPPER_ARM), abs(FOREARM), math.hypot(wrist.real, wrist.imag)
    if fore - upper <= reach <= upper + fore + TOLERANCE_MM:
        cosine = (reach**2 - upper**2 - fore**2) / (2 * upper * fore)
        bend = math.degrees(math.acos(min(max(cosine, -1), 1)))
        for signed in (bend, -bend):
            elbow = _wrapped(signed + _angle(FOREARM, UPPER_ARM))
            yield _angle(UPPER_ARM + FOREARM * _turn(elbow), wrist), elbow
