import json
import os
import signal
from itertools import groupby
from pathlib import Path

import pytest

from so101d import Client, end_effector
from so101d.core.jog import STILL
from so101d.gamepad.pad import Pad, sdl2
from tests.gamepad.virtual_pad import VirtualPad
from tests.recording.sessions import sidecar, wait_for
from tests.rig import wait_until


@pytest.fixture
def pads(monkeypatch):
    monkeypatch.setenv("SDL_JOYSTICK_HIDAPI", "0")
    yield Pad(), VirtualPad()
    sdl2.SDL_Quit()


def test_sticks_and_buttons_come_through_the_mapping(pads):
    pad, virtual = pads
    assert pad.read(0).name is None
    virtual.plug()
    assert pad.read(1).speeds() == STILL
    virtual.set(leftx=-1, lefty=1, righty=-1, rightx=0.1, dpdown=1, righttrigger=1, y=1)
    report = pad.read(2)
    assert report.speeds() == pytest.approx((1, -1, 1, 1, 0, -1), abs=1e-3)
    assert (set(report.pressed), report.since) == ({"y", "dpdown"}, 1)
    assert pad.read(2.1).pressed == () and not pad.read(2.2).is_frozen(2.2)
    assert pad.read(2.3).is_frozen(2.3)
    virtual.set(rightx=0.101)
    assert not pad.read(3).is_frozen(3)
    virtual.unplug()
    assert pad.read(4).name is None and pad.read(5).speeds() == STILL


def test_no_button_counts_beside_stop_or_just_after_connecting(pads):
    pad, virtual = pads
    virtual.plug()
    pad.read(0)
    virtual.set(start=1)
    assert pad.read(0.1).pressed == () and pad.read(1).pressed == ()
    virtual.set(start=0, b=1, y=1)
    assert pad.read(2).pressed == ("b",)
    virtual.set(start=1)
    assert pad.read(3).pressed == ()


def test_a_gamepad_takes_over_stops_and_is_lost(bench, monkeypatch):
    file = bench.folder / "pad"
    file.touch()
    monkeypatch.setenv("VIRTUAL_PAD", str(file))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("virtual")), prepend=os.pathsep)

    def work(method="set", **controls):
        with file.open("a") as lines:
            lines.write(json.dumps([method, controls]) + "\n")

    def press(button, mode):
        def done():
            work(**{button: 1})
            work(**{button: 0})
            bench.follower.wait_for_goals(8)
            return client.status()["driver"] == mode

        wait_until(done)

    def stands():
        bench.follower.wait_for_goals(12)
        before = bench.follower.last_goals()
        bench.follower.wait_for_goals(8)
        return before == bench.follower.last_goals()

    bench.configure(leader=None)
    policy = "def policy(observation): return [0, -60, 60, 50, 0, 20]"
    program = bench.run_policy(policy, "--with", "gamepad", "--record", "set", "--task", "lift")
    program.expect("No gamepad is connected")
    assert not bench.follower.goals()
    work("plug")
    client = Client(bench.config)
    wait_for(bench, 0.5, phase="recording")
    press("y", "gamepad")
    start = end_effector(bench.rig.degrees())
    work(lefty=-1)
    wait_until(lambda: end_effector(bench.rig.degrees())[0] > start[0] + 20)
    press("b", None)
    press("start", "gamepad")
    work(lefty=-0.9)
    assert stands(), "the stick was held through the stop"

    work(lefty=0)
    bench.follower.wait_for_goals(8)
    work(leftx=-1)
    wait_until(lambda: bench.rig.degrees()[0] < -2)
    program.child("gamepad").send_signal(signal.SIGSTOP)
    # Its replacement would press every button again, and B would stop the parking.
    file.write_text("")
    assert stands()
    program.expect("gamepad's process hangs")
    wait_until(lambda: client.status()["mode"] == "hold")
    assert program.stop() == 0, program.log
    rows = sidecar(bench.folder / "set", 0)
    assert [driver for driver, _ in groupby(row["driver"] for row in rows)] == ["policy", "gamepad"]
