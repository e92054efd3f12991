"""The state machine. `step` is pure, so a log of its inputs replays to the same goals."""

from functools import partial
from itertools import count

from msgspec.structs import replace

from so101d.core import motion, protection
from so101d.core.conditions import HOT_PAUSE_SECONDS, Condition, Finding, Severity
from so101d.core.effort import HOLDING_ERROR
from so101d.core.joints import JOINTS
from so101d.core.readings import Reading
from so101d.core.rules import Rules
from so101d.core.state import DRIVEN, ENERGISING, NO_GOALS, Command, Inputs, Mode, Output, State, Verb

_HOLDING = (Mode.HOLD, *DRIVEN)
_CONNECTED = (Mode.IDLE, *_HOLDING, Mode.PARKING, Mode.FAULT)

# For each event: the modes in which it has an effect, and the mode that it leads to.
TRANSITIONS: dict[Severity | Verb, tuple[tuple[Mode, ...], Mode]] = {
    Severity.DISENGAGE: (DRIVEN, Mode.HOLD),
    Severity.PARK: (_HOLDING, Mode.PARKING),
    Severity.FAULT: (_CONNECTED, Mode.FAULT),
    Verb.DRIVE: (_CONNECTED, Mode.ENGAGING),
    Verb.HOLD: ((*DRIVEN, Mode.PARKING), Mode.HOLD),
    Verb.LEAVE: ((*DRIVEN, Mode.PARKING), Mode.HOLD),
    Verb.PARK: ((*_HOLDING, Mode.FAULT), Mode.PARKING),
    Verb.CLEAR: ((Mode.FAULT,), Mode.HOLD),
    Verb.FINISH: (_HOLDING, Mode.PARKING),
    Verb.RELEASE: (_CONNECTED, Mode.IDLE),
}
# These would start again by themselves, towards a goal that is long out of date.
_SWITCHED_OFF = (Condition.OVERHEAT, Condition.RUNAWAY, Condition.UNCHECKED)
_OF_SOURCES = (Condition.LEADER_LOST, Condition.CAMERA_STALE)
_STOP_IN_ANY_MODE = (Condition.FOLLOWER_LOST, Condition.SUSPENDED)
_RELEASE_SECONDS = 0.5
_FALL_SECONDS = 2.0


def step(rules: Rules, state: State, inputs: Inputs) -> tuple[State, Output]:
    """One arm. `coordinator.step` takes a pair through the same stages."""
    state, refused = sense(rules, state, inputs), None
    for command in inputs.commands:
        if command.verb in ENERGISING and (obstacle := obstacle_to(command.verb, state)):
            refused = obstacle
        else:
            state = obey(rules, state, command)
    state, end = motion.aim(rules, park_if_hot(rules, state), inputs)
    state, output = motion.advance(rules, state, inputs, end)
    return state, replace(output, refused=refused, done=is_done(rules, state))


def sense(rules: Rules, state: State, inputs: Inputs) -> State:
    state = _observe(rules, state, inputs)
    for finding in state.findings:
        if finding.severity != Severity.PARK:
            state = _react(rules, state, finding)
    return state


def obstacle_to(verb: Verb, state: State) -> Finding | None:
    """Why torque may not come on. Only driving needs a source."""
    found = (each for each in state.findings if verb == Verb.DRIVE or each.condition not in _OF_SOURCES)
    return next((finding for finding in found if finding.severity >= Severity.REFUSE), None)


def new_stop(before: State, after: State) -> Finding | None:
    """What has stopped the arm between two ticks, or would have if it had been moving."""
    if before.mode == Mode.DISCONNECTED:
        return None
    anywhere = (each for each in after.findings if each.condition in _STOP_IN_ANY_MODE)
    known = (
        before.fault,
        before.stopped_by,
        *(each for each in before.findings if each.condition in _STOP_IN_ANY_MODE),
    )
    return next(
        (each for each in (after.fault, after.stopped_by, *anywhere) if each and each not in known), None
    )


def disconnect(state: State) -> State:
    """Forgets what was known of the servos. They are adopted afresh when they answer."""
    watches = tuple(map(protection.forget, state.watches))
    return replace(state, mode=Mode.DISCONNECTED, goals=NO_GOALS, released=frozenset(), watches=watches)


def _observe(rules: Rules, state: State, inputs: Inputs) -> State:
    adopting = state.mode == Mode.DISCONNECTED
    # The caller names the servos that it could not identify. The others must all be heard.
    absent = motion.unknown_joints(replace(state, findings=inputs.findings)) if adopting else ()
    heard = not adopting or all(each or joint in absent for joint, each in enumerate(inputs.readings))
    if not inputs.connected or not heard:
        lost = next((each for each in inputs.findings if each.condition == Condition.FOLLOWER_LOST), None)
        stopped_by = lost if state.mode in DRIVEN else state.stopped_by
        return replace(disconnect(state), findings=inputs.findings, stopped_by=stopped_by)
    state, limp = _adopt(rules, state, inputs) if not state.positions else (state, ())
    watches = tuple(
        map(partial(protection.observe, rules), count(), state.watches, inputs.readings, state.goals)
    )
    findings = (*inputs.findings, *limp, *protection.findings(rules, watches, inputs.volt_limits))
    return replace(state, watches=watches, findings=tuple(dict.fromkeys(findings)))


def _adopt(rules: Rules, state: State, inputs: Inputs) -> tuple[State, tuple[Finding, ...]]:
    """Takes over each servo that is heard for the first time, as it is."""
    seen = zip(state.goals, state.watches, inputs.readings, strict=True)
    goals = tuple(
        _held_goal(reading) if reading and not watch.last else goal for goal, watch, reading in seen
    )
    if state.mode != Mode.DISCONNECTED:
        return replace(state, goals=goals), ()
    live = goals != NO_GOALS
    limp = tuple(joint for joint, each in enumerate(inputs.readings) if live and each and not each.torque)
    mode = Mode.FAULT if state.fault else Mode.HOLD if live else Mode.IDLE
    found = (Finding(Condition.FOUND_LIMP, limp, arm=rules.arm),) if limp else ()
    return replace(state, goals=goals, mode=mode), found


def _held_goal(reading: Reading) -> int | None:
    if not reading.torque:
        return None
    # The servo's own goal, since its position is lower by its sag and would sink at every restart.
    return reading.goal if abs(reading.goal - reading.position) <= HOLDING_ERROR else reading.position


def enter(rules: Rules, state: State, event: Severity | Verb) -> State:
    modes, mode = TRANSITIONS.get(event, ((), state.mode))
    if state.mode not in modes:
        return state
    if mode == Mode.PARKING and motion.home(rules, state) is None:
        mode = Mode.HOLD
    if mode == Mode.PARKING:
        state = replace(state, watches=protection.push_again(state.watches))
    mode = Mode.FAULT if mode == Mode.HOLD and state.fault else mode
    return replace(state, mode=mode, steady_for=0, caught_up=frozenset())


def _react(rules: Rules, state: State, finding: Finding) -> State:
    if finding.severity == Severity.FAULT:
        off = finding.joints if finding.condition in _SWITCHED_OFF else ()
        state = replace(
            motion.let_go(state, finding.joints),
            fault=state.fault or finding,
            released=state.released.union(off),
        )
    after = enter(rules, state, finding.severity)
    return after if after.mode == state.mode else replace(after, stopped_by=finding)


def park_if_hot(rules: Rules, state: State) -> State:
    """Decided anew in every tick, so that nothing which interrupts this park can end it."""
    hot = next((finding for finding in state.findings if finding.severity == Severity.PARK), None)
    if state.mode == Mode.DISCONNECTED:
        return state
    if hot is None or state.mode == Mode.PARKING or (hot.joints and state.released.issuperset(hot.joints)):
        return replace(state, park_again_in=0) if state.park_again_in else state
    if state.park_again_in and state.mode not in DRIVEN:
        return replace(state, park_again_in=state.park_again_in - 1)
    # Held under load through a fault, a hot servo would go on to its own cut-off, and drop the arm.
    readings = (state.watches[joint].last for joint in set(hot.joints) - state.released)
    loaded = any(reading and reading.torque for reading in readings)
    if loaded and motion.home(rules, state) is None:
        state = replace(state, limp_pose=motion.folded(rules, state))
    after = enter(rules, state, Verb.PARK if loaded else Severity.PARK)
    return after if after.mode == state.mode else replace(after, stopped_by=hot)


def obey(rules: Rules, state: State, command: Command) -> State:
    if command.verb == Verb.DRIVE:
        return _drive(rules, state, command)
    if command.verb in (Verb.HOLD, Verb.LEAVE):
        state = replace(state, park_again_in=rules.ticks(HOT_PAUSE_SECONDS))
    if command.verb == Verb.LEAVE:
        state = replace(state, finishing=True)
    if command.verb == Verb.FINISH:
        if state.finishing:
            return state
        state = replace(state, finishing=True, park_again_in=0)
        # A fault holds, unless there is nowhere to fall.
        if state.mode == Mode.FAULT and motion.lies_at_home(rules, state):
            return motion.release(state, range(len(JOINTS)))
    if command.verb == Verb.CLEAR and state.mode == Mode.FAULT:
        state = replace(state, fault=None, stopped_by=None, released=frozenset(), regripping=True)
        if state.is_limp:
            return replace(state, mode=Mode.IDLE)
    if command.verb == Verb.RELEASE and state.mode != Mode.DISCONNECTED:
        state = replace(motion.release(state, range(len(JOINTS))), fault=None)
    return enter(rules, state, command.verb)


def _drive(rules: Rules, state: State, command: Command) -> State:
    source = command.source or state.source
    if source is None or state.finishing or state.mode == Mode.DISCONNECTED:
        return state
    state = replace(state, watches=protection.push_again(state.watches))
    if command.source is None and state.mode in DRIVEN:
        return state
    # Just after a release the arm may still be falling, and that is no place to let go of it again.
    lying = state.mode == Mode.IDLE and (not state.released or state.steady_for > rules.ticks(_FALL_SECONDS))
    return replace(
        enter(rules, state, Verb.DRIVE),
        source=source,
        engagement=state.engagement + 1,
        speed=command.speed if command.source else state.speed,
        approach=command.start if command.source else state.approach,
        limp_pose=state.positions if lying else state.limp_pose,
        released=frozenset(),
        fault=None,
        stopped_by=None,
    )


def is_done(rules: Rules, state: State) -> bool:
    if not state.finishing or state.mode == Mode.PARKING:
        return False
    readings = (state.watches[joint].last for joint in state.released)
    confirmed = not any(reading and reading.torque for reading in readings)
    # A servo that will not switch off must not keep the daemon from ending.
    return confirmed or state.steady_for > rules.ticks(_RELEASE_SECONDS)
