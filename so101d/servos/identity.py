"""Which arm is on a port, found out by reading alone."""

from collections import Counter
from collections.abc import Mapping

from so101d.core.calibration import Calibration
from so101d.core.conditions import describe_silence
from so101d.core.errors import Error
from so101d.core.joints import JOINTS
from so101d.servos import registers as reg
from so101d.servos.bus import PATIENT_SECONDS, Bus

MEMORY_BYTES = reg.POSITION.end


class WrongArmError(Error):
    """The servos answer, and are not the ones that the calibration describes. Waiting will not help."""


class SilenceError(Error):
    """`memories` is empty for each joint that did not answer."""

    def __init__(self, message: str, memories: list[bytes]) -> None:
        super().__init__(message)
        self.memories = memories


def read_memories(bus: Bus, ids: tuple[int, ...], budget: float = PATIENT_SECONDS) -> list[bytes]:
    """Each joint's registers, from address 0 to its position."""
    corrupt_before = bus.tally.corrupt.copy()
    return in_order(bus, ids, bus.read_blocks(ids, 0, MEMORY_BYTES, budget), corrupt_before)


def in_order(
    bus: Bus, ids: tuple[int, ...], memories: dict[int, bytes], corrupt_before: Counter[int]
) -> list[bytes]:
    """The memories by joint. Raises, with the likely cause, if one is missing."""
    silent = [joint for joint, servo in enumerate(ids) if servo not in memories]
    garbled = [ids[joint] for joint in silent if bus.tally.corrupt[ids[joint]] > corrupt_before[ids[joint]]]
    if garbled:
        raise Error(
            f"{bus.port.path}: every reply from ID {garbled[0]} is corrupt. Two servos probably share that "
            "ID (duplicate IDs): give each its own with `so101d setup-motors`."
        )
    if silent:
        heard = [memories.get(servo, b"") for servo in ids]
        raise SilenceError(f"{bus.port.path}: {describe_silence(silent, ids)}.", heard)
    return [memories[servo] for servo in ids]


def stored_offsets(memories: list[bytes]) -> tuple[int, ...]:
    return tuple(reg.HOMING_OFFSET.decode(memory) for memory in memories)


def check_models(port: str, memories: list[bytes]) -> None:
    for name, memory in zip(JOINTS, memories, strict=True):
        if memory and (model := reg.MODEL.decode(memory)) != reg.MODEL_STS3215:
            raise WrongArmError(f"{port}: {name} is model {model}, not an STS3215. Check the port.")


def swapped_arms(port: str, role: str, other: str) -> str:
    return (
        f"The arms are swapped: the {role}'s port {port} leads to the {other}. Exchange the two USB "
        "cables or the two `port` lines; /dev/serial/by-id/ names never swap."
    )


def check_identity(
    port: str, role: str, memories: list[bytes], own: Calibration, others: Mapping[str, Calibration]
) -> None:
    """All arms use the same IDs and model, so only the homing offsets tell `role` from the `others`."""
    check_models(port, memories)
    offsets = {joint: offset for joint, offset in enumerate(stored_offsets(memories)) if memories[joint]}
    if offsets.items() <= set(enumerate(own.offsets)):
        return
    for name, other in others.items():
        if offsets.items() <= set(enumerate(other.offsets)):
            raise WrongArmError(swapped_arms(port, role, name))
    differences = [
        f"  {JOINTS[joint]}: the servo holds {stored}, the file says {own.offsets[joint]}"
        for joint, stored in offsets.items()
        if stored != own.offsets[joint]
    ]
    raise WrongArmError(
        "\n".join([f"The homing offsets of the {role} on {port} do not match its calibration:", *differences])
        + f"\nIf the file belongs to this arm, run `so101d calibration apply --arm {role} -c CONFIG`. "
        f"Otherwise run `so101d calibrate --arm {role} -c CONFIG`."
    )
