import contextlib
import http.client
import pickle
import socket
import subprocess
import sys

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from so101d import Action, Decline, Error, Observation, Spec, load_policy
from so101d.policies.answers import ask, spec_of
from so101d.policies.outside.remote import RemotePolicy
from so101d.policies.outside.server import MAX_CLIENTS, MAX_REQUEST_MIB, open_server
from tests.policies.outside.wire import as_map, pack, unpack

POSE = np.arange(6.0) / 3
FRAME = np.random.default_rng(0).integers(0, 256, (24, 32, 3), dtype=np.uint8)
SEEN = Observation(POSE, {"up": FRAME, "other": FRAME}, "tape → box", 1.25, [POSE - 2, POSE - 1])
STOCK = {"observation/state": POSE, "observation/up": FRAME}


class Spy:
    spec = Spec(
        units="percent",
        cameras={"up": (32, 24)},
        rate_hz=15,
        history=2,
        start_pose=(1, 2, 3, 4, 5, 6),
        action_space="delta",
    )

    def __init__(self):
        self.seen, self.draws = [], []

    def reset(self, rng):
        self.draws.append(rng.random())

    def __call__(self, obs):
        self.seen.append(obs)
        if obs.task == "decline":
            raise Decline("too far")
        if obs.task == "fail":
            raise ValueError("broken")
        return Action(np.ones((3, 6)), 0.25, "episode 7")


@pytest.fixture
def spy():
    return Spy()


@pytest.fixture
def url(running, spy):
    return running(open_server(spy, "127.0.0.1", 0))


def stock_call(connection, request):
    connection.send(request if isinstance(request, bytes | str) else pack(request))
    reply = connection.recv(30)
    return reply if isinstance(reply, str) else unpack(reply)


@contextlib.contextmanager
def stock_client(url, **settings):
    with connect(url, proxy=None, **settings) as connection:
        connection.recv(30)
        yield connection


def test_remote_looks_like_local(url, spy):
    policy = load_policy(url)
    spec = spec_of(policy)
    assert vars(spec) == vars(spy.spec) | {"action_space": "absolute"}
    answer = ask(policy, spec, SEEN)
    assert np.array_equal(answer.rows, [POSE + 1] * 3)
    assert (answer.probability, answer.source) == (0.25, "episode 7")
    [seen] = spy.seen
    assert (seen.task, seen.time, list(seen.images)) == (SEEN.task, 1.25, ["up"])
    assert np.array_equal(seen.history, SEEN.history)
    assert np.array_equal(seen.images["up"], FRAME)


def test_a_served_policy_cannot_do_without_a_camera_that_it_names(url):
    with pytest.raises(Error, match="cannot run without its camera `up`"):
        load_policy(f"{url}#camera.up=")


@pytest.mark.parametrize("cameras", [None, ["up"]])
def test_entries_that_the_policy_does_not_use_are_ignored(running, cameras):
    def policy(obs):
        return [len(obs.images)] * 6

    policy.spec = Spec(cameras=cameras)
    unused = {
        "observation/flag": {b"__npgeneric__": True, b"data": 1.0, b"dtype": "<f4"},
        "observation/mask": np.array([True]),
        "observation/name": "left",
    }
    if cameras:
        unused["observation/depth"] = FRAME / 255
    with stock_client(running(open_server(policy, "127.0.0.1", 0))) as connection:
        assert stock_call(connection, STOCK | unused)["actions"].tolist() == [[1] * 6]


def test_a_plain_function_gets_every_camera_and_leaves_units_open(running):
    policy = load_policy(running(open_server(lambda obs: [len(obs.images)] * 6, "127.0.0.1", 0)))
    assert policy.spec == Spec()
    assert policy(SEEN).targets[0, 0] == 2


def test_cameras_are_renamed_and_resized_before_they_travel(url, spy):
    policy = load_policy(f"{url}#camera.up=top&resize=stretch")
    assert policy.spec.cameras == ("top",)
    policy(Observation(POSE, {"top": np.zeros((480, 640, 3), np.uint8)}, history=SEEN.history))
    assert spy.seen[0].images["up"].shape == (24, 32, 3)


def test_options_cannot_contradict_the_served_policy(url):
    with pytest.raises(Error, match="has units=percent, not degrees"):
        load_policy(f"{url}#units=degrees")


def test_a_reset_reaches_the_policy_once_and_repeats_with_its_seed(url, spy):
    policy = load_policy(url)
    for seed in (1, 2, 1):
        policy.reset(np.random.default_rng(seed))
        policy(SEEN)
        policy(SEEN)
    first, second, third = spy.draws
    assert first == third != second


def test_one_client_does_not_inherit_the_memory_of_another(url, spy):
    one, other = load_policy(url), load_policy(url)
    for policy in (one, one, other, one):
        policy(SEEN)
    assert len(spy.draws) == 3


def test_a_decline_and_a_failure_arrive_with_their_reasons(url):
    policy = load_policy(url)
    with pytest.raises(Decline, match="too far"):
        policy(Observation(POSE, SEEN.images, "decline", history=SEEN.history))
    with pytest.raises(Error, match=r"ValueError at test_server\.py:\d+: broken"):
        policy(Observation(POSE, SEEN.images, "fail", history=SEEN.history))


def test_a_stock_client_gets_history_from_its_calls_and_holds_on_a_decline(url, spy):
    with stock_client(url) as connection:
        for step in range(3):
            reply = stock_call(connection, STOCK | {"observation/state": POSE + step})
        assert np.allclose(reply["actions"], POSE + 3)
        assert np.array_equal(stock_call(connection, STOCK | {"prompt": "decline"})["actions"], [POSE])
    assert [seen.history[:, 0].tolist() for seen in spy.seen] == [[0, 0], [0, 0], [0, 1], [1, 2]]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (pickle.dumps(STOCK), "not a msgpack map"),
        ("hello", "it is text"),
        ({"state": POSE}, "no `observation/state`, only: state"),
        (STOCK | {"observation/state": as_map(POSE) | {b"dtype": "|O"}}, "not an array of numbers"),
        (STOCK | {"observation/state": POSE * np.nan}, "not finite"),
        (STOCK | {"observation/state": np.zeros(7)}, "shape (6,)"),
        (STOCK | {"observation/up": as_map(FRAME) | {b"shape": [9999, 9999, 3]}}, "does not match"),
        (STOCK | {"observation/up": FRAME / 255}, "not uint8"),
        (STOCK | {"observation/up": FRAME[:8]}, "at 32x24, and got 32x8"),
        ({"observation/state": POSE}, "needs the camera `up`"),
        (STOCK | {"prompt": 3}, "wrong `prompt`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_gets_text_and_code_1011_and_never_reaches_the_policy(url, spy, request_, message):
    with stock_client(url) as connection:
        assert message in stock_call(connection, request_)
        with pytest.raises(ConnectionClosed, match="1011"):
            connection.recv(30)
    assert not spy.seen
    assert load_policy(url)(SEEN).probability == 0.25


def test_an_oversized_request_is_refused_by_its_header(url):
    with stock_client(url) as connection:
        connection.socket.sendall(b"\x82\xff" + (MAX_REQUEST_MIB * 2**20 + 1).to_bytes(8) + b"mask")
        with pytest.raises(ConnectionClosed, match="1009"):
            connection.recv(30)


def test_clients_are_limited(url):
    with contextlib.ExitStack() as stack:
        for _ in range(MAX_CLIENTS):
            stack.enter_context(stock_client(url))
        with pytest.raises(Error, match="already serving"):
            load_policy(url)


@pytest.mark.parametrize("origin", ["https://page.example", "http://127.0.0.1", "null"])
def test_a_web_page_is_refused(url, origin):
    with pytest.raises(InvalidStatus, match="403"), stock_client(url, origin=origin):
        pass


def test_a_key_guards_all_but_the_health_check(running, spy, monkeypatch):
    monkeypatch.setenv("SO101D_API_KEY", "right")
    url = running(open_server(spy, "127.0.0.1", 0))
    assert load_policy(url)(SEEN).probability == 0.25
    for key in ("wrong", ""):
        monkeypatch.setenv("SO101D_API_KEY", key)
        with pytest.raises(Error, match=r"401.*SO101D_API_KEY"):
            load_policy(url)
    with contextlib.closing(http.client.HTTPConnection(url.removeprefix("ws://"))) as web:
        web.request("GET", "/healthz")
        response = web.getresponse()
        assert (response.status, response.read()) == (200, b"OK\n")


@contextlib.contextmanager
def command(port):
    arguments = [sys.executable, "-m", "so101d", "serve-policy", "hold", "--port", str(port)]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
            process.terminate()
            assert "Traceback" not in process.communicate(timeout=30)[1]
            assert process.returncode == 0
        finally:
            process.kill()


def test_the_command_serves_on_loopback_and_a_client_outlives_its_restart():
    clock = iter(range(0, 1000, 10))
    with command(0) as url:
        assert url.startswith("ws://127.0.0.1:")
        policy = RemotePolicy(url, "", lambda: next(clock))
        assert np.array_equal(policy(SEEN).targets, [POSE])
    with pytest.raises(Error, match="closed the connection"):
        policy(SEEN)
    with command(url.rpartition(":")[2]):
        assert np.array_equal(policy(SEEN).targets, [POSE])


def test_the_command_names_a_busy_port_and_a_wrong_policy(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("serve-policy", "hold", "--port", taken.getsockname()[1])
    assert (result.returncode, "Cannot listen" in result.stderr) == (1, True)
    assert cli("serve-policy", "absent.onnx").returncode == 2
