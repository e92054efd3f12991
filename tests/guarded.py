"""Arms in MuJoCo behind the workspace guard. The scene's own shapes say how low and how close they came."""

import itertools
import math
import random

import mujoco
import numpy as np

from so101d.core import coordinator
from so101d.core.policy import Decline, Observation
from so101d.core.rules import rules_of
from so101d.core.state import Command, Inputs, Mode, Source, State, Verb
from so101d.sim import arms
from so101d.sim.physics.expert import Expert
from so101d.sim.physics.physical_chain import PhysicalChain
from so101d.sim.physics.world import Judge, World
from so101d.sim.script import REST
from so101d.sim.wire import DirectArm
from tests.virtual import config_for

RAISED = (0, -20, -10, 30, 0, 30)
SPANS = ((-110, 110), (-103, 103), (-97, 97), (-95, 95), (-155, 155), (0, 85))
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))


class Scene:
    """One arm. In free air, nothing but the guard stops it."""

    def __init__(self, free_air=True):
        self.world = World()
        model = self.world.model
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT) * free_air
        self.hand, self.arm = (
            np.flatnonzero(np.isin(model.geom_bodyid, [model.body(name).id for name in names]))
            for names in (("hand", "jaw"), ("upper_arm", "forearm", "wrist", "hand", "jaw"))
        )

    def corners(self, geoms):
        """In millimetres."""
        data, sizes = self.world.data, self.world.model.geom_size[geoms]
        turned = (_CORNERS * sizes[:, None]) @ data.geom_xmat[geoms].reshape(-1, 3, 3).transpose(0, 2, 1)
        return (turned + data.geom_xpos[geoms][:, None]).reshape(-1, 3) * 1000

    @property
    def tip(self):
        return self.world.data.site("tip").xpos * 1000


class GuardedRig:
    def __init__(self, config, scenes, build=arms.TWELVE_VOLT, start=RAISED):
        self.rules, self.scenes, self._calibration = rules_of(config), scenes, config.calibration
        self.states, self.arms = (State(),) * len(scenes), []
        for scene in scenes:
            scene.world.reset()
            self.arms.append(DirectArm(PhysicalChain(scene.world, arms.FOLLOWER, pose=start, build=build)))
            # The firmware learns where it has been put.
            self.arms[-1].wait(0.005)
        self.target = tuple(start) * len(scenes)
        self.lowest = math.inf
        self.tick(wait=False)
        self.tick(Command(Verb.DRIVE, Source.LEADER), wait=False)

    @property
    def mode(self):
        return coordinator.joined(self.states).mode

    def tick(self, *commands, wait=True):
        readings = tuple(reading for arm in self.arms for reading in arm.read())
        target = self.target and self._calibration.to_counts(self.target, "degrees")
        self.inputs = Inputs(True, readings, target, commands, (), ((40, 140),) * len(readings))
        self.states, self.output = coordinator.step(self.rules, self.states, self.inputs)
        for at, (arm, scene) in enumerate(zip(self.arms, self.scenes, strict=True)):
            arm.write(coordinator.own_output(self.output, at))
            for _ in range(2 * wait):
                arm.wait(0.5 / self.rules[0].rate_hz)
                self.lowest = min(self.lowest, scene.corners(scene.arm)[:, 2].min())

    def run(self, seconds):
        for _ in range(self.rules[0].ticks(seconds)):
            self.tick()

    def park(self, seconds=15):
        """Whether it was let go at rest."""
        self.tick(Command(Verb.PARK))
        for _ in range(self.rules[0].ticks(seconds)):
            if self.mode != Mode.PARKING:
                break
            self.tick()
        return self.mode == Mode.IDLE


def wild_targets(seed, ticks, rate_hz=30):
    """Jumps, ends of ranges, noise, swings and pauses, each for up to 1.5 s. None is a source that stalls."""
    rng = random.Random(seed)

    def anywhere():
        return [rng.uniform(*span) for span in SPANS]

    def stretch():
        kind, here, there = rng.randrange(8), anywhere(), anywhere()
        if rng.random() < 0.5:
            here[1], there[1] = abs(here[1]), abs(there[1])
        ends, pace, spread = [rng.choice(span) for span in SPANS], rng.uniform(2, 20), rng.uniform(2, 30)
        for tick in range(round(rng.uniform(0.1, 1.5 if kind else 0.3) * rate_hz)):
            swing = (1 + math.sin(pace * tick / rate_hz)) / 2
            yield (
                None,
                here,
                here,
                ends,
                anywhere(),
                [each + rng.gauss(0, spread) for each in here],
                [a + (b - a) * swing for a, b in zip(here, there, strict=True)],
                here if swing > 0.5 else there,
            )[kind]

    return itertools.islice(itertools.chain.from_iterable(iter(stretch, None)), ticks)


def depth_below(floor, seed, scene, build=arms.TWELVE_VOLT, rate_hz=30, guarded=True, seconds=5):
    """Of the lowest corner of the arm, in one wild sequence. It is negative if the arm stayed above."""
    rig = GuardedRig(config_for({"floor_mm": floor} if guarded else None, rate_hz=rate_hz), [scene], build)
    rig.run(1)
    assert rig.mode == Mode.ACTIVE
    for rig.target in wild_targets(seed, round(seconds * rate_hz), rate_hz):
        rig.tick()
    return floor - rig.lowest


def expert_succeeds(workspace, seed, scene, seconds=15):
    """`scene` has its table."""
    rig, rng = GuardedRig(config_for(workspace), [scene], start=REST), np.random.default_rng(seed)
    scene.world.lay_brick(rng)
    expert, judge = Expert(scene.world), Judge(scene.world)
    expert.reset(rng)
    rig.run(1)
    for _ in range(30 * seconds):
        state = np.array(arms.FOLLOWER.to_values(rig.states[0].positions, "degrees"))
        try:
            rig.target = expert(Observation(state, time=rig.arms[0].now)).tolist()
        except Decline:
            return False
        rig.tick()
        judge.watch()
        if judge.succeeded:
            return True
    return False
