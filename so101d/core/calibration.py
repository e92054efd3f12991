"""LeRobot's calibration: conversion between counts and its two units, and what makes one unusable."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from so101d.core.joints import COUNTS_PER_DEGREE, GRIPPER, JOINTS, MAX_COUNT, TURN, WRIST_ROLL, Pose, Units
from so101d.core.readings import Readings

MAX_OFFSET = 2047
MAX_ID = 252
# Only wrist_roll turns this far; on another joint the sweep crossed the encoder's seam.
FULL_TURN_SPAN = 4000
MIN_SPAN = 300
_TOLERATED_OVERSHOOT = 256
_SIGN_BIT = 1 << 15
# No hand moves a joint this far in a tick, and one glitched reading seldom does.
_WRAP_JUMP = TURN * 3 // 4
_NEAR_SEAM = TURN // 12


class JointCalibration(Struct, frozen=True, forbid_unknown_fields=True):
    id: int
    drive_mode: int
    homing_offset: int
    range_min: int
    range_max: int

    @property
    def span(self) -> int:
        return self.range_max - self.range_min

    @property
    def middle(self) -> float:
        return (self.range_min + self.range_max) / 2


class Calibration(Struct, frozen=True):
    """One entry per joint, in the order of `JOINTS`. The servos apply the offsets themselves."""

    joints: tuple[JointCalibration, ...]

    @property
    def ids(self) -> tuple[int, ...]:
        return tuple(joint.id for joint in self.joints)

    @property
    def offsets(self) -> tuple[int, ...]:
        return tuple(joint.homing_offset for joint in self.joints)

    def to_values(self, counts: Iterable[float], units: Units) -> tuple[float, ...]:
        return tuple([self.to_value(joint, count, units) for joint, count in enumerate(counts)])

    def to_counts(self, values: Iterable[float], units: Units) -> tuple[float, ...]:
        """Neither rounded nor clamped: that is the limiter's job, and NaN must reach it."""
        return tuple([self.to_count(joint, value, units) for joint, value in enumerate(values)])

    def to_value(self, joint: int, count: float, units: Units) -> float:
        entry = self.joints[joint]
        if units == "degrees" and joint != GRIPPER:
            return (count - entry.middle) / COUNTS_PER_DEGREE
        share = min(max((count - entry.range_min) / entry.span, 0.0), 1.0)
        if entry.drive_mode:
            share = 1 - share
        return share * 100 if joint == GRIPPER else share * 200 - 100

    def to_count(self, joint: int, value: float, units: Units) -> float:
        entry = self.joints[joint]
        if units == "degrees" and joint != GRIPPER:
            return value * COUNTS_PER_DEGREE + entry.middle
        share = value / 100 if joint == GRIPPER else (value + 100) / 200
        if entry.drive_mode:
            share = 1 - share
        return share * entry.span + entry.range_min

    def faults(self) -> Iterator[str]:
        """Reasons to refuse this calibration, each naming its joint."""
        for joint, entry in enumerate(self.joints):
            if self.ids.index(entry.id) != joint:
                yield f"{JOINTS[joint]}: id {entry.id} is also that of {JOINTS[self.ids.index(entry.id)]}"
            elif fault := _fault(joint, entry):
                yield f"{JOINTS[joint]}: {fault}"

    def warnings(self) -> Iterator[str]:
        for joint, entry in enumerate(self.joints):
            if entry.range_max > MAX_COUNT:
                yield (
                    f"{JOINTS[joint]}: range_max {entry.range_max} is past the encoder's last count, so no "
                    f"goal goes above {MAX_COUNT}. Recalibrate this joint to regain its whole travel."
                )
            if entry.drive_mode and joint != GRIPPER:
                yield (
                    f"{JOINTS[joint]}: drive_mode 1 inverts it in percent only; degrees ignore the "
                    "inversion, as in LeRobot. Set `units: percent` if the inversion matters."
                )


def _fault(joint: int, entry: JointCalibration) -> str | None:
    extent = f"range {entry.range_min}..{entry.range_max}"
    if not 0 <= entry.id <= MAX_ID:
        return f"id {entry.id} is outside 0..{MAX_ID}"
    if entry.drive_mode not in (0, 1):
        return f"drive_mode {entry.drive_mode} is neither 0 nor 1"
    if abs(entry.homing_offset) > MAX_OFFSET:
        return f"homing_offset {entry.homing_offset} does not fit the servo's 11 bits (±{MAX_OFFSET})"
    if max(entry.range_min, entry.range_max) >= _SIGN_BIT:
        return f"{extent} holds a sign bit: a negative position was read as a large one"
    if entry.range_min < 0 or entry.range_max > MAX_COUNT + _TOLERATED_OVERSHOOT:
        return f"{extent} lies outside the encoder's 0..{MAX_COUNT}"
    if entry.span < 0:
        return f"{extent} is inverted: range_min is above range_max"
    if entry.span == 0:
        return f"{extent} is empty: the joint was never moved during calibration"
    if entry.span < MIN_SPAN:
        return f"{extent} is implausibly small: the joint was not moved through its whole travel"
    if entry.span >= FULL_TURN_SPAN and joint != WRIST_ROLL:
        return f"{extent} is a full turn, which this joint cannot make: the encoder wrapped during the sweep"
    return None


class LeaderMap:
    """From the leader's encoders to the follower's target, as LeRobot maps them.

    It counts the leader's crossings of the seam, so that the target goes on past it and is clamped.
    """

    def __init__(self, leader: Calibration, follower: Calibration, units: Units, follower_pose: Pose) -> None:
        self._leader, self._follower, self._units = leader, follower, units
        # Near the seam a reading fits both ends of the travel. Start from the end where the follower is.
        self._positions = list(follower_pose)
        self._ages: list[int | None] = [None] * len(JOINTS)

    def target(self, readings: Readings, patience: int) -> tuple[float, ...] | None:
        """Called once a tick. None while a joint's last reading is more than `patience` ticks old."""
        for joint, (reading, age) in enumerate(zip(readings, self._ages, strict=True)):
            if reading:
                jump = reading.position - self._positions[joint]
                ambiguous = age is not None or min(reading.position, TURN - reading.position) < _NEAR_SEAM
                turns = round(jump / TURN) if ambiguous and abs(jump) > _WRAP_JUMP else 0
                self._positions[joint], self._ages[joint] = reading.position - turns * TURN, 0
            elif age is not None:
                self._ages[joint] = age + 1
        if [age for age in self._ages if age is None or age > patience]:
            return None
        return self._follower.to_counts(self._leader.to_values(self._positions, self._units), self._units)
