"""`--fast` leaves out the tests that use an emulated rig or start a process, and those marked `slow`."""

import sys

import pytest

_RIGS = {"bench", "camera_bench", "pair_bench", "cli", "site", "opened"}
_STARTED, _REASON = pytest.StashKey(), "it starts a process"
_running = []


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="only the quick tests that start no process")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: a long sweep or simulation, which --fast leaves out")
    if config.getoption("fast"):
        config.addinivalue_line("filterwarnings", f"ignore:(?s).*{_REASON}")
        sys.addaudithook(_skip_at_a_process)


def pytest_ignore_collect(collection_path, config):
    """Importing the physics, the browser and the training libraries would take seconds."""
    if config.getoption("fast") and collection_path.match("test_*.py"):
        text = collection_path.read_text()
        return "\npytestmark = pytest.mark.slow" in text or "\nfrom playwright" in text or None
    return None


def pytest_collection_modifyitems(config, items):
    if config.getoption("fast"):
        items[:] = [
            each for each in items if _RIGS.isdisjoint(each.fixturenames) and "slow" not in each.keywords
        ]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    _running.append(item)
    try:
        return (yield)
    finally:
        _running.clear()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    finally:
        # A skip that was raised in another thread has not reached the test.
        if _STARTED in item.stash:
            pytest.skip(_REASON)


def _skip_at_a_process(event, _):
    if event in ("subprocess.Popen", "os.fork") and _running:
        _running[0].stash[_STARTED] = True
        pytest.skip(_REASON)
