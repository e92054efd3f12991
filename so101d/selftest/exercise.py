"""The moving part of the test: torque on, each joint out, the hands-on steps, and each joint back."""

from collections.abc import Callable, Sequence

from so101d.bringup.dialogue import say
from so101d.core.conditions import Condition
from so101d.core.errors import Error
from so101d.core.joints import JOINTS, TICKS_PER_DEGREE, short_way
from so101d.files.profile import ArmProfile
from so101d.selftest import measures
from so101d.selftest.driver import Driver, Sample
from so101d.selftest.plan import Move
from so101d.selftest.verdicts import follows

_TORQUE_ON_SECONDS = 2.0
_LEADER_MOVED = 5 * TICKS_PER_DEGREE

# For a joint: the leader's position, and +1 or -1 for the way that the follower goes as it rises.
LeaderReading = Callable[[int], tuple[int, int]]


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
            self._arm.rows[move.joint].lag_ms = measures.lag_ms(self._driver.rules, move, out, back)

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

    def _out(self, move: Move) -> list[Sample]:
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
        if self._leader is None:
            return None
        before, _ = self._leader(move.joint)
        self._driver.ask(
            f"Move the leader's {JOINTS[move.joint]} the same way, and keep it there. Then press Enter."
        )
        after, sign = self._leader(move.joint)
        moved = short_way(after - before) * sign
        return moved * (move.end - move.start) > 0 if abs(moved) > _LEADER_MOVED else None
