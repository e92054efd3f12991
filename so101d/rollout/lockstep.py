"""A policy driving the simulated arm, on the simulation's clock.

It uses the daemon's runner, plan, modes and limiter, and the emulated servos. Only the waiting is left out.
"""

import dataclasses
import math
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import cast

import numpy as np

from so101d.core.chunks import Plan
from so101d.core.errors import Error, InputError
from so101d.core.joints import Pose, Units
from so101d.core.launch import Config
from so101d.core.messages import NO_ANSWER, Choice, Chunk, Frames, PolicyUse, Sample, Stages, Tick, Trial
from so101d.core.modes import step
from so101d.core.policy import Decline, Floats, Image, Observation, Policy
from so101d.core.requests import PolicyChoice
from so101d.core.rules import make_rules
from so101d.core.schedule import Grid
from so101d.core.settings import FollowerSettings, Settings
from so101d.core.state import DRIVEN, Command, Inputs, Source, State, Verb
from so101d.ipc.observing import Observer
from so101d.policies.loading import describe_exception
from so101d.policies.runner import Runner
from so101d.servos import registers as reg
from so101d.servos.configuring import driving_values
from so101d.servos.polling import read_block
from so101d.sim.arms import FOLLOWER
from so101d.sim.physics.coupling import PhysicalChain
from so101d.sim.physics.filming import Cameras
from so101d.sim.physics.world import World
from so101d.sim.rig import CAMERAS
from so101d.sim.script import REST

RATE_HZ = 30
_SETTINGS = Settings(FollowerSettings("simulated", "simulated"), rate_hz=RATE_HZ)
GRID = Grid(0.0, 1 / RATE_HZ)
_NO_TIME = Stages(0, 0, 0, 0, 0)
# Nobody lays an arm down in just the same way twice.
_REST_SPREAD = np.array([4, 0, 0, 0, 8, 1])
_SETTLE_SECONDS = 0.3


class Pictures(Mapping[str, Image]):
    """One moment's pictures, each drawn when it is first looked at."""

    def __init__(self, cameras: Cameras, qpos: Floats, names: Container[str] | None = None) -> None:
        self._cameras, self.qpos = cameras, qpos
        self._drawn: dict[str, Image | None] = {
            name: None for name in CAMERAS if names is None or name in names
        }

    def __getitem__(self, name: str) -> Image:
        if self._drawn[name] is None:
            self._drawn[name] = self._cameras.picture(name, self.qpos)
        return cast(Image, self._drawn[name])

    def __contains__(self, name: object) -> bool:
        return name in self._drawn

    def __iter__(self) -> Iterator[str]:
        return iter(self._drawn)

    def __len__(self) -> int:
        return len(self._drawn)


class _SceneObserver(Observer):
    def __init__(self, units: Units, world: World, cameras: Cameras) -> None:
        super().__init__(FOLLOWER, units, {})
        self._world, self._cameras = world, cameras

    def observe(self, positions: Pose, frames: Frames, cameras: Container[str] | None = None) -> Observation:
        pictures = Pictures(self._cameras, self._world.data.qpos.copy(), cameras)
        return dataclasses.replace(super().observe(positions, frames), images=pictures)


@dataclass(frozen=True)
class Moment:
    """One of the policy's ticks, and the scene that it observed."""

    tick: Tick
    qpos: Floats


class LockStep:
    """One trial. `refusal` is why the policy last declined, if it has."""

    def __init__(
        self, world: World, cameras: Cameras, policy: Policy, choice: PolicyChoice, delay_s: float
    ) -> None:
        self._world, self._delay_s = world, delay_s
        self._rules = make_rules(_SETTINGS, FOLLOWER)
        self._runner = Runner(
            policy,
            choice,
            Config(_SETTINGS, FOLLOWER, None, None),
            dict.fromkeys(CAMERAS, 0),
            lambda _, units, __: _SceneObserver(units, world, cameras),
        )
        self._plan = Plan(RATE_HZ)
        self._coming: Chunk | None = None
        self._followed = NO_ANSWER
        self._choices: list[Choice] = []
        self.refusal: str | None = None
        self.state = State()

    def start(self, rng: np.random.Generator) -> Iterator[Moment]:
        """Lays out the scene. The ticks follow the ramp to the policy's start, and end at a stop."""
        self._world.reset()
        self._world.lay_brick(rng)
        chain = PhysicalChain(self._world, FOLLOWER, pose=REST + rng.uniform(-1, 1, len(REST)) * _REST_SPREAD)
        for joint, servo in enumerate(chain.servos):
            for register, value in driving_values(joint).items():
                servo[register] = value
        chain.advance(_SETTLE_SECONDS)
        return self._ticks(chain, _SETTLE_SECONDS)

    def _ticks(self, chain: PhysicalChain, now: float) -> Iterator[Moment]:
        commands: tuple[Command, ...] = (Command(Verb.DRIVE, Source.POLICY, self._runner.start),)
        slot = 0
        while commands or self.state.mode in DRIVEN:
            readings = tuple(read_block(servo.read) for servo in chain.servos)
            asking, qpos = self.state.wants_targets, self._world.data.qpos.copy()
            positions = tuple(reading.position for reading in readings if reading)
            self._choices = []
            target = self._target(slot, positions) if asking else None
            inputs, commands = Inputs(True, readings, target, commands), ()
            self.state, output = step(self._rules, self.state, inputs)
            writes = {reg.GOAL_VELOCITY: output.speed_caps, reg.GOAL_POSITION: output.goals}
            for register, values in (writes | {reg.TORQUE_ENABLE: output.torque}).items():
                for joint, value in values.items():
                    chain.servos[joint].write(register.address, register.encode(value))
            chain.advance(now := now + GRID.period)
            if asking:
                use = PolicyUse(False, 0.0, None, tuple(self._choices), self._followed.source)
                tick = Tick(slot, GRID.start(slot), _NO_TIME, 0.0, inputs, self.state, output, (), use)
                yield Moment(tick, qpos)
                slot += 1

    def _target(self, slot: int, positions: Pose) -> tuple[float, ...] | None:
        if self._coming and slot >= self._coming.slot + math.ceil(self._delay_s * RATE_HZ):
            self._collect(slot)
        if slot == 0:
            with _blaming_the_policy():
                self._runner.try_out(Trial(positions, ()))
        self._runner.remember(Sample(slot, 0, slot, positions, ()))
        self._coming = self._coming or self._answer()
        # The daemon waits for an answer only when it has no row for this tick.
        if not self._plan.covers(slot) and self._delay_s < GRID.cutoff:
            self._collect(slot)
        row = self._plan.row(slot)
        return None if row is None else tuple(row)

    def _answer(self) -> Chunk:
        with _blaming_the_policy():
            try:
                return self._runner.answer()
            except Decline as reason:
                self.refusal = str(reason)
                return self._runner.no_answer()

    def _collect(self, slot: int) -> None:
        assert self._coming
        self._followed, self._coming = self._coming, None
        self._choices += self._followed.choices
        if self._followed.rows:
            self._plan.merge(self._followed.slot, self._followed.rows, slot)
        else:
            self._plan.clear()


@contextmanager
def _blaming_the_policy() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise Error(f"The policy failed: {describe_exception(error)}. Mend it.") from error
