"""A policy driving the simulated arm, on the simulation's clock.

It uses the daemon's controller, feed and runner, and the emulated servos. Only the waiting is left out.
"""

import dataclasses
from collections import UserDict
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from so101d.control.controller import Controller
from so101d.control.policy_feed import PolicyFeed
from so101d.core.errors import Error, InputError
from so101d.core.joints import Pose, Units
from so101d.core.launch import ArmConfig, Config
from so101d.core.messages import Chunk, FrameRef, Frames, Sample, Stages, Tick, TrialCall
from so101d.core.policy import Decline, Floats, Observation, Policy
from so101d.core.requests import PolicyChoice
from so101d.core.rig import RigCalibration
from so101d.core.rules import make_rules
from so101d.core.schedule import Grid
from so101d.core.settings import FollowerSettings, Settings
from so101d.core.state import DRIVEN, Command, Inputs, Source, State, Verb
from so101d.ipc.observer import Observer
from so101d.policies.answers import describe_exception
from so101d.policies.runner import Runner
from so101d.sim.arms import FOLLOWER
from so101d.sim.physics.physical_chain import PhysicalChain
from so101d.sim.physics.world import Cameras, World
from so101d.sim.script import REST
from so101d.sim.wire import DirectArm

RATE_HZ = 30
_SETTINGS = Settings(FollowerSettings("simulated", "simulated"), rate_hz=RATE_HZ)
GRID = Grid(0.0, 1 / RATE_HZ)
_NO_TIME = Stages(0, 0, 0, 0, 0)
# Nobody lays an arm down in just the same way twice.
_REST_SPREAD = np.array([4, 0, 0, 0, 8, 1])
_SETTLE_SECONDS = 0.3


class _ScenePictures(UserDict[str, Any]):
    """One moment's pictures, each drawn when it is first looked at."""

    def __init__(self, cameras: Cameras, qpos: Floats, names: Container[str] | None) -> None:
        super().__init__({name: None for name in cameras.names if names is None or name in names})
        self._cameras, self._qpos = cameras, qpos

    def __getitem__(self, name: str) -> Any:
        if self.data[name] is None:
            self.data[name] = self._cameras.picture(name, self._qpos)
        return self.data[name]


class _SceneObserver(Observer):
    """A frame's number is its place in `scenes`. With no frames it shows the present."""

    def __init__(self, units: Units, world: World, cameras: Cameras, scenes: list[Floats]) -> None:
        super().__init__(RigCalibration.of(FOLLOWER), units, {})
        self._world, self._cameras, self._scenes = world, cameras, scenes

    def observe(self, positions: Pose, frames: Frames, cameras: Container[str] | None = None) -> Observation:
        qpos = self._scenes[frames[0].number] if frames and frames[0] else self._world.data.qpos.copy()
        pictures = _ScenePictures(self._cameras, qpos, cameras)
        return dataclasses.replace(super().observe(positions, ()), images=pictures)


@dataclass(frozen=True)
class Shot:
    """One of the policy's ticks, and the scene that it observed."""

    tick: Tick
    qpos: Floats


class _DirectLink:
    """A policy in this process, whose every answer takes `delay` of the simulation's time."""

    def __init__(self, runner: Runner, delay: float, capture: Callable[[], Frames] = tuple) -> None:
        self._runner, self._delay, self._capture = runner, delay, capture
        self._coming: Chunk | None = None
        self.now = 0.0
        self.refusal: str | None = None

    def send(self, message: Sample) -> bool:
        if message.slot == 0:
            with _blaming_the_policy():
                self._runner.try_out(TrialCall(message.positions, ()))
        self._runner.remember(replace(message, frames=self._capture()))
        if self._coming is None and self._runner.is_asked:
            self._coming = replace(self._answer(), seconds=self._delay)
        return True

    def wait(self, until: float) -> bool:
        self.now = until
        return self._has_come()

    def receive(self) -> list[Chunk]:
        if self._coming is None or not self._has_come():
            return []
        chunk, self._coming = self._coming, None
        return [chunk]

    def _has_come(self) -> bool:
        return self._coming is not None and GRID.start(self._coming.slot) + self._delay <= self.now + 1e-9

    def _answer(self) -> Chunk:
        with _blaming_the_policy():
            try:
                return self._runner.answer()
            except Decline as reason:
                self.refusal = str(reason)
                return self._runner.no_answer()


def lay_out(world: World, rng: np.random.Generator) -> DirectArm:
    """A new brick, and the arm limp at rest."""
    world.reset()
    world.lay_brick(rng)
    arm = DirectArm(PhysicalChain(world, FOLLOWER, pose=REST + rng.uniform(-1, 1, len(REST)) * _REST_SPREAD))
    arm.wait(_SETTLE_SECONDS)
    return arm


class LockStep:
    """One trial."""

    def __init__(
        self, world: World, cameras: Cameras, policy: Policy, choice: PolicyChoice, delay_s: float
    ) -> None:
        self._world, self._camera_count = world, len(cameras.names)
        self._scenes: list[Floats] = []
        self._runner = Runner(
            policy,
            choice,
            Config(_SETTINGS, (ArmConfig("", FOLLOWER),)),
            dict.fromkeys(cameras.names, 0),
            lambda _, units, __: _SceneObserver(units, world, cameras, self._scenes),
        )
        self.link = _DirectLink(self._runner, delay_s, self._capture)
        feeds = {Source.POLICY.value: PolicyFeed(self.link, GRID, [])}
        self.controller = Controller([make_rules(_SETTINGS, FOLLOWER)], feeds, [State()])

    def start(self, rng: np.random.Generator) -> Iterator[Shot]:
        """Lays out the scene. The ticks follow the ramp to the policy's start, and end at a stop."""
        return self.ticks(lay_out(self._world, rng))

    def _capture(self) -> Frames:
        self._scenes.append(self._world.data.qpos.copy())
        return (FrameRef(len(self._scenes) - 1, self.link.now),) * self._camera_count

    def ticks(self, arm: DirectArm) -> Iterator[Shot]:
        commands: tuple[Command, ...] = (
            Command(Verb.DRIVE, Source.POLICY, self._runner.start, feed=Source.POLICY),
        )
        slot, controller = 0, self.controller
        while commands or controller.state.mode in DRIVEN:
            qpos, self.link.now = self._world.data.qpos.copy(), GRID.start(slot)
            inputs, use = controller.choose(slot, self.link.now, Inputs(True, arm.read(), None, commands), ())
            output, commands = controller.step(slot, inputs), ()
            arm.write(output)
            arm.wait(GRID.period)
            if use:
                yield Shot(
                    Tick(slot, GRID.start(slot), _NO_TIME, 0.0, inputs, controller.state, output, (), use),
                    qpos,
                )
                slot += 1


@contextmanager
def _blaming_the_policy() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise Error(f"The policy failed: {describe_exception(error)}. Fix it.") from error
