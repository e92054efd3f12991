"""The scripted demonstrators: the only policies that read the simulator's state."""

import cmath
import math
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import PchipInterpolator

from so101d.core.joints import GRIPPER, JOINTS
from so101d.core.kinematics import PAN_AXIS, UnreachableError, joints_for
from so101d.core.policy import Decline, Floats, Observation, Spec
from so101d.sim.physics.world import World
from so101d.sim.script import REST

# Of a servo at the daemon's gain. A person makes up for the arm's sag by eye.
_NM_PER_DEGREE = 0.14
# From the brick's centre to the fixed jaw: half its width, and room to come down beside it.
_BESIDE_MM = 25
_TREMOR_DEGREES = 0.25
_CLOSED = 2.0
_SLIP_CHANCE = 0.4


@dataclass(frozen=True)
class Slip:
    """What goes wrong in an attempt. Lengths are in mm, and the grips are the gripper's percent."""

    aim: complex = 0
    height: float = 0
    grip: float = _CLOSED
    grip_on_the_way: float = _CLOSED
    place: complex = 0


class Expert:
    """Each attempt has its own pace, path, aim, grip and tremor. After a miss it tries again."""

    spec = Spec(units="degrees", cameras=())

    def __init__(self, world: World) -> None:
        self._world = world

    def reset(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._path: PchipInterpolator | None = None

    def __call__(self, observation: Observation) -> Floats:
        now = observation.time
        if self._path is None or (now > self._path.x[-1] and self._tries_again()):
            try:
                self._path = self._plan(now, observation.state)
            except UnreachableError:
                raise Decline("the brick is out of reach") from None
            self._tremor = self._rng.uniform((2, 0), (9, math.tau), (len(JOINTS), 2)).T
        now = min(now, self._path.x[-1])
        target: Floats = self._path(now)
        away = min(np.abs(target - REST).max() / 30, 1)
        sag = self._world.data.qfrc_bias[:GRIPPER] / _NM_PER_DEGREE
        tremor = _TREMOR_DEGREES * np.sin(self._tremor[0] * now + self._tremor[1])
        target[:GRIPPER] += away * (sag + tremor[:GRIPPER])
        return target

    def _tries_again(self) -> bool:
        return not self._world.in_box

    def _slip(self) -> Slip:
        return Slip()

    def _plan(self, now: float, start: Floats) -> PchipInterpolator:
        normal, uniform, slip = self._rng.normal, self._rng.uniform, self._slip()
        yaw = self._world.brick_yaw + normal(0, 3)
        brick = complex(*self._world.brick[:2] * 1000) + complex(*normal(0, 1.5, 2)) + slip.aim
        pick = brick - cmath.rect(_BESIDE_MM, math.radians(yaw))
        roll = yaw - math.degrees(cmath.phase(pick - PAN_AXIS))
        box = complex(*self._world.box[:2] * 1000)
        place = box * (1 - 10 / abs(box)) + complex(*normal(0, 4, 2)) + slip.place
        wide, pitch, low = uniform(32, 38), uniform(84, 90), normal(-1, 1) + slip.height
        carried = max(slip.grip, slip.grip_on_the_way)
        hover, carry, drop = uniform(50, 65), uniform(65, 85), uniform(28, 40)

        def at(point: complex, z: float, pitch: float, roll: float, gripper: float) -> list[float]:
            return joints_for((point.real, point.imag, z, pitch, roll, gripper), REST)

        raised = np.add(REST, (start[0], 25, -45, 10, start[4], 5)) + normal(0, 2, len(JOINTS))
        steps = [
            (uniform(0.1, 0.4), start),
            (0.5, raised),
            (0.9, at(pick + complex(*normal(0, 3, 2)), hover, pitch - 6, roll, wide)),
            (0.4, at(pick, hover / 2, pitch - 2, roll, wide)),
            (0.4, at(pick, low, pitch, roll, wide)),
            (0.15, at(pick, low, pitch, roll, wide)),
            (0.45, at(pick, low, pitch, roll, slip.grip)),
            (0.15, at(pick, low, pitch, roll, slip.grip)),
            (0.5, at(pick, carry, pitch - 12, roll, slip.grip)),
            (0.9, at(place, carry, 78, roll / 3, carried)),
            (0.35, at(place, drop, 82, roll / 3, carried)),
            (0.35, at(place, drop, 82, roll / 3, wide)),
            (0.3, at(place, carry, 78, roll / 3, wide)),
            (0.7, raised),
            (0.5, REST),
        ]
        seconds = np.array([step[0] for step in steps]) * uniform(0.9, 1.15) * uniform(0.85, 1.15, len(steps))
        return PchipInterpolator(now + np.cumsum([0, *seconds]), [start, *(step[1] for step in steps)])


class ClumsyExpert(Expert):
    """It often slips, in one of five ways, and never notices: it goes through the motions once."""

    def _tries_again(self) -> bool:
        return False

    def _slip(self) -> Slip:
        uniform = self._rng.uniform
        slips = (
            Slip(aim=cmath.rect(uniform(25, 45), uniform(0, math.tau))),
            Slip(height=uniform(18, 30)),
            Slip(grip=uniform(18, 28)),
            Slip(grip_on_the_way=uniform(25, 38)),
            Slip(place=cmath.rect(uniform(65, 90), uniform(-math.pi, 0))),
        )
        return slips[self._rng.integers(len(slips))] if uniform() < _SLIP_CHANCE else Slip()


SCRIPTED = {"expert": Expert, "clumsy-expert": ClumsyExpert}
