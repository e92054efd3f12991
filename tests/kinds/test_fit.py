import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from so101d import Observation, kinds, load_policy
from so101d.core.errors import InputError
from so101d.datasets.episodes import Episode
from so101d.kinds import fit_to_file, mlp, recipe_for
from so101d.kinds.base import moving_rows
from so101d.kinds.fit_inputs import episodes_in
from so101d.kinds.policy_file import read_fitted
from tests.kinds.sweeps import fitted_policy, line, pose

pytestmark = pytest.mark.slow


def test_a_foreign_dataset_needs_units_and_the_policy_keeps_them(cli, tape, tmp_path):
    command = "fit", tape, "--kind", "nearest", "--out", "tape"
    refused = cli(*command)
    assert refused.returncode == 2 and "Add --units degrees or --units percent" in refused.stderr
    assert not (tmp_path / "tape").exists()
    assert "Episodes used: 40." in cli(*command, "--units", "Percent", "--episodes", "0:40").stdout
    assert load_policy(tmp_path / "tape").spec.units == "percent"


def test_our_own_dataset_needs_none_and_the_options_reach_the_file(cli, lines, tmp_path):
    options = {"horizon": 4, "history": 0, "neighbours": 3, "select": "softmax", "temperature": 2.0}
    flags = [f"--{name}={value}" for name, value in options.items()]
    result = cli("fit", lines, "--kind", "nearest", "--out", "p", "--scaled", "--action-space=delta", *flags)
    assert result.returncode == 0
    fitted = read_fitted(tmp_path / "p")
    assert fitted.units == "degrees"
    assert fitted.recipe == recipe_for("nearest", 30, scaled=True, action_space="delta", **options)


def test_only_a_fitted_policy_is_overwritten(cli, lines, tmp_path):
    (tmp_path / "notes").write_text("mine")
    refused = cli("fit", lines, "--kind", "mean", "--out", "notes")
    assert refused.returncode == 2 and "so it is kept" in refused.stderr
    assert (tmp_path / "notes").read_text() == "mine"
    fit_to_file(tmp_path / "p", [line()], "degrees", 30)
    cli("fit", lines, "--kind", "mean", "--out", "p")
    assert read_fitted(tmp_path / "p").recipe.kind == "mean"


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("mlp", {"neighbours": 3}, "--kind mlp takes no --neighbours"),
        ("mean", {"action_space": "delta"}, "takes no --action-space"),
        ("nearest", {"epsilon": 0.2}, "--epsilon needs .*--select epsilon-greedy"),
        ("nearest", {"select": "greedy", "temperature": 1.0}, "--temperature needs .*--select softmax"),
        ("nearest", {"select": "softmax", "temperature": float("nan")}, "--temperature must be"),
        ("nearest", {"horizon": 0}, "--horizon must be at least 1"),
    ],
)
def test_an_option_that_is_useless_or_out_of_range_is_refused(kind, options, message):
    with pytest.raises(InputError, match=message):
        recipe_for(kind, 30, **options)


def test_ranges_of_episodes():
    episodes = [line(index) for index in range(4)]
    for span, wanted in {":": [0, 1, 2, 3], " 1 : 3 ": [1, 2], "3:": [3], "0, 2:": [0, 2, 3]}.items():
        assert [each.index for each in episodes_in(episodes, span)] == wanted
    for span in ("2:2", "0:5", "-1:", "a:b"):
        with pytest.raises(InputError, match="There are: 0-3"):
            episodes_in(episodes, span)
    with pytest.raises(InputError, match="Give 0:2, or 2:3"):
        episodes_in(episodes, "2")


def test_waiting_is_trimmed_and_motion_is_kept():
    pans = np.concatenate([np.zeros(50), np.arange(30), np.full(60, 30), np.arange(30, 60), np.full(50, 60)])
    states = np.float32([pose(pan) for pan in pans])
    kept = pans[moving_rows(Episode(0, states, states), 30)]
    assert set(kept) == set(pans)
    assert (kept == 0).sum() == (kept == 60).sum() == 1
    assert (kept == 30).sum() < 10


def test_an_arm_that_never_moves_teaches_nothing():
    still = np.ones((40, 6), np.float32)
    with pytest.raises(InputError, match="never moves"):
        fitted_policy([Episode(0, still, still)])


@pytest.fixture
def short_training(monkeypatch):
    monkeypatch.setattr(mlp, "ROUNDS", 15)
    monkeypatch.setattr(mlp, "EXAMPLES", 2000)


@pytest.mark.parametrize(("space", "history"), [("absolute", 0), ("delta", 3)])
def test_mlp_learns_a_chunk_in_either_action_space(short_training, space, history):
    policy = fitted_policy([line(0), line(1, lift=2)], "mlp", action_space=space, history=history, horizon=4)
    earlier = np.reshape([pose(30 - ago, 2) for ago in range(history, 0, -1)], (-1, 6))
    rows = policy(Observation(pose(30, 2), history=earlier))
    assert rows == pytest.approx(np.array([pose(pan, 2) for pan in range(32, 36)]), abs=1.5)
    far = policy(Observation([500] * 6, history=earlier))
    assert (far >= pose(2)).all() and (far <= pose(61, 2)).all()


def test_mlp_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.neural_network", None)
    with pytest.raises(InputError, match=r'pip install "\.\[fit\]"'):
        fitted_policy([line()], "mlp")


@pytest.mark.parametrize(
    ("kind", "unused"), [("mlp", "scipy cv2"), ("lookup", "scipy cv2"), ("nearest", "cv2"), ("vision", "")]
)
def test_running_imports_nothing_that_only_fitting_or_another_kind_needs(tmp_path, kind, unused):
    path = Path(__file__).parent / "data/v1" / kind
    if kind == "vision":
        (tmp_path / kind).write_bytes(gzip.decompress(path.with_suffix(".gz").read_bytes()))
        path = tmp_path / kind
    code = "import sys, so101d; so101d.load_policy(sys.argv[1]); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    assert "numpy" in imported and not {"sklearn", "pyarrow", "av", "rich", *unused.split()} & set(imported)


def test_a_new_folder_is_a_new_kind(tmp_path, monkeypatch):
    (tmp_path / "last").mkdir()
    (tmp_path / "last/__init__.py").write_text(
        "from so101d.kinds.base import FittedPolicy\n"
        "class Last(FittedPolicy):\n"
        "    'One action.'\n"
        "    defaults = classmethod(lambda *_: {'row': 0})\n"
        "    @classmethod\n"
        "    def train(cls, draft, episodes, footage):\n"
        "        return draft.with_arrays({'bounds': episodes[0].actions[[draft.recipe.own['row']] * 2]})\n"
        "KINDS = {'last': Last}\n"
    )
    monkeypatch.setattr(kinds, "__path__", [*kinds.__path__, str(tmp_path)])
    assert "last" in kinds.kind_names() and kinds.described("last") == "One action. row=0"
    assert fitted_policy([line()], "last", row="-1").demonstrated.tolist() == [pose(61).tolist()] * 2


@pytest.mark.parametrize("kind", ["nearest", "mlp", "lookup"])
def test_a_policy_tells_the_range_of_its_demonstrated_actions(short_training, kind):
    actions = fitted_policy([line(0), line(1, lift=2)], kind).demonstrated
    assert (actions.min(axis=0) == pose(2)).all() and (actions.max(axis=0) == pose(61, 2)).all()
