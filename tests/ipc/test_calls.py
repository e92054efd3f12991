import socket

import msgspec
import numpy as np
import pytest

from so101d.core.errors import Error, InputError
from so101d.core.requests import Request
from so101d.ipc import calls


def test_numpy_s_numbers_are_sent_as_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr(calls, "_PROMPT_SECONDS", 0.05)
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind("socket")
        silent.listen()
        with pytest.raises(Error, match="not answered"):
            calls.call("socket", Request("status", options=[np.int64(3), np.float32(0.5)]))
        with silent.accept()[0] as connection:
            assert msgspec.json.decode(connection.recv(1000))["options"] == [3, 0.5]


def test_any_other_object_is_refused():
    with pytest.raises(InputError, match="cannot hold a function"):
        calls.call("nowhere", Request("policy", options={"task": lambda: 0}))
