"""Overruns and the web process's memory under fifty slow or stalled clients: python web_clients.py [SECONDS]

It teleoperates an emulated rig with two cameras for SECONDS without clients, and then as long with them.
A client that is dropped connects again.
Memory steps up once, as the cameras' shared rings are first read.
"""

import http.client
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, suppress
from itertools import cycle, islice
from pathlib import Path

import psutil
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from so101d import Client
from so101d.sim.emulator import emulator_process

CLIENTS = 50
SAMPLES = 6
UPGRADE = (
    f"Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Key: {'A' * 22}==\r\n"
    "Sec-WebSocket-Version: 13"
)
# A masked, empty text frame.
ASK = b"\x81\x80\0\0\0\0"


def get(path, headers="Accept: */*"):
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n\r\n".encode()


def never_reads(opening, then=b""):
    def behave(port):
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(opening)
            for _ in range(100):
                time.sleep(0.2)
                connection.sendall(then)

    return behave


def reads_slowly(path):
    def behave(port):
        with connect(f"ws://127.0.0.1:{port}{path}", proxy=None) as stream:
            for _ in stream:
                time.sleep(1)
                stream.send("next")

    return behave


BEHAVIOURS = (
    reads_slowly("/api/v1/live"),
    reads_slowly("/api/v1/cameras/up"),
    never_reads(get("/api/v1/live", UPGRADE)),
    never_reads(get("/api/v1/cameras/side", UPGRADE), ASK),
    never_reads(b"", get("/api/v1/cameras/up")),
    never_reads(b"GET /metrics HT"),
)


def keep_up(behave, port):
    while True:
        with suppress(OSError, WebSocketException):
            behave(port)
        time.sleep(0.1)


def post(port, command):
    began = time.monotonic()
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("POST", f"/api/v1/commands/{command}")
        assert connection.getresponse().status == 200
    return time.monotonic() - began


def watch(title, seconds, client, web):
    print(f"{title}\n{'s':>6}{'ticks':>8}{'overruns':>10}{'skipped':>9}{'web MB':>8}{'files':>7}{'CPU %':>7}")
    before = client.status()
    web.cpu_percent()
    for sample in range(1, SAMPLES + 1):
        time.sleep(seconds / SAMPLES)
        now = client.status()
        ticks, overruns, skipped = (now[key] - before[key] for key in ("ticks", "overruns", "skipped_slots"))
        print(
            f"{sample * seconds / SAMPLES:6.0f}{ticks:8}{overruns:10}{skipped:9}"
            f"{web.memory_info().rss / 1e6:8.1f}{web.num_fds():7}{web.cpu_percent():7.1f}",
            flush=True,
        )


def main(seconds):
    with tempfile.TemporaryDirectory() as folder, emulator_process(Path(folder)) as config:
        command = [sys.executable, "-m", "so101d", "serve", "-c", config, "--http", "0"]
        daemon = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        try:
            port = next(int(found[1]) for line in daemon.stderr if (found := re.search(r":(\d+)/$", line)))
            threading.Thread(target=daemon.stderr.read, daemon=True).start()
            post(port, "teleop")
            children = psutil.Process(daemon.pid).children()
            web = next(each for each in children if "so101d.web" in each.cmdline())
            watch("No clients", seconds, Client(config), web)
            for behave in islice(cycle(BEHAVIOURS), CLIENTS):
                threading.Thread(target=keep_up, args=(behave, port), daemon=True).start()
            watch(f"{CLIENTS} slow or stalled clients", seconds, Client(config), web)
            print(f"A stop over HTTP, among them, was confirmed in {post(port, 'hold') * 1e3:.0f} ms.")
        finally:
            daemon.terminate()
            daemon.wait()


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 60)
