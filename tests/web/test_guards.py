import select
from contextlib import ExitStack, suppress

import psutil
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from so101d.web.api import MAX_STREAMS
from so101d.web.connections import MAX_CONNECTIONS
from tests.rig import wait_until

TELEOP = "/api/v1/commands/teleop"


def refusal_of_stream(site, path="live", **options):
    try:
        with site.stream(path, **options):
            return None
    except InvalidStatus as error:
        return error.response.status_code


@pytest.mark.parametrize("origin", ["http://other.example", "null", "http://127.0.0.1:1", "{}.other.example"])
def test_a_foreign_origin_is_refused(site, origin):
    origin = origin.format(site.url)
    site.do("hold")
    assert site.ask("POST", TELEOP, headers={"Origin": origin}).status == 403
    assert refusal_of_stream(site, origin=origin) == 403
    assert site.status()["mode"] in ("idle", "hold")


@pytest.mark.parametrize(
    "host", ["other.example", "localhost.other.example", "a@localhost", "localhost:x", ""]
)
def test_a_foreign_host_is_refused_even_with_its_own_origin(site, host):
    for method, path in (("POST", TELEOP), ("GET", "/"), ("GET", "/metrics")):
        assert site.ask(method, path, headers={"Host": host, "Origin": f"http://{host}"}).status == 403


@pytest.mark.parametrize("host", ["localhost", "LocalHost:9000", "[::1]:9000"])
def test_a_tunnel_from_another_loopback_port_is_let_in(site, host):
    assert site.ask("GET", "/api/v1/status", headers={"Host": host, "Origin": f"http://{host}"}).status == 200


def test_the_page_runs_only_its_own_scripts_and_cannot_be_framed(site):
    policy = site.ask("GET", "/").headers["Content-Security-Policy"]
    assert "script-src 'self';" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert site.ask("GET", TELEOP).status == 405
    assert site.ask("GET", "/static/../api.py").status == 404


def test_a_large_body_is_refused_whether_or_not_its_length_is_stated(site):
    assert site.ask("POST", TELEOP, headers={"Content-Length": str(10**9)}).status == 413
    assert site.ask("POST", TELEOP, iter([b" " * 9000] * 2)).status == 413


@pytest.mark.parametrize("body", [b"[]", b"{", b"\xff", b'{"name": "\xff"}', b'{"name":' + b"[" * 9000])
def test_a_malformed_body_is_refused(site, body):
    assert site.ask("POST", "/api/v1/commands/policy", body).status == 400


@pytest.mark.parametrize(
    ("command", "body", "status", "cause"),
    [
        ("policy", {"name": "mine.py:wave"}, 403, "wave, stuck"),
        ("policy", {"name": ["wave"]}, 403, "web.policies"),
        ("policy", {"name": "wave", "spec": "mine.py:Stuck"}, 400, "does not take `spec`"),
        ("policy", {"name": "wave", "task": "x" * 1001}, 400, "task"),
        ("replay", {"dataset": "data/a", "episode": None}, 400, "needs `episode`"),
        ("replay", {"dataset": "data/absent", "episode": 0}, 400, "absent"),
        ("record", {"dataset": "data/a", "task": "t", "episodes": 0}, 400, "episodes"),
        ("next", {}, 409, "Nothing is being recorded"),
        ("subscribe", {}, 404, "no such command"),
    ],
)
def test_a_bad_command_is_told_why(site, command, body, status, cause):
    found, error = site.command(command, **body)
    assert found == status and cause in error


def test_no_dataset_name_leaves_the_allowed_folder(site):
    outside = site.bench.folder / "outside"
    (outside / "meta").mkdir(parents=True)
    (outside / "meta/info.json").touch()
    (site.folder / "data").mkdir(exist_ok=True)
    (site.folder / "data/link").symlink_to(outside)
    names = ["data/..", "data/../x", "data/a/b", "data/", "data", "x/y", "data/a\0", "data/a\n", "data/link"]
    for name in [*names, str(outside), f"data/{outside}", 7]:
        assert site.command("record", dataset=name, task="t")[0] == 403
        assert site.command("replay", dataset=name, episode=0)[0] == 403
    assert site.get("rig")["datasets"] == []


def test_a_flood_on_a_stream_ends_that_stream(site):
    with site.stream("live") as stream, pytest.raises(ConnectionClosed):
        stream.send("x" * 2000)
        stream.recv(30), stream.recv(30)


def test_with_fifty_stalled_clients_goals_go_on_and_stop_works(site):
    site.do("policy", name="wave")
    with ExitStack() as stack:
        for path in ["live", "cameras/up"] * 20:
            assert b"101" in stack.enter_context(site.stalled_stream(path)).recv(20)
        for _ in range(10):
            stack.enter_context(site.raw("GET /metrics HTTP/1.1\nHost: localhost\n\n" * 50))
        site.bench.follower.wait_for_goals(45)
        assert site.status()["mode"] in ("engaging", "active")
        site.do("hold")
        assert site.status()["mode"] == "hold"


def test_streams_are_capped_and_stalled_ones_lose_their_place(site):
    with ExitStack() as stack:
        for _ in range(MAX_STREAMS + 1):
            answer = stack.enter_context(site.stalled_stream("live")).recv(20)
        assert b"503" in answer
        site.do("hold")
        wait_until(lambda: refusal_of_stream(site) is None)


def test_connections_are_capped_by_dropping_the_silent_so_a_stop_gets_in(site):
    web = site.daemon.child("web")
    site.do("teleop")
    halves = ["", "GET / HT", f"POST {TELEOP} HTTP/1.1\nHost: localhost\nContent-Length: 9\n\n"]
    with ExitStack() as stack:
        crowd = [stack.enter_context(site.raw(halves[each % 3])) for each in range(MAX_CONNECTIONS + 30)]
        site.do("hold")
        assert site.status()["mode"] == "hold"
        assert select.select([crowd[0]], [], [], 30)[0]
        with suppress(ConnectionResetError):
            assert crowd[0].recv(1) == b""
        established = [each for each in web.net_connections() if each.status == psutil.CONN_ESTABLISHED]
        assert len(established) <= MAX_CONNECTIONS
