"""Sees one move through, tick by tick: it gives the rows, and tells an arrival from a block."""

from collections import deque
from functools import reduce
from operator import or_

from so101d.core.boundaries import BASE, BOX, FLOOR, in_words
from so101d.core.effort import HOLDING_ERROR
from so101d.core.errors import Error
from so101d.core.joints import COUNTS_PER_DEGREE, HEAVY_JOINTS, JOINTS, Pose
from so101d.core.messages import Tick
from so101d.core.moves import Move, Point
from so101d.core.rig import Rig
from so101d.core.rules import Rules
from so101d.core.sent import Sent
from so101d.core.state import Mode

# Rows are sent this far ahead, so that a late main process leaves no gap.
_AHEAD_SECONDS = 0.5
_ENGAGE_SECONDS = 10
_STILL_SECONDS, _STILL_COUNTS = 0.15, 3
# Long enough for a block to be noticed, and for a lifted joint to come back.
_SETTLE_SECONDS = 1.5
_NEAR = 4 * COUNTS_PER_DEGREE


class Mover:
    def __init__(self, move: Move, rig: Rig, rules: Rules, tick: Tick) -> None:
        self._move, self._rig, self._rules = move, rig, rules
        self._joints = [joint for joint in range(rig.width) if joint not in rig.grippers]
        self.engagement, self._asked_in, self._origin = tick.state.engagement, tick.slot, tick.state.positions
        self._first: int | None = None
        self._recent: deque[Pose] = deque(maxlen=rules.ticks(_STILL_SECONDS) + 1)

    def next_rows(self, tick: Tick) -> Sent | None:
        """None once the arm has arrived. Raises if it cannot."""
        state, move = tick.state, self._move
        blocked = [at for at in self._joints if (effort := state.watches[at].effort) and effort.blocked]
        if self._first is None:
            # A blocked arm never ends its ramp, and must still be able to back off.
            if state.mode != Mode.ACTIVE and not blocked:
                if tick.slot - self._asked_in > self._rules.ticks(_ENGAGE_SECONDS):
                    raise Error("The arm did not start to move. `so101d status` says what is wrong.")
                return Sent(self.engagement, [list(move.row(0))])
            self._first = tick.slot
        elapsed = tick.slot - self._first
        row = move.row(elapsed)
        if pushing := [joint for joint in blocked if _pushes_on(tick, row, joint)]:
            raise self._block(pushing, state.positions)
        self._recent.append(state.positions)
        if elapsed >= move.ticks and self._has_arrived(tick, elapsed - move.ticks):
            return None
        ahead = range(elapsed + 1, elapsed + 1 + self._rules.ticks(_AHEAD_SECONDS))
        return Sent(self.engagement, [list(move.row(at)) for at in ahead], tick.slot + 1)

    def _has_arrived(self, tick: Tick, waited: int) -> bool:
        """A gripper has arrived wherever it stops, since it may hold something."""
        still = all(max(each) - min(each) <= _STILL_COUNTS for each in zip(*self._recent, strict=True))
        overdue = waited >= self._rules.ticks(_SETTLE_SECONDS)
        sag = HOLDING_ERROR if overdue else self._rules.blocked_error
        short = [joint for joint in self._joints if self._is_short(tick, joint, sag)]
        if not still and waited < 4 * self._rules.ticks(_SETTLE_SECONDS):
            return False
        if short and overdue:
            if words := in_words(reduce(or_, [tick.output.limited[joint] for joint in short])):
                raise Error(f"The move ended short, since the workspace guard keeps the arm {words}.")
            raise self._block(short, tick.state.positions)
        return not short

    def _is_short(self, tick: Tick, joint: int, sag: int) -> bool:
        start, end = self._move.path[0][joint], self._move.path[-1][joint]
        position, goal = tick.state.positions[joint], tick.state.goals[joint]
        # Beside a fixed boundary the guard moves the goals, by the arm's sag and a margin.
        if tick.output.limited[joint] & (FLOOR | BOX | BASE):
            return abs(position - end) > self._rules.blocked_error
        if goal is None or abs(goal - end) > _NEAR:
            return True
        stuck = abs(end - start) > _NEAR and abs(position - self._origin[joint]) <= _STILL_COUNTS
        sags = JOINTS[joint % len(JOINTS)] in HEAVY_JOINTS and not stuck
        return abs(position - end) > (sag if sags else _NEAR)

    def _block(self, joints: list[int], positions: Pose) -> Error:
        gaps = {at: abs(self._move.path[-1][at] - positions[at]) / COUNTS_PER_DEGREE for at in joints}
        short = ", ".join(f"{self._rig.joints[at]} is {gap:.0f} degrees short" for at, gap in gaps.items())
        return Error(f"The move is blocked, and the arm holds: {short}. Clear its way, or move it back.")


def _pushes_on(tick: Tick, row: Point, joint: int) -> bool:
    """The row lies beyond the goal to which a blocked joint was eased."""
    goal, effort = tick.state.goals[joint], tick.state.watches[joint].effort
    return bool(goal and effort and (row[joint] - goal) * effort.blocked > COUNTS_PER_DEGREE)
