"""Scenes in so101-nexus: its arm, physics, spawner and success check, in a room that we light and film."""

import math
from dataclasses import dataclass, replace
from unittest.mock import patch

import cv2
import mujoco
import numpy as np
from so101_nexus import object_slots, objects
from so101_nexus.config import PickAndPlaceConfig, StackCubeConfig
from so101_nexus.mujoco.pick_and_place import PickAndPlaceEnv
from so101_nexus.mujoco.stack_cube import StackCubeEnv

from so101d.core.joints import GRIPPER
from so101d.core.kinematics import JAW_RANGE
from so101d.core.readings import LOAD_PER_COUNT, Reading
from so101d.sim.arms import FOLLOWER

WIDTH, HEIGHT = 640, 480
REST = np.array([0.0, -98, 84, 75, 0, 2])
FIXED_GOAL = (0.13, 0.2)
# Where each camera stands, what it looks at, and its vertical field of view.
PLACES = {
    "up": ((0.3, 0.03, 0.6), (0.21, 0.03, 0), 45),
    "side": ((0.5, -0.33, 0.33), (0.19, 0.03, 0.02), 45),
    "front": ((0.62, 0.1, 0.27), (0.2, 0.03, 0.02), 55),
    "left": ((0.25, 0.52, 0.45), (0.21, 0, 0), 40),
    "low": ((0.55, -0.33, 0.16), (0.2, 0.02, 0.02), 45),
}


@dataclass(frozen=True)
class Scene:
    cameras: tuple[str, ...] = ("up", "side")
    light: bool = False
    moving_goal: bool = False
    others: tuple[tuple[str, str], ...] = ()
    nudged: bool = False
    zeros: tuple[float, ...] = (0, 0, 0, 0, 0)
    stacking: bool = False
    demonstrations: int = 10
    # By how many rows the demonstrations' pictures are late.
    lag: int = 0
    # A shape of so101-nexus, its colour, and half of its size in metres.
    thing: tuple[str, str, float] = ("Cube", "red", 0.0125)
    goal_colour: str = "blue"
    table: tuple[float, float, float] = (0.72, 0.58, 0.42)
    checked: bool = False


_CUBES, _WRIST = (("Cube", "green"), ("Cube", "orange")), ("side", "wrist")
_ALL = Scene(_WRIST, light=True, moving_goal=True, others=_CUBES, nudged=True)
SCENES = {
    "plain": Scene(),
    "wrist": Scene(_WRIST),
    "light": Scene(light=True),
    "goal": Scene(moving_goal=True),
    "clutter": Scene(others=_CUBES),
    "nudged": Scene(nudged=True),
    "zeros": Scene(zeros=(3, -4, 4, -3, 4)),
    "all": _ALL,
    "three": Scene(demonstrations=3),
    "stacking": Scene(_WRIST, stacking=True),
}
# Other objects, tables and places for the cameras.
MORE_SCENES = {
    "cylinder": replace(
        _ALL,
        cameras=("front", "wrist"),
        thing=("Cylinder", "green", 0.015),
        others=(("Sphere", "purple"), ("Cube", "yellow")),
        goal_colour="white",
        lag=3,
        table=(0.4, 0.42, 0.45),
    ),
    "black": Scene(("left",), light=True, thing=("Cube", "black", 0.015), table=(0.8, 0.8, 0.76)),
    "yellow": Scene(("front", "left"), moving_goal=True, thing=("Cube", "yellow", 0.0125)),
    "wrist-only": Scene(("wrist",)),
    "checked": Scene(
        ("left",), True, True, thing=("Cube", "blue", 0.0125), goal_colour="green", checked=True
    ),
    "low": Scene(("low",), light=True, thing=("Cube", "orange", 0.0125)),
}


def _with_room(xml):
    cameras = "".join(f'<camera name="{name}" fovy="{fovy}"/>' for name, (_, _, fovy) in PLACES.items())
    table = (
        '<asset><texture name="grain" type="2d" builtin="flat" width="1024" height="1024"/>'
        '<material name="grain" texture="grain" specular="0"/></asset><worldbody>'
        '<geom type="plane" size="0.8 0.8 0.01" pos="0.2 0 0" material="grain" contype="0" conaffinity="0"/>'
    )
    return xml.replace("<worldbody>", table + cameras)


def _grain(colour, checked):
    rng = np.random.default_rng(0)
    layers = [(12, 160, 0.06), (50, 500, 0.05), (300, 300, 0.02)]
    shade = 1 + sum(
        depth * cv2.resize(rng.normal(size=(rows, columns)), (1024, 1024), interpolation=cv2.INTER_CUBIC)
        for rows, columns, depth in layers
    )
    if checked:
        shade *= 0.5 + 0.35 * (np.indices(shade.shape) // 20 % 2).sum(axis=0)
    return np.clip(255 * shade[..., None] * colour, 0, 255).astype(np.uint8)


def _environment(scene):
    spawn = {
        "spawn_center": (0, 0),
        "spawn_min_radius": 0.19,
        "spawn_max_radius": 0.28,
        "spawn_angle_half_range_deg": 35,
    }
    if scene.others:
        others = [getattr(objects, f"{shape}Object")(color=colour) for shape, colour in scene.others]
        spawn |= {"distractors": others, "n_distractors": len(others)}
    shape, colour, half = scene.thing
    build = object_slots.build_object_scene_xml
    with patch.object(object_slots, "build_object_scene_xml", lambda *a, **k: _with_room(build(*a, **k))):
        if scene.stacking:
            return StackCubeEnv(StackCubeConfig(colour, scene.goal_colour, half, **spawn))
        thing = getattr(objects, f"{shape}Object")(half_size=half, color=colour)
        return PickAndPlaceEnv(PickAndPlaceConfig(target_colors=scene.goal_colour, objects=thing, **spawn))


class Room:
    """It stands in for the world, the cameras and the arm of `so101d rollout`."""

    def __init__(self, scene):
        self.scene, self.names, self.env = scene, scene.cameras, _environment(scene)
        self.model, self.data = model, _ = self.env.model, self.env.data
        grain = _grain(scene.table, scene.checked).ravel()
        start = model.tex_adr[model.texture("grain").id]
        model.tex_data[start : start + grain.size] = grain
        model.vis.global_.offwidth, model.vis.global_.offheight = WIDTH, HEIGHT
        model.vis.map.znear = 0.01 / model.stat.extent
        model.camera("wrist_cam").fovy = 65
        # The arm is drawn by its collision shapes, since its meshes take ten times as long.
        arm = model.body_rootid[model.geom_bodyid] == model.body("base").id
        model.geom_rgba[arm] = (1, 0.82, 0.12, 1)
        model.geom_group[arm] = np.where(model.geom_group[arm] == 2, 5, 0)
        model.geom_group[~arm] = np.minimum(model.geom_group[~arm], 2)
        model.geom("floor").group = 5
        self._wrist = model.camera("wrist_cam").pos.copy(), model.camera("wrist_cam").quat.copy()
        # The environment insists on its own quality, which the renderer reads only once.
        quality = model.vis.quality
        own, (quality.shadowsize, quality.offsamples) = (quality.shadowsize, quality.offsamples), (1024, 0)
        self._renderer, self._drawn = mujoco.Renderer(model, HEIGHT, WIDTH), mujoco.MjData(model)
        quality.shadowsize, quality.offsamples = own
        self._noise = np.random.default_rng(0).normal(0, 3, (2 * HEIGHT, WIDTH, 3)).round().astype(np.int16)
        self._zeros = np.array([*scene.zeros, 0])

    def lay_out(self, seed):
        self._rng = rng = np.random.default_rng(seed)
        self._last = {}
        rest = REST + rng.uniform(-1, 1, 6) * (4, 1, 1, 3, 8, 1)
        self.env.reset(seed=int(rng.integers(2**31)), options={"init_qpos": self._radians(rest)})
        if not (self.scene.moving_goal or self.scene.stacking):
            self.model.body("target").pos[:2] = FIXED_GOAL
        self._light(rng if self.scene.light else None)
        for name, (place, aim, _) in PLACES.items():
            back = np.subtract(place, aim) / math.dist(place, aim)
            right = np.cross((0, 0, 1), back) / np.hypot(*back[:2])
            quat = np.empty(4)
            mujoco.mju_mat2Quat(quat, np.column_stack([right, np.cross(back, right), back]).ravel())
            self._mount(name, place, quat, rng)
        self._mount("wrist_cam", *self._wrist, rng)
        mujoco.mj_forward(self.model, self.data)
        self._goals, self._now = self._counts(), self.data.time

    def _light(self, rng):
        bearing, slant, strength, tint = 0.8, 0.4, 1.0, np.ones(3)
        if rng:
            bearing, slant = rng.uniform(0, math.tau), rng.uniform(0.1, 0.9)
            strength, tint = rng.uniform(0.55, 1.35), rng.uniform(0.82, 1.18, 3)
        towards = np.array([math.cos(bearing) * slant, math.sin(bearing) * slant, 1])
        self.model.light_pos[0], self.model.light_dir[0] = (0.2, 0, 0) + 2 * towards, -towards
        self.model.light_diffuse[:] = np.outer((0.5, 0.25), strength * tint)
        self.model.vis.headlight.ambient[:] = 0.3 * strength * tint

    def _mount(self, name, place, quat, rng):
        """A nudge is about 1 degree and 4 mm in all."""
        camera, nudge = self.model.camera(name), self.scene.nudged / math.sqrt(3)
        camera.pos, camera.quat = place + nudge * rng.normal(0, 0.004, 3), quat
        mujoco.mju_quatIntegrate(camera.quat, nudge * rng.normal(0, math.radians(1), 3), 1)

    def picture(self, name, qpos):
        """The daemon's trial call and the first real call see the same scene, which is drawn once."""
        if name not in self._last or not np.array_equal(self._last[name][0], qpos):
            self._last[name] = qpos, self._draw(name, qpos)
        return self._last[name][1]

    def _draw(self, name, qpos):
        self._drawn.qpos = qpos
        mujoco.mj_kinematics(self.model, self._drawn)
        mujoco.mj_comPos(self.model, self._drawn)
        mujoco.mj_camlight(self.model, self._drawn)
        self._renderer.update_scene(self._drawn, "wrist_cam" if name == "wrist" else name)
        noise = self._noise[self._rng.integers(HEIGHT) :][:HEIGHT]
        return cv2.add(cv2.GaussianBlur(self._renderer.render(), (3, 3), 0.7), noise, dtype=cv2.CV_8U)

    @property
    def _slot(self):
        return self.env._slot_a if self.scene.stacking else self.env._slots[0]

    def take_thing_away(self):
        self.data.qpos[self._slot.qpos_addr] = -3
        mujoco.mj_forward(self.model, self.data)

    @property
    def thing(self):
        """Its centre in millimetres, and its yaw in degrees."""
        turned = self.data.geom_xmat[self._slot.geom_id].reshape(3, 3)
        level = turned[:, np.abs(turned[2]).argmin()]
        return self.data.geom_xpos[self._slot.geom_id] * 1000, math.degrees(math.atan2(level[1], level[0]))

    @property
    def goal(self):
        """The point on which the thing is to stand."""
        if self.scene.stacking:
            return self.data.geom_xpos[self.env._slot_b.geom_id] * 1000 + (0, 0, 1000 * self.scene.thing[2])
        return self.model.body("target").pos * (1000, 1000, 0)

    @property
    def succeeded(self):
        return bool(self.env._get_info()["success"])

    def _radians(self, degrees):
        """From true angles, with the gripper in percent."""
        return np.radians([*degrees[:GRIPPER], np.interp(degrees[GRIPPER], (0, 100), JAW_RANGE)])

    def _counts(self):
        degrees = np.degrees(self.data.qpos[:6])
        degrees[GRIPPER] = np.interp(degrees[GRIPPER], JAW_RANGE, (0, 100))
        return [round(each) for each in FOLLOWER.to_counts(degrees + self._zeros, "degrees")]

    def read(self):
        return tuple(
            Reading(at, goal, True, int(np.clip((goal - at) * LOAD_PER_COUNT, -1000, 1000)), 120, 30)
            for at, goal in zip(self._counts(), self._goals, strict=True)
        )

    def write(self, output):
        self._goals = [output.goals.get(joint, goal) for joint, goal in enumerate(self._goals)]
        self.data.ctrl[:6] = self._radians(FOLLOWER.to_values(self._goals, "degrees") - self._zeros)

    def wait(self, seconds):
        self._now += seconds
        mujoco.mj_step(self.model, self.data, round((self._now - self.data.time) / self.model.opt.timestep))

    def close(self):
        self._renderer.close()
