"""The scene in real time, with someone to move the leader and to lay out each next brick."""

from collections import deque
from contextlib import suppress

import numpy as np

from so101d.core.calibration import Calibration
from so101d.core.policy import Decline, Observation
from so101d.servos import registers as reg
from so101d.sim.arms import TWELVE_VOLT, Build
from so101d.sim.physics.expert import Expert
from so101d.sim.physics.physical_chain import PhysicalChain
from so101d.sim.physics.world import Judge, World
from so101d.sim.script import REST

# A trial lasts from when shoulder_lift passes the first of these until it is back behind the second.
_AWAY, _HOME = np.radians((-60, -85))


class Tabletop(PhysicalChain):
    """Other threads may read `qpos`, the leader's pose `hand` in degrees, and the lines in `news`."""

    def __init__(self, calibration: Calibration, now: float, build: Build = TWELVE_VOLT) -> None:
        world, self._rng = World(), np.random.default_rng()
        world.lay_brick(self._rng)
        super().__init__(world, calibration, now, build=build)
        self._expert = Expert(world)
        self._expert.reset(self._rng)
        self._judge: Judge | None = None
        self._trials = self._successes = 0
        self.qpos, self.hand = world.data.qpos.tolist(), list(REST)
        self.news: deque[str] = deque()

    def advance(self, now: float) -> None:
        super().advance(now)
        data = self._world.data
        lift = data.joint("shoulder_lift").qpos[0]
        if self._judge:
            self._judge.watch()
            if lift < _HOME:
                self._end_trial(self._judge)
        elif lift > _AWAY:
            self._judge = Judge(self._world)
        if any(servo[reg.TORQUE_ENABLE] for servo in self.servos):
            with suppress(Decline):
                self.hand = self._expert(Observation(np.array(REST), time=data.time)).tolist()
        else:
            # The hand waits for the follower, so that the task is followed from its start.
            self._expert.reset(self._rng)
            self.hand = list(REST)
        self.qpos = data.qpos.tolist()

    def _catch_up(self, now: float) -> None:
        """A reply cannot wait for the physics. The wire advances it whenever it has nothing to send."""

    def _end_trial(self, judge: Judge) -> None:
        self._trials, self._successes = self._trials + 1, self._successes + judge.succeeded
        score = f"{self._successes} of {self._trials}"
        self.news.append(f"Simulated trial {self._trials}: {judge.outcome}. In the box so far: {score}.")
        self._judge = None
        self._world.lay_brick(self._rng)
