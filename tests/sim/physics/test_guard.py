"""A few seeds of what scripts/measure/workspace.py runs at length."""

import random

import numpy as np
import pytest

from so101d.core.body import body_at, make_mount, on_table
from so101d.core.conditions import Condition
from so101d.core.kinematics import JAW_RANGE, joints_for
from so101d.core.state import Mode
from so101d.sim.arms import FOLLOWER, KITS
from so101d.sim.script import REST
from so101d.sim.table import HEIGHT_MM
from tests.guarded import SPANS, GuardedRig, Scene, depth_below, expert_succeeds, wild_targets
from tests.virtual import config_for

pytestmark = pytest.mark.slow


def test_the_balls_lie_close_round_the_scenes_hand():
    scene, rng, mount = Scene(), random.Random(0), make_mount(FOLLOWER, None, (0, 0, 0))
    for _ in range(200):
        pose = [rng.uniform(*span) for span in SPANS]
        counts = FOLLOWER.to_counts(pose, "degrees")
        jaw = JAW_RANGE[0] + (counts[5] - mount.zeros[5]) * 360 / 4095
        scene.world.pose_arm(np.radians([*pose[:5], jaw]))
        body = body_at(mount, counts)
        centres, radii = (
            np.array(on_table(mount, *body))[2:5],
            np.array([ball[2] for ball in body.balls])[2:5],
        )
        spare = scene.corners(scene.hand).min(axis=0) - (centres - radii[:, None]).min(axis=0)
        assert spare.min() > -2.5 and spare.max() < 20


@pytest.mark.parametrize("kit", ["12v", "5v"])
def test_wild_targets_stay_above_a_floor_in_free_air(kit):
    scene = Scene()
    assert max(depth_below(30, seed, scene, KITS[kit]) for seed in (0, 3, 7, 26, 30, 47)) <= 3
    assert depth_below(30, 7, scene, KITS[kit], guarded=False) > 50


@pytest.mark.parametrize("kit", KITS)
def test_a_distant_target_below_the_floor_brings_the_hand_to_rest_just_above_it(kit):
    scene = Scene()
    rig = GuardedRig(config_for({"floor_mm": 30}), [scene], KITS[kit])
    rig.run(1)
    for reach, pitch in ((180, 90), (380, 30)):
        rig.target = joints_for((reach, 0, 10, pitch, 0, 0), REST)
        rig.run(3.5)
        assert 32 < scene.corners(scene.hand)[:, 2].min() < 39 and abs(scene.tip[0] - reach) < 30


def test_the_expert_succeeds_with_the_floor_at_the_table():
    scene = Scene(free_air=False)
    assert all(expert_succeeds({"floor_mm": HEIGHT_MM}, seed, scene) for seed in range(3))


def test_wild_targets_stay_in_the_box_and_the_arm_then_parks():
    scene, low, high = Scene(), (180, -200, 0), (410, 200, 360)
    box = {f"{axis}_mm": ends for axis, *ends in zip("xyz", low, high, strict=True)}
    for seed in range(3):
        rig = GuardedRig(config_for({"box": box}), [scene])
        rig.run(1)
        for rig.target in wild_targets(seed, 120):
            rig.tick()
            corners = scene.corners(scene.hand)
            assert max((corners - high).max(), (low - corners).max()) <= 3
        assert rig.park()


def test_two_arms_that_reach_for_one_place_do_not_meet():
    """The right arm faces the left one across the table."""
    scenes, bases = [Scene(), Scene()], ({}, {"x_mm": 500, "y_mm": 40, "yaw_deg": 180})
    rig = GuardedRig(config_for({"floor_mm": -10}, bases), scenes, start=(0, -70, 30, 40, 0, 30))
    rig.run(1)
    rig.target, nearest = joints_for((330, 20, 120, 20, 0, 0), REST) * 2, []
    for _ in range(90):
        rig.tick()
        left, right = (scene.corners(scene.arm) for scene in scenes)
        nearest.append(np.linalg.norm(left[:, None] - (right * (-1, -1, 1) + (500, 40, 0)), axis=2).min())
    assert 5 < min(nearest) < 60 and rig.mode == Mode.ACTIVE
    assert Condition.AT_BOUNDARY in [each.condition for state in rig.states for each in state.findings]
    assert rig.park()
