"""The moving part of the test: torque on, each joint out, the hands-on steps, and each joint back."""

from collections.abc import Callable, Sequence

from so101d.bringup.dialogue import say
from so101d.core.conditions import Condition
from so101d.core.errors import Error
from so101d.core.joints import COUNTS_PER_DEGREE, JOINTS, short_way
from so101d.files.profile import ArmProfile
from so101d.selftest import measures
from so101d.selftest.driver import Driver, Response
from so101d.selftest.plan import Move
from so101d.selftest.verdicts import follows

_TORQUE_ON_SECONDS = 2.0
_LEADER_MOVED = 5 * COUNTS_PER_DEGREE

# The leader's positions, each with a minus sign if the follower's would fall as it rises.
LeaderReading = Callable[[], list[int]]


class Exercise:
    """Fills in `arm` as it goes, so that an early end keeps what was measured."""

    def __init__(self, driver: Driver, arm: ArmProfile, guided: bool, leader: LeaderReading | None) -> None:
        self._driver, self._arm, self._guided, self._leader = driver, arm, guided, leader

    def run(self, moves: Sequence[Move], when_raised: Callable[[], None]) -> None:
        self._torque_on()
        first = len(self._driver.samples)
        try:
            ways_out = [self._out(move) for move in moves]
        finally:
            self._arm.lowest_volts = measures.lowest_volts(self._driver.samples[first:])
        when_raised()
        say("\nMoving each joint back.")
        for move, out in reversed(list(zip(moves, ways_out, strict=True))):
            back = self._driver.move(move.joint, move.start)
            self._arm.rows[move.joint].lag_ms = measures.lag_ms(move, out, back)

    def _torque_on(self) -> None:
        driver = self._driver
        say("\nTurning torque on. Nothing should move.")
        first, lying = len(driver.samples), driver.state.positions
        driver.engage()
        try:
            driver.wait(_TORQUE_ON_SECONDS)
        finally:
            fault = driver.state.fault
            for joint, (row, start) in enumerate(zip(self._arm.rows, lying, strict=True)):
                row.torque_on_counts = measures.jump(driver.samples[first:], joint, start)
                row.ran_away = bool(fault and fault.condition == Condition.RUNAWAY and joint in fault.joints)

    def _out(self, move: Move) -> list[Response]:
        driver, row, name = self._driver, self._arm.rows[move.joint], JOINTS[move.joint]
        sight, before = move.sight(driver.rules), driver.state.positions[move.joint]
        say(f"Now {sight}.")
        samples = driver.move(move.joint, move.end)
        after = measures.settled(samples, move.joint)
        row.asked_counts, row.moved_counts = move.end - move.start, after - before
        if not follows(row):
            raise Error(f"{name} did not follow its goal, so the other joints were not tried.")
        row.sag_counts = abs(after - move.end)
        if self._guided:
            row.looked_right = not driver.ask(f"Did you see that {sight}? [Y/n]").startswith("n")
            if not row.looked_right:
                raise Error(f"{name} did not move as expected, so the other joints were not tried.")
            row.leader_agrees = self._leader_agrees(move)
        return samples

    def _leader_agrees(self, move: Move) -> bool | None:
        """A person can slip, so only a second disagreement counts."""
        name = JOINTS[move.joint]
        request = f"Move only the leader's {name} the same way, and keep it there. Then press Enter."
        if (agrees := self._compare(move, request)) is False:
            self._driver.ask(
                f"That reads as the opposite way. Move the leader's {name} back, then press Enter."
            )
            agrees = self._compare(move, request)
        return agrees

    def _compare(self, move: Move, request: str) -> bool | None:
        if self._leader is None:
            return None
        before = self._leader()
        self._driver.ask(request)
        moved = [short_way(now - was) for now, was in zip(self._leader(), before, strict=True)]
        own = moved.pop(move.joint)
        if abs(own) <= max(_LEADER_MOVED, *map(abs, moved)):
            say("That joint was not the one that moved most, so it is not compared.")
            return None
        return own * (move.end - move.start) > 0
