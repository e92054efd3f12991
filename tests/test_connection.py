"""`so101d.connect`, with real processes and emulated servos."""

import os
import socket
import subprocess
import sys
import time

import psutil
import pyarrow.parquet as pq
import pytest

import so101d
from so101d.ipc.directory import owners
from tests.rig import STEP, largest_step, wait_until
from tests.stalls import SAFETY
from tests.web.serving import Site

READY = [0, -30, 40, 50, 0, 20]


@pytest.fixture(autouse=True)
def _end_our_daemons(tmp_path):
    """A daemon that `connect` has started may outlive a test that fails."""
    yield
    for owner in owners():
        if owner.port.startswith(f"{tmp_path}{os.sep}"):
            psutil.Process(owner.pid).terminate()


def test_a_script_observes_moves_records_and_parks(camera_bench, tmp_path):
    bench = camera_bench
    with so101d.connect(bench.config) as arm:
        first, second = arm.observe(), arm.observe()
        assert first.state == pytest.approx(bench.rig.degrees(), abs=0.2) and second.time > first.time == 0
        assert {name: image.ndim for name, image in first.images.items()} == {"up": 3, "side": 3}
        assert bench.follower.goals() == [], SAFETY
        with pytest.raises(so101d.Error, match=r"cannot be a function.*file\.py:name"):
            arm.policy(lambda obs: obs.state)
        arm.move_to(READY)
        assert bench.rig.degrees() == pytest.approx(READY, abs=0.5)
        arm.record(tmp_path / "data", task="Reach")
        arm.move_tip(250, 0, 80, pitch=90)
        assert so101d.end_effector(arm.observe().state)[:4] == pytest.approx([250, 0, 80, 90], abs=2)
        arm.hold()
    assert bench.follower.torque() == [0] * 6 and not any(owners(str(bench.rig.follower.port)))
    assert largest_step(bench.follower.goals()) <= STEP, SAFETY
    rows = pq.read_table(tmp_path / "data/meta/so101d/episode-000000.parquet")
    assert set(rows["driver"].to_pylist()) == {"script"} and len(rows) > 15
    with pytest.raises(so101d.Error, match="has been closed"):
        arm.send(READY)


def test_neither_leaving_nor_connecting_again_undoes_another_s_stop(bench):
    with pytest.warns(match="does not park"), so101d.connect(bench.config) as arm:
        arm.move_to({"shoulder_pan": 10})
        so101d.Client(bench.config).hold()
        held = time.monotonic()
    with pytest.warns(match="does not park"), so101d.connect(bench.config) as arm:
        with pytest.raises(so101d.Error, match="told to hold"):
            arm.send(READY)
        bench.follower.wait_for_goals(5)
    assert largest_step(bench.follower.goals(held)) == 0, SAFETY
    with so101d.connect(bench.config) as arm:
        arm.resume()
    assert bench.follower.torque() == [0] * 6


def test_an_absent_arm_is_an_error_and_leaves_no_daemon(bench):
    bench.follower.wire.unplug()
    with pytest.raises(so101d.Error, match="No contact with the follower"):
        so101d.connect(bench.config)
    assert not any(owners(str(bench.rig.follower.port)))


def test_over_http_and_with_callers_that_die(bench):
    site, arm = Site(bench), so101d.Client(bench.config)
    assert site.get("observation")["state"] == pytest.approx(bench.rig.degrees(), abs=0.2)
    site.do("move_to", pose={"gripper.pos": 10})
    assert site.command("move_tip", x=900, y=0, z=0)[0] == 409
    assert site.command("send", targets=[1, 2])[0] == site.command("move_tip", x="a", y=0, z=0)[0] == 400

    def ends_with_its_caller(end_caller):
        start = arm.observe().state[0]
        wait_until(lambda: bench.rig.degrees()[0] > start + 0.5)
        end_caller()
        wait_until(lambda: arm.status()["waiting_for"] == "a target from the script")
        assert bench.rig.degrees()[0] < 80

    body = '{"pose": {"shoulder_pan": 90}, "seconds": 15}'
    caller = site.raw(
        f"POST /api/v1/commands/move_to HTTP/1.1\nHost: localhost\nContent-Length: {len(body)}\n\n{body}"
    )
    ends_with_its_caller(lambda: caller.shutdown(socket.SHUT_RDWR))
    script = "import so101d, sys; so101d.connect(sys.argv[1]).move_to({'shoulder_pan': 90}, seconds=15)"
    with subprocess.Popen([sys.executable, "-c", script, bench.config]) as process:
        wait_until(lambda: arm.status()["waiting_for"] is None)
        ends_with_its_caller(process.kill)

    site.do("hold")
    assert site.command("send", targets=READY)[0] == 409
    assert site.daemon.stop() == 0
    bench.start("serve")
    wait_until(lambda: any(owners(str(bench.rig.follower.port))))
    with pytest.raises(so101d.Error, match="daemon has ended"):
        arm.send(READY)
