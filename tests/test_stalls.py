import subprocess
import sys

FAILING = """
from pathlib import Path
from tests import stalls

def fail(name, message):
    with Path(name).open("a") as runs:
        runs.write("x")
    stalls._stalls.append(1.0)
    assert 2 <= 1, message

def test_plain():
    fail("plain", "too late")

def test_safety():
    fail("safety", stalls.SAFETY)
"""


def test_after_a_stall_a_failure_is_run_again_unless_it_is_one_of_safety(tmp_path, pytestconfig):
    (tmp_path / "test_failing.py").write_text(FAILING)
    command = [sys.executable, "-m", "pytest", "-c", pytestconfig.inipath, "-p", "no:cacheprovider"]
    result = subprocess.run([*command, "test_failing.py"], cwd=tmp_path, capture_output=True, text=True)
    assert "2 failed" in result.stdout, result.stdout + result.stderr
    assert [(tmp_path / name).read_text() for name in ("plain", "safety")] == ["xxx", "x"]
