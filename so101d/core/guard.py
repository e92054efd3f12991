"""The workspace guard: it turns a step that would cross a boundary into one that slides along it.

It judges the measured arm as well as its goals, since sag alone puts a stretched arm's hand some centimetres
below its goal. Each tick may use up only a share of a gap, so that the arm brakes in time.
"""

from collections.abc import Sequence
from typing import NamedTuple

from so101d.core import effort, limiter
from so101d.core.body import ELBOW, FINGERTIP, JAW_TIP, RADIANS_PER_COUNT, WRIST, Body, body_at
from so101d.core.boundaries import BOX, FLOOR, OTHER_ARM, Boundaries, depths, gaps
from so101d.core.joints import COUNTS_PER_DEGREE, Pose
from so101d.core.kinematics import SHOULDER
from so101d.core.rules import Rules
from so101d.core.state import Mode, State

_LAG_SECONDS = 0.1
# The share of a small gap that may be used up in a second. With more, the arm swings past its goals. It is
# less for a gap of `_FAR_MM`, by half, and less for the softer servos that run on a low voltage.
_BRAKING, _SOFT_BRAKING, _SOFT_DECIVOLTS, _FAR_MM = 5.0, 3.2, 90, 250.0
# The arm stops at the standoff, and is moved back when it is nearer than the margin.
_STANDOFF_MM, _MARGIN_MM, _REACHED_MM = 5.5, 4.0, 10.0
_RETREAT_MM_S, _RETREAT_GAIN = 100.0, 1.5
# An arm that has been slowed to this speed begins to turn along the boundary.
_TURNING_MM_S = 150.0
# Less than this would be rounded away to no count at all.
_LEAST_MM = 0.4
# Joints do not lag alike. So motions that cancel along a boundary are kept slow near it, as is a share of all
# motion. This is their speed at the boundary, and what each millimetre of the gap adds to it.
_SLIDE_MM_S, _SLIDE_GAIN, _SLIDE_SHARE = 100.0, 9.0, 0.1
# Inside the margin, a joint that should compensate may be stuck, so the others slide more slowly still.
_INSIDE_SHARE = 0.4
# Further off, braking the wrist and the fingertip brakes the parts beside them too.
_NEAR_MM = 100.0
# The slopes of a gap are trusted for this many counts from a goal.
_LINEAR_COUNTS = 70
# The roll and the jaw move a fingertip by less than a millimetre in this many counts.
_SAME_COUNTS = 6
# In square millimetres at the tip: what a radian of the hand's tilt costs, and a radian of any joint. The
# second keeps a correction small where the arm is stretched.
_TILT_WEIGHT, _DAMPING = 500.0**2, 30.0**2
_FAR_COUNTS = 30 * COUNTS_PER_DEGREE
_CORRECTIONS = 3
# A slide that gains less than this share of its step has gone as far as it can.
_LEAST_PROGRESS = 0.15

# A hand that is pitched this much further than at rest points back at the base.
_TUCKED, _RAISED_LIFT = 25 * COUNTS_PER_DEGREE, round(-45 * COUNTS_PER_DEGREE)

# A gap, and what this tick may take of it; what it gains by a count of each of the first four joints, which
# steer, and by this tick's step of the other two; and its boundary.
_Limit = tuple[float, float, float, float, float, float, float, int]
# The inverse of a matrix that weighs the steering joints: its diagonal, then the pitch joints' other terms.
_Metric = tuple[float, float, float, float, float, float, float]
_PLAIN: _Metric = (1, 1, 1, 1, 0, 0, 0)


class Steered(NamedTuple):
    target: Sequence[float]
    # The limiter's bits for each joint, and the boundaries at which the arm is being stopped.
    limited: list[int]
    reached: int
    # It has gone as far as it may. Its goals still follow the last counts of its readings.
    stands: bool


def heading(rules: Rules, state: State) -> list[float] | None:
    """Where the arm will come to rest if its goals stay."""
    ahead = _LAG_SECONDS * rules.rate_hz
    pose = [
        last.position + ahead * watch.effort.travel if watch.effort else last.position
        for watch in state.watches
        if (last := watch.last)
    ]
    return pose if len(pose) == len(state.watches) else None


def is_near(rules: Rules, pose: Sequence[float], home: Pose) -> bool:
    most = rules.park_tolerance
    return abs(pose[1] - home[1]) <= most and all(abs(pose[at] - home[at]) <= most for at in (0, 2, 3))


def way_home(rules: Rules, state: State, home: Pose) -> Pose:
    """Where a parking arm aims. A hand that is tucked under swings out first, to pass the base."""
    pitch = [goal for goal in state.goals[1:4] if goal is not None]
    if rules.workspace is None or len(pitch) < 3 or sum(pitch) - sum(home[1:4]) <= _TUCKED:
        return home
    _, lift, elbow, flex, *_ = map(round, rules.workspace.mount.zeros)
    return (home[0], lift + _RAISED_LIFT, elbow, flex, *home[4:])


def steer(
    rules: Rules,
    state: State,
    target: Sequence[float],
    step: int,
    neighbour: Sequence[float] | None,
    home: Pose | None,
) -> Steered | None:
    """None if the target may stay. `home` is given when the arm is on its way to rest, which it may reach."""
    boundaries, arm, supply = rules.workspace, heading(rules, state), state.watches[1].last
    if boundaries is None or arm is None or supply is None:
        return None
    braking = min((_SOFT_BRAKING if supply.decivolts < _SOFT_DECIVOLTS else _BRAKING) / rules.rate_hz, 0.5)
    last, wanted, plain, between = [], [], [], []
    for joint, goal in enumerate(state.goals):
        end, at, pushing = target[joint], arm[joint], state.watches[joint].effort
        end = low if end < (low := rules.low[joint]) else high if end > (high := rules.high[joint]) else end
        if pushing and pushing.blocked:
            end = effort.short_of_block(rules, joint, pushing, end)
        start, way = (at, 0.0) if goal is None else (goal, end - goal)
        last.append(start)
        wanted.append(way)
        plain.append(-step if way < -step else step if way > step else way)
        least, most = start - _LINEAR_COUNTS, start + _LINEAR_COUNTS
        between.append(least if at < least else most if at > most else at)
    between[4:] = arm[4:]
    body = body_at(boundaries.mount, between)
    limits = _limits(rules, braking, boundaries, body, between, arm, last, plain, neighbour)
    if home:
        # The way back into the box may lead away from rest.
        limits = [each for each in limits if each[7] != BOX or each[0] > -_REACHED_MM]
    crossed = _crossed(limits, plain) or _safe_share(rules, braking, body, limits, plain)[1]
    if not crossed:
        return None

    # Cut joint by joint, the step would have another direction, and would end elsewhere on the boundary.
    far = max(abs(wanted[0]), abs(wanted[1]), abs(wanted[2]), abs(wanted[3]))
    cut = _braked(rules, limits, wanted, step / max(step, far))
    straight = [wanted[0] * cut, wanted[1] * cut, wanted[2] * cut, wanted[3] * cut, *plain[4:]]
    metric = _PLAIN if home or state.approach else _hand_metric(body, far)
    move, turned = _corrected(rules, limits, last, straight, metric)
    if home and (is_near(rules, last, home) or _progress(move, straight) < _LEAST_PROGRESS):
        limits = _relaxed(rules, braking, limits, depths(boundaries, home))
        move, turned = _corrected(rules, limits, last, straight, _PLAIN)
        if state.mode == Mode.PARKING and _progress(move, straight) < _LEAST_PROGRESS:
            # It must get to rest, even from a corner of the box that sliding does not lead out of.
            limits = [each for each in limits if each[7] in (FLOOR, OTHER_ARM)]
            move, turned = _corrected(rules, limits, last, straight, _PLAIN)
    share, slowed = _safe_share(rules, braking, body, limits, move)
    if not (limiting := turned | slowed or crossed * (cut < 1)):
        return None
    largest = max(map(abs, move))
    share = min(share, step / max(step, largest))
    steered, limited = list(target), [0] * len(target)
    for joint, made in enumerate(move):
        if made * share != (asked := wanted[joint]):
            steered[joint] = last[joint] + made * share
            # A joint that still hurries has not caught up with its target, which a ramp must know.
            limited[joint] = limiting | limiter.SPEED if abs(asked) > step < 2 * abs(made) else limiting
    reached = turned and turned & sum({each[7] for each in limits if each[0] < _REACHED_MM})
    # Only the other arm can end a way to rest.
    barred = reached & OTHER_ARM if home else reached
    return Steered(steered, limited, reached, bool(barred) and largest < _LEAST_PROGRESS * rules.engage_step)


def _limits(
    rules: Rules,
    braking: float,
    boundaries: Boundaries,
    body: Body,
    pose: Sequence[float],
    arm: Sequence[float],
    goals: Sequence[float],
    step: Sequence[float],
    neighbour: Sequence[float] | None,
) -> list[_Limit]:
    """Each gap at its worst, with every joint anywhere between the arm and its goal. `body` is at `pose`."""
    balls = turned = aimed = body.balls
    # The roll and the jaw swing a fingertip down and up again, so no slope leads from them to their goals.
    if abs(goals[4] - pose[4]) + abs(goals[5] - pose[5]) > _SAME_COUNTS:
        aimed = body_at(boundaries.mount, (*pose[:4], goals[4], goals[5])).balls
    if step[4] or step[5]:
        turned = body_at(boundaries.mount, (*pose[:4], pose[4] + step[4], pose[5] + step[5])).balls
    elbow, wrist = balls[ELBOW][0], balls[WRIST][0]
    (pan_low, pan_high), (lift_low, lift_high), (bend_low, bend_high), (flex_low, flex_high) = [
        (a - at, b - at) if a < b else (b - at, a - at)
        for at, a, b in zip(pose[:4], arm, goals, strict=False)
    ]
    limits = []
    for gap, boundary, index, away, aside in gaps(boundaries, body, neighbour):
        if gap > _NEAR_MM and index != FINGERTIP and index != WRIST:
            continue
        at, left, _, moved_by = balls[index]
        across = away.conjugate() * RADIANS_PER_COUNT
        pan = across.real * left - aside * RADIANS_PER_COUNT * at.real
        lift, bend = (across * (at - SHOULDER)).imag, (across * (at - elbow)).imag
        flex = (across * (at - wrist)).imag if moved_by == 3 else 0.0
        drift = 0.0
        if FINGERTIP <= index <= JAW_TIP:
            back, next_, goal = away.conjugate(), turned[index], aimed[index]
            drift = min((back * (next_[0] - at)).real + aside * (next_[1] - left), 0)
            gap += min((back * (goal[0] - at)).real + aside * (goal[1] - left), 0)
        gap += (
            pan * (pan_low if pan > 0 else pan_high)
            + lift * (lift_low if lift > 0 else lift_high)
            + bend * (bend_low if bend > 0 else bend_high)
            + flex * (flex_low if flex > 0 else flex_high)
        )
        limits.append((gap, _allowance(rules, braking, gap), pan, lift, bend, flex, drift, boundary))
    return limits


def _allowance(rules: Rules, braking: float, gap: float) -> float:
    if gap > _STANDOFF_MM:
        allowed = (gap - _STANDOFF_MM) * braking * _FAR_MM / (_FAR_MM + gap)
        return allowed if allowed > _LEAST_MM else _LEAST_MM
    if gap >= _MARGIN_MM:
        return 0.0
    return -max(min((_MARGIN_MM - gap) * braking * _RETREAT_GAIN, _RETREAT_MM_S / rules.rate_hz), _LEAST_MM)


def _relaxed(rules: Rules, braking: float, limits: Sequence[_Limit], rest: dict[int, float]) -> list[_Limit]:
    """With each fixed boundary moved back until the rest pose is clear of it, and none that pushes."""
    relaxed = []
    for gap, _, pan, lift, bend, flex, drift, boundary in limits:
        if boundary != OTHER_ARM:
            gap += max(_REACHED_MM - rest[boundary], 0)
        relaxed.append((gap, max(_allowance(rules, braking, gap), 0), pan, lift, bend, flex, drift, boundary))
    return relaxed


def _crossed(limits: Sequence[_Limit], step: Sequence[float]) -> int:
    pan, lift, bend, flex = step[:4]
    for _, allowed, a, b, c, d, drift, boundary in limits:
        if allowed + a * pan + b * lift + c * bend + d * flex + drift < 0:
            return boundary
    return 0


def _braked(rules: Rules, limits: Sequence[_Limit], way: Sequence[float], share: float) -> float:
    """The share of its way that the arm may try. Far from a boundary it slows down, and keeps its path."""
    pan, lift, bend, flex = way[:4]
    least = _TURNING_MM_S / rules.rate_hz
    for _, allowed, a, b, c, d, _, _ in limits:
        lost, most = -(a * pan + b * lift + c * bend + d * flex), allowed if allowed > least else least
        if lost * share > most:
            share = most / lost
    return share


def _safe_share(
    rules: Rules, braking: float, body: Body, limits: Sequence[_Limit], step: Sequence[float]
) -> tuple[float, int]:
    """How much of a step may be made, and the boundary that says so."""
    pan, lift, bend, flex = step[:4]
    elbow, wrist, tip = body.balls[ELBOW][0], body.balls[WRIST][0], body.balls[FINGERTIP][0]
    swing = (tip - SHOULDER) * lift + (tip - elbow) * bend + (tip - wrist) * flex
    travel = (abs(swing) + abs(tip.real * pan)) * RADIANS_PER_COUNT * _SLIDE_SHARE
    slide, gain = _SLIDE_MM_S / rules.rate_hz, braking * _SLIDE_GAIN / _BRAKING
    share, limiting = 1.0, 0
    for gap, allowed, a, b, c, d, drift, boundary in limits:
        a, b, c, d = a * pan, b * lift, c * bend, d * flex
        lost = -(a + b + c + d + drift)
        if lost * share > (most := allowed + _LEAST_MM if allowed > 0 else _LEAST_MM):
            share, limiting = most / lost, boundary
        # What the joints that close the gap take of it. It counts for less while the gap opens.
        closing = (
            travel + (abs(a) + abs(b) + abs(c) + abs(d) + abs(drift) + (lost if lost > 0 else 2 * lost)) / 2
        )
        if closing * share > (most := slide + gain * gap if gap > _MARGIN_MM else slide * _INSIDE_SHARE):
            share, limiting = most / closing, boundary
    return share, limiting


def _corrected(
    rules: Rules, limits: Sequence[_Limit], last: Sequence[float], step: Sequence[float], metric: _Metric
) -> tuple[list[float], int]:
    """The nearest step that takes no more of any gap than it may, and the boundaries that turned it."""
    move, turned = step[:4], 0
    pp, ll, bb, ff, lb, lf, bf = metric
    for _ in range(_CORRECTIONS):
        pan, lift, bend, flex = move
        spare = [most + a * pan + b * lift + c * bend + d * flex + e for _, most, a, b, c, d, e, _ in limits]
        if (worst := min(spare, default=0)) > -_LEAST_MM / 4:
            break
        _, _, a, b, c, d, _, boundary = limits[spare.index(worst)]
        turned |= boundary
        way = (pp * a, ll * b + lb * c + lf * d, lb * b + bb * c + bf * d, lf * b + bf * c + ff * d)
        before, (move, cut) = move, _along(rules, last, move, way, (a, b, c, d), -worst)
        if cut:
            # A joint at the end of its range cannot help, and the others then go the plain way.
            ends = zip(last, before, (a, b, c, d), rules.low, rules.high, strict=False)
            free = [
                slope * (at + made < high if slope > 0 else at + made > low)
                for at, made, slope, low, high in ends
            ]
            move, _ = _along(rules, last, before, free, (a, b, c, d), -worst)
    return [*move, *step[4:]], turned


def _along(
    rules: Rules,
    last: Sequence[float],
    move: Sequence[float],
    way: Sequence[float],
    slopes: Sequence[float],
    gain: float,
) -> tuple[list[float], bool]:
    """Adds as much of `way` to a move as gains this many millimetres. True if a joint's range cut that."""
    slope = slopes[0] * way[0] + slopes[1] * way[1] + slopes[2] * way[2] + slopes[3] * way[3]
    length, moved, cut = gain / slope if slope > 1e-12 else 0.0, [], False
    for joint, each in enumerate(way):
        goal, low, high = last[joint] + move[joint] + each * length, rules.low[joint], rules.high[joint]
        if each and not low <= goal <= high:
            goal, cut = low if goal < low else high, True
        moved.append(goal - last[joint])
    return moved, cut


def _hand_metric(body: Body, far: float) -> _Metric:
    """A correction then moves the tip and tilts the hand the least, so the hand stays over its target.

    That could lead away from a target that is `far`, in counts. The joints' own motion then counts more.
    """
    damping = _DAMPING * (1 + (far / _FAR_COUNTS) ** 4) ** 2
    tip = body.balls[FINGERTIP][0]
    lift, bend, flex = tip - SHOULDER, tip - body.balls[ELBOW][0], tip - body.balls[WRIST][0]
    own = _TILT_WEIGHT + damping
    ll, bb, ff = abs(lift) ** 2 + own, abs(bend) ** 2 + own, abs(flex) ** 2 + own
    lb = (lift * bend.conjugate()).real + _TILT_WEIGHT
    lf = (lift * flex.conjugate()).real + _TILT_WEIGHT
    bf = (bend * flex.conjugate()).real + _TILT_WEIGHT
    first, second, third = bb * ff - bf * bf, lf * bf - lb * ff, lb * bf - lf * bb
    whole = ll * first + lb * second + lf * third
    return (
        1 / (tip.real**2 + damping),
        first / whole,
        (ll * ff - lf * lf) / whole,
        (ll * bb - lb * lb) / whole,
        second / whole,
        third / whole,
        (lb * lf - ll * bf) / whole,
    )


def _progress(move: Sequence[float], wanted: Sequence[float]) -> float:
    whole = sum([each * each for each in wanted[:4]])
    return sum([a * b for a, b in zip(move[:4], wanted, strict=False)]) / whole if whole else 0.0
