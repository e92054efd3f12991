import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from tests.rig import Bench

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# A mistyped path can look like a Hub ID. Only the tests that set up a mock Hub undo this, for that mock.
os.environ["HF_HUB_OFFLINE"] = "1"


@pytest.fixture(scope="session", autouse=True)
def _away_from_home(tmp_path_factory):
    """`serve` keeps its tick log in the user's state folder."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def shared():
    """Real recordings, calibration files and bus traffic, kept beside the checkout."""
    if not SHARED.is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("../shared/data is absent")
    return SHARED


@pytest.fixture
def cli(tmp_path):
    """Runs `so101d` to its end in a scratch folder. No command may end in a traceback."""

    def run(*arguments, timeout=120):
        result = subprocess.run(
            [sys.executable, "-m", "so101d", *map(str, arguments)],
            cwd=tmp_path,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert "Traceback" not in result.stderr, result.stderr
        return result

    return run


@pytest.fixture
def bench(tmp_path):
    """Two emulated arms, without cameras."""
    with Bench(tmp_path, cameras=()) as bench:
        yield bench


@pytest.fixture
def pair_bench(tmp_path):
    """Two followers and two leaders, without cameras."""
    with Bench(tmp_path, cameras=(), pair=True) as bench:
        yield bench


@pytest.fixture
def camera_bench(tmp_path):
    with Bench(tmp_path) as bench:
        yield bench
