"""Two arms on one beat. They may hold one object between them, so neither moves without the other.

Each arm has its own `State`. Inputs and outputs cover the whole rig, left then right.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TypeVar

from msgspec.structs import replace

from so101d.core import guard, limiter, modes, motion
from so101d.core.conditions import Condition, Finding, Severity
from so101d.core.joints import JOINTS
from so101d.core.rules import Rules
from so101d.core.state import DRIVEN, ENERGISING, Command, Inputs, Mode, Output, State, Verb

States = tuple[State, ...]
Item = TypeVar("Item")

# The first of these that any arm is in is the mode of the pair.
_PRECEDENCE = (Mode.PARKING, Mode.DISCONNECTED, Mode.FAULT, Mode.ENGAGING, Mode.ACTIVE, Mode.HOLD, Mode.IDLE)
# Any other is a boundary of the workspace.
_JOINT_LIMITS = limiter.LEAD | limiter.RANGE | limiter.SPEED | limiter.EASED


def step(rules: Sequence[Rules], before: States, inputs: Inputs) -> tuple[States, Output]:
    if len(rules) == 1:
        state, output = modes.step(rules[0], before[0], inputs)
        return (state,), output
    own = [_own_inputs(inputs, at, each.arm) for at, each in enumerate(rules)]
    states = _hold_together(rules, tuple(map(modes.sense, rules, before, own)))
    states, refused = _obey_together(rules, states, own)
    states = _park_together(rules, states)
    states, ends = zip(*map(motion.aim, rules, states, own), strict=True)
    finishes = any(command.verb == Verb.FINISH for command in inputs.commands)
    states = _hold_together(rules, _stay_together(rules, before, states, finishes))
    states, outputs = _move_together(rules, states, own, ends)
    done = all(map(modes.is_done, rules, states))
    return states, _joined_output(outputs, refused, done)


def joined(states: States) -> State:
    """The rig as one state, for those that watch it. It is never stepped."""
    if len(states) == 1:
        return states[0]
    present = {state.mode for state in states}
    return replace(
        states[0],
        mode=next(mode for mode in _PRECEDENCE if mode in present),
        approach=_whole([state.approach for state in states]),
        goals=_chained(state.goals for state in states),
        steady_for=min(state.steady_for for state in states),
        released=frozenset(_renumbered([dict.fromkeys(state.released, 0) for state in states])),
        limp_pose=_whole([state.limp_pose for state in states]),
        watches=_chained(state.watches for state in states),
        findings=tuple(dict.fromkeys(_chained(state.findings for state in states))),
        fault=_first(state.fault for state in states),
        stopped_by=_first(state.stopped_by for state in states),
        park_again_in=max(state.park_again_in for state in states),
    )


def new_stop(before: States, after: States) -> Finding | None:
    """Arm by arm, since an old fault of one must not hide a new fault of the other."""
    return _first(map(modes.new_stop, before, after))


def _own_inputs(inputs: Inputs, at: int, arm: str) -> Inputs:
    own = slice(at * len(JOINTS), (at + 1) * len(JOINTS))
    lost = [each.arm for each in inputs.findings if each.condition == Condition.FOLLOWER_LOST]
    target = inputs.target
    if target is not None:
        target = target[own] if len(target) == len(inputs.readings) else (math.nan,)
    return Inputs(
        inputs.connected or (bool(lost) and arm not in lost),
        inputs.readings[own],
        target,
        tuple([replace(each, start=each.start and each.start[own]) for each in inputs.commands]),
        tuple([each for each in inputs.findings if each.arm in (arm, "")]),
        inputs.volt_limits[own],
    )


def _hold_together(rules: Sequence[Rules], states: States) -> States:
    """One blocked arm would go on with its other joints, but a pair stops."""
    blocks = [_block(state) if state.mode in DRIVEN else None for state in states]
    if not any(blocks) and all(state.mode in DRIVEN for state in states):
        return states
    return tuple(
        replace(modes.enter(each, state, Severity.DISENGAGE), stopped_by=block or state.stopped_by)
        for each, state, block in zip(rules, states, blocks, strict=True)
    )


def _block(state: State) -> Finding | None:
    # The command to resume lets a joint push again, after this tick's findings were made.
    if not state.findings or not motion.is_blocked(state):
        return None
    return _first(each for each in state.findings if each.condition == Condition.BLOCKED)


def _easing_block(rules: Rules, state: State) -> Finding | None:
    """Until its goal has come back, the joint would be found blocked again, even on its way out."""
    return _block(state) if motion.is_easing(rules, state) else None


def _obey_together(
    rules: Sequence[Rules], states: States, inputs: Sequence[Inputs]
) -> tuple[States, Finding | None]:
    refused = None
    commands: tuple[Command, ...]
    for commands in zip(*(each.commands for each in inputs), strict=True):
        if (verb := commands[0].verb) in ENERGISING:
            obstacle = _first(modes.obstacle_to(verb, state) for state in states)
            obstacle = obstacle or _first(map(_easing_block, rules, states))
            refused = obstacle or refused
            if obstacle or any(state.mode == Mode.DISCONNECTED for state in states):
                continue
        states = tuple(map(modes.obey, rules, states, commands))
    return states, refused


def _park_together(rules: Sequence[Rules], states: States) -> States:
    """When a hot servo's arm sets off for its rest pose, so does the other, unless a fault holds it."""
    after = tuple(map(modes.park_if_hot, rules, states))
    if all(old.mode == new.mode for old, new in zip(states, after, strict=True)):
        return after
    return tuple(modes.enter(each, state, Severity.PARK) for each, state in zip(rules, after, strict=True))


def _stay_together(rules: Sequence[Rules], before: States, states: States, finishes: bool) -> States:
    """An arm does not park away from one that has just failed, or that the daemon's end leaves holding.

    It does if it is hot, or is told to park after the failure.
    """
    stays = any(
        new.mode not in (Mode.PARKING, *DRIVEN)
        and (new.mode == Mode.DISCONNECTED or not new.is_limp)
        and ((finishes and not old.finishing) or (old.mode == Mode.PARKING and new.mode != Mode.IDLE))
        for old, new in zip(before, states, strict=True)
    )
    if not stays:
        return states
    return tuple(
        state if motion.hot_joints(state) else modes.enter(each, state, Verb.HOLD)
        for each, state in zip(rules, states, strict=True)
    )


def _move_together(
    rules: Sequence[Rules], states: States, inputs: Sequence[Inputs], ends: Sequence[Sequence[float] | None]
) -> tuple[States, Sequence[Output]]:
    driven = states[0].mode in DRIVEN
    together = driven or all(state.mode == Mode.PARKING for state in states)
    # Without power an arm takes no goals at once, and is given up only later.
    unheard = any(all(watch.silent_for > 1 for watch in state.watches) for state in states)
    waits = None in ends or unheard
    ends = [
        None if together and waits and not motion.hot_joints(state) else end
        for state, end in zip(states, ends, strict=True)
    ]
    neighbours = [*map(guard.heading, rules, states)][::-1] if rules[0].workspace else [None, None]
    moves = list(map(motion.advance, rules, states, inputs, ends, neighbours))
    if together and states[0].mode != Mode.ACTIVE:
        paces = list(map(_pace, rules, states, ends, moves))
        for at in (at for at, pace in enumerate(paces) if pace > min(paces) and ends[at]):
            state, output = motion.advance(
                rules[at], states[at], inputs[at], ends[at], neighbours[at], min(paces)
            )
            # It waits for the other, so it has neither settled nor got stuck.
            moves[at] = replace(moves[at][0], goals=state.goals, watches=state.watches, steady_for=0), output
    after, outputs = zip(*moves, strict=True)
    return _ramp_together(states, after) if driven else after, outputs


def _pace(rules: Rules, before: State, end: Sequence[float] | None, move: tuple[State, Output]) -> float:
    """The share of its way that the arm's slowest joint makes in this tick."""
    after, output = move
    # An eased joint may never get there, as with an object in the gripper.
    ways = [
        (last, goal, place)
        for joint, place in enumerate(limiter.within_range(rules, end) if end else ())
        if (last := before.goals[joint]) is not None and (goal := output.goals.get(joint)) is not None
        if place != goal and not output.limited[joint] & limiter.EASED
    ]
    if any(bits & ~_JOINT_LIMITS for bits in output.limited):
        # A boundary bends the way, so only the step's length counts. One that stops the arm holds nobody up.
        made = max((abs(goal - last) for last, goal, _ in ways), default=0)
        left = max((abs(place - last) for last, _, place in ways), default=0)
        return made / left if 0 < made < left and not after.steady_for else 1.0
    # Half a count for rounding, or a joint with a short way would seem to stand.
    shares = (
        (max(abs(place - last) - abs(place - goal), 0) + 0.5) / max(abs(place - last), 1)
        for last, goal, place in ways
    )
    return min([1.0, *shares])


def _ramp_together(before: States, after: States) -> States:
    """Neither leaves its start pose, or takes up full speed, until both can."""
    if any(state.approach for state in after):
        after = tuple(replace(new, approach=old.approach) for old, new in zip(before, after, strict=True))
    if any(state.mode == Mode.ENGAGING for state in after):
        after = tuple(replace(state, mode=Mode.ENGAGING) for state in after)
    return after


def _joined_output(outputs: Sequence[Output], refused: Finding | None, done: bool) -> Output:
    return Output(
        _renumbered([output.speed_caps for output in outputs]),
        _renumbered([output.goals for output in outputs]),
        _renumbered([output.torque for output in outputs]),
        _chained(output.limited for output in outputs),
        refused,
        done,
    )


def own_output(output: Output, at: int) -> Output:
    """The writes of one arm, by its own joints."""
    first = at * len(JOINTS)
    speed_caps, goals, torque = (
        {joint - first: value for joint, value in values.items() if first <= joint < first + len(JOINTS)}
        for values in (output.speed_caps, output.goals, output.torque)
    )
    return Output(speed_caps, goals, torque)


def _renumbered(by_arm: Sequence[dict[int, int]]) -> dict[int, int]:
    return {at * len(JOINTS) + joint: value for at, own in enumerate(by_arm) for joint, value in own.items()}


def _chained(parts: Iterable[Sequence[Item]]) -> tuple[Item, ...]:
    return tuple(chain.from_iterable(parts))


def _whole(parts: Sequence[Sequence[int] | None]) -> tuple[int, ...] | None:
    return _chained(filter(None, parts)) if all(parts) else None


def _first(findings: Iterable[Finding | None]) -> Finding | None:
    return next(filter(None, findings), None)
