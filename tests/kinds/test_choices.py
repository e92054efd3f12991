"""What `fit` takes from a dataset: pairs, tasks, cameras and outcomes."""

from pathlib import Path

import numpy as np
import pytest

from so101d import Observation, kinds, load_policy
from so101d.core.errors import InputError
from so101d.core.policy import for_task
from so101d.core.rig import TWO_ARMS
from so101d.datasets.labels import label
from so101d.datasets.reader import Dataset
from so101d.evaluation.comparison import score_baselines, split_episodes
from so101d.evaluation.scores import score_given
from so101d.improvement.methods import Improver
from so101d.kinds import mlp
from so101d.kinds.fit_job import FitJob
from so101d.kinds.policy_file import write_fitted
from so101d.policies.answers import ask, spec_of
from tests.datasets.layouts import NAMES, edit_text, motion, write_v21

pytestmark = pytest.mark.slow

PAIR = [f"{joint}.pos" for joint in TWO_ARMS.joints]
KEYS = ("action", "observation.state")


def fit(root, out, kind="nearest", episodes=":", keep_failures=False, ignore_tasks=False, cameras=()):
    job = FitJob(Dataset(root), kinds.recipe_for(kind, 30), "percent", episodes, keep_failures, ignore_tasks)
    job.add_cameras(cameras)
    write_fitted(out, fitted := job.fit())
    return load_policy(out), "\n".join([*job.remarks, *job.report(fitted, out)])


def answer(policy, state, task=""):
    return ask(policy, spec_of(policy), Observation(state, task=task))


@pytest.mark.parametrize("kind", ["nearest", "mlp", "lookup", "mean", "hold"])
def test_a_pair_fits_whichever_arm_is_stored_first(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(mlp, "ROUNDS", 3)
    monkeypatch.setattr(mlp, "EXAMPLES", 1000)
    stored = (PAIR[6:] + PAIR[:6], lambda episode: np.roll(motion(episode, 12), 6, axis=1))
    policy, _ = fit(write_v21(tmp_path / "set", dict.fromkeys(KEYS, stored)), tmp_path / "p", kind)
    state = motion(1, 12)[10]
    assert policy.spec.rig == TWO_ARMS
    assert answer(policy, state).rows[0] == pytest.approx(state, abs=3)
    # Releases that know no pairs read version 1 alone.
    assert (tmp_path / "p").read_bytes().startswith(b"so101d policy 2\n")


def test_one_arm_with_one_task_stays_readable_by_earlier_releases_and_takes_any_sentence(tmp_path):
    policy, _ = fit(write_v21(tmp_path / "set"), tmp_path / "p")
    content = (tmp_path / "p").read_bytes()
    assert content.startswith(b"so101d policy 1\n") and b"arms" not in content and b"tasks" not in content
    assert for_task(policy, "anything") is policy


@pytest.mark.parametrize(("name", "task", "width"), [("pair", "", 12), ("tasks", "Go right", 6)])
def test_files_of_version_2_open(name, task, width):
    policy = load_policy(Path(__file__).parent / "data/v2" / name)
    state = motion(1, width)[5]
    assert answer(policy, state, task).rows[0] == pytest.approx(state, abs=1)


def test_a_pair_is_scored_and_what_cannot_serve_one_says_so(shared, tmp_path):
    root = shared / "odd/two_arms"
    fit(root, tmp_path / "p", episodes="0:4")
    split = split_episodes(Dataset(root).episodes(), None)
    mean, given = (
        *score_baselines(split, 30, ["mean"]),
        score_given(str(tmp_path / "p"), root, split.held_out, None),
    )
    assert tuple(given.by_joint) == TWO_ARMS.joints and given.error < mean.error / 3
    one = write_v21(tmp_path / "one")
    with pytest.raises(InputError, match="is for two arms"):
        score_given(str(tmp_path / "p"), one, Dataset(one).episodes(), None)
    for attempt in (lambda: fit(root, tmp_path / "v", "vision"), lambda: Improver(tmp_path / "p", [root])):
        with pytest.raises(InputError, match="does not support a pair"):
            attempt()


@pytest.mark.parametrize("kind", ["nearest", "lookup"])
def test_the_sentence_chooses(shared, tmp_path, kind):
    root = shared / "odd/two_tasks"
    policy, _ = fit(root, tmp_path / "p", kind)
    episodes = Dataset(root).episodes()
    for task, own, other in (("Go left", "012", 4), (" go  RIGHT. ", "345", 0)):
        state = episodes[other if kind == "nearest" else int(own[0])].states[0]
        assert answer(policy, state, task).source in own
    for task in ("Go up", ""):
        with pytest.raises(InputError, match='"Go left", "Go right"'):
            answer(policy, episodes[0].states[0], task)


def test_a_part_of_the_tasks_and_ignoring_them(shared, tmp_path):
    root = shared / "odd/two_tasks"
    left, _ = fit(root, tmp_path / "p", episodes="0:3")
    assert for_task(left, "") is for_task(left, "Go left")
    with pytest.raises(InputError, match='does not know the task "Go right"'):
        for_task(left, "Go right")
    assert not fit(root, tmp_path / "p", ignore_tasks=True)[0].tasks
    assert "does not read the task" in fit(root, tmp_path / "p", "mean")[1]


def test_eval_holds_out_some_of_each_task_and_gives_each_its_sentence(tmp_path):
    """The two tasks pass through the same poses, and ask for opposite things there."""
    columns = {
        "observation.state": (NAMES, lambda _: motion(0)),
        "action": (NAMES, lambda it: motion(it % 2 * 9)),
    }
    episodes = Dataset(write_v21(tmp_path, columns, episodes=6, tasks=("a", "b"))).episodes()
    split = split_episodes(episodes, None)
    assert [each.task for each in split.held_out] == ["a", "b"]
    assert [each.error for each in score_baselines(split, 30, ["nearest", "lookup"])] == [0, 0]


def test_improve_changes_the_named_task_alone(tmp_path):
    root = write_v21(tmp_path / "set", episodes=6, tasks=("a", "b"))
    fit(root, tmp_path / "p")
    label(root, {"failure": ["0,1"]})
    improver = Improver(tmp_path / "p", [root], "b")
    policy = kinds.policy_of(improver.whole(improver.improve("drop-failures")))
    assert [set(part.shown.episode) for part in policy.tasks.values()] == [{0, 2, 4}, {3, 5}]


def test_failures_are_left_out_unless_asked_and_only_what_is_used_is_counted(tmp_path):
    values = (NAMES, lambda episode: motion(episode) * (episode != 3) + 5)
    root = write_v21(tmp_path / "set", dict.fromkeys(KEYS, values), episodes=5)
    label(root, {"failure": ["1"], "success": ["0"]})
    policy, said = fit(root, tmp_path / "p")
    assert set(policy.shown.episode) == {0, 2, 4}
    assert all(words in said for words in ("used: 3.", "failure: 1.", "--keep-failures", "nothing moves: 3."))
    again = Improver(tmp_path / "p", [root]).improve("drop-failures")
    assert set(kinds.policy_of(again.fitted).shown.episode) == {0, 2, 4}
    assert "used: 4." in fit(root, tmp_path / "p", keep_failures=True)[1]
    with pytest.raises(InputError, match="Every one"):
        fit(root, tmp_path / "p", episodes="1:2")


def test_cameras_are_chosen(shared, cli):
    job = FitJob(
        Dataset(shared / "datasets/numbered_v21"),
        kinds.recipe_for("vision", 30),
        "percent",
        ":",
        False,
        False,
    )
    with pytest.raises(InputError, match=r"no camera `top`\. Its cameras: up, side"):
        job.add_cameras(["side, top"])
    done = cli(
        "fit",
        shared / "datasets/numbered_v21",
        "--kind=vision",
        "--units=percent",
        "--out=p",
        "--cameras=side",
    )
    assert "Camera side" in done.stderr and "Camera up" not in done.stderr


def test_at_the_wire_a_sentence_chooses_and_an_unknown_one_gets_no_torque(bench, shared, tmp_path):
    fit(shared / "odd/two_tasks", tmp_path / "p")
    refused = bench.start("run", "--policy", tmp_path / "p", "--task", "Go up")
    assert refused.wait() == 2 and '"Go left", "Go right"' in refused.log
    assert not bench.follower.goals() and bench.follower.torque() == [0] * 6
    bench.start("run", "--policy", tmp_path / "p", "--task", "Go right")
    bench.follower.wait_for_goals(10)


def test_at_the_wire_a_pair_replays(pair_bench, shared):
    root = shared / "odd/two_arms"
    replay = pair_bench.start("replay", root, "--episode", 0, "--units", "percent")
    assert replay.wait() == 0, replay.log
    actions = Dataset(root).episode(0).actions
    for side, tap, own in zip(TWO_ARMS.arms, pair_bench.followers, np.hsplit(actions, 2), strict=True):
        wanted = pair_bench.rig.stations[side].calibration.to_counts(own[-1], "percent")
        assert (
            min(np.abs(np.array([*row.values()]) - wanted).max() for row in tap.goals() if len(row) == 6) < 60
        )


def test_at_the_wire_a_camera_with_a_dot_in_its_name_runs(camera_bench, shared, tmp_path):
    fit(shared / "odd/dotted_camera", tmp_path / "p", "vision")
    camera_bench.configure(cameras={"up": {"source": "up.mjpeg", "width": 160, "height": 120}})
    edit_text(camera_bench.config, " up:", " top.rgb:")
    # The emulator's scene is not the dataset's, which the policy can say only if it got the pictures.
    camera_bench.start("run", "--policy", tmp_path / "p").expect(r"declin.*camera top\.rgb")
