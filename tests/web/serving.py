"""A daemon with its dashboard, and the programs that judge it."""

import http.client
import json
import os
import shutil
import socket
import time
from contextlib import closing, suppress

import psutil
import pytest
from websockets.sync.client import connect

from tests.rig import wait_until

POLICIES = """
import math, pathlib, time

def wave(obs):
    obs.images.get("up")
    return [20 * math.sin(obs.time), -40, 40, 30, 0, 30] * (len(obs.state) // 6)

wave.marks = [("up", 0.25, 0.75, "<b>tape</b>"), ("side", 0.7, 0.8, "object")]

def broken(obs):
    if obs.time:
        raise ValueError("long " * 400)
    return obs.state

class Stuck:
    def __init__(self):
        pathlib.Path(__file__).with_name("loading").touch()
        time.sleep(50)
"""


def program(name):
    if (path := shutil.which(name)) is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")
    return path


class Site:
    def __init__(self, bench, *arguments, token=None, **web):
        self.bench, self.folder = bench, bench.config.parent
        (self.folder / "mine.py").write_text(POLICIES)
        policies = {"wave": "mine.py:wave", "stuck": "mine.py:Stuck", "broken": "mine.py:broken"}
        if token:
            (self.folder / "token").write_bytes(f"\ufeff{token}\r\n".encode())
            web["token_file"] = "token"
        bench.configure(web={"policies": policies, "datasets": {"data": "data"}} | web)
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.daemon = bench.start(*(arguments or ("serve", "--http", "0")))
        self.port = int(self.daemon.expect(r"Dashboard: http://127.0.0.1:(\d+)/")[1])
        self.url = f"http://127.0.0.1:{self.port}"
        wait_until(lambda: self.status()["mode"] != "disconnected")

    def ask(self, method, path, body=None, headers=None):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, path, body, self.headers if headers is None else headers)
            response = connection.getresponse()
            response.body = response.read()
            return response

    def get(self, path):
        return json.loads(self.ask("GET", f"/api/v1/{path}").body)

    def status(self):
        return self.get("status")

    def command(self, command, /, **body):
        """The HTTP status, and the error if any."""
        response = self.ask("POST", f"/api/v1/commands/{command}", json.dumps(body))
        return response.status, json.loads(response.body).get("error")

    def do(self, command, /, **body):
        """After a stall the server cannot tell a command from one that came before the last stop."""
        answer = self.command(command, **body)
        if answer[0] == 409 and "Send it again" in answer[1]:
            time.sleep(2)
            answer = self.command(command, **body)
        assert answer == (200, None)

    def reach(self, mode):
        wait_until(lambda: self.status()["mode"] == mode)

    def stream(self, path, **options):
        options = {"additional_headers": self.headers, "proxy": None, "close_timeout": 0.1} | options
        return connect(f"ws://127.0.0.1:{self.port}/api/v1/{path}", **options)

    def raw(self, text):
        """A connection that has sent this, and reads nothing by itself."""
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=30)
        connection.sendall(text.replace("\n", "\r\n").encode())
        return connection

    def stalled_stream(self, path):
        return self.raw(
            f"GET /api/v1/{path} HTTP/1.1\nHost: localhost\nConnection: Upgrade\nUpgrade: websocket\n"
            f"Sec-WebSocket-Version: 13\nSec-WebSocket-Key: {'A' * 22}==\n\n"
        )


def fit_processes(site):
    return [each for each in site.daemon.child("web").children() if each.status() != "zombie"]


def leave_idle_priority(site):
    """For the background processes, where that is allowed. Beside other tests, they may get no CPU."""
    for process in psutil.Process(site.daemon.process.pid).children(recursive=True):
        with suppress(OSError, psutil.Error):
            if process.nice() >= 10:
                os.sched_setscheduler(process.pid, os.SCHED_OTHER, os.sched_param(0))
                process.nice(0)
