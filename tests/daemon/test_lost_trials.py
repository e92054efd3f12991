"""When a policy or the recorder dies, the arm does what the status says."""

import pytest

from so101d import Client, Error
from so101d.datasets.sidecar import read_notes
from tests.recording.sessions import sidecar, wait_for
from tests.recording.test_trials import sweep
from tests.rig import largest_step, wait_until
from tests.stalls import SAFETY

SWAY = "import math\ndef policy(obs):\n    return [8 * math.sin(4 * obs.time), *obs.state[1:]]"


def assert_holds(bench, cause):
    client = Client(bench.config)
    wait_until(lambda: client.status()["mode"] == "hold")
    held = len(bench.follower.goals())
    bench.follower.wait_for_goals(30)
    assert largest_step(bench.follower.goals()[held:]) == 0, SAFETY
    assert (client.status()["stopped_by"]["cause"], client.status()["moves_in_s"]) == (cause, None)


def test_a_trial_stops_when_its_recorder_freezes_or_dies_and_a_restarted_policy_makes_it_doubtful(bench):
    run = bench.run_policy(SWAY, "--record", "set", "--task", "sway", "--reset-seconds", 0.3)
    client = Client(bench.config)
    wait_for(bench, 0.2, phase="recording")
    run.child("policies").terminate()
    run.expect("(?s)being replaced.*The policy is ready")
    wait_for(bench, wait_for(bench)["seconds"] + 0.5)
    client.next()
    run.expect("(?s)The arm will move in 1 s.*Episode 1 is being recorded")

    (recorder := run.child("recording")).suspend()
    assert_holds(bench, "recorder_lost")
    recorder.resume()
    wait_for(bench, phase="paused")
    client.resume()
    wait_for(bench, phase="recording", episode=1)
    recorder.kill()
    with pytest.raises(Error, match=r"recorder's process was ended|No episode is open"):
        client.redo()
    assert_holds(bench, "recorder_lost")
    assert run.stop() == 0
    assert any("being replaced" in problem for problem in read_notes(bench.folder / "set", 0).problems)
    assert len({row["seed"] for row in sidecar(bench.folder / "set", 0)} - {None}) == 2


def test_a_replay_whose_process_dies_holds(bench):
    sweep(bench, bench.folder / "old", [step / 20 for step in range(600)])
    daemon, client = bench.start("serve"), Client(bench.config)
    daemon.expect("Mode: idle")
    client.replay(bench.folder / "old", episode=0)
    wait_until(lambda: bench.rig.degrees()[0] > 1)
    client.hold()
    client.resume()
    daemon.child("policies").terminate()
    assert_holds(bench, "policy_failed")
    assert "resume" not in client.status()["accepts"]
