"""What each mode does with the goals. Every goal that moves a joint goes through the limiter here."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from so101d.core import boundaries, effort, guard, hidden_turn, limiter
from so101d.core.conditions import HOT_PAUSE_SECONDS, Condition, Finding
from so101d.core.joints import COUNTS_PER_DEGREE, GRIPPER, HEAVY_JOINTS, JOINTS, Pose, clamp
from so101d.core.protection import Watch
from so101d.core.readings import Reading
from so101d.core.rules import Rules
from so101d.core.state import DRIVEN, Inputs, Mode, Output, State

_SETTLE_SECONDS = 0.3
_PARK_PATIENCE_SECONDS = 1.5
# With one joint frozen for longer, the others would leave the intended path.
_STALE_SECONDS = 0.1
# A gripper that stands this far short of its goal has something in it.
_TOUCH = 12
# Easing moves no joint forward, and must end before the servo trips, however slow the engaging speed.
_EASING_SPEED = 60 * COUNTS_PER_DEGREE
# Where an SO-101 lies folded, as shares of these joints' ranges.
_FOLDED = {"shoulder_lift": 0.0, "elbow_flex": 1.0, "wrist_flex": 0.8}
NO_WAY_HOME = (Condition.PARK_BLOCKED, Condition.REST_OUT_OF_RANGE)


def aim(rules: Rules, state: State, inputs: Inputs) -> tuple[State, Sequence[float] | None]:
    """Gives where the arm is to go, or None to hold."""
    if state.regripping and (state.mode != Mode.HOLD or None not in state.goals):
        state = replace(state, regripping=False)
    if state.mode == Mode.DISCONNECTED:
        return state, None
    if state.mode == Mode.PARKING:
        state = _check_parking(rules, state)
    if state.wants_targets and inputs.target is not None and not limiter.usable(inputs.target):
        state = replace(state, findings=(*state.findings, Finding(Condition.BAD_TARGET)))
    return state, _end(rules, state, inputs)


def advance(
    rules: Rules,
    state: State,
    inputs: Inputs,
    end: Sequence[float] | None,
    neighbour: Sequence[float] | None = None,
    pace: float = 1.0,
) -> tuple[State, Output]:
    """One tick's goals on the way to `end`. With a `pace`, the arm makes at most that share of the way.

    `neighbour` is where the other arm of a pair is heading.
    """
    if state.mode == Mode.DISCONNECTED:
        return state, Output()
    rules = rules.slowed(state.speed) if state.mode in DRIVEN else rules
    if state.mode != Mode.PARKING and state.mode not in DRIVEN:
        end = None
    straight = state.mode == Mode.PARKING or state.approach is not None or pace < 1
    target = _straight_towards(rules, state, end, pace) if straight and end is not None else end
    blocked = is_blocked(state)
    if state.mode == Mode.ACTIVE and (target is None or blocked):
        state = replace(state, mode=Mode.ENGAGING, caught_up=frozenset())

    step = rules.step if state.mode == Mode.ACTIVE else rules.engage_step
    steered = None
    if rules.workspace and target is not None and end is not None:
        steered = guard.steer(rules, state, target, step, neighbour, _homeward(rules, state, end))
    goals, limited = _limited_goals(rules, state, inputs, steered.target if steered else target, step)
    starting = [joint for joint in goals if state.goals[joint] is None]
    after = tuple([goals.get(joint, goal) for joint, goal in enumerate(state.goals)])
    steady = after == state.goals and not (state.mode in (*DRIVEN, Mode.PARKING) and target is None)
    if steered:
        limited = tuple([own | guarded for own, guarded in zip(limited, steered.limited, strict=True)])
        steady = steady or steered.stands
        if steered.reached:
            found = Finding(Condition.AT_BOUNDARY, detail=boundaries.in_words(steered.reached), arm=rules.arm)
            state = replace(state, findings=(*state.findings, found))
    state = replace(state, goals=after, steady_for=state.steady_for + 1 if steady else 0)
    if target is not None and [each for each in state.watches if each.effort and each.effort.recovering_for]:
        state = replace(state, watches=tuple(map(_update_resume, state.watches, after, target)))

    if state.mode == Mode.ENGAGING and end is not None:
        if state.approach is None and not blocked:
            met = [at for at in goals if not limited[at] & limiter.SPEED]
            state = _catch_up(rules, state, end, met, bool(steered) and state.steady_for > 1)
        elif state.approach is not None and state.steady_for >= rules.ticks(_SETTLE_SECONDS):
            state = replace(state, approach=None)

    stopping = [joint for joint in sorted(state.released) if _may_be_on(inputs, joint)]
    torque = dict.fromkeys(starting, 1) | dict.fromkeys(stopping, 0)
    return state, Output(_speed_caps(rules, state, inputs, goals), goals, torque, limited)


def is_blocked(state: State) -> bool:
    return any(watch.effort and watch.effort.blocked for watch in state.watches[:GRIPPER])


def is_easing(rules: Rules, state: State) -> bool:
    """The goal of a blocked joint is on its way back to where the joint stalled."""
    goals = enumerate(state.goals[:GRIPPER])
    beyond = any(goal is not None and _is_short_of(rules, state, joint, goal) for joint, goal in goals)
    return beyond and not state.steady_for


def home(rules: Rules, state: State) -> Pose | None:
    """Where the arm can be let go. A joint that would fall counts where it lay, even out of range."""
    pose = rules.rest or state.limp_pose
    if pose is None:
        return None
    return tuple(
        pose[at] if JOINTS[at] in HEAVY_JOINTS else end
        for at, end in enumerate(limiter.within_range(rules, pose))
    )


def folded(rules: Rules, state: State) -> Pose:
    """A home for an arm that must be let go, and was never seen at rest."""
    ends = zip(JOINTS, state.watches, rules.low, rules.high, strict=True)
    return tuple(
        round(low + _FOLDED.get(name, 0.5) * (high - low))
        if name in _FOLDED or not watch.last
        else watch.last.position
        for name, watch, low, high in ends
    )


def hot_joints(state: State) -> set[int]:
    return {joint for each in state.findings if each.condition == Condition.HOT for joint in each.joints}


def lies_at_home(rules: Rules, state: State) -> bool:
    pose = home(rules, state)
    return pose is not None and not unknown_joints(state) and not _away(rules, state, pose, range(GRIPPER))


def unknown_joints(state: State) -> set[int]:
    blind = (Condition.SILENT, Condition.ENCODER)
    return {joint for finding in state.findings if finding.condition in blind for joint in finding.joints}


def let_go(state: State, joints: Iterable[int]) -> State:
    """These joints get no more goals until the arm is told to drive again."""
    dropped = set(joints)
    return replace(state, goals=tuple(None if at in dropped else goal for at, goal in enumerate(state.goals)))


def release(state: State, joints: Sequence[int]) -> State:
    return replace(let_go(state, joints), released=state.released.union(joints), steady_for=0)


def _homeward(rules: Rules, state: State, end: Sequence[float]) -> Pose | None:
    """The rest pose, if that is where the arm is going."""
    pose = rules.rest or state.limp_pose
    return pose if pose and (state.mode == Mode.PARKING or guard.is_near(rules, end, pose)) else None


def _catch_up(rules: Rules, state: State, target: Sequence[float], met: Sequence[int], barred: bool) -> State:
    """The ramp is over when each joint has met its target, which a restless one never does all at once.

    It is also over when the arm is `barred`: as near to a forbidden target as it may go.
    """
    caught_up = state.caught_up.union(met)
    ends: list[float] = list(limiter.within_range(rules, target))
    # A gripper that holds something has gone as far as it will.
    if grip := state.watches[GRIPPER].effort:
        ends[GRIPPER] = effort.short_of_block(rules, GRIPPER, grip, ends[GRIPPER])
    pairs = zip(state.goals, ends, strict=True)
    near = all(goal is not None and abs(goal - end) <= rules.step for goal, end in pairs)
    over = (near or barred) and len(caught_up) == len(JOINTS)
    return replace(state, caught_up=caught_up, mode=Mode.ACTIVE if over else Mode.ENGAGING)


def _update_resume(watch: Watch, goal: int | None, target: float) -> Watch:
    """A hold undoes a lift or a relief only as far as the source still wanted."""
    if watch.effort is None or watch.effort.resume is None or goal is None:
        return watch
    resume = clamp(round(target), *sorted((goal, watch.effort.resume)))
    return replace(watch, effort=replace(watch.effort, resume=None if resume == goal else resume))


def _end(rules: Rules, state: State, inputs: Inputs) -> Sequence[float] | None:
    on_probation = {joint for joint, watch in enumerate(state.watches) if watch.probation}
    if on_probation and on_probation - unknown_joints(state):
        return None
    if state.mode == Mode.PARKING and (pose := home(rules, state)):
        pose = guard.way_home(rules, state, pose)
        return (*pose[:GRIPPER], _parked_grip(state, pose[GRIPPER]))
    if state.mode not in DRIVEN or None in state.goals:
        return None
    if max([watch.silent_for for watch in state.watches]) > rules.ticks(_STALE_SECONDS):
        return None
    if state.approach is not None:
        return state.approach
    return inputs.target if limiter.usable(inputs.target) else None


def _parked_grip(state: State, rest: int) -> int:
    """Opening the gripper on the way would drop what it holds."""
    goal, reading = state.goals[GRIPPER], state.watches[GRIPPER].last
    if goal is None or reading is None:
        return rest
    squeeze = reading.position - goal
    return goal if abs(squeeze) > _TOUCH and squeeze * (rest - goal) > 0 else rest


def _straight_towards(rules: Rules, state: State, pose: Sequence[float], pace: float) -> list[float]:
    """One step on the line to `pose`, so that all joints arrive together."""
    unknown = unknown_joints(state)
    pairs = [
        (end if goal is None or joint in unknown else goal, end)
        for joint, (goal, end) in enumerate(zip(state.goals, limiter.within_range(rules, pose), strict=True))
    ]
    share = rules.engage_step / max(rules.engage_step, *(abs(end - start) for start, end in pairs))
    return [start + (end - start) * min(share, pace) for start, end in pairs]


def _limited_goals(
    rules: Rules, state: State, inputs: Inputs, target: Sequence[float] | None, step: int
) -> tuple[dict[int, int], tuple[int, ...]]:
    goals, limited = {}, [0] * len(JOINTS)
    # A silent servo may have tripped, and gets no goal. One tick of silence from all is the host's stall.
    hiccup = all(watch.silent_for == 1 for watch in state.watches)
    for joint, (last, watch, reading) in enumerate(
        zip(state.goals, state.watches, inputs.readings, strict=True)
    ):
        if last is not None and reading and reading.rebooted and _is_astray(reading):
            goals[joint] = reading.position
        if not (reading or hiccup) or not watch.takes_goals:
            continue
        if last is None:
            # The first goal turns torque on, so it is the place where the joint already is.
            if reading and (state.mode == Mode.ENGAGING or state.regripping):
                goals[joint] = reading.position
            continue
        # A goal that moved would hide a servo that unwinds.
        asked = target[joint] if target is not None and watch.effort else None
        eased = wanted = last if asked is None else asked
        if watch.effort and watch.last:
            eased = effort.ease(rules, joint, watch.effort, watch.last.position, last, asked)
        if asked is None and eased == wanted:
            goals[joint] = last
        else:
            measured = reading.position if reading else None
            backing_off = (
                eased != wanted and measured is not None and abs(eased - measured) < abs(last - measured)
            )
            most = max(step, int(_EASING_SPEED / rules.rate_hz)) if backing_off else step
            goals[joint], bits = limiter.limit(rules, joint, eased, last, measured, most)
            limited[joint] = bits | limiter.EASED * (eased != wanted)
    return goals, tuple(limited)


def _is_astray(reading: Reading) -> bool:
    """It restarted just before a goal, which switched it on, and it is on its way with nothing to slow it."""
    return reading.torque and abs(reading.goal - reading.position) > effort.HOLDING_ERROR


def _speed_caps(rules: Rules, state: State, inputs: Inputs, goals: dict[int, int]) -> dict[int, int]:
    """Slows a servo that may go elsewhere than to its goal: in to its own limits, or back by a turn."""
    caps = dict.fromkeys(state.released, 0)
    entries, watches, readings = rules.calibration.joints, state.watches, inputs.readings
    for joint, goal in goals.items():
        if watches[joint].effort is None:
            caps[joint] = hidden_turn.speed_cap(rules, joint, goal)
        else:
            entry = entries[joint]
            caps[joint] = 0 if entry.range_min <= goal <= entry.range_max else rules.engage_speed
    # A released servo keeps its cap until its torque is off.
    return {
        joint: cap
        for joint, cap in caps.items()
        if (reading := readings[joint])
        and reading.speed_cap != cap
        and (joint in goals or not reading.torque)
    }


def _may_be_on(inputs: Inputs, joint: int) -> bool:
    reading = inputs.readings[joint]
    return reading is None or reading.torque


def _away(rules: Rules, state: State, pose: Pose, joints: Iterable[int]) -> list[int]:
    readings = {joint: state.watches[joint].last for joint in joints}
    return [
        at
        for at, each in readings.items()
        if not each or abs(each.position - pose[at]) > rules.park_tolerance
    ]


def _check_parking(rules: Rules, state: State) -> State:
    """Releases the arm once it has settled at home, and gives up when it cannot get there."""
    pose = home(rules, state)
    assert pose
    unknown = unknown_joints(state)
    known = [joint for joint in range(len(JOINTS)) if joint not in unknown]
    away = _away(
        rules, state, pose, (joint for joint in known if joint != GRIPPER and state.goals[joint] is not None)
    )
    if not away and state.steady_for >= rules.ticks(_SETTLE_SECONDS):
        if any(state.watches[joint].silent_for for joint in known):
            return state
        mode = Mode.FAULT if state.fault else Mode.HOLD if unknown else Mode.IDLE
        return replace(release(state, [*known, *hot_joints(state)]), mode=mode)
    out_of_patience = state.steady_for >= rules.ticks(_PARK_PATIENCE_SECONDS)
    stuck = [joint for joint in away if out_of_patience or _is_short_of(rules, state, joint, pose[joint])]
    if not stuck:
        return state
    reachable = limiter.within_range(rules, pose)
    beyond = tuple(joint for joint in stuck if not _away(rules, state, reachable, [joint]))
    condition = Condition.REST_OUT_OF_RANGE if beyond else Condition.PARK_BLOCKED
    cause = Finding(condition, beyond or tuple(stuck), arm=rules.arm)
    fault, findings = state.fault or cause, (*state.findings, cause)
    if harmless := [joint for joint in hot_joints(state) if JOINTS[joint] not in HEAVY_JOINTS]:
        state = release(state, harmless)
    pause = rules.ticks(HOT_PAUSE_SECONDS)
    return replace(
        state, mode=Mode.FAULT, fault=fault, stopped_by=cause, findings=findings, park_again_in=pause
    )


def _is_short_of(rules: Rules, state: State, joint: int, end: int) -> bool:
    pushing = state.watches[joint].effort
    return pushing is not None and effort.short_of_block(rules, joint, pushing, end) != end
