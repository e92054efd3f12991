"""Slow moves of one joint. They are only targets: the daemon's own `step` makes every goal."""

import time
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from so101d.bringup.dialogue import Dialogue, say
from so101d.control.arm import Arm
from so101d.core.conditions import Condition, Finding, Severity
from so101d.core.errors import Error
from so101d.core.joints import COUNTS_PER_DEGREE, HEAVY_JOINTS, JOINTS, Pose
from so101d.core.launch import Config
from so101d.core.limiter import within_range
from so101d.core.modes import step
from so101d.core.readings import Readings
from so101d.core.rules import Rules
from so101d.core.schedule import Grid
from so101d.core.state import DRIVEN, NO_GOALS, Command, Inputs, Mode, Output, Source, State, Verb
from so101d.servos.exchange import transact

RATE_HZ, SPEED_DEG_S = 30, 30
_STILL_SECONDS, _STILL_COUNTS = 0.25, 2
_PATIENCE_SECONDS = 3.0
_UNHEARD = "The servos do not all answer within a tick. Run `so101d doctor`."
_IDENTIFY_SECONDS = 0.2


class SerialLink:
    """The follower's port and the clock, as one tick needs them."""

    def __init__(self, config: Config, side: str) -> None:
        self._arm = Arm("follower", config, side)
        self._grid = Grid(time.monotonic(), 1 / config.settings.rate_hz)

    def read(self) -> tuple[float, Inputs]:
        """Waits for the next tick. Gives the time at which the servos were asked, and their answers."""
        arm, grid = self._arm, self._grid
        if arm.identify(_IDENTIFY_SECONDS):
            arm.configure()
        now = time.monotonic()
        time.sleep(grid.start(grid.slot_at(now) + 1) - now)
        asked_at, exchange = time.monotonic(), arm.request()
        transact([exchange] if exchange else [], grid.read_limit, grid.read_limit)
        readings = arm.readings(exchange)
        return asked_at, Inputs(arm.connected, readings, findings=arm.findings(), volt_limits=arm.volt_limits)

    def write(self, output: Output) -> float:
        """Gives the time at which it was sent."""
        self._arm.write(output)
        return time.monotonic()

    def close(self) -> None:
        self._arm.close()


class Response(NamedTuple):
    time: float
    readings: Readings
    # The goals that the servos had then, and for how many seconds.
    goals: tuple[int | None, ...]
    age: float


class TroubleError(Error):
    """The arm reported something that ends the test."""

    def __init__(self, findings: list[Finding]) -> None:
        super().__init__(" ".join(each.message for each in findings) or _UNHEARD)
        self.findings = findings


def slowed(config: Config) -> Config:
    """One rate for all, so that arms can be compared. A lower speed limit in the configuration stays."""
    limits = config.settings.limits
    one_count = 1.01 * RATE_HZ / COUNTS_PER_DEGREE
    speed = max(min(SPEED_DEG_S, limits.speed_deg_s, limits.engage_deg_s), one_count)
    limits = replace(limits, speed_deg_s=speed, engage_deg_s=speed)
    return replace(config, settings=replace(config.settings, rate_hz=RATE_HZ, limits=limits))


class Driver:
    """`samples` has one entry for each tick so far."""

    def __init__(self, link: SerialLink, rules: Rules, dialogue: Dialogue) -> None:
        self.rules, self.state = rules, State()
        self.samples: list[Response] = []
        self.target: Pose = ()
        self._link, self._dialogue = link, dialogue
        self._written_at = 0.0
        self._done = False

    def tick(self, *commands: Command) -> None:
        asked_at, inputs = self._link.read()
        self.samples.append(
            Response(asked_at, inputs.readings, self.state.goals, asked_at - self._written_at)
        )
        inputs = replace(inputs, target=self.target or None, commands=commands)
        self.state, output = step(self.rules, self.state, inputs)
        self._written_at, self._done = self._link.write(output), output.done

    def connect(self) -> bool:
        """Whether the arm answers, after a short wait if need be."""
        for _ in range(self.rules.ticks(_PATIENCE_SECONDS)):
            self.tick()
            if self.state.mode != Mode.DISCONNECTED:
                return True
        return False

    def engage(self) -> None:
        """Turns torque on, or goes on after a hold."""
        self._check()
        self.tick(Command(Verb.DRIVE, Source.POLICY))

    def wait(self, seconds: float) -> list[Response]:
        return self._run(lambda samples: len(samples) >= self.rules.ticks(seconds))

    def move(self, joint: int, end: int) -> list[Response]:
        """Until the joint has come to rest, at `end` or against something."""
        pose = self.target or within_range(self.rules, self.state.positions)
        self.target = (*pose[:joint], end, *pose[joint + 1 :])
        patience = self.rules.ticks(_PATIENCE_SECONDS)
        count = self.rules.ticks(_STILL_SECONDS)

        def is_over(samples: list[Response]) -> bool:
            recent = [each for sample in samples[-count:] if (each := sample.readings[joint])]
            positions = [reading.position for reading in recent]
            still = len(recent) > count / 2 and max(positions) - min(positions) <= _STILL_COUNTS
            sent = self.state.goals[joint] == end or self.state.watches[joint].eased
            restless = len(samples) > patience + abs(end - pose[joint]) / self.rules.step * 2
            return restless or bool(sent and still and self.state.steady_for >= count)

        return self._run(is_over)

    def ask(self, question: str) -> str:
        """The arm holds meanwhile, and is watched."""
        return self._dialogue.ask(question, self._watched_tick).lower()

    def park(self) -> None:
        """As the daemon ends: torque goes off only at rest, and a stop on the way holds."""
        if self.state.mode == Mode.IDLE and self.state.goals == NO_GOALS:
            return
        with self._dialogue.stop_key() as pressed:
            self.tick(Command(Verb.HOLD))
            if self.state.mode == Mode.DISCONNECTED:
                self.connect()
            # A fault holds, but only a limp joint that has fallen would be dragged by the others.
            fault = self.state.fault
            light = fault is not None and not any(JOINTS[joint] in HEAVY_JOINTS for joint in fault.joints)
            self.tick(*[Command(Verb.PARK)] * light, Command(Verb.FINISH))
            if self.state.mode == Mode.PARKING:
                say("\nParking. Space or Ctrl-C halts it.")
            while not self._done:
                self.tick(*[Command(Verb.HOLD)] * pressed())

    def _run(self, is_over: Callable[[list[Response]], bool]) -> list[Response]:
        samples: list[Response] = []
        while not self._run_until_stopped(samples, is_over):
            self.tick(Command(Verb.HOLD))
            self.ask("Holding. Press Enter to continue, or Ctrl-C to park and end.")
            self.engage()
        return samples

    def _run_until_stopped(self, samples: list[Response], is_over: Callable[[list[Response]], bool]) -> bool:
        with self._dialogue.stop_key() as pressed:
            while not (samples and is_over(samples)):
                self._check()
                if pressed():
                    return False
                self.tick()
                samples.append(self.samples[-1])
                if self.state.mode not in DRIVEN:
                    raise TroubleError(self._troubles() or [*filter(None, [self.state.stopped_by])])
        return True

    def _watched_tick(self) -> None:
        self._check()
        self.tick()

    def _check(self) -> None:
        self._dialogue.check()
        if troubles := self._troubles():
            raise TroubleError(troubles)

    def _troubles(self) -> list[Finding]:
        found = [*filter(None, [self.state.fault]), *self.state.findings]
        serious = (
            each for each in found if each.severity > Severity.WARN or each.condition == Condition.BLOCKED
        )
        return list(dict.fromkeys(serious))
