"""What state the arm was left in, and whether that is a failure."""

import logging

from so101d.core.conditions import Finding, Severity
from so101d.core.errors import Error
from so101d.core.joints import JOINTS, names
from so101d.core.launch import Config
from so101d.core.motion import NO_WAY_HOME, unknown_joints
from so101d.core.settings import key_of
from so101d.core.state import Mode, State, Verb
from so101d.core.supervisor.model import FIRST, Supervision
from so101d.monitoring.ranges import Ranges

log = logging.getLogger("so101d")

_HOW_TO_RELEASE = "To release it, support it and cut the power."


def conclude(config: Config, s: Supervision, ranges: Ranges) -> None:
    """Says how the arm was left. Raises if that is not how a job that went well leaves it."""
    if s.finishing == Verb.LEAVE:
        log.info("Ending for a restart. The servos stay as they are.")
        return
    failures = []
    for arm, state in zip(config.arms, s.arms, strict=False):
        try:
            if state.source or state.mode != Mode.DISCONNECTED:
                judge_the_arm(state, bool(arm.rest or state.limp_pose), arm.name)
        except Error as error:
            failures.append(str(error))
    if failures:
        raise Error("\n".join(failures))
    if s.job.policy and s.job.policy.id == FIRST and ranges.asked and not ranges.by_joint():
        raise Error("The policy never gave a target, so the arm only held. The log above says why.")


def judge_the_arm(state: State, can_park: bool, name: str = "") -> None:
    if state.mode == Mode.DISCONNECTED:
        cause = " ".join(finding.message for finding in state.findings if finding.severity > Severity.WARN)
        raise Error(
            f"{cause} The state of {names(range(len(JOINTS)))} is unknown: they may still be holding."
        )
    unknown, title = unknown_joints(state), f"{name} arm".strip()
    said = [finding.message for finding in _unresolved(state, unknown)]
    holding = [
        at for at, watch in enumerate(state.watches) if at not in unknown and watch.last and watch.last.torque
    ]
    still_holding = f"The {title} is still holding, with torque on in {names(holding)}. {_HOW_TO_RELEASE}"
    if said:
        raise Error(" ".join([*said, still_holding] if holding else said))
    if holding and can_park:
        raise Error(f"{'The pair did not park' if name else 'Parking was stopped'}. {still_holding}")
    if holding:
        key = key_of(name, "follower.rest_pose")
        log.warning("Torque was on at the start, and no `%s` is set to park at. %s", key, still_holding)


def _unresolved(state: State, unknown: set[int]) -> list[Finding]:
    """The fault, what stopped the job if it is still so, and what hides a joint."""
    found = {state.fault.condition: state.fault} if state.fault else {}
    for finding in state.findings:
        stopped_it = state.stopped_by is not None and finding.condition == state.stopped_by.condition
        if stopped_it or unknown.intersection(finding.joints):
            found.setdefault(finding.condition, finding)
    if state.stopped_by and state.stopped_by.condition in NO_WAY_HOME:
        found[state.stopped_by.condition] = state.stopped_by
    return list(found.values())
