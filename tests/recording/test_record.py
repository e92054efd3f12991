"""`record`, at the wire."""

import json
import signal
import time
from itertools import pairwise

import pytest

from so101d import Client, Error
from so101d.datasets.episodes import read_episodes
from so101d.datasets.sidecar import read_notes
from so101d.datasets.video import read_frames
from tests.datasets.samples import number_in, record
from tests.recording.sessions import add_numbered_cameras, lengths, sidecar, start, timers, wait_for


def test_timers_alone_record_what_went_over_the_wire_and_a_second_run_appends(bench, root):
    add_numbered_cameras(bench)
    program = start(bench, *timers(2, 1, 0))
    wait_for(bench, phase="recording")
    with open(f"/proc/{program.process.pid}/maps") as maps:  # noqa: PTH123
        assert not [line for line in maps if any(f"/{name}/" in line for name in ("numpy", "av", "pyarrow"))]
    assert program.wait() == 0
    assert bench.follower.torque() == [0] * 6
    sent = [tuple(goals.values()) for goals in bench.follower.goals()]
    assert start(bench, *timers(1, 0.5, 0)).wait() == 0
    assert lengths(root) == [30, 30, 15]

    rows = sidecar(root, 0) + sidecar(root, 1)
    actions = [action for episode in read_episodes(root)[:2] for action in episode.actions]
    recorded = [
        tuple(round(tick) for tick in bench.rig.calibration.to_counts(action.tolist(), "degrees"))
        for action, row in zip(actions, rows, strict=True)
        if not row["repeated"] and not row["stale"]
    ]
    remaining = iter(sent)
    assert len(set(recorded)) > 10 and all(goals in remaining for goals in recorded)
    assert {row["driver"] for row in rows} == {"leader"}
    for position, camera in enumerate(("up", "side")):
        numbers = [number_in(frame) for frame in read_frames(root, 0, camera)]
        repeats = [row["frame_repeated"][position] for row in rows[1:30]]
        assert [a == b for a, b in pairwise(numbers)] == repeats
        assert len(set(numbers)) > 10


def test_keys_on_a_terminal(bench, root, cli):
    program = start(bench, "--reset-seconds", 600, terminal=True)
    wait_for(bench, 0.2, phase="recording")
    program.expect(r"episode 0, recording[\s\S]*MB free[\s\S]*verdict[\s\S]*redo")
    program.type("nn")
    wait_for(bench, 0.5, phase="resetting", episodes_done=1)
    program.type("S")
    wait_for(bench, outcome="success")
    program.type("\x1b")
    time.sleep(0.1)
    program.type("[C")
    wait_for(bench, 0.5, phase="recording", episode=1)
    program.type("\x1b[D\x1b[D")
    wait_for(bench, 0.5, phase="resetting", episode=1, episodes_done=1, verdict=None)
    program.type("rn")
    wait_for(bench, 0.2, phase="recording", episode=1)
    program.type(" ")
    paused = wait_for(bench, phase="paused")
    bench.follower.wait_for_goals(10)
    assert wait_for(bench)["seconds"] == paused["seconds"]
    program.type("c")
    wait_for(bench, paused["seconds"] + 0.2, phase="recording")
    program.type("fq")
    assert program.wait() == 0
    assert len(lengths(root)) == 2
    episodes = json.loads(cli("dataset", "info", root, "--json").stdout)["episodes"]
    assert [episode["outcome"] for episode in episodes] == ["success", "failure"]
    assert "paused" in episodes[1]["verdict"]
    assert "[success]" in cli("dataset", "info", root).stdout


@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM to every process", "hang-up"])
def test_a_stop_keeps_the_episode_without_the_parking(bench, root, how):
    program = start(bench, terminal=how == "hang-up")
    seen = wait_for(bench, 0.5, phase="recording")
    if how == "hang-up":
        program.hang_up()
    elif how == "SIGINT":
        program.process.send_signal(signal.SIGINT)
    else:
        for process in (*program.children(), program.process):
            process.terminate()
    assert program.wait() == 0
    assert lengths(root)[0] >= round(seen["seconds"] * 30)
    assert not read_notes(root, 0).salvaged
    assert any(row["requested"] for row in sidecar(root, 0)[-5:])
    assert bench.follower.torque() == [0] * 6


@pytest.mark.parametrize(
    ("existing", "flags", "words"),
    [
        ({"cameras": {"wrist": (160, 64)}}, [], "has the cameras: wrist"),
        ({"fps": 25}, [], "Set `rate_hz: 25`"),
        ({"units": "percent"}, [], "Set `units: percent`"),
        ({}, ["--codec", "AV1"], "holds h264 video"),
    ],
)
def test_a_different_recording_is_refused_before_anything_moves(bench, root, existing, flags, words):
    add_numbered_cameras(bench)
    record(root, [0], **{"units": "degrees"} | existing)
    before = {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
    program = start(bench, *flags)
    assert program.wait() == 2
    assert words in program.log
    assert bench.follower.goals() == [] and bench.follower.torque() == [0] * 6
    assert {path: path.read_bytes() for path in root.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize(
    ("arguments", "settings", "status", "words"),
    [
        (["record", "file/set"], {}, 2, "Cannot record to"),
        (["record", "set"], {"rate_hz": 29.97}, 2, "whole number of Hz"),
        (["record", "set"], {"leader": None}, 2, "no `leader`"),
        (["record", "set"], {"cameras": {"up": {"source": "gone.mp4"}}}, 1, "Camera up delivers no frames"),
        (["record", "set", "--episode-seconds", "nan"], {}, 2, "--episode-seconds"),
        (["run", "--policy", "p.py:f", "--episodes", 2], {}, 2, "Add --record"),
        (["run", "--policy", "p.py:f", "--record", "set", "--dry-run"], {}, 2, "dry run"),
    ],
)
def test_what_cannot_be_recorded(bench, root, arguments, settings, status, words):
    (bench.folder / "file").touch()
    (bench.folder / "p.py").write_text("def f(obs): return obs.state")
    bench.configure(**settings)
    program = bench.start(*arguments, "--task", "pick")
    assert program.wait() == status
    assert words in program.log
    assert bench.follower.goals() == [] and not root.exists()


@pytest.mark.parametrize("command", [["run", "--policy", "p.py:f", "--record"], ["record", "--task", " "]])
def test_a_recording_needs_a_task(cli, tmp_path, command):
    result = cli(*command, "set", "-c", "so101d.yaml")
    assert (result.returncode, "needs a task" in result.stderr) == (2, True)
    assert not (tmp_path / "set").exists()


def test_a_service_records_again_while_its_encoder_is_behind(bench, root):
    program, client = bench.start("serve"), Client(bench.config)
    program.expect("Mode: idle")
    with pytest.raises(Error, match="holds other files"):
        client.record(bench.folder, task="pick")
    with pytest.raises(Error, match="needs a task"):
        client.record(root, task=" ")
    assert bench.follower.goals() == []
    client.record(root, task="pick")
    status = wait_for(bench, 0.2, phase="recording")
    assert status.keys() == {
        "summary",
        "dataset",
        "task",
        "phase",
        "episode",
        "episodes_done",
        "episodes_wanted",
        "seconds",
        "seconds_wanted",
        "free_bytes",
        "backlog",
        "verdict",
        "outcome",
        "successes",
        "failures",
    }
    saver = program.child("recording.saver")
    assert saver.nice() > program.child("recording").nice() > program.child("control").nice()
    saver.suspend()
    client.end()
    client.record(root, task="place", episode_seconds=0.2, reset_seconds=600)
    wait_for(bench, phase="resetting", episode=1, backlog=1)
    client.redo()
    wait_for(bench, episodes_done=0)
    with pytest.raises(Error, match="No episode is open"):
        client.success()
    client.next()
    wait_for(bench, episodes_done=1)
    client.end()
    assert (client.status()["recording"], client.status()["source"]) == (None, "leader")
    bench.follower.wait_for_goals(5)
    saver.resume()
    program.expect("Episode 1 is saved")
    saver.wait(30)
    assert lengths(root)[1:] == [6]
    assert program.stop() == 0
