"""An arm of the configuration, whose calibration may be missing, and the calibration in its servos."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import eq
from pathlib import Path

from so101d.bringup.dialogue import say
from so101d.core.calibration import Calibration, JointCalibration
from so101d.core.errors import InputError
from so101d.core.joints import JOINTS, Role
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


@dataclass(frozen=True)
class ConfiguredArm:
    """`own` and `other` are the two arms' calibrations, where their files are usable."""

    role: Role
    port: str
    file: Path
    own: Calibration | None
    other: Calibration | None

    @property
    def ids(self) -> tuple[int, ...]:
        return self.own.ids if self.own else DEFAULT_IDS

    def identify(self, bus: Bus) -> list[bytes]:
        """Each servo's registers, unless they are the other arm's."""
        memories = read_arm(bus, self.ids)
        self.refuse_the_other(memories)
        return memories

    def refuse_the_other(self, memories: list[bytes]) -> None:
        """By majority, so that a replaced servo does not hide a swap."""
        offsets = stored_offsets(memories)
        own, other = (sum(map(eq, offsets, each.offsets)) if each else 0 for each in (self.own, self.other))
        if other > max(own, len(JOINTS) / 2):
            raise WrongArmError(swapped_arms(self.port, self.role))

    def back_up_servos(self, held: Calibration) -> None:
        """A calibration that only the servos know would otherwise be lost."""
        if not any(held.faults()) and not (self.own and agrees(self.own, held)):
            path = backup_path(self.file.with_suffix(".servos.json"))
            save_calibration(path, held)
            say(f"What the servos held is kept in {path}.")


def configured_arm(settings: Settings, role: Role) -> ConfiguredArm:
    own, other = (settings.follower, settings.leader)[:: 1 if role == "follower" else -1]
    if own is None:
        raise InputError("The configuration has no `leader`. Add one, or run `so101d init` with both arms.")
    return ConfiguredArm(role, own.port, Path(own.calibration), _usable(own), _usable(other))


def _usable(arm: ArmSettings | None) -> Calibration | None:
    with suppress(InputError):
        return load_calibration(Path(arm.calibration)) if arm else None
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
