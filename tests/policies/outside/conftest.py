import contextlib
import threading

import pytest


@pytest.fixture(autouse=True)
def no_api_key(monkeypatch):
    monkeypatch.delenv("SO101D_API_KEY", raising=False)


@pytest.fixture
def running():
    """Runs a websockets server until the test ends, and gives its address."""
    with contextlib.ExitStack() as stack:

        def run(server):
            url = f"ws://127.0.0.1:{server.socket.getsockname()[1]}"
            threading.Thread(target=server.serve_forever, daemon=True).start()
            stack.enter_context(server)
            return url

        yield run
