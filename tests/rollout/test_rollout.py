import json
import subprocess
import sys
from contextlib import closing

import av
import numpy as np
import pytest

from so101d import Decline, Observation, end_effector, load_policy
from so101d.core.errors import InputError
from so101d.datasets.episodes import read_episodes
from so101d.datasets.sidecar import read_notes
from so101d.datasets.video import read_frames
from so101d.sim.arms import FOLLOWER
from so101d.sim.script import REST
from tests.rig import STEP
from tests.simulation import Cameras, Simulation, World, wilson_interval

pytestmark = pytest.mark.slow


@pytest.fixture
def cameras():
    with closing(Cameras()) as cameras:
        yield cameras


@pytest.fixture(scope="module")
def vision(tmp_path_factory):
    from so101d.rollout.keepers import fit_to_the_expert

    fit_to_the_expert(path := tmp_path_factory.mktemp("policy") / "vision", 5)
    return str(path)


@pytest.fixture
def coded(tmp_path):
    def write(body, spec=""):
        source = f"import so101d\ndef policy(obs):\n    {body}\npolicy.spec = so101d.Spec({spec})\n"
        (tmp_path / "mine.py").write_text(source)
        return f"{tmp_path}/mine.py:policy"

    return write


def goals(trial):
    return np.array([moment.tick.state.goals for moment in trial.moments])


def test_a_trial_depends_on_its_seed_and_number_alone(cameras):
    one, other = (Simulation("expert", cameras) for _ in range(2))
    trials = [one.trial(1, 0), one.trial(1, 1), one.trial(2, 0)]
    assert [trial.outcome for trial in trials] == ["success"] * 3
    assert len({trial.brick_mm for trial in trials}) == len({trial.seconds for trial in trials}) == 3
    assert np.array_equal(other.trial(1, 1).moments[-1].qpos, trials[1].moments[-1].qpos)


def test_targets_pass_the_limiter(cameras, coded):
    policy = coded("return [500 * (obs.time > 0.2), -99, 60, 70, 0, 2]")
    sent = goals(Simulation(policy, cameras, seconds=3).trial(0, 0))
    assert np.abs(np.diff(sent, axis=0)).max() <= STEP
    assert sent[-1, 0] == FOLLOWER.joints[0].range_max


@pytest.mark.parametrize(("delay", "ticks"), [(0, 0), (0.01, 0), (0.1, 3), (0.2, 6)])
def test_a_delayed_answer_comes_so_many_ticks_later(cameras, coded, delay, ticks):
    trial = Simulation(coded(f"return {list(REST)}"), cameras, delay, seconds=1).trial(0, 0)
    assert [moment.tick.inputs.target is None for moment in trial.moments].index(False) == ticks


@pytest.mark.parametrize("delay", [0, 0.2])
def test_action_steps_get_a_model_past_the_wait_in_its_chunks(cameras, coded, delay):
    body = f"return [[obs.state[0] + max(row - 15, 0), *{REST[1:]}] for row in range(40)]"
    trials = (
        Simulation(coded(body, spec), cameras, delay, 1.3).trial(0, 0) for spec in ("", "action_steps=30")
    )
    still, moved = (np.ptp(goals(trial)[:, 0]) for trial in trials)
    assert still < 30 < 120 < moved


def test_earlier_frames_show_the_scene_as_it_was(cameras, coded):
    body = (
        "if obs.time:\n"
        "        assert (obs.image_history[0]['up'] != obs.images['up']).any()\n"
        "        raise so101d.Decline('they differ')\n"
        "    return [[40, *obs.state[1:]]] * 9"
    )
    trial = Simulation(coded(body, "action_steps=9, image_history=2"), cameras, seconds=0.33).trial(0, 0)
    assert [moment.tick.inputs.target is None for moment in trial.moments] == [False] * 9 + [True]


def test_a_policy_can_steer_the_tip(cameras, coded):
    policy = coded("return [250, 60, 120, 60, 0, 20]", "units='degrees', action_space='end_effector'")
    trial = Simulation(policy, cameras, seconds=3).trial(0, 0)
    sent = FOLLOWER.to_values(goals(trial)[-1], "degrees")
    assert end_effector(sent) == pytest.approx([250, 60, 120, 60, 0, 20], abs=0.5)


def test_pushing_into_the_table_is_no_success(cameras, coded):
    trial = Simulation(coded("return [60, 60, 30, 0, 0, 2]"), cameras, seconds=5).trial(0, 0)
    assert trial.outcome in ("never touched", "stopped")
    assert end_effector(np.degrees(trial.moments[-1].qpos[:6]))[2] > -15


def test_the_interval_is_wilsons():
    assert wilson_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson_interval(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)


def test_vision_does_the_task_from_five_demonstrations(cameras, vision):
    simulation = Simulation(vision, cameras, seconds=9)
    assert [simulation.trial(1, number).outcome for number in range(4)] == ["success"] * 4


@pytest.fixture
def scene(cameras):
    world = World()
    world.lay_brick(np.random.default_rng(5))
    world.pose_arm(np.radians([*REST[:5], -7]))
    return {name: cameras.picture(name, world.data.qpos) for name in ("up", "side")}


def test_vision_declines_a_covered_camera_but_not_noise_or_other_light(scene, vision):
    noise = np.random.default_rng(0).normal(0, 12, (480, 640, 3))
    shading = np.linspace(0.9, 1.1, 640)[:, None]

    def answer(name, picture):
        return load_policy(vision)(Observation(REST, scene | {name: np.uint8(picture.clip(0, 255))}))

    for name, picture in scene.items():
        for gain in (0.8, 1.2):
            assert answer(name, picture * gain + noise).source in range(5)
        for colour in ((128, 128, 128), (200, 160, 130)):
            flat = np.full(picture.shape, colour)
            for cover in (flat, flat + noise, flat * shading):
                with pytest.raises(Decline, match=f"camera {name} .* covered"):
                    answer(name, cover)


def test_vision_declines_when_the_simulated_cameras_are_swapped(scene, vision):
    up, side = scene.values()
    assert load_policy(vision)(Observation(REST, {"up": up, "side": side})).source in range(5)
    with pytest.raises(Decline, match="swapped"):
        load_policy(vision)(Observation(REST, {"up": side, "side": up}))


def test_trials_are_recorded_with_their_outcomes_and_filmed(cli, tmp_path):
    assert "1 of 1" in cli("rollout", "--policy", "expert", "--trials", 1, "--record", "demos").stdout
    options = ("--trials", 1, "--episode-seconds", 1, "--record", "demos", "--video", "hold.mp4", "--json")
    report = json.loads(cli("rollout", "--policy", "hold", *options).stdout)
    assert (report["trials"], report["successes"], report["failures"]) == (1, 0, {"never touched": 1})
    root = tmp_path / "demos"
    assert [read_notes(root, episode).outcome for episode in (0, 1)] == ["success", "failure"]
    shown, held = read_episodes(root)
    assert shown.states[-1, :4] == pytest.approx(REST[:4], abs=5) and len(held.states) == 30
    assert next(read_frames(root, 0, "side")).shape == (480, 640, 3)
    with av.open(tmp_path / "hold.mp4") as video:
        assert [(frame.width, frame.height) for frame in video.decode()] == [(1280, 480)] * 30


def test_no_scene_is_recorded_twice_or_tested_on_by_default(cli):
    def brick(*options):
        result = cli(
            "rollout", "--policy", "expert", "--trials", 1, "--episode-seconds", 1, "--json", *options
        )
        return tuple(json.loads(result.stdout)["results"][0]["brick_mm"]), "skipped" in result.stderr

    bricks, skipped = zip(brick("--record", "demos"), brick("--record", "demos"), brick(), strict=True)
    assert len(set(bricks)) == 3 and skipped == (False, True, False)


def test_the_clumsy_expert_fails_often_and_in_several_ways(cameras):
    simulation = Simulation("clumsy-expert", cameras, seconds=8)
    outcomes = [simulation.trial(0, number).outcome for number in (0, 2, 10, 11, 16)]
    assert outcomes[0] == "success" and len(set(outcomes[1:]) - {"success"}) > 1


def test_trials_are_recorded_without_pictures_and_a_damaged_journal_is_named(cli, tmp_path):
    (work := tmp_path / "set/.so101d").mkdir(parents=True)
    (work / "1.damaged").touch()
    options = ("--trials", 1, "--episode-seconds", 1, "--record", "set", "--no-cameras")
    assert "1.damaged" in cli("rollout", "--policy", "hold", *options).stderr
    assert read_notes(tmp_path / "set", 0).cameras == []


def test_a_video_is_not_overwritten(cameras, tmp_path):
    from so101d.rollout.keepers import video_keeper

    (path := tmp_path / "old.mp4").write_text("old")
    with pytest.raises(InputError, match="exists already"), video_keeper(path, cameras):
        pass
    assert path.read_text() == "old"


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ("cameras={'up': (320, 240)}", "at 320x240; the simulation's is 640x480"),
        ("cameras=['wrist']", "the simulation has up, side"),
        ("rate_hz=10", "the simulation runs at 30"),
    ],
)
def test_a_policy_for_another_rig_is_told_what_the_simulation_has(cameras, coded, spec, said):
    with pytest.raises(InputError, match=said):
        Simulation(coded("return obs.state", spec), cameras)


@pytest.mark.parametrize(
    ("body", "spec", "options", "status", "said"),
    [
        ("raise so101d.Decline('too dark')", "", (), 0, "1 declined, as in: too dark"),
        ("return 1 / 0", "", (), 1, "ZeroDivisionError at mine.py:3"),
        ("return obs.state", "cameras=['wrist']", (), 2, "needs the camera wrist"),
        ("return obs.state", "", ("--video", "mine.py"), 2, "ends in .mp4"),
        ("return obs.state", "", ("--record", "."), 2, "holds other files"),
        ("return obs.state", "", ("--delay", "nan"), 2, "from 0 to 5"),
    ],
)
def test_what_goes_wrong_is_said(cli, coded, body, spec, options, status, said):
    result = cli("rollout", "--policy", coded(body, spec), "--trials", 1, "--episode-seconds", 1, *options)
    assert result.returncode == status and said in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("absent", "remedy"),
    [
        ("sys.modules['mujoco'] = None", 'pip install ".[sim]"'),
        ("os.environ['__EGL_VENDOR_LIBRARY_FILENAMES'] = '/nowhere'", "apt install libegl1"),
        ("os.environ['MUJOCO_GL'] = 'foo'", "MUJOCO_GL: foo. Unset it"),
    ],
)
def test_what_is_missing_is_named(absent, remedy):
    program = f"import os, sys; {absent}; from so101d.cli.app import main; main()"
    command = [sys.executable, "-c", program, "rollout", "--policy", "expert"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2 and remedy in result.stderr and "Traceback" not in result.stderr
