"""The arms that share one beat. A vector holds six values for each of them, left then right."""

from collections.abc import Iterable, Sequence
from typing import Self, TypeVar

from msgspec import Struct

from so101d.core.calibration import Calibration, JointCalibration
from so101d.core.joints import GRIPPER, JOINTS, Units

Item = TypeVar("Item")


def qualified(arm: str, name: str) -> str:
    """As LeRobot names a pair's joints: `left_gripper`. A single arm has no name, and adds nothing."""
    return f"{arm}_{name}" if arm else name


def split(values: Sequence[Item]) -> list[tuple[Item, ...]]:
    """Six values for each arm."""
    return [tuple(values[at : at + len(JOINTS)]) for at in range(0, len(values), len(JOINTS))]


class Rig(Struct, frozen=True):
    arms: tuple[str, ...]

    @property
    def joints(self) -> tuple[str, ...]:
        return tuple([qualified(arm, joint) for arm in self.arms for joint in JOINTS])

    @property
    def width(self) -> int:
        return len(self.arms) * len(JOINTS)

    @property
    def grippers(self) -> tuple[int, ...]:
        return tuple(range(GRIPPER, self.width, len(JOINTS)))

    @property
    def in_words(self) -> str:
        return "one arm" if len(self.arms) == 1 else "two arms"

    def split(self, values: Sequence[Item]) -> list[tuple[Item, ...]]:
        if len(values) != self.width:
            raise ValueError(f"{len(values)} values do not fit {self.in_words}")
        return split(values)

    @staticmethod
    def of_width(width: int) -> "Rig | None":
        return next((rig for rig in (ONE_ARM, TWO_ARMS) if rig.width == width), None)


ONE_ARM = Rig(("",))
TWO_ARMS = Rig(("left", "right"))


class RigCalibration(Struct, frozen=True):
    """Each arm's calibration, for converting whole vectors."""

    arms: tuple[Calibration, ...]

    @classmethod
    def of(cls, *arms: Calibration) -> Self:
        return cls(arms)

    @property
    def rig(self) -> Rig:
        return ONE_ARM if len(self.arms) == 1 else TWO_ARMS

    @property
    def joints(self) -> tuple[JointCalibration, ...]:
        return tuple([joint for arm in self.arms for joint in arm.joints])

    def to_values(self, counts: Iterable[float], units: Units) -> tuple[float, ...]:
        return tuple([self.to_value(joint, count, units) for joint, count in enumerate(counts)])

    def to_counts(self, values: Iterable[float], units: Units) -> tuple[float, ...]:
        return tuple([self.to_count(joint, value, units) for joint, value in enumerate(values)])

    def to_value(self, joint: int, count: float, units: Units) -> float:
        arm, own = divmod(joint, len(JOINTS))
        return self.arms[arm].to_value(own, count, units)

    def to_count(self, joint: int, value: float, units: Units) -> float:
        arm, own = divmod(joint, len(JOINTS))
        return self.arms[arm].to_count(own, value, units)
