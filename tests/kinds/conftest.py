import pytest

from so101d.datasets.episodes import read_episodes
from tests.kinds.sweeps import line, write_dataset


@pytest.fixture(scope="session")
def tape(shared):
    return shared / "datasets/pick_place_tape"


@pytest.fixture(scope="session")
def tape_episodes(tape):
    return read_episodes(tape)


@pytest.fixture(scope="session")
def lines(tmp_path_factory):
    """A dataset of ours, in degrees: four straight sweeps, one degree of lift apart."""
    root = tmp_path_factory.mktemp("datasets") / "lines"
    return write_dataset(root, [line(index, lift=index) for index in range(4)])
