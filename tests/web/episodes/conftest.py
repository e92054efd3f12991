import re

import pytest

from tests.rig import Program, wait_until


@pytest.fixture
def view(tmp_path):
    """Starts `dataset view`, and gives it with its `port`."""
    started = []

    def start(*arguments):
        started.append(viewer := Program(["dataset", "view", *arguments], tmp_path))
        viewer.port = int(wait_until(lambda: re.search(r"127.0.0.1:(\d+)/episodes", viewer.out))[1])
        return viewer

    yield start
    for viewer in started:
        viewer.kill()
        assert "Traceback" not in viewer.log
