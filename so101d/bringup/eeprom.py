"""Changing the calibration in an arm's servos, all or not at all."""

from collections import defaultdict
from collections.abc import Mapping

from so101d.bringup.configured_arm import ConfiguredArm, as_other, held_calibration, registers_of
from so101d.bringup.dialogue import Dialogue, say
from so101d.bringup.sweep import shifted
from so101d.core.calibration import Calibration
from so101d.core.errors import Error
from so101d.core.joints import COUNTS_PER_DEGREE, names
from so101d.files.calibration_file import load_calibration
from so101d.servos import registers as reg
from so101d.servos.bus import Bus
from so101d.servos.registers import Register
from so101d.servos.servo_setup import CYCLE_THE_POWER, turns_forgotten

# A joint may lie this far beyond the range that a hand swept.
_SLACK = 15 * COUNTS_PER_DEGREE


class Rewrite:
    """Whatever ends its `with` block early puts back every register that was written."""

    def __init__(self, bus: Bus, memories: list[bytes]) -> None:
        self._bus = bus
        self._memories = {reg.ID.decode(memory): memory for memory in memories}
        self._originals: dict[int, dict[Register, int]] = defaultdict(dict)

    def __enter__(self) -> "Rewrite":
        return self

    def __exit__(self, _: object, cause: BaseException | None, __: object) -> None:
        if cause is None:
            return
        unknown = [str(servo) for servo in self._originals if not self._restored(servo)]
        if unknown:
            raise Error(
                f"{cause}\nID {', '.join(unknown)} could not be put back. Once the arm answers again, run "
                "this command again, or `so101d calibration apply` to return to the calibration file."
            ) from None
        if isinstance(cause, Error):
            raise type(cause)(f"{cause} The servos' calibration is as it was.") from None

    def save(self, servo: int, values: Mapping[Register, int]) -> None:
        """Also writes a value that reads right already: it may have been written locked, and never saved."""
        if values:
            self._originals[servo] |= {each: each.decode(self._memories[servo]) for each in values}
            self._write(servo, values)

    def _restored(self, servo: int) -> bool:
        try:
            self._write(servo, self._originals[servo])
        except Error:
            return False
        return True

    def _write(self, servo: int, values: Mapping[Register, int]) -> None:
        for register, value in {reg.LOCK: 0, **values}.items():
            self._bus.write(servo, register, value)
        self._bus.write(servo, reg.LOCK, 1)


def apply_file(arm: ConfiguredArm) -> None:
    wanted = load_calibration(arm.file)
    if twin := arm.twin():
        raise Error(
            f"{arm.file} holds the same offsets as the {as_other(twin)}'s file, so one of them is a copy. "
            f"Name the {arm.name}'s own file, or run `so101d calibrate --arm {arm.name} -c CONFIG`."
        )
    with Dialogue(), Bus(arm.port) as bus:
        memories = arm.identify(bus)
        held = held_calibration(memories)
        live = [joint for joint, memory in enumerate(memories) if reg.TORQUE_ENABLE.decode(memory)]
        if moved := [j for j in live if registers_of(wanted.joints[j]) != registers_of(held.joints[j])]:
            raise Error(
                f"{names(moved)} has torque on, and new offsets or limits would move it. Nothing was "
                "written. Support the arm, switch its power off and on, and run this again."
            )
        _refuse_a_misfit(arm, wanted, held, memories)
        arm.back_up_servos(held)
        with turns_forgotten(bus, wanted.ids), Rewrite(bus, memories) as rewrite:
            for joint, entry in enumerate(wanted.joints):
                if joint not in live:
                    rewrite.save(entry.id, registers_of(entry))
    if wanted.offsets != held.offsets:
        say(CYCLE_THE_POWER)


def _refuse_a_misfit(
    arm: ConfiguredArm, wanted: Calibration, held: Calibration, memories: list[bytes]
) -> None:
    """Another arm's offsets put some joint beyond its own hard stops."""
    outside = []
    for joint, (entry, before, memory) in enumerate(zip(wanted.joints, held.joints, memories, strict=True)):
        position = shifted(reg.POSITION.decode(memory), before, entry)
        if not entry.range_min - _SLACK <= position <= entry.range_max + _SLACK:
            outside.append(joint)
    if outside:
        raise Error(
            f"By {arm.file}, {names(outside)} would now lie far outside its range, so the file is another "
            "arm's, or a servo was replaced or refitted. Nothing was written. Run "
            f"`so101d calibrate --arm {arm.name} -c CONFIG`."
        )
