"""Against the published openpi-client, which needs numpy 1 and so an environment of its own."""

import os
import subprocess
import threading
from pathlib import Path

import av
import numpy as np
import pytest

from so101d import Decline, Observation, load_policy
from so101d.policies.outside.server import open_server

CLIENT = """
import sys
import numpy as np
from openpi_client.action_chunk_broker import ActionChunkBroker
from openpi_client.websocket_client_policy import WebsocketClientPolicy

client = WebsocketClientPolicy(host="127.0.0.1", port=int(sys.argv[1]), api_key="shared")
assert client.get_server_metadata()["so101d"]["version"] == 1
image = np.arange(4 * 5 * 3, dtype=np.uint8).reshape(4, 5, 3)
for dtype in ("<f4", "<f8", ">f8", "<f2", "<i8"):
    state = np.arange(6).astype(dtype)
    obs = {"observation/state": state, "observation/image": image[::-1], "prompt": "tape", "n": np.int32(3)}
    result = client.infer(obs)
    assert np.array_equal(result["actions"], [state, state + 45]), result
    assert result["server_timing"]["infer_ms"] >= 0
broker = ActionChunkBroker(client, action_horizon=2)
assert [broker.infer(obs)["actions"][0] for _ in range(4)] == [0, 45, 0, 45]
assert np.array_equal(client.infer({**obs, "prompt": "else"})["actions"], [state])
try:
    client.infer({})
except RuntimeError as error:
    print(error)
"""

SERVER = """
import sys
import numpy as np
from openpi_client import image_tools, msgpack_numpy
from websockets.sync.server import serve

def talk(connection):
    connection.send(msgpack_numpy.packb({"reset_pose": np.zeros(6), "scale": np.float32(2)}))
    data = connection.recv()
    obs = msgpack_numpy.unpackb(data)
    theirs = image_tools.resize_with_pad(np.load(sys.argv[1]), 224, 224)
    same_bytes = msgpack_numpy.packb(obs) == data
    np.savez(sys.argv[2], ours=obs["observation/image"], theirs=theirs, same_bytes=same_bytes)
    actions = np.stack([obs["observation/state"] + len(obs["prompt"])] * 50)
    connection.send(msgpack_numpy.packb({"actions": actions, "policy_timing": {"infer_ms": np.float64(1)}}))

with serve(talk, "127.0.0.1", 0, compression=None, max_size=None) as server:
    print(server.socket.getsockname()[1], flush=True)
    server.serve_forever()
"""


@pytest.fixture
def openpi_python():
    if "OPENPI_PYTHON" not in os.environ:
        pytest.skip("needs OPENPI_PYTHON, an interpreter with openpi-client and typing_extensions")
    return Path(os.environ["OPENPI_PYTHON"]).absolute()


def test_their_client_uses_our_server(openpi_python, monkeypatch):
    def policy(obs):
        if obs.task != "tape":
            raise Decline("unknown task")
        return [obs.state, obs.state + obs.images["image"][0, 0, 0]]

    monkeypatch.setenv("SO101D_API_KEY", "shared")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with open_server(policy, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = [openpi_python, "-c", CLIENT, str(server.socket.getsockname()[1])]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr
    assert "has no `observation/state`" in result.stdout


def test_our_client_uses_their_encoding_and_their_padding(openpi_python, shared, tmp_path):
    with av.open(shared / "video/wrist_camera.mp4") as video:
        frame = next(video.decode(video=0)).to_ndarray(format="rgb24")
    np.save(tmp_path / "frame.npy", frame)
    command = [openpi_python, "-c", SERVER, tmp_path / "frame.npy", tmp_path / "seen.npz"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = f"ws://127.0.0.1:{int(server.stdout.readline())}"
            policy = load_policy(f"{url}#units=degrees&camera.observation/image=up")
            action = policy(Observation(np.arange(6), {"up": frame}, "tape → box"))
        finally:
            server.kill()
    assert np.array_equal(action.targets, [np.arange(6) + 10] * 50)
    seen = np.load(tmp_path / "seen.npz")
    assert seen["same_bytes"]
    assert np.array_equal(seen["ours"].any(axis=(1, 2)), seen["theirs"].any(axis=(1, 2)))
    difference = np.abs(seen["ours"].astype(int) - seen["theirs"]).mean()
    print(f"mean difference from resize_with_pad: {difference:.2f} of 255")
    assert difference < 1
