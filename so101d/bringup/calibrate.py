"""Calibration by hand: the joints are swept under whatever offsets they have, and centred afterwards."""

import time
from os.path import realpath
from pathlib import Path

from msgspec.structs import replace

from so101d.bringup.configured_arm import (
    ConfiguredArm,
    held_calibration,
    read_positions,
    registers_of,
    sections,
)
from so101d.bringup.dialogue import Dialogue, say
from so101d.bringup.eeprom import Rewrite
from so101d.bringup.sweep import Sweep, centred, feed, full_turn, shifted
from so101d.core.calibration import FULL_TURN_SPAN, MIN_SPAN, Calibration
from so101d.core.conditions import describe_silence
from so101d.core.errors import Error, InputError
from so101d.core.joints import COUNTS_PER_DEGREE, JOINTS, WRIST_ROLL, names
from so101d.core.kinematics import JAW_RANGE, RANGES
from so101d.files.calibration_file import save_calibration
from so101d.files.config import load_settings, save_rest_pose
from so101d.files.disk import back_up
from so101d.servos import registers as reg
from so101d.servos.bus import Bus
from so101d.servos.servo_setup import CYCLE_THE_POWER, position_mode, turns_forgotten

# Each joint's travel in the CAD model, in degrees. Real arms have a little more.
_TRAVEL = [round(high - low) for low, high in (*RANGES, JAW_RANGE)]
_ENOUGH = 0.8
# A joint that goes unseen for longer may have turned either way.
_SILENCE_SECONDS = 1.0


def calibrate_by_hand(config: Path, arm: ConfiguredArm, only: str | None) -> Calibration:
    settings = load_settings(config)
    for name, section in sections(settings).items():
        if name != arm.name and realpath(section.calibration) == realpath(arm.file):
            both = f"both the {arm.name} and the {name}" if name.side else "both arms"
            raise InputError(f"{config} names {arm.file} for {both}. Give each `calibration` its own file.")
    if only and not arm.own:
        raise InputError(f"--joint changes {arm.file}, which is missing or invalid. Calibrate the whole arm.")
    joints = [JOINTS.index(only)] if only else list(range(len(JOINTS)))
    with Dialogue() as dialogue:
        dialogue.require_terminal("Calibrating")
        with Bus(arm.port) as bus:
            memories = arm.identify(bus)
            held = held_calibration(memories)
            _check_the_others(arm, held, joints)
            _release(dialogue, bus, arm, memories)
            with turns_forgotten(bus, arm.ids), Rewrite(bus, memories) as rewrite:
                for servo, memory in zip(arm.ids, memories, strict=True):
                    mode = position_mode(memory)
                    rewrite.save(servo, {key: mode[key] for key in mode if key.decode(memory) != mode[key]})
                result, rest = _HandSweep(dialogue, bus, arm, held, joints).run()
                arm.back_up_servos(held)
                for joint in joints:
                    rewrite.save(arm.ids[joint], registers_of(result.joints[joint]))
                if backup := back_up(arm.file):
                    say(f"The old calibration is kept in {backup}.")
                save_calibration(arm.file, result)
        if arm.name.role == "follower":
            save_rest_pose(config, result.to_values(rest, settings.units), arm.name.side)
            say(f"The rest pose is saved in {config}.")
    say(CYCLE_THE_POWER)
    return result


def _check_the_others(arm: ConfiguredArm, held: Calibration, joints: list[int]) -> None:
    offsets = enumerate(zip((arm.own or held).offsets, held.offsets, strict=True))
    if differing := [joint for joint, (filed, stored) in offsets if filed != stored and joint not in joints]:
        raise Error(
            f"{names(differing)} does not match {arm.file} either. Calibrate the whole arm, without --joint."
        )


def _release(dialogue: Dialogue, bus: Bus, arm: ConfiguredArm, memories: list[bytes]) -> None:
    if live := [reg.ID.decode(memory) for memory in memories if reg.TORQUE_ENABLE.decode(memory)]:
        dialogue.ask(f"The {arm.name} is holding a pose, and will drop. Support it, then press Enter.")
    for servo in live:
        bus.write(servo, reg.TORQUE_ENABLE, 0)


class _HandSweep:
    def __init__(
        self, dialogue: Dialogue, bus: Bus, arm: ConfiguredArm, held: Calibration, joints: list[int]
    ) -> None:
        self._dialogue, self._bus, self._arm, self._held, self._joints = dialogue, bus, arm, held, joints
        self._sweeps = [Sweep() for _ in JOINTS]
        self._heard_at = [time.monotonic()] * len(JOINTS)

    def run(self) -> tuple[Calibration, list[int]]:
        """The calibration, and the last pose in its counts."""
        self._sweep()
        roll, zero = self._sweeps[WRIST_ROLL], None
        if WRIST_ROLL in self._joints and (self._is_short(WRIST_ROLL) or roll.span >= FULL_TURN_SPAN):
            self._watch(
                "wrist_roll was not swept between two stops, so you set its zero. Turn it to the middle of "
                "its travel, the same way on every arm, then press Enter."
            )
            zero = roll.position
        if self._arm.name.role == "follower":
            self._watch(
                "Fold the arm into its rest pose, where it lies without torque. Let go, then press Enter."
            )
        entries = list((self._arm.own or self._held).joints)
        for joint in self._joints:
            sweep = self._sweeps[joint]
            before = replace(entries[joint], homing_offset=self._held.offsets[joint])
            if joint == WRIST_ROLL and zero is not None:
                entries[joint] = full_turn(before, zero)
            else:
                entries[joint] = centred(before, sweep.low, sweep.high)
        result = Calibration(tuple(entries))
        if fault := next(result.faults(), None):
            raise Error(f"{fault}. Check that the servo's horn is screwed to its link, and calibrate again.")
        return result, list(map(shifted, (s.position for s in self._sweeps), self._held.joints, entries))

    def _sweep(self) -> None:
        which = "each joint" if len(self._joints) > 1 else names(self._joints)
        instruction = f"Move {which} of the {self._arm.name} from one stop to the other, then press Enter."
        doubted: list[int] = []
        while True:
            self._watch(instruction)
            short = [joint for joint in self._joints if joint != WRIST_ROLL and self._is_short(joint)]
            if unmoved := [joint for joint in short if self._sweeps[joint].span < MIN_SPAN]:
                instruction = (
                    f"These joints hardly moved: {names(unmoved)}. Move to both stops, then press Enter."
                )
            elif set(short) <= set(doubted):
                return
            else:
                doubted = short
                instruction = (
                    f"{names(short)} has moved less than an SO-101's can, which would shift its zero. Move "
                    "it to both stops if it goes further, then press Enter."
                )

    def _is_short(self, joint: int) -> bool:
        return self._sweeps[joint].span < _ENOUGH * _TRAVEL[joint] * COUNTS_PER_DEGREE

    def _watch(self, instruction: str) -> None:
        self._dialogue.watch(instruction, self._poll, self._view)
        while not all(sweep.started for sweep in self._sweeps):
            self._poll()

    def _poll(self) -> None:
        now = time.monotonic()
        positions = read_positions(self._bus, self._arm.ids)
        feed(self._sweeps, positions)
        self._heard_at = [at if p is None else now for at, p in zip(self._heard_at, positions, strict=True)]
        if silent := [joint for joint, at in enumerate(self._heard_at) if now - at > _SILENCE_SECONDS]:
            raise Error(f"{describe_silence(silent, self._arm.ids)}.")

    def _view(self) -> list[str]:
        lines = [f"{'joint':<14}{'low':>7}{'now':>7}{'high':>7}{'degrees':>9}{'usual':>7}"]
        for joint in self._joints:
            sweep, verdict = self._sweeps[joint], "" if self._is_short(joint) else "  ok"
            lines.append(
                f"{JOINTS[joint]:<14}{sweep.low:>7}{sweep.position:>7}{sweep.high:>7}"
                f"{sweep.span / COUNTS_PER_DEGREE:>9.0f}{_TRAVEL[joint]:>7}{verdict}"
            )
        return lines
