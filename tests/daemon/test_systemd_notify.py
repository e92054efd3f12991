import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import pytest

import so101d
from tests.rig import wait_until


class Manager:
    """Stands where systemd would, on a socket of the test's own."""

    def __init__(self, listener):
        self.listener, self.fields = listener, []

    def heard(self):
        with suppress(BlockingIOError):
            while True:
                self.fields += self.listener.recv(4096, socket.MSG_DONTWAIT).decode().splitlines()
        return self.fields

    def expect(self, start, count=1):
        wanted = count + sum(each.startswith(start) for each in self.fields)
        wait_until(lambda: sum(each.startswith(start) for each in self.heard()) >= wanted)


@pytest.fixture
def manager(monkeypatch, request):
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener,
    ):
        address = getattr(request, "param", "") + f"{folder}/notify"
        listener.bind(address.replace("@", "\0"))
        monkeypatch.setenv("NOTIFY_SOCKET", address)
        yield Manager(listener)


def test_it_reports_ready_its_mode_and_stopping_and_parks_on_sigterm(bench, manager):
    daemon = bench.start("serve")
    manager.expect("STATUS=idle")
    assert manager.fields[0] == "READY=1"
    assert not any(bench.follower.torque())
    so101d.Client(bench.config).teleop()
    manager.expect("STATUS=active, source leader")
    daemon.process.terminate()
    wait_until(lambda: manager.heard() and daemon.process.poll() is not None)
    assert daemon.wait() == 0
    assert not any(bench.follower.torque())
    stopping = manager.heard()[manager.fields.index("STOPPING=1") :]
    assert "EXTEND_TIMEOUT_USEC=60000000" in stopping
    assert stopping[-1] == "EXTEND_TIMEOUT_USEC=600000000"
    assert "WATCHDOG=1" not in stopping
    assert manager.fields.count("READY=1") == 1


def test_the_watchdog_is_not_fed_while_control_is_frozen(bench, manager):
    daemon = bench.start("serve")
    manager.expect("STATUS=idle")
    manager.expect("WATCHDOG=1", 2)
    control, client = daemon.child("control"), so101d.Client(bench.config)
    control.suspend()
    wait_until(lambda: control.status() == "stopped")
    # The second answer comes after every tick that was on its way.
    ticks = [client.status()["ticks"] for _ in range(2)][1]
    fed, frozen_at, watched = manager.heard().count("WATCHDOG=1"), time.monotonic(), 0
    while (count := manager.heard().count("WATCHDOG=1")) and control.is_running():
        assert count == fed
        watched = time.monotonic() - frozen_at
        time.sleep(0.05)
    assert watched > 0
    manager.expect("WATCHDOG=1", 2)
    wait_until(lambda: client.status()["ticks"] > ticks)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has abstract sockets")
@pytest.mark.parametrize("manager", ["@"], indirect=True)
def test_it_is_ready_and_alive_without_an_arm(bench, manager):
    bench.configure(follower={"port": "absent\nREADY=0"})
    daemon = bench.start("serve")
    manager.expect("STATUS=disconnected: No contact with the follower")
    manager.expect("WATCHDOG=1", 2)
    assert [each for each in manager.fields if each.startswith("READY")] == ["READY=1"]
    assert daemon.stop(signal.SIGTERM) == 0


def journal_lines(folder, *arguments, until):
    """What `serve` writes to a stream that JOURNAL_STREAM names."""
    path = folder / "journal"
    with path.open("w") as stream:
        named = {"JOURNAL_STREAM": f"{path.stat().st_dev}:{path.stat().st_ino}"}
        command = [sys.executable, "-m", "so101d", "serve", *map(str, arguments)]
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stderr=stream, env=os.environ | named
        ) as daemon:
            try:
                wait_until(lambda: until in path.read_text())
            finally:
                daemon.terminate()
    return path.read_text().splitlines()


def test_journald_gets_priorities_and_no_timestamps(bench):
    assert "<6>Mode: idle" in journal_lines(bench.folder, "-c", bench.config, until="Mode: idle")


def test_each_line_of_a_failure_has_its_priority(tmp_path):
    (tmp_path / "bad.yaml").write_text("follower: [")
    lines = journal_lines(tmp_path, "-c", tmp_path / "bad.yaml", until="line 1")
    assert len(lines) > 1
    assert all(line.startswith("<3>") for line in lines)


def test_json_logs_hold_one_object_a_line_and_the_failure_too(bench, monkeypatch):
    # Inherited, and naming some other stream.
    monkeypatch.setenv("JOURNAL_STREAM", "1:1")
    daemon = bench.start("serve", "--log-json")
    daemon.expect("Mode: idle")
    second = bench.start("serve", "--log-json")
    assert second.wait() == 1
    assert daemon.stop() == 0
    entries = [json.loads(line) for line in (daemon.log + second.log).splitlines()]
    assert all(entry.keys() == {"time", "level", "message"} for entry in entries)
    assert ("info", "Mode: idle") in [(entry["level"], entry["message"]) for entry in entries]
    assert entries[-1]["level"] == "error"
    assert "has the arm" in entries[-1]["message"]
