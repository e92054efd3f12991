"""Faults, as the lines that a user writes to the emulator's `faults` pipe."""

import math
import re

from so101d.core.errors import InputError
from so101d.core.joints import JOINTS
from so101d.sim.chain import Faults
from so101d.sim.rig import Rig
from so101d.sim.servo import Servo
from so101d.sim.wire import Wire

USAGE = """\
  follower|leader  unplug | plug | mend | lose P | corrupt P | late P | cut N | volts V | delay MS
  JOINT            block | free | brownout | trip | heat CELSIUS | turn [N]
  up|side          unplug | plug | stall"""
_SIDES = "\nAn arm or a joint is the left one, unless you name its side: right_leader, right_gripper."
# What the position register can hold.
_MOST_TURNS = 7


def usage(rig: Rig) -> str:
    return USAGE + _SIDES * (len(rig.stations) > 1)


def inject(rig: Rig, line: str) -> None:
    try:
        side, rest = _side_of(rig, line.strip().lower())
        station = rig.stations[side]
        target, *words = rest.split()
        if target in rig.cameras:
            _camera_fault(rig, target, words)
        elif target in JOINTS:
            with station.follower.lock:
                _joint_fault(station.follower.chain.servos[JOINTS.index(target)], words)
        else:
            _arm_fault({"follower": station.follower, "leader": station.leader}[target], words)
    except (KeyError, ValueError):
        raise InputError(f"{line.strip()!r:.80} is not a fault line. Write one of:\n{usage(rig)}") from None


def _side_of(rig: Rig, line: str) -> tuple[str, str]:
    named = re.fullmatch(r"(left|right)[\s_-]+(.*)", line)
    return (named[1], named[2]) if named else (next(iter(rig.stations)), line)


def _number(text: str, highest: float) -> float:
    if not 0 <= float(text) <= highest:
        raise ValueError(text)
    return float(text)


def _arm_fault(wire: Wire, words: list[str]) -> None:
    match words:
        case ["unplug"]:
            wire.unplug()
        case ["plug"]:
            wire.plug()
        case ["mend"]:
            wire.chain.faults = Faults()
        case ["lose" | "corrupt" | "late" as fate, chance]:
            setattr(wire.chain.faults, fate, _number(chance, 1))
        case ["cut", count]:
            wire.chain.faults.cut_after = int(_number(count, len(JOINTS)))
        case ["delay", milliseconds]:
            wire.chain.faults.delay_seconds = _number(milliseconds, 1000) / 1000
        case ["volts", volts]:
            for servo in wire.chain.servos:
                servo.volts = _number(volts, 25)
        case _:
            raise ValueError(words)


def _joint_fault(servo: Servo, words: list[str]) -> None:
    match words:
        case ["block"]:
            servo.motor.obstacle = (servo.motor.shaft, servo.motor.shaft)
        case ["free"]:
            servo.motor.obstacle = (-math.inf, math.inf)
        case ["brownout"]:
            servo.reboot()
        case ["trip"]:
            servo.trip_overcurrent()
        case ["turn"]:
            servo.hide_turns(1)
        case ["turn", turns] if abs(int(turns)) <= _MOST_TURNS:
            servo.hide_turns(int(turns))
        case ["heat", celsius]:
            servo.motor.celsius = _number(celsius, 150)
        case _:
            raise ValueError(words)


def _camera_fault(rig: Rig, name: str, words: list[str]) -> None:
    match words:
        case ["unplug"]:
            rig.unplug_camera(name)
        case ["plug"]:
            rig.stalled_cameras.discard(name)
            rig.plug_camera(name)
        case ["stall"]:
            rig.stalled_cameras.add(name)
        case _:
            raise ValueError(words)
