import logging
import os
import signal
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings

from tests.rig import Bench
from tests.warm import WarmPython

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


@pytest.fixture(autouse=True)
def _log_levels():
    """Code that is meant for a process of its own changes them, which later tests would see in `caplog`."""
    levels = {log: log.level for log in (logging.getLogger(), logging.getLogger("so101d"))}
    yield
    for log, level in levels.items():
        log.setLevel(level)


@pytest.fixture(scope="session")
def shared():
    """Real recordings, calibration files and bus traffic, kept beside the checkout."""
    if not SHARED.is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("../shared/data is absent")
    return SHARED


@pytest.fixture(scope="session")
def _warm_python():
    with closing(WarmPython()) as python:
        yield python


@pytest.fixture
def cli(tmp_path, _warm_python):
    """Runs `so101d` to its end in a scratch folder. No command may end in a traceback."""

    def run(*arguments, timeout=120):
        result = _warm_python.run(list(map(str, arguments)), tmp_path, timeout)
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
