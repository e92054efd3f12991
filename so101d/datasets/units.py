"""Converting joint positions between units. What the dataset does not say is asked for."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from so101d.core.calibration import Calibration, JointCalibration
from so101d.core.errors import InputError
from so101d.core.joints import COUNTS_PER_DEGREE, GRIPPER, JOINTS, TURN, Units
from so101d.core.rig import qualified
from so101d.datasets import file_io
from so101d.datasets.content import MOST_RADIANS
from so101d.datasets.reader import CONVENTIONS, Dataset, Episode, beyond_percent
from so101d.files.calibration_file import load_calibration

Scale = Literal["degrees", "percent", "radians", "old_degrees", "counts"]
Floats = NDArray[np.float64]
_SAMPLED_EPISODES = 20
_LIFT, _ELBOW = JOINTS.index("shoulder_lift"), JOINTS.index("elbow_flex")
_Six = Annotated[list[int], msgspec.Meta(min_length=6, max_length=6)]


@dataclass(frozen=True)
class Facts:
    """What the user says. There is one file for each arm. `gripper` is its closed and open angle."""

    calibrations: Sequence[Path] = ()
    old_calibrations: Sequence[Path] = ()
    gripper: tuple[float, float] | None = None
    approximate: bool = False


class _OldCalibration(msgspec.Struct):
    """LeRobot's file from before June 2025."""

    motor_names: Annotated[list[str], msgspec.Meta(min_length=6, max_length=6)]
    homing_offset: _Six
    drive_mode: _Six
    start_pos: _Six
    end_pos: _Six


def sample(dataset: Dataset) -> list[Episode]:
    """Enough to tell the units by."""
    step = math.ceil(len(dataset.entries) / _SAMPLED_EPISODES)
    return [dataset.episode(entry.index) for entry in dataset.entries[:: step or 1]]


def known_scale(dataset: Dataset, given: Scale | None) -> Scale | None:
    """What the values are in, by the sidecar, by proof or by the user's word."""
    root, stored = dataset.root, dataset.stored_units
    if stored and given not in (None, stored):
        raise InputError(f"{root} was recorded in {stored}, not {given}. Leave out --units.")
    if stored:
        return stored
    episodes = sample(dataset)
    if (convention := dataset.convention(episodes)) and given not in (None, convention):
        raise InputError(
            f"The values of {root} look like {CONVENTIONS[convention]}, not {given}. Leave out --units, "
            "which says what they are in now. --to says what to convert them to."
        )
    largest = max(np.abs(_angles(it.states)).max() for it in episodes)
    if given == "radians" and largest > MOST_RADIANS:
        raise InputError(f"{root} holds the value {largest:.1f}, so it is not in radians. Check --units.")
    if given == "percent":
        dataset.units(given, episodes)
    if convention or given:
        return convention or given
    with suppress(InputError):
        return dataset.units(None, episodes)
    return "degrees" if _on_count_grid(episodes) else None


def apparent_units(dataset: Dataset) -> Units:
    episodes = sample(dataset)
    dataset.release()
    return "degrees" if beyond_percent(episodes) else "percent"


def _angles(poses: NDArray[Any]) -> NDArray[Any]:
    return poses.reshape(-1, len(JOINTS))[:, :GRIPPER]


def _on_count_grid(episodes: list[Episode]) -> bool:
    """Measured degrees are whole encoder counts from a middle that may lie between two. Percent is not."""
    halves = np.concatenate([_angles(each.states) for each in episodes]) * 2 * COUNTS_PER_DEGREE
    return len(np.unique(halves)) > 20 and bool(np.abs(halves - halves.round()).max() < 0.01)


class UnitConversion:
    """Through degrees, with the gripper in 0..100. It refuses at once if it lacks a fact."""

    def __init__(
        self, dataset: Dataset, old: Scale, new: Scale, facts: Facts, episodes: Sequence[int]
    ) -> None:
        self._dataset, self._old, self._new, self._facts = dataset, old, new, facts
        self._arms = dataset.joints.rig.arms
        self._deed = f"Converting {dataset.root} from {old.replace('_', ' ')} to {new}"
        self._given = [load_calibration(file) for file in self._each_arm(facts.calibrations, "--calibration")]
        self._earlier = list(map(_read_old, self._each_arm(facts.old_calibrations, "--old-calibration")))
        if old == "old_degrees" and not (facts.approximate or (self._earlier and self._given)):
            raise InputError(
                f"{self._deed} needs two calibrations of the follower that recorded it. Give the one of that "
                "time with --old-calibration FILE, and today's with --calibration FILE. Without them, "
                "--approximate moves only the zero points (shoulder_lift = 90 - old, elbow_flex = old - 90), "
                "and each joint may then be several degrees off."
            )
        if facts.approximate and self._earlier:
            raise InputError(
                "--approximate is for when the old calibration is lost. Give only one of the two."
            )
        if "radians" in (old, new) and not facts.gripper:
            values = np.concatenate(
                [it.actions.reshape(-1, len(JOINTS))[:, GRIPPER] for it in sample(dataset)]
            )
            seen = (
                f" Here it moves between {values.min():.2f} and {values.max():.2f}."
                if old == "radians"
                else ""
            )
            raise InputError(
                f"{self._deed} needs the gripper's travel, which is 0..100 in degrees and percent.{seen} "
                "Give its angles when fully closed and fully open, as --gripper CLOSED:OPEN. The SO-101's "
                "URDF has --gripper -0.175:1.745. If closed is 0, that is --gripper 0:1.92."
            )
        for episode in episodes:
            self(episode, np.zeros((1, dataset.joints.rig.width)))

    def __call__(self, episode: int, values: Floats) -> Floats:
        needed = {"percent", "counts"} & {self._old, self._new}
        arms: list[Any] = self._calibrations(episode) if needed else self._given or [None] * len(self._arms)
        if self._old == "radians" and (largest := np.abs(_angles(values)).max()) > MOST_RADIANS:
            raise InputError(
                f"Episode {episode} of {self._dataset.root} holds the value {largest:.1f}, so not all of it "
                "is in radians. Leave it out with --episodes."
            )
        sixes = zip(np.split(values, len(arms), axis=1), arms, strict=True)
        return np.hstack(
            [self._from_degrees(self._to_degrees(it, arm, at), arm) for at, (it, arm) in enumerate(sixes)]
        )

    def _to_degrees(self, values: Floats, calibration: Any, arm: int) -> Floats:
        if self._old == "radians":
            closed, opened = self._facts.gripper or (0, 1)
            share = (values[:, GRIPPER] - closed) / (opened - closed)
            return np.column_stack([np.degrees(values[:, :GRIPPER]), (100 * share).clip(0, 100)])
        if self._old == "old_degrees" and self._facts.approximate:
            values = values.copy()
            values[:, _LIFT], values[:, _ELBOW] = 90 - values[:, _LIFT], values[:, _ELBOW] - 90
            values[:, GRIPPER] = values[:, GRIPPER].clip(0, 100)
            return values
        if self._old == "old_degrees":
            return _to_values(_old_counts(values, self._earlier[arm], calibration), calibration, "degrees")
        if self._old == "counts":
            return _to_values(values, calibration, "degrees")
        return values if self._old == "degrees" else _rescaled(values, calibration, "percent", "degrees")

    def _from_degrees(self, values: Floats, calibration: Any) -> Floats:
        if self._new == "radians":
            closed, opened = self._facts.gripper or (0, 1)
            gripper = closed + values[:, GRIPPER] / 100 * (opened - closed)
            return np.column_stack([np.radians(values[:, :GRIPPER]), gripper])
        return values if self._new == "degrees" else _rescaled(values, calibration, "degrees", "percent")

    def _each_arm(self, files: Sequence[Path], option: str) -> Sequence[Path]:
        if len(files) not in (0, len(self._arms)):
            wanted = "once" if len(self._arms) == 1 else "twice, left then right"
            raise InputError(
                f"{self._dataset.root} is for {self._dataset.joints.rig.in_words}. Give {option} {wanted}."
            )
        return files

    def _calibrations(self, episode: int) -> list[Any]:
        """The episode's own come first: in a merge, the given ones are for the dataset that has none."""
        notes = self._dataset.notes(episode)
        try:
            stored = (notes and notes.calibration) or {}
            joints = ([stored[qualified(arm, joint)] for joint in JOINTS] for arm in self._arms)
            found = [Calibration(msgspec.convert(each, tuple[JointCalibration, ...])) for each in joints]
            if not any(fault for each in found for fault in each.faults()):
                return found
        except (KeyError, msgspec.ValidationError):
            pass
        if self._given:
            return self._given
        twice = ", twice: left, then right" if len(self._arms) > 1 else ""
        raise InputError(
            f"{self._deed} needs the joints' ranges, and episode {episode} does not have them. Give the "
            f"calibration of the follower that recorded it with --calibration FILE{twice}."
        )


def _line(calibration: Calibration, units: Units) -> tuple[Floats, Floats]:
    """The counts at the value 0, and those in one unit."""
    zero, one = (np.array(calibration.to_counts([value] * len(JOINTS), units)) for value in (0, 1))
    return zero, one - zero


def _to_values(counts: Floats, calibration: Calibration, units: Units) -> Floats:
    zero, unit = _line(calibration, units)
    limit = 100 if units == "percent" else np.inf
    return np.asarray(((counts - zero) / unit).clip([-limit] * GRIPPER + [0], [limit] * GRIPPER + [100]))


def _rescaled(values: Floats, calibration: Calibration, old: Units, new: Units) -> Floats:
    zero, unit = _line(calibration, old)
    angles = _to_values(zero + values * unit, calibration, new)[:, :GRIPPER]
    return np.column_stack([angles, values[:, GRIPPER]])


def _read_old(file: Path) -> _OldCalibration:
    try:
        found = file_io.read_document(file, _OldCalibration)
        if sorted(found.motor_names) != sorted(JOINTS):
            raise file_io.FileError(file, "names other joints than the SO-101's")
    except file_io.FileError as error:
        raise InputError(
            f"{file} {error.problem}. --old-calibration takes LeRobot's file from before June 2025, which is "
            "usually .cache/calibration/so100/main_follower.json in its checkout."
        ) from None
    return found


def _old_counts(values: Floats, old: _OldCalibration, calibration: Calibration) -> Floats:
    """Back to the bare encoder, and from there to what the servo reports with today's offset."""
    counts = np.empty_like(values)
    for joint, today in enumerate(calibration.joints):
        at = old.motor_names.index(JOINTS[joint])
        if joint == GRIPPER:
            bare = old.start_pos[at] + values[:, joint] / 100 * (old.end_pos[at] - old.start_pos[at])
        else:
            bare = (values[:, joint] / 360 * TURN - old.homing_offset[at]) * (-1 if old.drive_mode[at] else 1)
        counts[:, joint] = (
            (bare - today.homing_offset - today.middle + TURN / 2) % TURN - TURN / 2 + today.middle
        )
    return counts
