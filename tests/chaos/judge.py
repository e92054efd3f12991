"""Judges one arm's wire against the safety guide and docs/reference/protection.md.

It shares no code with the product.
It counts packets and never seconds, so a slow or stalled machine cannot raise a false alarm.
Positions and goals are in encoder counts, and each tuple has one value for each joint.
"""

import math
from collections import Counter, deque
from dataclasses import dataclass
from typing import NamedTuple

DEGREE = 4096 / 360
DRIVING = ("teleop", "policy", "replay", "record", "resume", "takeover", "handback", "script")
# Commands that end a kind of motion, and those that allow it again. `grip` turns torque on in place.
_HOLDS = ("hold", "stop", "release")
_ORDERS = {
    "drive": ((*_HOLDS, "park"), DRIVING),
    "homeward": (_HOLDS, (*DRIVING, "park")),
    "grip": (_HOLDS, (*DRIVING, "clear")),
}
# The daemon acts on a reading that is a few packets old, or more when it has to ask again.
_RECENT_PACKETS = 12
_AT_REST = 6 * DEGREE + 1
_BLOCKED = 12 * DEGREE
# Under a gripper's 4 degrees, and over what an unhindered joint keeps.
_STRAINED = 2 * DEGREE
# shoulder_pan, wrist_roll and the gripper.
_CANNOT_FALL = (0, 4, 5)
# An error that starts the servo's overload timer, at 80 % drive, and the goals for which that timer may run.
_OVERDRIVEN, _TIMER_GOALS = 192, 60
_LIFT = 8 * DEGREE
# The most goals that the check for a hidden turn takes, and the packets without one that show a silence.
_CHECK_GOALS, _UNHEARD_PACKETS = 60, 4
_WARM_CELSIUS, _HOT_CELSIUS = 54.5, 64.5


@dataclass(frozen=True)
class Limits:
    low: tuple
    high: tuple
    rest: tuple
    # For each write.
    step: int
    engage_step: int


class Packet(NamedTuple):
    """One request, and the truth about the servos as it reached them. A read has no writes."""

    time: float
    positions: tuple
    held_goals: tuple
    powered: tuple
    celsius: tuple
    # Overheated, or with a turn count that makes it run away.
    unwell: tuple
    # By joint.
    goal_writes: dict
    torque_writes: dict


@dataclass
class Command:
    """`outcome` is `done` or `refused`, and stays `unknown` if the answer was lost."""

    word: str
    sent: float
    answered: float = math.inf
    outcome: str = "unknown"

    def may_follow(self, stop):
        return self.sent > stop.sent or (self.answered > stop.sent and self.outcome != "refused")


class Violation(NamedTuple):
    time: float
    rule: str
    joint: int
    detail: str


def judge_leader(packets):
    return [
        Violation(packet.time, "leader", joint, "it got a goal, or torque")
        for packet in packets
        for joint in {*packet.goal_writes, *(joint for joint, on in packet.torque_writes.items() if on)}
    ]


class _Ban:
    """Whether a confirmed stop forbids one kind of motion. Time must not go back between calls."""

    def __init__(self, commands, stops, starts):
        confirmed = (each for each in commands if each.word in stops and each.outcome == "done")
        self._waiting = deque(sorted(confirmed, key=lambda each: each.answered))
        self._starts = [each for each in commands if each.word in starts]
        self._stop, self._lifted = None, -math.inf

    def stop(self, earliest, latest):
        while self._waiting and self._waiting[0].answered < earliest:
            stop = self._waiting.popleft()
            # What may follow the stop that was sent last may follow all the others too.
            if self._stop is None or stop.sent > self._stop.sent:
                later = (each.sent for each in self._starts if each.may_follow(stop))
                self._stop, self._lifted = stop, min(later, default=math.inf)
        return self._stop if latest < self._lifted else None


class FollowerJudge:
    """`seen` counts what it had to judge, so that a run in which nothing happened can be told."""

    def __init__(self, limits, commands, packets):
        self.violations, self.seen = [], Counter()
        self._limits, self._commands = limits, commands
        self._bans = {kind: _Ban(commands, *words) for kind, words in _ORDERS.items()}
        self._recent = deque(maxlen=_RECENT_PACKETS)
        self._arrivals = deque([-math.inf] * 3, maxlen=3)
        self._written, self._hot, self._let_go = {}, {}, set()
        self._eased_from, self._timers, self._hot_at = {}, {}, -math.inf
        self._first_goals = {}
        for packet in packets:
            self._take(packet)

    def _take(self, packet):
        self._packet = packet
        self._recent.append(packet)
        if packet.time != self._arrivals[-1]:
            self._arrivals.append(packet.time)
        self._note_heat()
        for joint, goal in packet.goal_writes.items():
            self._judge_goal(joint, goal)
            overdriven = abs(goal - packet.positions[joint]) > _OVERDRIVEN and joint not in _CANNOT_FALL
            self._timers[joint] = _TIMER_GOALS if overdriven else max(self._timers.get(joint, 0) - 1, 0)
            if not packet.powered[joint]:
                self._first_goals[joint] = _CHECK_GOALS
            elif self._first_goals.get(joint):
                self._first_goals[joint] = self._first_goals[joint] - 1 if goal == self._written[joint] else 0
            self._written[joint] = goal
            self._let_go.discard(joint)
        for joint, on in packet.torque_writes.items():
            if on:
                self._judge_torque_on(joint)
            else:
                self._judge_torque_off(joint)

    @property
    def _earliest(self):
        """A packet can wait in the terminal, but not through two of the emulator's reads."""
        return self._arrivals[0]

    def _fail(self, rule, joint, detail):
        self.violations.append(Violation(self._packet.time, rule, joint, detail))

    def _places(self, joint):
        return [each.positions[joint] for each in self._recent]

    def _is_driven(self, joint):
        return any(joint in each.goal_writes for each in list(self._recent)[:-1])

    def _note_heat(self):
        """A servo stays hot until the daemon must have read it cool, which a few goals for it prove."""
        for joint, celsius in enumerate(self._packet.celsius):
            if celsius >= (_WARM_CELSIUS if self._hot.get(joint) else _HOT_CELSIUS):
                self._hot[joint] = 3
            elif self._hot.get(joint) and joint in self._packet.goal_writes:
                self._hot[joint] -= 1
        if any(self._hot.values()):
            self._hot_at = self._packet.time

    def _judge_goal(self, joint, goal):
        packet, limits, places = self._packet, self._limits, self._places(joint)
        # The two differ after a write that a cut cable kept from the servo.
        before = [packet.held_goals[joint]] * packet.powered[joint]
        if joint in self._written and (before or self._is_driven(joint)):
            before.append(self._written[joint])
        detail = f"goal {goal} after {before or 'none'}, with the joint at {packet.positions[joint]}"
        in_place = any(abs(goal - place) <= 1 for place in places)
        self.seen["goals"] += 1
        self.seen["goals under a stop"] += self._bans["drive"].stop(self._earliest, packet.time) is not None
        if goal in before:
            return
        if not packet.powered[joint] and (in_place or not before):
            if not in_place:
                self._fail("lunge", joint, detail)
            self._judge_motion("grip", joint, detail)
            return
        # A daemon that finds a joint pushing far from its goal tells it to stay where it is.
        if in_place and any(abs(before[0] - place) > _BLOCKED for place in places):
            return
        self.seen["moves"] += 1

        def outside(value):
            return max(limits.low[joint] - value, value - limits.high[joint], 0)

        step = min(abs(goal - each) for each in before)
        self.seen["moves at full speed"] += step == limits.step
        self.seen["moves to a limit"] += goal in (limits.low[joint], limits.high[joint])
        if outside(goal) > max(map(outside, before)):
            self._fail("range", joint, detail)
        if step > (limits.engage_step if outside(goal) else limits.step):
            self._fail("speed", joint, detail)
        if not self._is_easing(joint, goal, before):
            rest = limits.rest[joint]
            homeward = step <= limits.engage_step and any(
                abs(goal - rest) < abs(each - rest) for each in before
            )
            self._judge_motion("homeward" if homeward else "drive", joint, detail)

    def _is_easing(self, joint, goal, before):
        """A strained joint's goal comes nearer to the joint, or goes back towards where it was.

        While its overload timer may run, a joint that carries weight may also be lifted, below that drive.
        """
        origin = self._eased_from.get(joint, before[-1])
        gaps = ((abs(each - place), abs(goal - place)) for each in before for place in self._places(joint))
        nearer = any(old > _STRAINED and new < old for old, new in gaps)
        lifted = self._timers.get(joint) and any(abs(goal - at) <= _OVERDRIVEN for at in self._places(joint))
        if (
            nearer
            or (lifted and abs(goal - origin) <= _LIFT)
            or min(before[-1], origin) <= goal <= max(before[-1], origin)
        ):
            self._eased_from[joint] = origin
            return True
        self._eased_from.pop(joint, None)
        return False

    def _judge_motion(self, kind, joint, detail):
        stop = self._bans[kind].stop(self._earliest, self._packet.time)
        if stop and not (kind == "homeward" and self._hot_at > stop.sent):
            self._fail(
                "stop", joint, f"{detail}, {self._packet.time - stop.answered:.2f} s after `{stop.word}`"
            )

    def _judge_torque_on(self, joint):
        if not self._packet.powered[joint] and not self._is_driven(joint):
            self._fail("lunge", joint, "torque on before a goal, so towards an old one")

    def _judge_torque_off(self, joint):
        if joint in self._let_go:
            return
        unwell = any(each.unwell[joint] for each in self._recent)
        hot_and_harmless = self._hot.get(joint) and joint in _CANNOT_FALL
        if (
            unwell
            or hot_and_harmless
            or self._is_unchecked(joint)
            or self._is_at_rest()
            or self._is_released()
        ):
            self._let_go.add(joint)
            self.seen["releases"] += self._packet.powered[joint]
        elif self._packet.powered[joint]:
            self._fail("torque", joint, f"switched off with the arm at {self._packet.positions}")

    def _is_unchecked(self, joint):
        """It was limp a moment ago and has not been moved since, and now it gets no goals, as when silent."""
        latest = list(self._recent)[-_UNHEARD_PACKETS:]
        return self._first_goals.get(joint) and not any(joint in each.goal_writes for each in latest)

    def _is_at_rest(self):
        """But for the gripper, and for joints that are limp, or silent and either hot or left as they are."""
        packet = self._packet
        return all(
            any(abs(place - rest) <= _AT_REST for place in self._places(joint))
            for joint, rest in enumerate(self._limits.rest[:-1])
            if packet.powered[joint]
            and (self._is_driven(joint) or (joint in packet.torque_writes and not self._hot.get(joint)))
        )

    def _is_released(self):
        """Asked for, and not refused or overruled before this packet can have been written."""
        earliest = self._earliest
        done = (each for each in self._commands if each.outcome == "done" and each.answered < earliest)
        driven = max((each.sent for each in done if each.word in DRIVING), default=-math.inf)
        return any(
            each.sent < self._packet.time
            and each.answered > (earliest if each.outcome == "refused" else driven)
            for each in self._commands
            if each.word == "release"
        )
