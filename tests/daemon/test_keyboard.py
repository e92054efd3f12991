import os
import time

import pytest
import yaml

from so101d import Client, end_effector
from so101d.core.supervisor.model import Supervision
from so101d.daemon.keyboard import Keys
from tests.recording.sessions import lengths, sidecar, wait_for
from tests.rig import wait_until


def test_a_key_that_is_held_through_a_stop_does_not_resume():
    reader, writer = os.pipe()
    keys, s = Keys(reader), Supervision(has_leader=True, has_rest_pose=(True,))

    def typed(now):
        os.write(writer, b"c")
        return [request.command for request in keys.requests(s, now, print)]

    assert typed(10) == ["resume"]
    s.faulted_at = 10.2
    assert not any(typed(10.5 + repeat / 30) for repeat in range(60))
    assert typed(14) == ["resume"]


def test_a_pair_without_leaders_is_recorded_from_the_keyboard_above_its_floor(pair_bench):
    bench = pair_bench
    arms = yaml.safe_load(bench.config.read_text())["arms"]
    bench.configure(arms={side: {"follower": each["follower"]} for side, each in arms.items()})
    bench.configure(workspace={"floor_mm": -10}, tick_log={"folder": "ticks"})
    program = bench.start("record", "set", "--task", "pick", "--with", "keyboard", terminal=True)
    program.expect("Mode: active")
    wait_for(bench, phase="recording")
    client, left = Client(bench.config), bench.followers[0].last_goals()

    def hold(key, until):
        def repeat():
            program.type(key)
            time.sleep(0.01)
            return until()

        wait_until(repeat)

    def tip():
        return end_effector(bench.rig.degrees()[6:])

    program.type("\t")
    hold("e", lambda: tip()[2] > 30)
    hold("i", lambda: tip()[0] > 200)
    hold("d", lambda: "above the floor" in program.log)
    assert -10 < tip()[2] < 10
    status = client.status()
    assert status["jog"] == {"device": "keyboard", "space": "tip", "speed": "medium", "arm": "right"}
    assert status["workspace"]["limited_ticks"]["floor"] > 0
    assert bench.followers[0].last_goals() == pytest.approx(left, abs=1)
    hold("e", lambda: tip()[2] > 20)
    program.type(" ")
    hold("e", lambda: client.status()["mode"] == "hold")
    stopped, count = bench.followers[1].last_goals(), len(bench.followers[1].goals())
    hold("e", lambda: len(bench.followers[1].goals()) > count + 10)
    assert bench.followers[1].last_goals() == stopped
    program.type("q")
    assert program.wait() == 0 and not any(bench.followers[1].torque())

    rows = sidecar(bench.folder / "set", 0)
    assert lengths(bench.folder / "set") == [len(rows)] and {row["driver"] for row in rows} == {"keyboard"}
    assert any("right_elbow_flex:floor" in row["clamps"] for row in rows)
    report = bench.start("report", bench.rig.folder / "ticks", "--replay", config=False)
    assert report.wait() == 0, report.log + report.out


def test_the_keyboard_needs_a_terminal(bench):
    program = bench.start("teleop", "--with", "Keyboard")
    assert program.wait() == 2 and "ssh -t" in program.log and not bench.follower.requests
