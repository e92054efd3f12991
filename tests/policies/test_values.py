"""Values that cannot be meant for this arm are refused by the trial, and all others pass it."""

import math

import numpy as np
import pytest

from so101d import Decline, Spec, load_policy
from so101d.core.errors import InputError
from so101d.core.launch import ArmConfig, Config
from so101d.core.messages import TrialCall
from so101d.core.plausibility import doubt_about_motion, doubt_about_pose, doubt_about_range
from so101d.core.policy import Traits
from so101d.core.requests import PolicyChoice
from so101d.core.rig import RigCalibration
from so101d.core.settings import FollowerSettings, Settings
from so101d.datasets.commit import commit
from so101d.datasets.episodes import dataset_units, read_episodes
from so101d.datasets.journal import JournalWriter, Slot, next_journal
from so101d.files.calibration_file import load_calibration
from so101d.kinds import fit_to_file, recipe_for
from so101d.policies.replay import EpisodeReplay
from so101d.policies.runner import Runner
from so101d.sim.arms import FOLLOWER
from tests.datasets.samples import row_of, setup_of

REST = (0, -99, 95, 70, 0, 2)
ODD = [("radians", "look like radians"), ("old_degrees", "old format")]


def try_out(policy, lying=REST, episode=None, **options):
    config = Config(Settings(FollowerSettings("port", "file")), (ArmConfig("", FOLLOWER),))
    positions = tuple(map(round, FOLLOWER.to_counts(lying, "degrees")))
    Runner(policy, PolicyChoice("it", episode=episode), config, {}).try_out(
        TrialCall(positions, ()), **options
    )


def answering(answer, **spec):
    def policy(obs):
        if answer is None:
            raise Decline("not here")
        return answer(obs) if callable(answer) else answer

    policy.spec = Spec(**spec)
    return policy


SUSPECT = [
    ([-0.14, -1.68, 1.74, 1.31, -0.11, 0.02], "radians"),
    ([0.3, 0.6, -0.9, 1.2, 0, 0.5], "radians"),
    ([0, -1.57, 1.57, 1.57, -1.57, 30], "radians"),
    ([0, -1.57, 1.57, 0, 0, 0], "radians"),
    ([0.3, 0.45, 0.62, 1.1, -1.57, 0.8], "radians"),
    ([0, -1.0, 1.0, 0.5, 0, 0.5], "radians"),
    ([2 * math.sin(2 * joint) for joint in range(5)] + [0], "radians"),
    ([0, 130, 120, 80, 0, 10], "old format"),
    ([5.2, 135.3, 100.1, 60.4, -3, 20], "old format"),
]
WRONG = [
    ([-8, 186, 180, 75, -6, 1], "old (format|degrees)"),
    ([2048, 900, 3100, 2800, 2048, 2050], "raw encoder counts"),
    ([250, 0, 0, 0, 0, 30], "shoulder_pan is 250, and its range is"),
]


@pytest.mark.parametrize("units", [None, "degrees", "percent"])
@pytest.mark.parametrize(("pose", "cause"), WRONG)
def test_a_wrong_answer_or_start_pose_is_refused_with_its_cause(pose, cause, units):
    with pytest.raises(InputError, match=f"trial answer.*{cause}") as refusal:
        try_out(answering(pose, units=units))
    assert "Spec(" not in str(refusal.value)
    with pytest.raises(InputError, match=f"start.pose.*{cause}"):
        try_out(answering(None, units=units, start_pose=pose))


@pytest.mark.parametrize("units", ["degrees", "percent"])
@pytest.mark.parametrize(("pose", "cause"), SUSPECT)
def test_a_suspect_answer_is_refused_unless_the_users_own_code_states_its_units(pose, cause, units):
    class FromFile(Traits):
        spec = Spec(units=units)

        def __call__(self, obs):
            return pose

    with pytest.raises(InputError, match=rf'trial answer.*{cause}.*Spec\(units="degrees"\)'):
        try_out(answering(pose))
    with pytest.raises(InputError, match=f"trial answer.*{cause}"):
        try_out(FromFile())
    with pytest.raises(InputError, match=f"start.pose.*{cause}"):
        try_out(answering(None, units=units, start_pose=pose))
    try_out(answering(pose, units=units))


def test_the_state_in_radians_is_refused_whatever_the_gripper():
    with pytest.raises(InputError, match="radians"):
        try_out(answering(lambda obs: [*np.radians(obs.state[:5]), 30]))


def test_a_dry_run_is_only_warned(caplog):
    try_out(answering([900, 0, 0, 0, 0, 0]), dry_run=True)
    assert "would be refused" in caplog.text


@pytest.mark.parametrize("lying", [REST, (0.2, -1.3, 1.1, 0.7, 0, 0), (0, 175, 170, 0, 0, 0)])
@pytest.mark.parametrize(
    "policy",
    [
        answering(lambda obs: [20 * math.sin(obs.time), 0, 0, 0, 0, 30]),
        load_policy("hold"),
        answering([0] * 6),
        answering([0.7] * 6),
        answering([1, -2, 2, 1, 0, 0]),
        answering([0, 1.68, -0.84, 0, 0, 0.5]),
        answering([0.1, -0.2, 0.05, 0.3, 0, 30]),
        answering([0, 0, 0, 0, 0, 255]),
        answering([0, 0, 0, 0, 0, -100]),
        answering(lambda obs: [0, 0, 0, 0, 0, obs.time > 1]),
        answering([-0.14, -1.68, 1.74, 1.31, -0.11, 0.02], action_space="delta"),
        answering(None),
        answering([150, -140, 130, 125, 200, 130]),
        answering([120] * 6, units="percent"),
        answering([[k / 2, -90, 90, 70, 0, 0] for k in range(1000)]),
    ],
)
def test_legitimate_policies_pass(policy, lying, caplog):
    try_out(policy, lying, dry_run=True)
    assert not caplog.text


@pytest.mark.slow
def test_every_real_episode_suits_every_real_arm(shared):
    episodes = read_episodes(shared / "datasets/pick_place_tape")
    files = sorted((shared / "calibration/real").glob("[abci]_*.json"))
    arms = [load_calibration(file) for file in (*files, *shared.glob("calibration/real/ids_*"))]
    assert (len(episodes), len(arms)) == (50, 7)
    for episode in episodes:
        assert not (doubt_about_motion(episode.actions) or doubt_about_pose(episode.actions[:30], REST))
        assert not any(doubt_about_pose(row, REST) for row in episode.actions)
        for arm in arms:
            for units in ("degrees", "percent"):
                assert doubt_about_range(episode.actions, RigCalibration.of(arm), units) is None


@pytest.mark.parametrize("units", [None, "degrees", "percent"])
@pytest.mark.parametrize(("name", "cause"), ODD)
def test_a_dataset_in_neither_unit_is_named(shared, name, cause, units):
    root = shared / "odd" / name
    with pytest.raises(InputError, match=cause) as refusal:
        dataset_units(root, read_episodes(root), units)
    assert "--units" not in str(refusal.value)


@pytest.mark.parametrize("kind", ["nearest", "lookup", "mean"])
@pytest.mark.parametrize(("name", "cause"), ODD)
def test_a_policy_that_was_fitted_on_one_is_refused(shared, tmp_path, name, cause, kind):
    episodes = read_episodes(shared / "odd" / name)
    fit_to_file(tmp_path / "fitted", episodes, "degrees", 30, recipe_for(kind, 30))
    with pytest.raises(InputError, match=cause):
        try_out(load_policy(tmp_path / "fitted"))


def test_a_replay_is_judged_to_its_last_row(tmp_path):

    journal = JournalWriter(next_journal(tmp_path), setup_of(cameras={}))
    for number in range(100):
        journal.append(Slot(row_of(number, action=(0, 0, 0, 5131 * (number == 99), 0, 0))))
    journal.finish()
    commit(tmp_path, journal.path)
    with pytest.raises(InputError, match=r"episode 0 lie far outside.*wrist_flex is 5131 in row 99"):
        try_out(EpisodeReplay(tmp_path, 0, None), episode=0)


def test_at_the_wire_nothing_gets_torque(bench, shared):
    replay = bench.start("replay", shared / "odd/old_degrees", "--episode", 0, "--units", "degrees")
    assert replay.wait() == 2 and "old format" in replay.log
    run = bench.run_policy("import numpy\ndef policy(obs):\n    return numpy.radians(obs.state)")
    assert run.wait() == 2 and "look like radians" in run.log
    assert not bench.follower.goals() and bench.follower.torque() == [0] * 6
