"""The scene's cameras. They have a model of their own, so that how things look cannot change the physics."""

from collections.abc import Sequence

import mujoco
import numpy as np

from so101d.core.errors import InputError
from so101d.core.policy import Floats, Image
from so101d.sim.physics import NO_GL
from so101d.sim.physics.world import load_model
from so101d.sim.rig import CAMERA_SIZE


class Cameras:
    """Use it only on the thread that made it."""

    def __init__(self) -> None:
        self.model = load_model()
        self._data = mujoco.MjData(self.model)
        width, height = CAMERA_SIZE
        try:
            self._renderer = mujoco.Renderer(self.model, height, width, max_geom=100)
        except Exception as error:
            raise InputError(NO_GL.format(error)) from None

    def picture(self, camera: str, qpos: Sequence[float] | Floats) -> Image:
        """RGB, of the scene with its joints and brick at `qpos`."""
        self._data.qpos = qpos
        mujoco.mj_kinematics(self.model, self._data)
        mujoco.mj_camlight(self.model, self._data)
        self._renderer.update_scene(self._data, camera)
        return np.ascontiguousarray(self._renderer.render())

    def close(self) -> None:
        self._renderer.close()
