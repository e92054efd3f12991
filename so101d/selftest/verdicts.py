"""What each result means, and what to do about it. These sentences go into the file."""

from collections.abc import Callable, Iterator
from statistics import median
from typing import Literal

from so101d.bringup.servo_checks import judge_block_read
from so101d.core.joints import COUNTS_PER_DEGREE, JOINTS
from so101d.files.profile import ArmProfile, JointProfile, Profile, Verdict

_MOST_LOST = 0.02
_TWITCH = 2 * COUNTS_PER_DEGREE
_LONGEST_LAG_MS = 200
# Above what the standard kit shows in the physics scene.
_USUAL_SAG_DEGREES = {"Raised": 6, "Stretched": 10}
_MOST_DIP_SHARE = 0.1
_VOLT_MARGIN = 0.3
_REPORT = "Please attach this test's file to a bug report."
_STEPS = {
    "cable": (
        "The arm held its pose while the USB cable was out.",
        "The arm did not hold its pose. Check that the servos have their own supply.",
    ),
    "grip": (
        "The gripper kept its object, and stayed cool.",
        "The gripper lost its object, or grew warm. Try a lighter one, and check the jaws' screws.",
    ),
    "reach": (
        "The stretched arm held its pose.",
        "The stretched arm sank, or was stopped. Work nearer to the base, and check the supply.",
    ),
    "power": (
        "After a power cut the arm is limp, and keeps its calibration.",
        f"After a power cut the arm had torque on, or had lost its calibration. {_REPORT}",
    ),
}

# Each is a level and a message.
_Results = Iterator[tuple[Literal["ok", "warning", "error"], str]]


def follows(row: JointProfile) -> bool:
    """Whether the encoder went a good part of the way that the goal went. Sag takes the rest."""
    return bool(row.asked_counts and row.moved_counts and row.moved_counts / row.asked_counts > 1 / 3)


def judge(profile: Profile, rate_hz: float) -> list[Verdict]:
    results = {f"{role} bus": _round_trip(arm, rate_hz) for role, arm in profile.arms.items()}
    if arm := profile.arms.get("follower"):
        results |= {"torque on": _torque_on(arm), "direction": _direction(arm), "leader": _leader(arm)}
        results |= {"lag": _lag(arm), "sag": _sag(arm), "supply": _supply(arm)}
    results |= {name: _step(name, passed) for name, passed in profile.steps.items()}
    results["not tested"] = _gaps(arm if profile.finished else None)
    return [Verdict(level, subject, message) for subject, each in results.items() for level, message in each]


def _step(name: str, passed: bool) -> _Results:
    yield "ok" if passed else "error", _STEPS[name][not passed]


def _gaps(finished: ArmProfile | None) -> _Results:
    if finished is None:
        yield "warning", "The test ended early, so some results are missing."
    elif untried := _where(finished, lambda row: row.asked_counts is None):
        remedy = "Fold the arm into its rest pose, and run again."
        yield "warning", f"{untried} had no safe move from this pose. {remedy}"


def _where(arm: ArmProfile, test: Callable[[JointProfile], object]) -> str:
    return ", ".join(name for name in JOINTS if test(arm.joints[name]))


def _worst(arm: ArmProfile, counts: Callable[[JointProfile], int | None]) -> tuple[int, str] | None:
    """The largest value, and how to say it."""
    found = [(abs(value), name) for name in JOINTS if (value := counts(arm.joints[name])) is not None]
    if not found:
        return None
    value, name = max(found)
    return value, f"{value / COUNTS_PER_DEGREE:.1f}°" + f" ({name})" * bool(value)


def _round_trip(arm: ArmProfile, rate_hz: float) -> _Results:
    said = f"Reading all servos takes {arm.round_trip_ms:.1f} ms, which leaves time at {rate_hz:g} Hz."
    yield judge_block_read(arm.round_trip_ms / 1000, rate_hz) or ("ok", said)
    if arm.lost_replies > _MOST_LOST:
        yield "warning", f"{arm.lost_replies:.0%} of replies are lost. Check the 3-pin cables."


def _torque_on(arm: ArmProfile) -> _Results:
    if runaways := _where(arm, lambda row: row.ran_away):
        remedy = "Switch the power off and on, and run again."
        yield "error", f"{runaways} ran away: its servo had counted a turn. {remedy}"
    elif worst := _worst(arm, lambda row: row.torque_on_counts):
        said = f"The arm moved by {worst[1]} at most."
        if worst[0] > _TWITCH:
            remedy = f"Recalibrate a joint that rests outside its range, since it is pulled in. {_REPORT}"
            yield "warning", f"{said} {remedy}"
        else:
            yield "ok", f"{said} It holds its position."


def _direction(arm: ArmProfile) -> _Results:
    if stuck := _where(arm, lambda row: row.asked_counts and not follows(row)):
        remedy = "Check that it moves freely by hand, and check the supply."
        yield "error", f"{stuck} did not follow its goal. {remedy}"
    elif wrong := _where(arm, lambda row: row.looked_right is False):
        message = (
            f"{wrong} did not move as expected. If another joint moved, the IDs are mixed up: run `so101d "
            "setup-motors --joint JOINT`. If it went the other way, check how its servo is mounted."
        )
        yield "error", message
    elif tried := sum(map(follows, arm.rows)):
        seen = "You saw" if any(row.looked_right for row in arm.rows) else "Nobody confirmed"
        yield "ok", f"Each joint that was tried ({tried} of 6) followed its goal. {seen} the directions."


def _leader(arm: ArmProfile) -> _Results:
    if opposed := _where(arm, lambda row: row.leader_agrees is False):
        message = (
            f"{opposed} would follow the leader the wrong way. Check how the leader's servo is mounted, and "
            "`drive_mode` in both calibration files, before you run `teleop`."
        )
        yield "error", message
    elif agreed := sum(bool(row.leader_agrees) for row in arm.rows):
        yield "ok", f"{agreed} of 6 joints were compared, and turn as the follower's do."


def _lag(arm: ArmProfile) -> _Results:
    lags = [row.lag_ms for row in arm.rows if row.lag_ms is not None]
    if slow := _where(arm, lambda row: (row.lag_ms or 0) > _LONGEST_LAG_MS):
        remedy = "Look for rubbing parts or a tight cable."
        yield "warning", f"{slow} runs up to {max(lags):.0f} ms behind its goal. {remedy}"
    elif lags:
        yield "ok", f"The joints run {median(lags):.0f} ms behind a moving goal, which is usual."


def _sag(arm: ArmProfile) -> _Results:
    poses = {"Raised": _worst(arm, lambda row: row.sag_counts)}
    poses["Stretched"] = _worst(arm, lambda row: row.reach_sag_counts)
    for pose, worst in poses.items():
        if worst:
            said = f"{pose}, the arm stops up to {worst[1]} short of its goal."
            if worst[0] > (usual := _USUAL_SAG_DEGREES[pose]) * COUNTS_PER_DEGREE:
                remedy = "That is a lot. Keep loads light and near the base, and check the supply's voltage."
                yield "warning", f"{said} {remedy}"
            else:
                yield "ok", f"{said} Up to {usual}° is usual."


def _supply(arm: ArmProfile) -> _Results:
    low, high = max(row.min_volts for row in arm.rows), min(row.max_volts for row in arm.rows)
    if not low <= arm.volts <= high:
        said = f"It gives {arm.volts:.1f} V, and the servos take {low:g} to {high:g} V."
        yield "error", f"{said} Use the right supply."
    elif arm.lowest_volts is not None:
        said = f"It gives {arm.volts:.1f} V at rest, and {arm.lowest_volts:.1f} V at the least while moving."
        if arm.lowest_volts < max(low + _VOLT_MARGIN, arm.volts * (1 - _MOST_DIP_SHARE)):
            risk = "Fast moves draw more, and may restart a servo."
            yield "warning", f"{said} {risk} Use a stronger supply or a shorter cable."
        else:
            yield "ok", f"{said} That is enough for slow moves."
