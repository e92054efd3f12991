"""Kills, greedy encoders, and disks that stall or fill, under a real recording."""

import os
import resource
import signal
import sys

import pytest

from so101d import Client, Error
from so101d.datasets.journal import journals
from so101d.datasets.sidecar import read_notes
from so101d.datasets.transaction import recover
from tests.datasets.samples import write_journal
from tests.recording.sessions import (
    add_numbered_cameras,
    journalled,
    keep_leader_near,
    lengths,
    sidecar,
    start,
    timers,
    wait_for,
)
from tests.rig import Bench, wait_until

DISK = """
import os, shutil, time
fsync, usage = os.fsync, shutil.disk_usage

def stalling(descriptor):
    while os.path.exists("stalled"):
        time.sleep(0.02)
    fsync(descriptor)

os.fsync = stalling
shutil.disk_usage = lambda path: usage(path)._replace(free=10**6) if os.path.exists("low") else usage(path)
"""


@pytest.fixture
def disk(bench, monkeypatch):
    """A folder in which the files `stalled` and `low` put the daemon's disk in that state."""
    (bench.folder / "site").mkdir()
    (bench.folder / "site/sitecustomize.py").write_text(DISK)
    monkeypatch.setenv("PYTHONPATH", str(bench.folder / "site"))
    return bench.folder


def test_after_a_kill_the_next_start_saves_every_episode_in_order(bench, root):
    add_numbered_cameras(bench)
    program = start(bench, "--reset-seconds", 0)
    wait_for(bench, 0.2, phase="recording")
    Client(bench.config).next()
    program.expect("Episode 0 is saved")
    program.child("recording.saver").suspend()
    Client(bench.config).success()
    Client(bench.config).next()
    wait_for(bench, 0.5, episode=2, backlog=1)
    rows = wait_until(lambda: journalled(root))
    program.process.kill()
    wait_until(lambda: not program.children())

    program = start(bench, *timers(1, 0.2, 0))
    assert program.wait() == 0
    assert "Episode 3 is being recorded" in program.log
    _, _, salvaged, last = lengths(root)
    assert salvaged >= rows and last == 6
    assert [read_notes(root, episode).salvaged for episode in range(4)] == [False, False, True, False]
    assert read_notes(root, 1).outcome == "success"


def test_motion_and_recording_go_on_when_the_recorder_and_the_saver_are_killed(bench, root):
    program = start(bench, "--reset-seconds", 0)
    wait_for(bench, 0.5, phase="recording")
    rows = wait_until(lambda: journalled(root))
    program.child("recording.saver").kill()
    program.child("recording").kill()
    wait_for(bench, 1, phase="recording", episode=1, episodes_done=1)
    program.expect("Episode 0 is salvaged")
    assert "Mode: hold" not in program.log
    assert program.stop() == 0
    assert lengths(root)[0] >= rows and len(lengths(root)) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="needs real-time priority")
def test_the_av1_encoder_does_not_outrank_the_loop(bench, root):
    add_numbered_cameras(bench)
    program = start(bench, "--codec", "av1", *timers(2, 1, 1000))
    wait_for(bench, phase="resetting")
    Client(bench.config).next()
    wait_until(lambda: list(root.glob("videos/**/*.mp4")), 60)
    threads = program.child("recording.saver").threads()
    assert {os.sched_getscheduler(thread.id) for thread in threads} == {os.SCHED_OTHER}
    assert program.stop() == 0
    assert "Svt" not in program.log
    assert lengths(root)[0] == 30


def test_the_folder_stays_locked_while_the_saver_is_dead(bench, root):
    damaged = write_journal(root, range(3), cameras={})
    damaged.write_bytes(damaged.read_bytes().replace(b"pick", b"pack"))
    program = start(bench, "--reset-seconds", 0)
    wait_for(bench, 0.2, phase="recording")
    program.expect(f"It is kept as {damaged.with_suffix('.damaged')}")
    saver = program.child("recording.saver")
    # A daemon that stands still cannot replace it.
    program.process.send_signal(signal.SIGSTOP)
    try:
        saver.kill()
        wait_until(lambda: saver.status() == "zombie")
        with pytest.raises(Error, match="Another so101d"):
            list(recover(root))
    finally:
        program.process.send_signal(signal.SIGCONT)
    assert program.stop() == 0
    assert len(lengths(root)) == 1 and not read_notes(root, 0).salvaged


def test_the_arm_parks_before_a_slow_encoder_is_waited_for_and_ctrl_c_leaves_the_rest(bench, root, cli):
    program = start(bench, *timers(3, 0.3, 0))
    wait_for(bench, phase="recording")
    program.child("recording.saver").suspend()
    program.expect("Saving the last episodes")
    assert bench.follower.torque() == [0] * 6
    assert program.stop(signal.SIGINT) == 1
    assert f"Run `so101d dataset recover {root}`" in program.log
    assert cli("dataset", "recover", root).returncode == 0
    assert lengths(root) == [9, 9, 9]


def test_a_stalled_disk_costs_no_row_and_no_frame(bench, root, disk):
    add_numbered_cameras(bench)
    (disk / "stalled").touch()
    program = start(bench, *timers(2, 0.5, 0))
    program.expect("Saving the last episodes")
    assert journalled(root) == 0
    (disk / "stalled").unlink()
    assert program.wait() == 0
    assert lengths(root) == [15, 15]
    assert not any(any(row["frame_lost"]) for row in sidecar(root, 1))


def test_a_nearly_full_disk_ends_a_recording_and_refuses_the_next(bench, root, disk):
    program = start(bench)
    wait_for(bench, 0.2, phase="recording")
    (disk / "low").touch()
    assert program.wait() == 1
    assert "Only 1 MB is free" in program.log
    assert lengths(root)[0] >= 6 and not read_notes(root, 0).salvaged
    goals = bench.follower.goals()
    program = start(bench)
    assert program.wait() == 1
    assert "recording needs 20 MB" in program.log and bench.follower.goals() == goals


@pytest.mark.parametrize("process", ["recording", "recording.saver"])
def test_a_write_that_fails_parks_the_arm_and_keeps_the_journal(bench, root, cli, process):
    program = start(bench, "--episode-seconds", 2, "--reset-seconds", 0)
    wait_for(bench, 0.2, phase="recording")
    rows = wait_until(lambda: journalled(root))
    program.child(process).rlimit(resource.RLIMIT_FSIZE, (100, 100))
    assert program.wait() == 1
    assert "File too large" in program.log and "dataset recover" in program.log
    assert bench.follower.torque() == [0] * 6 and journals(root)
    assert cli("dataset", "recover", root).returncode == 0
    assert lengths(root)[0] >= rows


def test_a_second_recorder_on_the_folder_is_refused(bench, root, tmp_path):
    program = start(bench)
    wait_for(bench, phase="recording")
    with Bench(tmp_path / "other", cameras=()) as other:
        keep_leader_near(other)
        second = other.start("record", root, "--task", "pick")
        assert second.wait() == 1
        assert "Another so101d is writing" in second.log and other.follower.goals() == []
    assert program.stop() == 0
    assert len(lengths(root)) == 1
