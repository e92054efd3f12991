from itertools import pairwise

import numpy as np
import pytest

from so101d import Error, end_effector
from so101d.core.launch import ArmConfig, Config
from so101d.core.moves import Planner
from so101d.core.requests import JointMove, TipMove
from so101d.core.settings import FollowerSettings, LimitSettings, Settings, Station, WorkspaceSettings
from so101d.sim.arms import FOLLOWER

READY = (0, -30, 40, 50, 0, 20)


def rows(wish, start=READY, **settings):
    """In degrees, one for each tick."""
    arms = np.reshape(start, (-1, 6))
    follower = FollowerSettings("port", "file")
    rig = (
        {"arms": dict.fromkeys(("left", "right"), Station(follower))}
        if len(arms) > 1
        else {"follower": follower}
    )
    chosen = Settings(**rig, **settings)
    planner = Planner(Config(chosen, tuple(ArmConfig(name, FOLLOWER) for name in chosen.rig.arms)))
    move = planner.plan(wish, [count for arm in arms for count in FOLLOWER.to_counts(arm, "degrees")])
    counts = np.reshape([move.row(tick) for tick in range(move.ticks + 1)], (-1, 6))
    return np.reshape([FOLLOWER.to_values(each, "degrees") for each in counts], (move.ticks + 1, -1))


def test_a_move_starts_and_ends_gently_with_all_joints_together():
    path = rows(JointMove({"shoulder_pan": 60, "elbow_flex": 10}))
    speeds = np.diff(path[:, 0]) * 30
    assert path[-1] == pytest.approx((60, -30, 10, 50, 0, 20), abs=0.1)
    assert max(speeds[0], speeds[-1]) < 8 and 85 < speeds.max() <= 90 and speeds.min() > 0
    assert path[:, 0] / 60 == pytest.approx((40 - path[:, 2]) / 30, abs=0.01)


@pytest.mark.parametrize("speed", [5, 40, 300])
@pytest.mark.parametrize("wish", [JointMove({"wrist_roll": 30}), TipMove(240, 60, 70, pitch=90)])
def test_no_step_needs_the_limiter(wish, speed):
    path = rows(wish, limits=LimitSettings(speed_deg_s=speed))
    assert max(np.abs(b - a)[:5].max() for a, b in pairwise(path)) <= speed / 30


def test_a_move_takes_the_time_that_it_is_given():
    assert len(rows(JointMove({"shoulder_pan": 30}, seconds=2))) == 61


def test_percent_is_taken_where_it_is_configured():
    end = rows(JointMove({"shoulder_pan": 50}), units="percent")[-1][0]
    assert end == pytest.approx(FOLLOWER.joints[0].span / 4 * 360 / 4095, abs=0.1)


def test_the_tip_keeps_to_its_line():
    tips = np.array([end_effector(row) for row in rows(TipMove(240, 60, 70, pitch=90, gripper=50))])
    start, end = tips[0, :3], np.array([240, 60, 70])
    aside = np.linalg.norm(np.cross(tips[:, :3] - start, end - start), axis=1) / np.linalg.norm(end - start)
    assert aside.max() < 1 and tips[-1] == pytest.approx([*end, 90, 0, 50], abs=0.5)


def test_a_move_is_checked_against_the_workspace():
    low = TipMove(250, 0, 20, pitch=80)
    assert len(rows(low, workspace=WorkspaceSettings(floor_mm=0))) > 15
    with pytest.raises(Error, match=r"floor.*workspace forbids"):
        rows(low, workspace=WorkspaceSettings(floor_mm=40))


def test_one_arm_of_a_pair_moves_its_tip_and_the_other_stays():
    path = rows(TipMove(250, 0, 80, pitch=90, arm="Right"), READY * 2)
    assert np.ptp(path[:, :6], axis=0).max() == 0
    assert end_effector(path[-1, 6:])[:4] == pytest.approx([250, 0, 80, 90], abs=0.5)


@pytest.mark.parametrize(
    ("wish", "start", "cause"),
    [
        (JointMove({"wrist_roll": 170}), READY, "wrist_roll would be 170.0, and it goes from -1.* to 1"),
        (JointMove({"gripper": 120}), READY, "gripper would be 120.0, and it goes from 0.0 to 100.0"),
        (JointMove({"right_gripper": -9}), READY * 2, "right_gripper would be -9.0"),
        (JointMove([READY, READY]), READY, "one pose, not 2"),
        (JointMove({"shoulder_pan": 90}, seconds=0.1), READY, r"needs 0\.\d+ s or more"),
        (TipMove(900, 0, 80), READY, "unreachable"),
        (TipMove(250, 0, 80, gripper=150), READY, "gripper would be 150"),
        (TipMove(0, -200, 60), (-100, -20, 40, 60, 0, 20), "cannot go there in a straight line"),
        (TipMove(0.25, 0, 0.08), READY, "look like metres"),
        (TipMove(250, 0, 80, arm="left"), READY, "has one arm"),
        (TipMove(250, 0, 80), READY * 2, 'Give arm="left"'),
    ],
)
def test_a_move_that_cannot_be_made_says_why(wish, start, cause):
    with pytest.raises(Error, match=cause):
        rows(wish, start)
