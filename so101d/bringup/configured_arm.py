"""An arm of the configuration, whose calibration may be missing, and the calibration in its servos."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import eq
from pathlib import Path
from typing import NamedTuple, get_args

from so101d.bringup.dialogue import say
from so101d.core.calibration import Calibration, JointCalibration
from so101d.core.errors import InputError
from so101d.core.joints import JOINTS, Role
from so101d.core.rig import qualified
from so101d.core.settings import ArmSettings, Settings
from so101d.files.calibration_file import load_calibration, save_calibration
from so101d.files.disk import backup_path
from so101d.servos import registers as reg
from so101d.servos.bus import Bus
from so101d.servos.identity import WrongArmError, check_models, read_memories, stored_offsets, swapped_arms
from so101d.servos.registers import Register

DEFAULT_IDS = tuple(range(1, len(JOINTS) + 1))
# No tick is waiting, so a busy machine or a poor cable may take its time.
_PATIENCE_SECONDS = 0.3


class ArmName(NamedTuple):
    """Shown as `leader`, or in a pair as `left_leader`."""

    side: str
    role: Role

    def __str__(self) -> str:
        return qualified(self.side, self.role)


@dataclass(frozen=True)
class ConfiguredArm:
    """`own` and `others` are this arm's and the other arms' calibrations, where their files are usable."""

    name: ArmName
    port: str
    file: Path
    own: Calibration | None
    others: dict[ArmName, Calibration]

    @property
    def ids(self) -> tuple[int, ...]:
        return self.own.ids if self.own else DEFAULT_IDS

    def identify(self, bus: Bus) -> list[bytes]:
        """Each servo's registers, unless they are another arm's."""
        memories = read_arm(bus, self.ids)
        self.refuse_another(memories)
        return memories

    def refuse_another(self, memories: list[bytes]) -> None:
        """By majority, so that a replaced servo does not hide a swap."""

        def matches(calibration: Calibration | None) -> int:
            return sum(map(eq, stored_offsets(memories), calibration.offsets)) if calibration else 0

        for name, other in self.others.items():
            if matches(other) > max(matches(self.own), len(JOINTS) / 2):
                raise WrongArmError(swapped_arms(self.port, str(self.name), as_other(name)))

    def twin(self) -> ArmName | None:
        """Another arm whose file holds the same offsets."""
        same = (name for name, other in self.others.items() if self.own and other.offsets == self.own.offsets)
        return next(same, None)

    def back_up_servos(self, held: Calibration) -> None:
        """A calibration that only the servos know would otherwise be lost."""
        if not any(held.faults()) and not (self.own and agrees(self.own, held)):
            path = backup_path(self.file.with_suffix(".servos.json"))
            save_calibration(path, held)
            say(f"The servos' old calibration is kept in {path}.")


def as_other(name: ArmName) -> str:
    return str(name) if name.side else "other arm"


def sections(settings: Settings) -> dict[ArmName, ArmSettings]:
    return {
        ArmName(side, role): section
        for side, station in settings.stations.items()
        for role, section in zip(get_args(Role), (station.follower, station.leader), strict=True)
        if section
    }


def configured_arm(settings: Settings, wanted: str) -> ConfiguredArm:
    """`wanted` is a name as `--arm` takes it."""
    arms = sections(settings)
    name = next((each for each in arms if str(each) == wanted), None)
    if name is None:
        raise InputError(_no_such_arm(list(arms), wanted))
    usable = {each: calibration for each in arms if (calibration := _usable(arms[each]))}
    own = usable.pop(name, None)
    return ConfiguredArm(name, arms[name].port, Path(arms[name].calibration), own, usable)


def _no_such_arm(names: list[ArmName], wanted: str) -> str:
    choices = " or ".join(f"--arm {name}" for name in names if wanted.endswith(name.role))
    if not choices:
        return "The configuration has no `leader`. Add one, or run `so101d init` with all arms connected."
    return f"The configuration is for {'a pair' if names[0].side else 'one arm'}. Give {choices}."


def _usable(arm: ArmSettings) -> Calibration | None:
    with suppress(InputError):
        return load_calibration(Path(arm.calibration))
    return None


def read_arm(bus: Bus, ids: tuple[int, ...]) -> list[bytes]:
    memories = read_memories(bus, ids, _PATIENCE_SECONDS)
    check_models(bus.port.path, memories)
    return memories


def read_positions(bus: Bus, ids: Sequence[int]) -> list[int | None]:
    blocks = bus.read_blocks(ids, reg.POSITION.address, reg.POSITION.size)
    return [reg.POSITION.decode(blocks[i], reg.POSITION.address) if i in blocks else None for i in ids]


def held_calibration(memories: Sequence[bytes]) -> Calibration:
    """All of a calibration but `drive_mode` is stored in the servos. In new ones it has faults."""
    registers = (reg.HOMING_OFFSET, reg.MIN_POSITION, reg.MAX_POSITION)
    return Calibration(
        tuple(
            JointCalibration(reg.ID.decode(m), 0, *(each.decode(m) for each in registers)) for m in memories
        )
    )


def registers_of(entry: JointCalibration) -> dict[Register, int]:
    return {
        reg.HOMING_OFFSET: entry.homing_offset,
        reg.MIN_POSITION: entry.range_min,
        reg.MAX_POSITION: entry.range_max,
    }


def agrees(one: Calibration, other: Calibration) -> bool:
    return all(registers_of(a) == registers_of(b) for a, b in zip(one.joints, other.joints, strict=True))
