"""Every arm of the rig: read at once, written in turn, and sought in the time between ticks."""

from collections.abc import Callable, Sequence

from so101d.control.arm import IDENTIFY_SECONDS, Arm, DryArm
from so101d.control.leader_feed import Leader
from so101d.core.conditions import Finding
from so101d.core.coordinator import own_output
from so101d.core.joints import JOINTS
from so101d.core.launch import Config
from so101d.core.messages import WrongArm
from so101d.core.readings import Readings
from so101d.core.rules import Rules
from so101d.core.schedule import Grid
from so101d.core.state import Command, Inputs, Output
from so101d.servos.bus import PATIENT_SECONDS
from so101d.servos.exchange import transact

_SHORTEST_IDENTIFY_SECONDS = 0.006
_NO_FAILURES = (0,) * len(JOINTS)


class Arms:
    """`report` is told of each arm that answers, and is not the configured one."""

    def __init__(
        self,
        config: Config,
        rules: Sequence[Rules],
        grid: Grid,
        dry_run: bool,
        report: Callable[[WrongArm], object],
    ) -> None:
        kind, self._grid, self._report = DryArm if dry_run else Arm, grid, report
        self.followers = [kind("follower", config, each.arm) for each in rules]
        self.leaders = [
            Leader(kind("leader", config, each.arm), config.settings.units, each)
            for each in (rules if config.has_leader else ())
        ]
        self._all = [*self.followers, *(leader.arm for leader in self.leaders)]

    @property
    def connected(self) -> bool:
        return all(follower.connected for follower in self.followers)

    def read(self) -> Readings:
        """Gives the followers' readings. The leaders keep theirs."""
        exchanges = [arm.request() for arm in self._all]
        transact([each for each in exchanges if each], self._grid.read_budget, self._grid.read_limit)
        for leader, exchange in zip(self.leaders, exchanges[len(self.followers) :], strict=True):
            leader.update(leader.arm.readings(exchange))
        readings: Readings = ()
        for follower, exchange in zip(self.followers, exchanges, strict=False):
            readings += follower.readings(exchange)
        return readings

    def inputs(self, readings: Readings, commands: tuple[Command, ...], known: tuple[Finding, ...]) -> Inputs:
        """`known` are the findings that are not the arms' own."""
        found = [each for follower in self.followers for each in follower.findings()]
        found = found or [each for leader in self.leaders for each in leader.health()]
        volt_limits = sum([follower.volt_limits for follower in self.followers], ())
        return Inputs(self.connected, readings, None, commands, (*known, *found), volt_limits)

    def write(self, output: Output) -> None:
        # Divided first, so that nothing lies between one arm's goals and the other's.
        count = len(self.followers)
        parts = [own_output(output, at) for at in range(count)] if count > 1 else [output]
        for follower, part in zip(self.followers, parts, strict=True):
            follower.write(part)

    def take_failures(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """As `Arm.take_failures`, for the joints of all followers."""
        lost, corrupt = zip(*[follower.take_failures() for follower in self.followers], strict=True)
        if not any(lost):
            return (), ()
        return sum([each or _NO_FAILURES for each in lost], ()), sum(
            [each or _NO_FAILURES for each in corrupt], ()
        )

    def connect(self) -> None:
        """It may take several ticks. Every arm is identified before any is written to."""
        right_so_far = [arm for arm in self._all if not arm.is_wrong_arm]
        identified = [arm for arm in self._all if arm.identify(PATIENT_SECONDS)]
        newly_wrong = [arm for arm in right_so_far if arm.is_wrong_arm]
        for arm in newly_wrong:
            self._report(WrongArm(arm.role, arm.trouble))
        for arm in () if newly_wrong else identified:
            arm.configure()

    def seek(self, seconds_left: Callable[[], float]) -> None:
        """Looks for what is missing, and takes no more than half of the time that is left."""
        for arm in (leader.arm for leader in self.leaders):
            was_wrong = arm.is_wrong_arm
            arm.seek()
            if arm.is_wrong_arm and not was_wrong:
                self._report(WrongArm(arm.role, arm.trouble))
        for follower in self.followers:
            budget = min(seconds_left() / 2 - follower.delay, IDENTIFY_SECONDS)
            if budget > _SHORTEST_IDENTIFY_SECONDS and follower.identify(budget):
                follower.configure()

    def close(self) -> None:
        for arm in self._all:
            arm.close()
