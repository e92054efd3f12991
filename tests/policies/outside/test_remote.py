"""Our client, against loopback servers that behave as openpi's does, or worse."""

import logging
import pickle
import socket
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.sync.server import serve

from so101d import Error, Observation, Spec, load_policy
from so101d.policies.outside.protocol import Message, ProtocolError
from so101d.policies.outside.remote import RemotePolicy
from tests.policies.outside.wire import as_map, pack, unpack

POSE = np.arange(6.0)
CHUNK = np.arange(60, dtype=np.float32).reshape(10, 6)
GOOD = pack({"actions": CHUNK, "server_timing": {"infer_ms": 1.0}})
RED = np.full((480, 640, 3), [255, 0, 0], np.uint8)
SEEN = Observation(POSE, {"up": RED, "side": RED[:240]}, "pick it up")


@pytest.fixture
def stock(running):
    """Gives `replies` in turn, then `GOOD`. A reply of None is silence."""

    def start(*replies, greeting=b"\x80", **settings):
        server = SimpleNamespace(replies=list(replies), requests=[], headers=[], greeting=greeting)

        def talk(connection):
            server.headers.append(connection.request.headers)
            connection.send(server.greeting)
            for request in connection:
                server.requests.append(unpack(request))
                reply = server.replies.pop(0) if server.replies else GOOD
                if reply is not None:
                    connection.send(reply(connection) if callable(reply) else reply)

        quiet = logging.Logger("stock", logging.CRITICAL)
        server.url = running(serve(talk, "127.0.0.1", 0, max_size=None, logger=quiet, **settings))
        return server

    return start


@pytest.fixture
def clock():
    return SimpleNamespace(now=0.0)


def client(server, clock, options=""):
    return RemotePolicy(server.url, f"units=degrees&{options}", lambda: clock.now)


def test_the_default_request_is_that_of_openpi(stock):
    server = stock()
    policy = load_policy(f"{server.url}#units=percent&rate_hz=30&camera.observation/image=up")
    assert policy.spec == Spec(units="percent", cameras=("up",), rate_hz=30)
    assert np.array_equal(policy(SEEN).targets, CHUNK)
    [request] = server.requests
    assert request.keys() == {"observation/state", "observation/image", "prompt"}
    assert (request["prompt"], request["observation/state"].tolist()) == ("pick it up", POSE.tolist())
    expected = np.zeros((224, 224, 3), np.uint8)
    expected[28:196, :, 0] = 255
    assert np.array_equal(request["observation/image"], expected)
    assert "Authorization" not in server.headers[0]


def test_keys_sizes_and_layout_are_options(stock, clock):
    server = stock(pack({"Plan": CHUNK.tolist()}))
    options = (
        "state_key=Joints&gripper_key=grip&task_key=task&action_key=Plan&image_size=64x48&channels_first=true"
        "&camera.images:high=up&camera.images:low=side"
    )
    assert np.array_equal(client(server, clock, options)(SEEN).targets, CHUNK)
    [request] = server.requests
    assert (request["Joints"].tolist(), request["grip"].tolist()) == ([0, 1, 2, 3, 4], [5])
    assert request["task"] == "pick it up"
    assert {name: each.shape for name, each in request["images"].items()} == dict.fromkeys(
        ["high", "low"], (3, 48, 64)
    )


def test_a_still_arm_is_never_filtered_out(stock, clock):
    server = stock()
    policy = client(server, clock, "camera.top=up&resize=none")
    for shade in range(3):
        policy(Observation(POSE, {"up": np.full((4, 4, 3), shade, np.uint8)}))
    assert [request["top"].sum() for request in server.requests] == [0, 48, 96]


def test_a_stock_server_needs_units(stock):
    url = stock(greeting=pack({"reset_pose": POSE})).url
    with pytest.raises(Error, match=f"{url}#units=degrees"):
        load_policy(url)


def test_secrets_are_sent_but_never_shown(stock, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("SO101D_API_KEY", "key-of-mine\n")
    server = stock("Traceback\n  ...\nKeyError: \x1b[2J'observation/image' for key-of-mine")
    with pytest.raises(Error, match=r"KeyError: .*'observation/image'.*camera\.KEY") as failed:
        load_policy(f"{server.url}/?token=key-of-mine#units=degrees")(SEEN)
    with pytest.raises(Error, match="`api_key` is not an option") as misplaced:
        load_policy(f"{server.url}#api_key=key-of-mine")
    assert server.headers[0]["Authorization"] == "Api-Key key-of-mine"
    shown = f"{failed.value} {misplaced.value} {caplog.text}"
    assert "key-of-mine" not in shown
    assert "\x1b" not in shown


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (pickle.dumps({"actions": [0] * 6}), "not a msgpack map"),
        (GOOD[:-5], "not a msgpack map"),
        (b"\x81\xa1a" + b"\x91" * 1_000_000 + b"\xc0", "not a msgpack map"),
        (pack(dict.fromkeys(map(str, range(1000)))), "not a msgpack map"),
        (pack({"actions": as_map(CHUNK) | {b"dtype": "|O"}}), "not an array of numbers"),
        (pack({"actions": as_map(CHUNK) | {b"shape": [11, 6]}}), "does not match its 240 bytes"),
        (pack({"actions": as_map(CHUNK) | {b"shape": [-1, 6]}}), "not an array of numbers"),
        (pack({"actions": [[0] * 6, [0]]}), "not an array of numbers"),
        (pack({"action": CHUNK}), "no `actions`, only: action.*action_key"),
        (pack({"actions": CHUNK, "more": bytes(5 * 2**20)}), "sent over 4 MiB"),
        (lambda connection: connection.close(), "closed the connection"),
    ],
    ids=["pickle", "cut", "deep", "wide", "object", "shape", "minus", "ragged", "key", "huge", "hang-up"],
)
def test_a_bad_reply_is_refused_and_the_next_call_recovers(stock, clock, reply, message):
    policy = client(stock(reply), clock)
    with pytest.raises(Error, match=message):
        policy(SEEN)
    clock.now += 1
    assert np.array_equal(policy(SEEN).targets, CHUNK)


@given(st.integers(0, len(GOOD) - 1), st.binary(max_size=4))
def test_a_damaged_message_is_numbers_or_a_protocol_error(place, damage):
    try:
        kind = Message(GOOD[:place] + damage + GOOD[place + 1 :]).array("actions").dtype.kind
    except ProtocolError:
        return
    assert kind in "fiu"


def test_a_late_reply_never_answers_a_later_call(stock, clock):
    gave_up = threading.Event()
    server = stock(lambda _: gave_up.wait(30) and pack({"actions": -CHUNK}))
    policy = client(server, clock, "start_timeout_s=0.2")
    with pytest.raises(Error, match="did not answer in time"):
        policy(SEEN)
    gave_up.set()
    clock.now += 1
    assert np.array_equal(policy(SEEN).targets, CHUNK)


@pytest.mark.slow
def test_only_the_first_call_may_take_long(stock, clock):
    server = stock(lambda _: threading.Event().wait(1.5) or GOOD, None)
    policy = client(server, clock, "timeout_s=1")
    policy(SEEN)
    with pytest.raises(Error, match="did not answer in time"):
        policy(SEEN)


@pytest.mark.slow
def test_a_server_that_stops_reading_cannot_block_the_send(running):
    finished = threading.Event()

    def deaf(connection):
        with connection.recv_flow_control:
            connection.send(b"\x80")
            finished.wait(60)

    url = running(serve(deaf, "127.0.0.1", 0, max_size=None, close_timeout=0))
    policy = load_policy(f"{url}#units=degrees&camera.top=up&image_size=4000x4000&start_timeout_s=0.5")
    with pytest.raises(Error, match="did not answer in time"):
        policy(SEEN)
    finished.set()


def test_attempts_back_off_to_one_in_two_seconds(stock, clock):
    server = stock(*["out of memory"] * 100)
    policy = client(server, clock)
    for tick in range(300):
        clock.now = tick / 30
        with pytest.raises(Error, match="out of memory"):
            policy(SEEN)
    # At 0, 0.1, 0.3, 0.7, 1.5, 3.1, 5.1, 7.1 and 9.1 s.
    assert len(server.headers) == 9


def test_a_port_that_refuses_or_says_nothing_is_named():
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        spec = f"ws://127.0.0.1:{port.getsockname()[1]}#units=degrees&timeout_s=0.3"
        with pytest.raises(Error, match="cannot be reached: connection refused"):
            load_policy(spec)
        port.listen()
        with pytest.raises(Error, match="did not answer in time"):
            load_policy(spec)


@pytest.mark.parametrize("url", ["ws://", "ws://127.0.0.1:port", "ws://127.0.0.1:99999", "ws://[::1"])
def test_a_malformed_address_is_refused(url):
    with pytest.raises(Error, match="ws://HOST:PORT"):
        load_policy(url)


@pytest.mark.parametrize(
    ("greeting", "message"),
    [
        (pack({"so101d": {"version": 2}}), "newer so101d"),
        (pack({"so101d": {"version": 1, "spec": {"units": "radians"}}}), "radians"),
        (pack({"so101d": {"version": 1, "spec": {"joints": ["wheel"]}}}), "joints wheel"),
        (b"hello", "greeting"),
    ],
)
def test_a_greeting_that_we_cannot_use_is_refused(stock, greeting, message):
    with pytest.raises(Error, match=message):
        load_policy(stock(greeting=greeting).url)


def test_a_server_that_comes_back_in_other_units_is_refused(stock, clock):
    server = stock("restarting", greeting=pack({"so101d": {"version": 1, "spec": {"units": "degrees"}}}))
    policy = client(server, clock)
    server.greeting = pack({"so101d": {"version": 1, "spec": {"units": "percent"}}})
    for message in ("restarting", "another spec", "another spec"):
        clock.now += 10
        with pytest.raises(Error, match=message):
            policy(SEEN)


def test_wss_to_a_server_without_tls_is_explained(stock):
    with pytest.raises(Error, match="write ws://"):
        load_policy(stock().url.replace("ws:", "wss:"))


def test_a_forked_child_makes_a_connection_of_its_own(stock):
    script = """
import os, sys, numpy, so101d
policy, seen = so101d.load_policy(sys.argv[1]), so101d.Observation(numpy.zeros(6), {})
if os.fork():
    os.wait()
print(policy(seen).targets.sum(), flush=True)
"""
    server = stock()
    printed = subprocess.check_output([sys.executable, "-c", script, f"{server.url}#units=degrees"])
    assert [float(each) for each in printed.split()] == [CHUNK.sum()] * 2
    assert len(server.headers) == 2


def test_pings_are_answered_between_calls(running):
    answered = threading.Event()

    def ping(connection):
        connection.send(b"\x80")
        loaded.wait(30)
        if connection.ping().wait(30):
            answered.set()

    loaded = threading.Event()
    policy = load_policy(running(serve(ping, "127.0.0.1", 0)) + "#units=degrees")
    loaded.set()
    assert answered.wait(30)
    assert policy.spec.units == "degrees"


def test_a_server_that_repeats_the_urls_secrets_does_not_get_them_shown(stock, clock):
    def repeat(connection):
        return f"no {connection.request.path} or a+hunter2 for {connection.request.headers['Authorization']}"

    url = stock(repeat).url.replace("//", "//me:hunter3@") + "/?token=a%2Bhunter2"
    with pytest.raises(Error, match=r"failed: no /\?\*\*\* or \*\*\* for Basic \*\*\*"):
        RemotePolicy(url, "units=degrees", lambda: clock.now)(SEEN)


@pytest.mark.parametrize(
    "spec",
    [
        "ws://me:x#hunter2@127.0.0.1:1",
        "ws://me:x/hunter2@127.0.0.1:1",
        "ws://127.0.0.1:1#units=degrees?token=hunter2",
        "me:hunter2@127.0.0.1:1/?token=hunter2",
        "ws:/me:hunter2@127.0.0.1:1",
    ],
)
def test_a_mistyped_url_is_refused_without_its_secrets(spec):
    with pytest.raises(Error) as refusal:
        load_policy(spec)
    assert "hunter2" not in str(refusal.value)
