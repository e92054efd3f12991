import numpy as np
import pytest

from so101d.core.errors import InputError
from so101d.core.kinematics import JAW_RANGE, RANGES, joints_for, link_points
from tests.poses import MAKERS_POSES
from tests.simulation import Cameras, Judge, Simulation, World

pytestmark = pytest.mark.slow

IN_THE_BOX = (0.19, 0.13, 0.003)


@pytest.mark.parametrize(("joints", "tip"), MAKERS_POSES)
def test_the_model_is_within_a_millimetre_of_the_makers(joints, tip):
    world = World()
    world.pose_arm(np.radians([*joints, 0]))
    assert np.linalg.norm(world.data.site("tip").xpos * 1000 - tip) < 1


@pytest.mark.parametrize("joints", [joints for joints, _ in MAKERS_POSES])
def test_the_scene_has_the_geometry_of_the_kinematics(joints):
    world, points = World(), link_points([*joints, 0])
    world.pose_arm(np.radians([*joints, 0]))
    assert np.degrees(world.model.jnt_range[:6]) == pytest.approx(np.array([*RANGES, JAW_RANGE]))
    assert world.data.site("tip").xpos * 1000 == pytest.approx(points["tip"], abs=0.01)
    for joint, name in enumerate(["pan", "lift", "elbow", "wrist", "roll", "hinge"]):
        off_axis = np.cross(points[name] - world.data.xanchor[joint] * 1000, world.data.xaxis[joint])
        # The kinematics leaves out the slant of the jaw's hinge.
        assert np.linalg.norm(off_axis) < (1 if name == "hinge" else 0.01)


def test_bricks_cover_twelve_centimetres_each_way_and_are_turned():
    world, rng, laid = World(), np.random.default_rng(0), []
    for _ in range(200):
        world.lay_brick(rng)
        laid.append([*world.brick[:2] * 1000, world.brick_yaw])
    assert np.ptp(laid, axis=0) == pytest.approx([120, 120, 60], rel=0.05)


def test_only_friction_holds_the_brick():
    simulation = Simulation("expert", Cameras(), seconds=8)
    assert simulation.trial(1, 0).outcome == "success"
    simulation.world.model.geom_friction[:, 0] = 0.001
    assert simulation.trial(1, 0).outcome in ("missed grasp", "dropped")


@pytest.mark.parametrize(
    ("place", "speed", "seconds", "success"),
    [
        (IN_THE_BOX, 0, 0.6, True),
        (IN_THE_BOX, 0, 0.4, False),
        (IN_THE_BOX, 0.05, 0.6, False),
        ((0.19, 0.13, 0.06), 0, 0.6, False),
        ((0.24, 0.13, 0.035), 0, 0.6, False),
        ((0.26, 0.13, 0), 0, 0.6, False),
    ],
    ids=["inside", "too briefly", "moving", "above", "on the rim", "beside"],
)
def test_success_is_the_brick_at_rest_inside_the_box(place, speed, seconds, success):
    world = World()
    world.data.qpos[6:9], world.data.qvel[6] = place, speed
    world.pose_arm([0] * 6)
    judge = Judge(world)
    world.data.time += seconds
    judge.watch()
    assert judge.succeeded == success


def test_a_brick_that_the_arm_still_touches_is_no_success():
    world = World()
    world.data.qpos[6:9] = IN_THE_BOX
    world.pose_arm(np.radians(joints_for((190, 130, 10, 90, 0, 20), [0] * 6)))
    judge = Judge(world)
    world.data.time += 1
    judge.watch()
    assert world.in_box and world.brick_at_rest and not judge.succeeded


def test_the_expert_succeeds_with_every_variation_and_the_goal_moves():
    from so101d.sim.physics.variations import variations_in

    cameras = Cameras(variations_in(" ALL "))
    simulation, boxes = Simulation("expert", cameras), []
    for number in range(2):
        assert (trial := simulation.trial(0, number)).outcome == "success"
        boxes.append(simulation.world.box)
    assert np.linalg.norm(boxes[0] - boxes[1]) > 0.005
    assert cameras.picture("wrist", trial.moments[60].qpos).std() > 10
    cameras.close()
    with pytest.raises(InputError, match="Choose from shadows"):
        variations_in("texture,fog")
