"""Ways to make the scene more like a room. What differs between trials is a joint, so `qpos` holds it all."""

import math
from collections.abc import Collection

import cv2
import mujoco
import numpy as np

from so101d.core.errors import InputError

Variations = Collection[str]
VARIATIONS = ("shadows", "texture", "clutter", "moving-goal", "wrist-camera")
# The most that the box is moved along x and y, and where other things may lie, in metres.
_BOX_SHIFT = ((-0.03, 0.06), (0.0, 0.05))
_CLUTTER_AREA = ((0.14, 0.36), (-0.18, 0.06))
_CLEARANCE = 0.075
_CLUTTER = {
    "block": ((0.012, 0.012, 0.01), (0.2, 0.7, 0.3, 1)),
    "eraser": ((0.01, 0.02, 0.01), (0.9, 0.85, 0.3, 1)),
}
_GRAIN_PIXELS = 512


def variations_in(text: str) -> Variations:
    names = {name.strip().lower().replace("_", "-") for name in text.split(",")} - {""}
    if unknown := names - {*VARIATIONS, "all"}:
        raise InputError(f"--scene has no {min(unknown)!r:.40}. Choose from {', '.join(VARIATIONS)}, or all.")
    return VARIATIONS if "all" in names else names


def add_variations(spec: mujoco.MjSpec, variations: Variations) -> None:
    if "texture" in variations:
        _add_grain(spec)
    if "wrist-camera" in variations:
        spec.body("hand").add_camera(
            name="wrist", pos=(0.335, 0.055, 0.238), xyaxes=(0, 0, 1, 0.54, 0.84, 0), fovy=65
        )
    if "clutter" in variations:
        for name, (size, colour) in _CLUTTER.items():
            body = spec.worldbody.add_body(name=name)
            body.add_freejoint(name=name)
            body.add_geom(size=size, rgba=colour, mass=0.015)
    if "moving-goal" in variations:
        # Only the last body's joints come last in `qpos`, so the box rides on a new one.
        box, sled = spec.body("box"), spec.worldbody.add_body(name="sled", mass=1, inertia=(1, 1, 1))
        for name, axis in (("box_x", (1, 0, 0)), ("box_y", (0, 1, 0))):
            sled.add_joint(name=name, type=mujoco.mjtJoint.mjJNT_SLIDE, axis=axis, frictionloss=100)
        sled.pos = box.pos
        for geom in box.geoms:
            sled.add_geom(pos=geom.pos, size=geom.size, rgba=geom.rgba)
        inside = spec.site("inside")
        shape = {"type": inside.type, "pos": inside.pos.copy(), "size": inside.size.copy(), "group": 3}
        spec.delete(box)
        sled.add_site(name="inside", **shape)
        spec.add_exclude(bodyname1="world", bodyname2="sled")
    if "shadows" in variations:
        spec.visual.quality.shadowsize = 1024
        spec.lights[0].diffuse = (0.1, 0.1, 0.1)
        lamp = spec.worldbody.add_body(name="lamp", pos=(0.2, 0, 0), mass=1, inertia=(1, 1, 1), gravcomp=1)
        lamp.add_joint(name="lamp", axis=(0, 0, 1))
        lamp.add_light(
            pos=(0.5, 0, 1.5), dir=(-0.5, 0, -1.5), diffuse=(0.45, 0.45, 0.42), cutoff=35, exponent=1
        )


def _add_grain(spec: mujoco.MjSpec) -> None:
    rng, size = np.random.default_rng(0), (_GRAIN_PIXELS, _GRAIN_PIXELS)
    shade = sum(cv2.resize(rng.normal(0, 12, shape), size) for shape in ((10, 120), (60, 400)))
    texture = spec.add_texture(
        name="grain", type=mujoco.mjtTexture.mjTEXTURE_2D, width=size[0], height=size[1], nchannel=3
    )
    texture.data = np.repeat(np.clip(220 + shade, 0, 255).astype(np.uint8), 3).tobytes()
    spec.add_material(name="grain", specular=0).textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "grain"
    spec.geom("table").material = "grain"


def vary(
    data: mujoco.MjData, variations: Variations, brick: tuple[float, float], rng: np.random.Generator
) -> None:
    """Draws one trial's light, goal and clutter. The clutter leaves room for the jaws."""
    if "shadows" in variations:
        data.joint("lamp").qpos = rng.uniform(-2, 2)
    if "moving-goal" in variations:
        data.joint("box_x").qpos, data.joint("box_y").qpos = (rng.uniform(*span) for span in _BOX_SHIFT)
    taken = [brick]
    for name in _CLUTTER if "clutter" in variations else ():
        place = brick
        while min(math.dist(place, other) for other in taken) < _CLEARANCE:
            place = rng.uniform(*_CLUTTER_AREA[0]), rng.uniform(*_CLUTTER_AREA[1])
        taken.append(place)
        half_yaw = rng.uniform(0, math.pi)
        data.joint(name).qpos = (*place, 0, math.cos(half_yaw), 0, 0, math.sin(half_yaw))
