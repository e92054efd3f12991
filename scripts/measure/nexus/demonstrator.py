"""A script that moves as a person does: it pauses, changes its pace, aims by eye and sometimes misses."""

import cmath
import math

import numpy as np
from scenes import REST
from scipy.interpolate import PchipInterpolator

from so101d import Spec
from so101d.core.kinematics import PAN_AXIS, UnreachableError, joints_for

MISS_CHANCE = 0.2
PAUSE_CHANCE = 0.2


def _pose(point, z, pitch, roll, gripper):
    try:
        return joints_for((point.real, point.imag, z, pitch, roll, gripper), REST)
    except UnreachableError:
        if pitch < 30:
            raise
        return _pose(point, z, pitch - 2, roll, gripper)


class Demonstrator:
    spec = Spec(units="degrees", cameras=())

    def __init__(self, room):
        self._room = room

    def reset(self, rng):
        self._rng, self._path, self.finished = rng, None, False
        self._next = self._miss if rng.uniform() < MISS_CHANCE else self._pick
        self._tremor = rng.uniform((2, 0), (9, math.tau), (6, 2)).T
        self._wide, self._closed, self._pace = rng.uniform((34, 0, 0.85), (46, 4, 1.35))

    def __call__(self, observation):
        now, zeros = observation.time, (*self._room.scene.zeros, 0)
        if self._path is None:
            start = observation.state - zeros
            self._follow(now, start, [(self._rng.uniform(0.2, 1), start), (0.6, self._raised())])
        elif now > self._path.x[-1] and self._next:
            self._follow(self._path.x[-1], self._path(self._path.x[-1]), self._next())
        self.finished = now > self._path.x[-1] + 0.4
        tremor = 0.2 * np.sin(self._tremor[0] * now + self._tremor[1])
        return self._path(min(now, self._path.x[-1])) + tremor + zeros

    def _follow(self, now, start, steps):
        times, poses = [now], [start]
        for seconds, pose in steps:
            times.append(times[-1] + seconds * self._pace * self._rng.uniform(0.75, 1.4))
            poses.append(pose)
            if self._rng.uniform() < PAUSE_CHANCE:
                times.append(times[-1] + self._rng.uniform(0.2, 1))
                poses.append(pose)
        self._path = PchipInterpolator(times, poses)

    def _raised(self):
        return np.add(REST, (0, 30, -40, 20, 0, 5)) + self._rng.normal(0, 2, 6)

    def _aim(self, millimetres):
        return complex(*self._rng.normal(0, millimetres, 2))

    def _grasp(self, aside):
        (x, y, _), yaw = self._room.thing
        centre, uniform, (shape, _, half) = complex(x, y), self._rng.uniform, self._room.scene.thing
        bearing = math.degrees(cmath.phase(centre - PAN_AXIS))
        turn = (yaw - bearing + 45) % 90 - 45 if shape == "Cube" else uniform(-15, 15)
        heading = bearing + turn + self._rng.normal(0, 3)
        tip = centre - complex(1000 * half + 6, aside) * cmath.rect(1, math.radians(heading)) + self._aim(1.5)
        roll, pitch = heading - math.degrees(cmath.phase(tip - PAN_AXIS)), uniform(82, 90)
        low, hover = uniform(4, 8), uniform(55, 80)
        self._held = low, pitch, roll
        return [
            (1.0, _pose(tip + self._aim(5), hover, pitch - 6, roll, self._wide)),
            (0.45, _pose(tip + self._aim(1), 36, pitch - 2, roll, self._wide)),
            (0.5, _pose(tip, low, pitch, roll, self._wide)),
            (0.5, _pose(tip, low, pitch, roll, self._closed)),
            (0.15, _pose(tip, low, pitch, roll, self._closed)),
            (0.55, _pose(tip + self._aim(3), uniform(60, 85), pitch - 8, roll, self._closed)),
        ]

    def _miss(self):
        self._next = self._pick
        return self._grasp(aside=self._rng.choice((-1, 1)) * self._rng.uniform(24, 32))

    def _pick(self):
        self._next = self._place
        return self._grasp(aside=0)

    def _place(self):
        self._next = None
        (x, y, z), (low, pitch, roll), scene = self._room.goal, self._held, self._room.scene
        centre, roll = complex(x, y) + self._aim(1.5 if scene.stacking else 4), roll / 3
        tip = centre - cmath.rect(1000 * scene.thing[2], cmath.phase(centre - PAN_AXIS) + math.radians(roll))
        low, high = z + low + self._rng.uniform(1, 4), z + self._rng.uniform(55, 75)
        return [
            (1.1, _pose(tip + self._aim(5), high, pitch - 8, roll, self._closed)),
            (0.7, _pose(tip, low, pitch, roll, self._closed)),
            (0.5, _pose(tip, low, pitch, roll, self._wide)),
            (0.5, _pose(tip * (1 - 4 / abs(tip)), high, pitch - 8, roll, self._wide)),
            (0.9, self._raised()),
            (0.6, REST),
        ]
