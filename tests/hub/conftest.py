import pytest

from tests.hub.mock_hub import MockHub


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A Hub on loopback, for the processes that a test starts. This one stays offline."""
    import huggingface_hub.constants

    assert huggingface_hub.constants.HF_HUB_OFFLINE
    with MockHub() as server:
        for name, value in server.environment(tmp_path / "hf").items():
            monkeypatch.setenv(name, value)
        yield server
        server.flowing.set()
        server.shutdown()
