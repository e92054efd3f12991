"""The doctor's questions to the servos on one port, and what the answers mean."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from so101d.bringup.bus_scan import BAUD, Survey, survey, time_block_read, time_reads
from so101d.bringup.doctor_report import ArmReport, DoctorReport, Level, ServoReport
from so101d.core.conditions import describe_silence
from so101d.core.joints import JOINTS
from so101d.core.readings import Status
from so101d.core.settings import LimitSettings, Settings
from so101d.servos import registers as reg
from so101d.servos.bus import Bus
from so101d.servos.poller import FOLLOWER_BLOCK, LEADER_BLOCK

_READS = 50
_TOLERATED_FAILURES = 1
_BLOCK_READS = 20
# Of a tick. The rest is for choosing the goals and writing them.
_LARGEST_SHARE = 0.7
# In 0.1 V. The two models differ only in the limit that they store: 8.0 or 12.0 V in 7.4 V servos, even
# within one arm, and 14.0 V in 12 V servos.
_SMALL_MODEL_LIMIT, _SMALL_MODEL_HIGHEST, _LARGE_MODEL_LOWEST = 120, 90, 60
_FAULTS = {
    Status.ENCODER: "an encoder fault. Switch the power off and on; if the fault stays, replace the servo.",
    Status.OVERHEAT: "overheating, and has stopped driving. Let it cool.",
    Status.OVERCURRENT: "an overcurrent, and has stopped. Remove the load, and switch the power off and on.",
    Status.OVERLOAD: "an overload, which is latched. Remove the load, and switch the power off and on.",
}


def check_servos(
    report: DoctorReport, arm: ArmReport, ids: tuple[int, ...], settings: Settings
) -> list[bytes]:
    """Gives the registers of each servo that answers properly."""
    seen = survey(arm.port, ids)
    memories = {each.id: each.memory for each in seen.servos if each.baud == BAUD and each.memory}
    for message in _absences(seen, ids):
        report.add("error", arm.subject, message)
    with Bus(arm.port) as bus:
        for joint, servo in zip(JOINTS, ids, strict=True):
            found = _measure(bus, joint, servo, memories[servo]) if servo in memories else None
            arm.servos.append(found or ServoReport(joint, servo))
        if answering := [servo for servo in ids if servo in memories]:
            _check_block_read(report, arm, bus, answering, settings.rate_hz)
    # One cause that shows in six servos is one finding.
    joints: dict[tuple[Level, str], list[str]] = defaultdict(list)
    present = [servo for servo in arm.servos if servo.present]
    ours = [memory for memory in memories.values() if reg.MODEL.decode(memory) == reg.MODEL_STS3215]
    volt_limits = [reg.MAX_VOLTAGE.decode(memory) for memory in ours]
    for each in present:
        for trouble in _troubles(each, memories[each.id], settings.limits, min(volt_limits, default=0)):
            joints[trouble].append(each.joint)
    for (level, message), names in joints.items():
        report.add(level, arm.subject, f"{', '.join(names)}: {message}")
    if len({servo.firmware for servo in present}) > 1:
        versions = ", ".join(f"{servo.joint} {servo.firmware}" for servo in present)
        report.warn(
            arm.subject,
            f"The firmware is mixed ({versions}). LeRobot refuses such an arm. Bring all six to 3.10 with "
            "Feetech's updater, which needs Windows.",
        )
    return [memories[servo] for servo in ids if servo in memories]


def _absences(seen: Survey, ids: tuple[int, ...]) -> Iterator[str]:
    silent = [joint for joint, servo in enumerate(ids) if all(each.id != servo for each in seen.servos)]
    duplicates = [each.id for each in seen.servos if each.memory is None]
    for servo in duplicates:
        yield (
            f"Every reply from ID {servo} is corrupt, so several servos probably share it (duplicate IDs). "
            "New ones all have ID 1: give each its own with `so101d setup-motors`."
        )
    strangers = [each for each in seen.servos if each.memory and (each.baud != BAUD or each.id not in ids)]
    for each in strangers:
        where = f"at {each.baud} baud instead of {BAUD}" if each.baud != BAUD else "but no joint has that ID"
        yield f"ID {each.id} answers {where}. Connect it alone, and run `so101d setup-motors --joint JOINT`."
    if not seen.servos:
        yield (
            f"{describe_silence(silent, ids)}. USB does not power the servos, and a Waveshare board needs "
            "both jumpers on B."
        )
    elif silent and (duplicates or strangers):
        yield f"No servo has the ID of {', '.join(JOINTS[joint] for joint in silent)}. Fix the above first."
    elif silent:
        yield f"{describe_silence(silent, ids)}."
    if silent and seen.rejected_bauds:
        rates = ", ".join(map(str, seen.rejected_bauds))
        yield f"The adapter rejects {rates} baud, so servos at that rate are not found. Try another adapter."


def _measure(bus: Bus, joint: str, servo: int, memory: bytes) -> ServoReport:
    seconds = time_reads(bus.port, servo, _READS)
    return ServoReport(
        joint,
        servo,
        present=True,
        firmware=f"{reg.FIRMWARE_MAJOR.decode(memory)}.{reg.FIRMWARE_MINOR.decode(memory)}",
        volts=reg.VOLTAGE.decode(memory) / 10,
        celsius=reg.TEMPERATURE.decode(memory),
        torque=bool(reg.TORQUE_ENABLE.decode(memory)),
        faults=[str(fault.name).lower() for fault in Status if fault & reg.STATUS.decode(memory)],
        error_rate=(_READS - len(seconds)) / _READS,
        round_trip_ms=round(median(seconds) * 1000, 2) if seconds else None,
    )


def _check_block_read(report: DoctorReport, arm: ArmReport, bus: Bus, ids: list[int], rate_hz: float) -> None:
    block = LEADER_BLOCK if arm.role == "leader" else FOLLOWER_BLOCK
    seconds = [took for _ in range(_BLOCK_READS) if (took := time_block_read(bus.port, ids, block))]
    if not seconds:
        message = (
            "The servos answer one by one, but not the read of all at once that each tick makes. Reseat the "
            "3-pin cables, or try another adapter."
        )
        report.add("error", arm.subject, message)
        return
    arm.block_read_ms = round(median(seconds) * 1000, 2)
    if slow := judge_block_read(median(seconds), rate_hz):
        report.add(slow[0], arm.subject, slow[1])


def judge_block_read(seconds: float, rate_hz: float) -> tuple[Level, str] | None:
    took = f"Reading all servos takes {seconds * 1000:.1f} ms of each {1000 / rate_hz:.1f} ms tick"
    remedy = (
        "Avoid USB hubs. With an FTDI adapter on Linux, write 1 to "
        "/sys/bus/usb-serial/devices/ttyUSB*/latency_timer."
    )
    if seconds * rate_hz > _LARGEST_SHARE:
        slower = f"Or set `rate_hz` to {int(_LARGEST_SHARE / seconds)} or less."
        return "error", f"{took}, so replies are too slow for a tick. {remedy} {slower}"
    if seconds * rate_hz > _LARGEST_SHARE / 2:
        return "warning", f"{took}. That works, but leaves no time to repeat a lost reply. {remedy}"
    return None


def _troubles(
    servo: ServoReport, memory: bytes, limits: LimitSettings, volt_limit: int
) -> Iterator[tuple[Level, str]]:
    if (model := reg.MODEL.decode(memory)) != reg.MODEL_STS3215:
        yield "error", f"model {model} is not an STS3215. Check the port, or replace the servo."
        return
    yield from _supply(memory, volt_limit)
    for fault, text in _FAULTS.items():
        if fault & reg.STATUS.decode(memory):
            yield "error", f"it answers, and reports {text}"
    if (celsius := reg.TEMPERATURE.decode(memory)) >= limits.warm_c:
        level: Level = "error" if celsius >= limits.hot_c else "warning"
        yield level, f"{celsius} °C is too warm. Let it cool without torque."
    if round((servo.error_rate or 0) * _READS) > _TOLERATED_FAILURES:
        yield "warning", "replies get lost or corrupt. Reseat or replace the 3-pin cables up to there."


def _supply(memory: bytes, high: int) -> Iterator[tuple[Level, str]]:
    """`high` is the lowest upper limit in the arm, whose servos all share one supply."""
    volts, low = (each.decode(memory) for each in (reg.VOLTAGE, reg.MIN_VOLTAGE))
    measured, small = f"the voltage is {volts / 10:.1f} V", high <= _SMALL_MODEL_LIMIT
    remedy = "This arm has 7.4 V servos: use the 5 V supply" if small else "Use a 12 V supply"
    if volts > high:
        yield "error", f"{measured}, above the arm's limit of {high / 10:.1f} V. Switch off now. {remedy}."
    elif small and volts > _SMALL_MODEL_HIGHEST:
        yield "error", f"{measured}, which is too high. Switch off now. {remedy}."
    elif volts < low:
        below = f"below the servo's limit of {low / 10:.1f} V"
        yield "error", f"{measured}, {below}. Check the supply and cables."
    elif not small and volts < _LARGE_MODEL_LOWEST:
        yield "warning", f"{measured}. If this is a 12 V servo it will be weak: check which supply it has."
