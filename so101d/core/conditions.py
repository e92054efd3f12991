"""Everything that can be wrong, how serious it is, and what to tell the operator."""

from collections.abc import Sequence
from enum import IntEnum, StrEnum, auto

from msgspec import Struct

from so101d.core.joints import JOINTS, names

# For how long a stop, or a blocked way, delays the parking of a hot servo.
HOT_PAUSE_SECONDS = 10


class Severity(IntEnum):
    """Each one also does what the milder ones do."""

    WARN = auto()
    REFUSE = auto()
    DISENGAGE = auto()
    PARK = auto()
    FAULT = auto()


class Condition(StrEnum):
    BAD_TARGET = auto()
    POLICY_LATE = auto()
    POLICY_DECLINED = auto()
    POLICY_RAISED = auto()
    POLICY_BAD_ANSWER = auto()
    POLICY_HUNG = auto()
    POLICY_CRASHED = auto()
    CAMERA_LOST = auto()
    RECORDING_FAILED = auto()
    UNSAVED_EPISODES = auto()
    NO_TICKS = auto()
    TORQUE_IN_DRY_RUN = auto()
    SUSPENDED = auto()
    BLOCKED = auto()
    STRAINED = auto()
    WARM = auto()
    LEADER_UNWELL = auto()
    VOLTAGE = auto()
    ACROSS_SEAM = auto()
    FOLLOWER_LOST = auto()
    LEADER_LOST = auto()
    SILENT = auto()
    ENCODER = auto()
    CAMERA_STALE = auto()
    HOT = auto()
    REBOOTED = auto()
    TORQUE_LOST = auto()
    OVERLOAD = auto()
    OVERHEAT = auto()
    RUNAWAY = auto()
    PARK_BLOCKED = auto()
    REST_OUT_OF_RANGE = auto()
    FOUND_LIMP = auto()
    UNCHECKED = auto()
    AT_BOUNDARY = auto()
    GAMEPAD_LOST = auto()


TABLE: dict[Condition, tuple[Severity, str]] = {
    Condition.BAD_TARGET: (
        Severity.WARN,
        "The target is not one finite number for each joint, so the arm holds. Fix the policy.",
    ),
    Condition.POLICY_LATE: (
        Severity.WARN,
        "The policy's answers are too late to use ({detail}), so the arm holds. Return longer chunks.",
    ),
    Condition.POLICY_DECLINED: (Severity.WARN, "The policy declines, so the arm holds: {detail}"),
    Condition.POLICY_RAISED: (Severity.WARN, "The policy failed, so the arm holds: {detail}"),
    Condition.POLICY_BAD_ANSWER: (Severity.WARN, "The policy gave no target, so the arm holds: {detail}"),
    Condition.POLICY_HUNG: (Severity.WARN, "The policy does not answer, so the arm holds. {detail}"),
    Condition.POLICY_CRASHED: (Severity.WARN, "{detail} The arm holds meanwhile."),
    Condition.CAMERA_LOST: (Severity.WARN, "The camera {detail} delivers no frames. Check its cable."),
    Condition.GAMEPAD_LOST: (
        Severity.WARN,
        "No gamepad is connected, so its stop button does not work. Connect one, or check its battery.",
    ),
    Condition.RECORDING_FAILED: (Severity.WARN, "{detail}"),
    Condition.UNSAVED_EPISODES: (
        Severity.WARN,
        "An earlier recording left episodes unsaved in {detail}, and the last may be cut short. Run "
        "`so101d dataset recover` on that folder; the next recording there would add them too.",
    ),
    Condition.TORQUE_IN_DRY_RUN: (
        Severity.WARN,
        "The real arm is holding under torque. A dry run only pretends to move it, and cannot park it, even "
        "if a servo is hot. To park it, start `so101d serve` and run `so101d ctl park`.",
    ),
    Condition.NO_TICKS: (Severity.DISENGAGE, "The control loop has stopped, so the arm's state is unknown."),
    Condition.SUSPENDED: (
        Severity.DISENGAGE,
        "The computer, or the daemon, was suspended for {detail}. The arm holds until you resume.",
    ),
    Condition.BLOCKED: (
        Severity.WARN,
        "{joints} is blocked and has stopped pushing. Move it back, or clear the way and resume.",
    ),
    Condition.AT_BOUNDARY: (Severity.WARN, "The workspace guard keeps the arm {detail}."),
    Condition.STRAINED: (
        Severity.WARN,
        "{joints} reports an overload and has cut its own output. Reduce the force on it.",
    ),
    Condition.WARM: (Severity.WARN, "{joints} is warm ({detail}). Lighten the load, or take a break."),
    Condition.LEADER_UNWELL: (
        Severity.WARN,
        "The leader's {joints} reports {detail}. Switch it off, and check that it is on the 5 V supply.",
    ),
    Condition.VOLTAGE: (
        Severity.REFUSE,
        "{joints}: voltage {detail}. Check the power supply and the cables.",
    ),
    Condition.ACROSS_SEAM: (
        Severity.REFUSE,
        "{joints} is past the point where its encoder wraps around, and would turn the long way round. "
        "Move it by hand towards the middle of its travel.",
    ),
    Condition.FOLLOWER_LOST: (Severity.DISENGAGE, "No contact with the follower. {detail}"),
    Condition.LEADER_LOST: (Severity.DISENGAGE, "No contact with the leader. {detail}"),
    Condition.SILENT: (Severity.DISENGAGE, "{detail}. The state of {joints} is unknown."),
    Condition.ENCODER: (
        Severity.DISENGAGE,
        "{joints} reports an encoder fault, so its position is unknown. Switch the power off and on; if the "
        "fault stays, replace the servo.",
    ),
    Condition.CAMERA_STALE: (
        Severity.DISENGAGE,
        "The policy needs the camera {detail}, which is stale: it delivers no frames. Check its cable.",
    ),
    Condition.HOT: (
        Severity.PARK,
        "{joints} is hot ({detail}). Let it cool, parked and without torque. If you stop the daemon's "
        f"parking, it starts again after {HOT_PAUSE_SECONDS} s.",
    ),
    Condition.REBOOTED: (
        Severity.FAULT,
        "{joints} has restarted, as after a brown-out, and lost its torque. Check the power supply.",
    ),
    Condition.TORQUE_LOST: (
        Severity.FAULT,
        "{joints} has switched its own torque off, as after an overcurrent. Remove the load.",
    ),
    Condition.OVERLOAD: (
        Severity.FAULT,
        "{joints} has tripped its overload protection. Remove the load; if that fails, switch the power "
        "off and on.",
    ),
    Condition.OVERHEAT: (Severity.FAULT, "{joints} has overheated and stopped driving. Let it cool."),
    Condition.RUNAWAY: (
        Severity.FAULT,
        "{joints} turned away from its goal and was switched off. Its servo has probably counted a whole "
        "turn, after a calibration or a turn by hand. Support the arm, and switch its power off and on.",
    ),
    Condition.UNCHECKED: (
        Severity.FAULT,
        "Replies from {joints} stopped just after torque came on. As a precaution, so101d tried to switch "
        "that torque off. Check the cables and the supply. If anything moved, switch the power off and on.",
    ),
    Condition.PARK_BLOCKED: (Severity.FAULT, "The way to the rest pose is blocked at {joints}. Clear it."),
    Condition.REST_OUT_OF_RANGE: (
        Severity.FAULT,
        "{joints} rested far outside its calibrated range, and would drop from the end of it. Recalibrate "
        "it through its whole travel.",
    ),
    Condition.FOUND_LIMP: (
        Severity.FAULT,
        "{joints} was found without torque while other joints hold, as after a brown-out. Check the supply.",
    ),
}


_OF_A_PAIR = {
    Condition.BLOCKED: "{joints} is blocked, so both arms hold. Clear the way or move back, and then resume.",
}


class Finding(Struct, frozen=True, array_like=True):
    """In a pair, `joints` are those of `arm`. With no arm, it concerns the whole rig."""

    condition: Condition
    joints: tuple[int, ...] = ()
    detail: str = ""
    arm: str = ""

    @property
    def severity(self) -> Severity:
        return TABLE[self.condition][0]

    @property
    def message(self) -> str:
        text = TABLE[self.condition][1]
        if self.arm:
            text = _OF_A_PAIR.get(self.condition, text)
        return about(self.arm, text.format(joints=names(self.joints), detail=self.detail))


def about(arm: str, text: str) -> str:
    return f"{arm.title()} arm: {text}" if arm else text


def describe_silence(silent: Sequence[int], ids: Sequence[int]) -> str:
    """What the pattern of silent joints says about the cause."""
    first = silent[0]
    if len(silent) == len(JOINTS):
        return "No servo answers: check the arm's power supply, and the cable from the adapter to the arm"
    if len(silent) > 1 and list(silent) == list(range(first, len(JOINTS))):
        return f"IDs {ids[first]}-{ids[-1]} silent: check the cable after {JOINTS[first - 1]}"
    listed = ", ".join(str(ids[joint]) for joint in silent)
    return f"ID{'s' * (len(silent) > 1)} {listed} silent: check the cable and the ID of {names(silent)}"
