import json
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from urllib.parse import quote

import pytest
from websockets.exceptions import InvalidStatus

from so101d import Client
from so101d.core.errors import InputError
from so101d.core.settings import WebSettings
from so101d.daemon.web_host import Listener
from so101d.web.api import MAX_COMMANDS
from tests.rig import wait_until
from tests.stalls import SAFETY
from tests.web.serving import Site

TOKEN = "c2VjcmV0/c2VjcmV0+c2VjcmV0=="


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("SO101D_TOKEN", raising=False)


@pytest.mark.parametrize("address", ["0", ":0", " LocalHost:0 ", "http://127.0.0.1:0/"])
def test_these_addresses_mean_loopback(address):
    with Listener(address, WebSettings()).socket as bound:
        assert bound.getsockname()[0] == "127.0.0.1"


@pytest.mark.parametrize("address", ["", "localhost", "65536", "-1", "a b:1", "::1:80", "²"])
def test_a_bad_address_is_named(address):
    with pytest.raises(InputError, match="Give PORT or HOST:PORT"):
        Listener(address, WebSettings())


def test_without_a_good_token_nothing_is_bound_beyond_loopback(monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it was bound"))
    for address, hosts in (("0.0.0.0:0", ()), ("[::]:0", ()), ("0", ("arm.example",))):
        with pytest.raises(InputError, match="needs a token"):
            Listener(address, WebSettings(hosts=hosts))
    monkeypatch.setenv("SO101D_TOKEN", "short")
    with pytest.raises(InputError, match="SO101D_TOKEN must be 16"):
        Listener("0.0.0.0:0", WebSettings())


def test_a_port_in_use_ends_the_command_before_the_arm_is_touched(bench, cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("teleop", "-c", bench.config, "--http", taken.getsockname()[1])
    assert result.returncode == 1 and "already in use. Give --http another address" in result.stderr
    assert bench.follower.requests == []


def test_the_token_guards_all_but_the_page_and_shows_nowhere(bench, monkeypatch):
    monkeypatch.setenv("SO101D_TOKEN", TOKEN)
    bench.configure(web={"address": 0, "hosts": ["Arm.example"]})
    site = Site(bench, "serve", token=TOKEN)
    routes = [("POST", "/api/v1/commands/teleop"), ("GET", "/metrics"), ("GET", "/api/v1/status")]
    for offered in ("", "Bearer", f"Bearer {TOKEN}x", f"Basic {TOKEN}", "Bearer é"):
        for method, path in routes:
            assert site.ask(method, path, headers={"Authorization": offered}).status == 401
    with pytest.raises(InvalidStatus, match="401"), site.stream("live", additional_headers={}):
        pass
    protocols = ["so101d.v1", f"bearer.{quote(TOKEN, safe='')}"]
    with site.stream("live", additional_headers={}, subprotocols=protocols) as stream:
        assert json.loads(stream.recv(30))["status"]["mode"] == "idle"
    assert site.ask("GET", "/", headers={"Host": "arm.example"}).status == 200
    assert site.ask("GET", "/metrics", headers=site.headers | {"Host": "other.example"}).status == 403
    for child in site.daemon.children():
        assert TOKEN not in str((child.cmdline(), child.environ()))
    assert site.daemon.stop() == 0
    assert TOKEN not in site.daemon.log and bench.follower.goals() == []


def test_a_dead_or_hung_web_process_is_replaced_while_the_arm_moves_on(bench):
    site = Site(bench, "teleop", "--http", "0")

    def answers():
        with suppress(ConnectionError):
            return site.status()

    site.reach("active")
    site.daemon.child("web").kill()
    site.daemon.expect("The dashboard's process was ended by signal 9")
    wait_until(answers)
    site.daemon.child("web").suspend()
    with site.raw("POST /api/v1/commands/release HTTP/1.1\nHost: localhost\n\n"):
        bench.follower.wait_for_goals(30)
        site.daemon.expect("The dashboard's process hangs")
        # What was sent to the hung one is not carried out late.
        assert wait_until(answers)["mode"] == "active", site.daemon.log
    bench.follower.wait_for_goals(10)
    assert bench.follower.torque() == [1] * 6, SAFETY


def test_a_command_that_waited_through_a_stall_does_not_undo_a_stop(bench):
    site = Site(bench)
    (web := site.daemon.child("web")).suspend()
    with site.raw("POST /api/v1/commands/teleop HTTP/1.1\nHost: localhost\n\n") as waiting:
        time.sleep(0.5)
        Client(bench.config).hold()
        web.resume()
        assert b" 409 " in waiting.recv(100)
    assert bench.follower.goals() == []


def test_the_first_motion_waits_for_the_stop_button(bench):
    daemon = bench.start("teleop", "--http", "0")
    (web := daemon.child("web")).suspend()
    daemon.expect("Mode: idle")
    wait_until(lambda: len(bench.leader.requests) > 60)
    assert bench.follower.goals() == []
    web.resume()
    daemon.expect("Mode: active")


def test_commands_do_not_pile_up_behind_a_daemon_that_hangs(bench):
    site = Site(bench)
    site.daemon.process.send_signal(signal.SIGSTOP)
    with ExitStack() as stack:
        head = "POST /api/v1/commands/clear HTTP/1.1\nHost: localhost\n\n"
        crowd = [stack.enter_context(site.raw(head)) for _ in range(MAX_COMMANDS + 1)]
        (answered,), _, _ = select.select(crowd, [], [], 30)
        assert b"429" in answered.recv(20)


def test_the_main_process_imports_no_web_library():
    code = "import sys, so101d.cli.app, so101d.daemon.assemble; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert not {"starlette", "uvicorn", "prometheus_client", "numpy", "cv2"} & set(modules.split())
