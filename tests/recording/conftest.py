import pytest

from tests.recording.sessions import keep_leader_near


@pytest.fixture
def root(bench):
    """Where `sessions.start` records to."""
    keep_leader_near(bench)
    return bench.folder / "set"
