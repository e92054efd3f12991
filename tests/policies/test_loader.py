import sys

import numpy as np
import pytest

from so101d import Error, Observation, load_policy

POSE = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def answer(spec):
    return np.asarray(load_policy(spec)(Observation(POSE))).tolist()


def test_hold_answers_the_present_pose():
    assert answer("hold") == POSE


@pytest.mark.parametrize("folder", ["plain", "with space", "take#2", "a#b=c", "at 12:30"])
def test_a_function_in_a_file(tmp_path, folder):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "mine.py").write_text("def double(obs):\n    return obs.state * 2\n")
    assert answer(f"{folder}/mine.py:double") == [2, 4, 6, 8, 10, 12]


def test_a_file_imports_its_neighbours_and_a_class_is_built(tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/my_neighbour.py").write_text("POSE = [7] * 6\n")
    (tmp_path / "code/mine.py").write_text(
        "from my_neighbour import POSE\nclass Still:\n    def __call__(self, obs):\n        return POSE\n"
    )
    assert answer("code/mine.py:Still") == [7] * 6


def test_a_function_in_a_module(tmp_path):
    (tmp_path / "my_policies").mkdir()
    (tmp_path / "my_policies/simple.py").write_text("def zero(obs):\n    return [0] * 6\n")
    assert answer("my_policies.simple:zero") == [0] * 6


@pytest.mark.parametrize(
    ("code", "spec", "message"),
    [
        ("", "absent.py:f", "no such file"),
        ("", "absent_module:f", "No module named"),
        ("", "mine.py:f", "defines no `f`"),
        ("", "mine.py", "mine.py:policy"),
        ("f = 3", "mine.py:f", "not callable"),
        ("def f(:", "mine.py:f", "SyntaxError"),
        ("\n1 / 0", "mine.py:f", "ZeroDivisionError at mine.py:2"),
        ("raise SystemExit(3)", "mine.py:f", "SystemExit"),
        ("f = print", "mine.py:f#units=degrees", "takes no options, so not `units`"),
        ("", "absent.onnx#units=degrees", "no policy at `absent.onnx`"),
        ("", "", "no policy at"),
        pytest.param("", "x" * 5000, "no policy at", id="long"),
        ("", ".", "no LeRobot checkpoint"),
        ("", "http://127.0.0.1", "There are: ws://, wss://"),
    ],
)
def test_what_is_no_policy_is_named(tmp_path, code, spec, message):
    (tmp_path / "mine.py").write_text(code)
    with pytest.raises(Error, match=message):
        load_policy(spec)


def test_any_other_file_is_read_as_a_fitted_policy(tmp_path):
    (tmp_path / "notes.txt").write_text("no policy")
    with pytest.raises(Error, match=r"notes\.txt"):
        load_policy(tmp_path / "notes.txt")
    with pytest.raises(Error, match="takes no options"):
        load_policy("notes.txt#units=degrees")


def test_a_missing_extra_says_what_to_install(tmp_path, monkeypatch):
    (tmp_path / "model.onnx").touch()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    for module in ("onnx_model", "onnx_session"):
        monkeypatch.delitem(sys.modules, f"so101d.policies.outside.{module}", raising=False)
    with pytest.raises(Error, match=r'pip install "\.\[onnx\]"'):
        load_policy("model.onnx")


@pytest.fixture
def installed_package(tmp_path, monkeypatch):
    info = tmp_path / "site/still_arm-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: still-arm\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[so101d.policies]\nstill = still_arm:load\nbroken = still_arm_absent:load\n"
    )
    (tmp_path / "site/still_arm.py").write_text(
        "def load(argument):\n    pose = [float(argument)] * 6\n    return lambda obs: pose\n"
    )
    monkeypatch.syspath_prepend(tmp_path / "site")


def test_an_installed_package_adds_a_kind(installed_package):
    assert answer("still://12.5") == [12.5] * 6


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("still://high", "Cannot load still://: ValueError at still_arm.py:2"),
        ("broken://", "No module named 'still_arm_absent'"),
        ("stil://1", "broken://, still://"),
    ],
)
def test_a_failing_or_unknown_kind_is_named(installed_package, spec, message):
    with pytest.raises(Error, match=message):
        load_policy(spec)
