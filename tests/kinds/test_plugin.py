"""Kinds from packages, each laid out in a folder as pip would install it."""

import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from so101d import Error, Observation, load_policy
from so101d.kinds import fit, recipe_for
from so101d.kinds.policy_file import write_fitted
from tests.kinds.sweeps import line, pose

MANUAL = (Path(__file__).parents[2] / "docs/guides/plugins.md").read_text()
RIDGE = re.search(r"```python\n(# so101_ridge.py.*?)```", MANUAL, re.DOTALL)[1]
# It stores what it was given, and answers with what it was loaded from.
ECHO = """
import numpy as np
OPTIONS = {"max_depth": 3, "deep": False, "name": "a", "history": 0}
def fit(episodes, rate_hz, options):
    seen = {camera: [each.shape for each in film] for camera, film in episodes[0]["images"].items()}
    exact = {"big": np.array([2**53 + 1]), "mask": np.array([[True]]), "none": np.empty((0, 2))}
    return {"options": options, "rate": rate_hz, "rows": len(episodes[0]["states"]), "seen": seen, **exact}
class load:
    def __init__(self, data):
        self.data = data
    def reset(self, rng):
        self.data["reset"] = True
    def __call__(self, observation):
        return self.data
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(kind, code, package=None):
        package = package or f"so101-{kind}"
        site, module = tmp_path / package, package.replace("-", "_")
        info = site / f"{module}-1.0.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[so101d.kinds]\n{kind} = {module}\n")
        (site / f"{module}.py").write_text(code)
        monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
        monkeypatch.syspath_prepend(site)
        sys.modules.pop(module, None)
        return info

    return install


def fitted_file(path, kind, **options):
    write_fitted(path, fit([line()], "degrees", 30, recipe_for(kind, 30, **options)))
    return path


def test_the_manuals_example_is_fitted_scored_and_loaded(install, cli, lines, tmp_path):
    install("ridge", RIDGE)
    install("broken", "import absent_library")
    shown = " ".join(cli("fit", "--help").stdout.split())
    assert "ridge From the package so101-ridge. alpha=1.0" in shown and "absent_library" in shown
    done = cli("fit", lines, "--kind", "Ridge", "--option", "alpha = 1e-6", "--out", "p")
    assert done.stdout.startswith("Wrote p: ridge in degrees at 30 Hz")
    policy = load_policy(tmp_path / "p")
    assert policy(Observation(pose(10, 1))) == pytest.approx(pose(12, 1), abs=1e-3)
    assert (policy.spec.units, policy.spec.rate_hz) == ("degrees", 30)
    assert policy.demonstrated.tolist() == [pose(2).tolist(), pose(61, 3).tolist()]
    score = json.loads(cli("eval", lines, "--policy", "p", "--json").stdout)["policies"][-1]
    assert score["error"] < 1e-3 and score["seen"] == 1


def test_it_drives_the_simulated_arm(install, cli, tmp_path):
    pytest.importorskip("mujoco")
    install("ridge", RIDGE)
    path = fitted_file(tmp_path / "p", "ridge")
    done = cli("rollout", "--policy", path, "--trials", 1, "--episode-seconds", 1, "--json")
    assert json.loads(done.stdout)["trials"] == 1


def test_it_drives_the_emulated_arm(install, cli, bench, tmp_path):
    install("ridge", RIDGE)
    done = cli("run", "-c", bench.config, "--policy", fitted_file(tmp_path / "p", "ridge"), "--duration", 1)
    assert done.returncode == 0, done.stderr


def test_options_and_data_come_back_exactly(install, tmp_path):
    install("echo", ECHO)
    policy = load_policy(fitted_file(tmp_path / "p", "echo", max_depth="7", deep="true", history=4))
    policy.reset(np.random.default_rng())
    data = policy(Observation(pose()))
    assert data["options"] == {"max_depth": 7, "deep": True, "name": "a", "history": 4}
    assert (data["rate"], data["seen"], data["reset"], policy.spec.history) == (30, {}, True, 4)
    assert (data["big"].tolist(), data["mask"].dtype, data["none"].shape) == ([2**53 + 1], bool, (0, 2))


def test_a_kind_can_ask_for_the_cameras(install, cli, shared, tmp_path):
    install("echo", ECHO + "CAMERAS = True")
    cli("fit", shared / "datasets/numbered_v30", "--kind", "echo", "--units", "percent", "--out", "p")
    policy = load_policy(tmp_path / "p")
    data, cameras = policy(Observation(pose())), policy.spec.cameras
    assert cameras and data["seen"] == {name: [[h, w, 3]] * data["rows"] for name, (w, h) in cameras.items()}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--kind", "eco"], "no --kind eco. Install its package, or use: echo, hold,"),
        (["--kind", "echo", "--option", "max-depth=deep"], "--option max_depth must be a whole number"),
        (["--kind", "echo", "--option", "deep"], "Give NAME=VALUE"),
        (["--kind", "echo", "--option", "kind=mlp"], "takes no --option kind"),
        (["--kind", "echo", "--horizon", "3"], "takes no --horizon"),
    ],
)
def test_a_wrong_kind_or_option_is_refused(install, cli, lines, flags, message):
    install("echo", ECHO)
    done = cli("fit", lines, "--out", "p", *flags)
    assert done.returncode == 2 and message in done.stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("def fit(*_): return 1 / 0", r"so101-echo failed: ZeroDivisionError.*so101_echo.py:\d+"),
        ("def fit(*_): return {'model': object()}", "not JSON serializable"),
        ("def fit(*_): return {'model': np.array([print])}", "not numbers"),
        ("def load(data): return 3", "must return a callable"),
        ("load.spec = {'action_space': 'delta'}", "with no `spec`"),
        ("OPTIONS = {'sizes': [1]}", "so101-echo failed"),
        ("OPTIONS = {'horizon': 0}", "--horizon must be at least 1"),
        ("import so101d\ndef fit(*_): raise so101d.Error('Record more.')", "^Record more.$"),
    ],
)
def test_a_faulty_package_gets_an_error_and_no_file(install, tmp_path, change, message):
    install("echo", ECHO + change)
    with pytest.raises(Error, match=message):
        fitted_file(tmp_path / "p", "echo")
    assert not (tmp_path / "p").exists()


def test_a_file_needs_its_own_package_and_names_it(install, tmp_path):
    info = install("ridge", RIDGE)
    path = fitted_file(tmp_path / "p", "ridge")
    install("ridge", ECHO, "other")
    assert load_policy(path)(Observation(pose())).shape == (6,)
    with pytest.raises(Error, match="in the packages other and so101-ridge"):
        recipe_for("ridge", 30)
    (info / "entry_points.txt").unlink()
    with pytest.raises(Error, match="Install so101-ridge"):
        load_policy(path)
