"""What the daemon knows is in its status, from real processes."""

import json
import re
import signal
import threading
import time

import pytest

from so101d import Client, Error
from tests.recording.sessions import keep_leader_near, wait_for
from tests.rig import wait_until

MOODY = """
import os, pathlib, time, so101d
def policy(obs):
    mood = pathlib.Path(__file__).with_name("mood")
    match mood.read_text() if mood.exists() else "":
        case "declined": raise so101d.Decline("no brick in sight")
        case "raised": raise KeyError("weights")
        case "bad_answer": return [float("nan")] * 6
        case "hung": time.sleep(99)
        case "crashed": os._exit(3)
    return obs.state
"""


def conditions(client):
    return {each["condition"] for each in client.status()["findings"]}


def serve(bench):
    bench.daemon = bench.start("serve")
    bench.daemon.expect("Mode: idle")
    return Client(bench.config)


def test_each_way_in_which_a_policy_fails_has_its_own_finding_in_the_status_and_the_report(bench, cli):
    bench.configure(policy={"timeout_s": 2}, tick_log={"folder": str(bench.folder / "ticks")})
    (bench.folder / "moody.py").write_text(MOODY)
    client, moods = serve(bench), ("declined", "raised", "bad_answer", "hung", "crashed")
    client.policy(bench.folder / "moody.py:policy")
    for mood in moods:
        wait_until(lambda: not conditions(client) and client.status()["waiting_for"] is None)
        (bench.folder / "mood").write_text(mood)
        wait_until(lambda mood=mood: conditions(client) == {f"policy_{mood}"})
        assert wait_until(lambda: client.status()["waiting_for"]).startswith("a target from the policy")
        (bench.folder / "mood").unlink()

    wait_until(lambda: not conditions(client))
    for _ in range(3):
        client.policy(bench.folder / "moody.py:policy")
        said = bench.daemon.log.count("KeyError")
        (bench.folder / "mood").write_text("raised")
        wait_until(lambda said=said: bench.daemon.log.count("KeyError") > said, 3)
        (bench.folder / "mood").unlink()
    assert bench.daemon.stop() == 0
    assert cli("report", "-c", bench.config).returncode == 0
    assert all(f"policy_{mood}" in (bench.folder / "report.html").read_text() for mood in moods)


def test_a_run_whose_policy_never_gave_a_target_fails(bench):
    source = "import so101d\ndef policy(obs):\n    raise so101d.Decline('no server')"
    run = bench.run_policy(source, "--duration", 1, "--dry-run")
    assert run.wait() == 1
    assert "error: The policy never gave a target" in run.log
    assert "Dry run: nothing is written" in run.log and "This was a dry run" in run.out


def test_joints_that_are_out_of_reach_are_unknown_and_the_cause_of_the_stop_stays(bench, raised):
    raised()
    client = Client(bench.config)
    bench.follower.chain.faults.cut_after = 4
    wait_until(lambda: "silent" in conditions(client))
    joints = client.status()["joints"]
    assert [each["torque"] for each in joints.values()] == [True] * 4 + [None] * 2
    assert (joints["gripper"]["position"], joints["gripper"]["celsius"]) == (None, None)
    bench.follower.chain.faults.cut_after = None
    wait_until(lambda: not conditions(client))
    status = client.status()
    assert (status["stopped_by"]["cause"], status["resumes"]) == ("silent", "following the leader")


def test_a_lost_camera_is_a_finding_and_the_next_episode_waits_for_it(camera_bench):
    keep_leader_near(camera_bench)
    camera_bench.start("record", "set", "--task", "pick", "--reset-seconds", 600)
    client = Client(camera_bench.config)
    wait_for(camera_bench, phase="recording")
    client.next()
    camera_bench.rig.stalled_cameras.add("side")
    wait_until(lambda: "camera_lost" in conditions(client))
    client.next()
    wait_until(lambda: client.status()["waiting_for"] == "a camera, to begin the episode")
    camera_bench.follower.wait_for_goals(10)
    assert client.status()["recording"]["phase"] == "starting"
    assert [each["live"] for each in client.status()["cameras"].values()] == [True, False]
    camera_bench.rig.stalled_cameras.clear()
    wait_for(camera_bench, phase="recording", episode=1)


def test_a_new_daemon_names_the_episodes_that_a_killed_one_left(bench, cli):
    keep_leader_near(bench)
    recording = bench.start("record", "set", "--task", "pick")
    wait_for(bench, 0.6, phase="recording")
    recording.kill()
    bench.start("serve").expect(f"left episodes unsaved in {bench.folder / 'set'}")
    client = Client(bench.config)
    assert conditions(client) == {"unsaved_episodes"}
    assert cli("dataset", "recover", "set").returncode == 0
    wait_until(lambda: not conditions(client))


def test_a_suspension_is_named_and_holds_the_arm(camera_bench):
    run = camera_bench.run_policy(
        "def policy(obs):\n    return [obs.images['up'].mean() / 99, *obs.state[1:]]"
    )
    run.expect("Mode: active")
    children = run.children()
    control, asleep = run.child("control"), threading.Event()

    def suspend(request):
        """At the worst moment: the tick has begun, and has yet to look at the cameras."""
        if not any(request.writes()) and not asleep.is_set():
            for child in (control, *children):
                child.suspend()
            run.process.send_signal(signal.SIGSTOP)
            asleep.set()

    camera_bench.follower.chain.before_answer = suspend
    wait_until(asleep.is_set)
    time.sleep(2.5)
    for child in children:
        child.resume()
    run.process.send_signal(signal.SIGCONT)
    client = Client(camera_bench.config)
    run.expect("was suspended for")
    wait_until(lambda: not conditions(client))
    assert (client.status()["mode"], client.status()["stopped_by"]["cause"]) == ("hold", "suspended")
    assert not re.search("hangs|stalled|stale|no frames|not answer", run.log), run.log
    assert set(run.children()) == set(children)


def test_a_policy_keeps_its_speed_and_dry_run_to_itself(bench, cli):
    (bench.folder / "far.py").write_text("def policy(obs):\n    return [40, *obs.state[1:]]")
    client = serve(bench)
    assert cli("ctl", "policy", "far.py:policy", "--dry-run", "-c", bench.config).returncode == 0
    targets = wait_until(lambda: client.status()["targets"])
    assert targets["shoulder_pan"]["requested"] == [40, 40] and not bench.follower.goals()
    assert cli("ctl", "policy", "far.py:policy", "--speed", 0.1, "-c", bench.config).returncode == 0
    status = json.loads(cli("status", "--json", "-c", bench.config).stdout)
    assert (status["policy"]["speed"], status["dry_run"], status["driver"]) == (0.1, False, "policy")
    with pytest.raises(Error, match="no policy at"):
        client.policy("typo")
    assert (client.status()["driver"], client.status()["policy"]["spec"]) == ("policy", "far.py:policy")
