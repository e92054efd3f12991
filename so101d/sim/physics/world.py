"""The scene: its state, its cameras, and whether the brick ended in the box."""

import math
from collections.abc import Sequence
from importlib.resources import files
from typing import Literal

import mujoco
import numpy as np

from so101d.core.errors import InputError
from so101d.core.joints import JOINTS
from so101d.core.policy import Floats, Image
from so101d.sim.physics import NO_GL
from so101d.sim.physics.variations import Variations, add_variations, vary

TASK = "Put the brick in the box."
# The brick's centre lies anywhere in these 12 x 12 cm, turned by up to 30 degrees either way.
AREA = ((0.18, 0.30), (-0.10, 0.02))
MAX_YAW = math.radians(30)
_JOINTS = len(JOINTS)
_AT_REST_M_S = 0.005
_AT_REST_RAD_S = 0.2
Outcome = Literal["success", "never touched", "missed grasp", "dropped", "not released"]

_REST_SECONDS = 0.5
_LIFTED_M = 0.015


def load_model(variations: Variations = ()) -> mujoco.MjModel:
    spec = mujoco.MjSpec.from_string(files(__package__).joinpath("scene.xml").read_text())
    add_variations(spec, variations)
    return spec.compile()


class World:
    """Only motors and contacts change it, except when a new brick is laid."""

    def __init__(self, variations: Variations = ()) -> None:
        self.model, self._variations = load_model(variations), variations
        self.data = mujoco.MjData(self.model)
        self._brick = self.model.geom("brick").id
        self._jaws = {self.model.geom(name).id for name in ("fixed_jaw", "moving_jaw")}

    def reset(self) -> None:
        mujoco.mj_resetData(self.model, self.data)

    def fit_motors(self, stall_nm: float, top_rad_s: float) -> None:
        """The damping is the motor's back EMF: full duty balances it at the top speed."""
        self.model.actuator_gear[:, 0] = stall_nm
        self.model.dof_damping[:_JOINTS] = round(stall_nm / top_rad_s, 2)

    def pose_arm(self, radians: Sequence[float]) -> None:
        self.data.qpos[:_JOINTS] = radians
        mujoco.mj_forward(self.model, self.data)

    def lay_brick(self, rng: np.random.Generator) -> None:
        x, y = (rng.uniform(*span) for span in AREA)
        half_yaw = rng.uniform(-MAX_YAW, MAX_YAW) / 2
        self.data.qpos[_JOINTS : _JOINTS + 7] = (x, y, 0, math.cos(half_yaw), 0, 0, math.sin(half_yaw))
        vary(self.data, self._variations, (x, y), rng)
        self.data.qvel[_JOINTS:] = 0
        mujoco.mj_forward(self.model, self.data)

    @property
    def brick(self) -> Floats:
        """Its centre. Lying on the table, that is at a height of 0."""
        return np.array(self.data.qpos[_JOINTS : _JOINTS + 3])

    @property
    def box(self) -> Floats:
        """The middle of its inside."""
        return np.array(self.data.site("inside").xpos)

    @property
    def brick_yaw(self) -> float:
        """The direction of its long side, in degrees from the y axis, within a quarter turn."""
        x, y, _ = self.data.geom_xmat[self._brick].reshape(3, 3)[:, 1]
        return (math.degrees(math.atan2(-x, y)) + 90) % 180 - 90

    @property
    def touched(self) -> bool:
        """Whether any part of the arm touches the brick."""
        roots = self.model.body_rootid[self.model.geom_bodyid]
        return any(roots[geom] == self.model.body("shoulder").id for geom in self._touching())

    @property
    def gripped(self) -> bool:
        return self._jaws <= self._touching()

    @property
    def in_box(self) -> bool:
        return bool((np.abs(self.brick - self.box) < self.model.site("inside").size).all())

    @property
    def brick_at_rest(self) -> bool:
        speeds = np.linalg.norm(self.data.qvel[_JOINTS : _JOINTS + 6].reshape(2, 3), axis=1)
        return bool((speeds < (_AT_REST_M_S, _AT_REST_RAD_S)).all())

    def _touching(self) -> set[int]:
        pairs = self.data.contact.geom.tolist()
        return {geom for pair in pairs if self._brick in pair for geom in pair} - {self._brick}


class Cameras:
    """They have their own model, so that looks cannot change the physics. Use them on one thread only."""

    def __init__(self, variations: Variations = ()) -> None:
        self.model, self.variations = load_model(variations), variations
        self.names = [self.model.camera(at).name for at in range(self.model.ncam)]
        self._data = mujoco.MjData(self.model)
        width, height = self.model.vis.global_.offwidth, self.model.vis.global_.offheight
        try:
            self._renderer = mujoco.Renderer(self.model, height, width, max_geom=100)
        except Exception as error:
            raise InputError(NO_GL.format(error)) from None

    def picture(self, camera: str, qpos: Sequence[float] | Floats) -> Image:
        """RGB, of the scene with its joints and brick at `qpos`."""
        self._data.qpos = qpos
        mujoco.mj_kinematics(self.model, self._data)
        mujoco.mj_comPos(self.model, self._data)
        mujoco.mj_camlight(self.model, self._data)
        self._renderer.update_scene(self._data, camera)
        return np.ascontiguousarray(self._renderer.render())

    def close(self) -> None:
        self._renderer.close()


class Judge:
    """Success is the brick inside the box and below its rim, still and untouched, for half a second."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._touched = self._lifted = False
        self._unsettled_at = world.data.time
        self.succeeded = False

    def watch(self) -> None:
        world = self._world
        touched = world.touched
        self._touched |= touched
        self._lifted |= touched and world.brick[2] > _LIFTED_M and world.gripped
        if touched or not (world.in_box and world.brick_at_rest):
            self._unsettled_at = world.data.time
        self.succeeded |= world.data.time - self._unsettled_at >= _REST_SECONDS

    @property
    def outcome(self) -> Outcome:
        if self.succeeded:
            return "success"
        if self._lifted:
            return "not released" if self._world.touched else "dropped"
        return "missed grasp" if self._touched else "never touched"
