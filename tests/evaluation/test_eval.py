import json

import cv2
import numpy as np
import pytest

from so101d.core.errors import Error, InputError
from so101d.datasets.episodes import Episode, read_episodes
from so101d.evaluation.comparison import Split, score_baselines, split_episodes
from so101d.evaluation.scores import score_given
from so101d.kinds import nearest
from tests.kinds.sweeps import line

pytestmark = pytest.mark.slow

TABLE = {
    "lookup": 25.527,
    "mean": 25.527,
    "hold": 2.527,
    "nearest": 2.386,
    "nearest scaled": 2.926,
    "nearest k=5": 2.064,
    "nearest k=20": 2.015,
    "nearest k=20 delta": 1.402,
}
MINE = """
import so101d

def ahead(obs):
    print("thinking")
    return [2, 0, 0, 0, 0, 0]
ahead.spec = so101d.Spec(action_space="delta")

def shy(obs):
    raise so101d.Decline("no")

def broken(obs):
    return 1 / 0

def needing(**spec):
    policy = lambda obs: obs.state
    policy.spec = spec
    return policy
percent, fast, sighted = needing(units="percent"), needing(rate_hz=50), needing(cameras=["up"])
"""


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    return tmp_path / "mine.py"


def scores(report):
    return {each["name"]: each for each in report["policies"]}


def test_the_known_errors_on_real_demonstrations(cli, tape):
    report = json.loads(cli("eval", tape, "--json").stdout)
    assert {name: round(each["error"], 3) for name, each in scores(report).items()} == TABLE
    assert (report["fitted_rows"], report["held_out_rows"], report["leak"]) == (11964, 2990, False)
    assert scores(report)["lookup"]["hits"] == 0
    assert scores(report)["hold"]["error"] != TABLE["hold"]


def test_shuffled_frames_flatter_and_are_called_a_leak(cli, tape):
    report = json.loads(cli("eval", tape, "--split", "frames", "--json").stdout)
    assert scores(report)["nearest"]["error"] == pytest.approx(0.93, abs=0.05)
    assert report["leak"] and report["notes"][-1].startswith("LEAK")


def test_the_table_with_given_policies(cli, lines, mine):
    cli("fit", lines, "--kind", "lookup", "--out", "all")
    given = [f"--policy={each}" for each in ("mine.py:ahead", "mine.py:shy", "all")]
    text = cli("eval", lines, *given).stdout
    rows = {words[0]: words[1:] for words in map(str.split, text.splitlines()) if len(words) == 9}
    assert rows["policy"][:2] == ["all", "shoulder_pan"] and rows["policy"][-1] == "ms/call"
    assert rows["hold"][:-1] == rows["mine.py:shy"][:-1] == ["0.333", "2.000", *["0.000"] * 5]
    assert rows["mine.py:ahead"][0] == "0.000"
    assert "thinking" not in text
    for phrase in (
        "episodes 0-2 (180 rows); 3 held out (60 rows)",
        "in degrees",
        "lookup: 0 hits in 60 calls",
        "all: 60 hits in 60 calls",
        "mine.py:shy: declined 60 of 60",
        "LEAK: all was fitted on 1 of the held-out episodes. For a fair figure, fit it with --episodes 0:3.",
        "not success at the task",
    ):
        assert phrase in text


def test_a_sweep_gives_a_table_and_a_plot(cli, lines, tmp_path):
    text = cli("eval", lines, "--sweep").stdout
    assert [row.split()[0] for row in text.splitlines()[-4:]] == ["demonstrations", "1", "2", "3"]
    assert cv2.imread(str(tmp_path / "sweep.png")).std() > 0
    sweep = json.loads(cli("eval", lines, "--sweep", "--json", "--plot", "a.SVG").stdout)["sweep"]
    assert "<svg" in (tmp_path / "a.SVG").read_text()
    # The error is the gap in lift to the closest demonstration of the subset, over six joints.
    one, _, three = ([round(6 * error, 6) for error in point["errors"]["nearest"]] for point in sweep)
    assert three == [1, 1, 1] and len(one) == 3 and {1} < set(one) | {1} <= {1, 2, 3}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--holdout 4", "Give at most 3"),
        ("--split frames --sweep", "need whole episodes"),
        ("--plot a.png", "Add --sweep"),
        ("--sweep --plot a.txt", "ends in .png"),
    ],
)
def test_bad_usage(cli, lines, flags, message):
    result = cli("eval", lines, *flags.split())
    assert result.returncode == 2 and message in result.stderr and not result.stdout


def test_how_many_episodes_are_held_out():
    episodes = [line(index, rows=2) for index in range(60)]
    held = [len(split_episodes(episodes[:count], None).held_out) for count in (2, 19, 20, 60)]
    assert held == [1, 3, 10, 10]
    with pytest.raises(InputError, match="Record at least two"):
        split_episodes(episodes[:1], None)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("percent", "works in percent and .* is in degrees"),
        ("fast", "runs at 50 Hz"),
        ("sighted", "needs the camera `up`, and .* has no video"),
        ("broken", "failed: ZeroDivisionError at mine.py"),
    ],
)
def test_a_policy_that_does_not_suit_the_dataset(lines, mine, name, message):
    with pytest.raises(Error, match=message):
        score_given(f"{mine}:{name}", lines, read_episodes(lines), "degrees")


def test_a_policy_sees_the_picture_and_task_of_each_row(shared, tmp_path):
    root = shared / "datasets/numbered_v30"
    (tmp_path / "reader.py").write_text(
        "from tests.datasets.samples import number_in\n"
        "def policy(obs):\n"
        "    assert obs.task and len(obs.images) == 2\n"
        "    assert {number_in(each) for each in obs.images.values()} == {85 + round(obs.time * 30)}\n"
        "    return obs.state\n"
    )
    episode = read_episodes(root)[2]
    score = score_given(f"{tmp_path}/reader.py:policy", root, [episode], None)
    assert score.error == pytest.approx(abs(episode.actions - episode.states).mean())


def test_the_baselines_search_exactly_in_a_large_table(monkeypatch):
    monkeypatch.setattr(nearest, "EXACT_ROWS", 100)
    shown, asked = np.split(np.random.default_rng(0).uniform(-50, 50, (5200, 6)).astype(np.float32), [5000])
    closest = shown[np.linalg.norm(asked[:, None] - shown, axis=2).argmin(axis=1)]
    split = Split([Episode(0, shown, shown)], [Episode(1, asked, closest)])
    assert score_baselines(split, 30, ["nearest"])[0].error == 0
