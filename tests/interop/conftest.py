import os
from pathlib import Path

import pytest


@pytest.fixture
def lerobot_python(monkeypatch):
    """The interpreter of an environment that holds LeRobot 0.6.1."""
    if "LEROBOT_PYTHON" not in os.environ:
        pytest.skip("needs LeRobot: run scripts/interop")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    return Path(os.environ["LEROBOT_PYTHON"]).absolute()
