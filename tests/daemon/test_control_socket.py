"""`serve`, `ctl`, `status` and the client."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice

import psutil
import pytest

from so101d import Client, Error
from so101d.ipc.directory import owners
from tests.rig import ENGAGE_STEP, largest_step, wait_until
from tests.stalls import SAFETY

LEFT, RIGHT = (-25, -90, 90, 65, 0, 10), (25, -90, 90, 65, 0, 10)


@pytest.fixture
def served(bench):
    (bench.folder / "right.py").write_text(f"def policy(obs):\n    return {RIGHT}")
    bench.hold_leader(*LEFT)
    bench.daemon = bench.start("serve")
    bench.daemon.expect("Mode: idle")
    return Client(bench.config)


def arrives(bench, pose):
    return wait_until(lambda: bench.rig.degrees() == pytest.approx(pose, abs=0.3))


def test_the_service_starts_idle_and_every_switch_ramps(bench, served, cli):
    def ctl(*words):
        result = cli("ctl", *words, "-c", bench.config)
        assert (result.returncode, result.stderr) == (0, "")

    assert not bench.follower.goals()
    control = bench.daemon.child("control")
    ctl("teleop")
    arrives(bench, LEFT)
    ctl("policy", "right.py:policy")
    arrives(bench, RIGHT)
    ctl("STOP")
    status = json.loads(cli("status", "--json", "-c", bench.config).stdout)
    assert (status["mode"], status["policy"]["spec"]) == ("hold", "right.py:policy")
    assert status["joints"]["shoulder_pan"]["position"] == pytest.approx(25, abs=0.3)
    ctl("park")
    wait_until(lambda: served.status()["mode"] == "idle")
    assert largest_step(bench.follower.goals()) <= ENGAGE_STEP, SAFETY
    assert bench.daemon.child("control") == control
    text = cli("status", "-c", bench.config).stdout
    assert all(word in text for word in ("idle", "Hz", "overruns", "policy call", "gripper", "volts"))
    assert bench.daemon.stop() == 0


def test_a_restart_neither_moves_nor_drops_the_arm(bench, served):
    served.teleop()
    arrives(bench, LEFT)
    bench.daemon.kill()
    held = len(bench.follower.goals())
    bench.start("serve").expect("Mode: hold")
    bench.follower.wait_for_goals(10)
    assert largest_step(bench.follower.goals()[held - 1 :]) == 0
    assert bench.follower.torque() == [1] * 6, SAFETY
    with pytest.raises(Error, match="no rest pose is known"):
        served.park()


def test_the_service_waits_for_an_absent_arm(bench):
    bench.rig.follower.unplug()
    daemon = bench.start("serve")
    daemon.expect("no such port.*Waiting for it")
    with pytest.raises(Error, match="No contact with the follower"):
        Client(bench.config).teleop()
    bench.rig.follower.plug()
    daemon.expect("Mode: idle")
    assert not bench.follower.goals()


def test_an_answer_from_before_a_take_over_is_not_played_after_it(bench, served):
    (bench.folder / "slow.py").write_text(
        "import os, time\n"
        "def policy(obs):\n"
        "    if os.path.exists('think'):\n"
        "        open('thinking', 'w').close()\n"
        "        while os.path.exists('think'): time.sleep(0.01)\n"
        "        return [[60, *obs.state[1:]]] * 900\n"
        "    return [obs.state] * 50\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(bench.folder)
        served.policy("slow.py:policy")
    (bench.folder / "think").touch()
    wait_until((bench.folder / "thinking").exists)
    served.takeover()
    arrives(bench, LEFT)
    served.handback()
    (bench.folder / "think").unlink()
    bench.follower.wait_for_goals(30)
    assert (served.status()["source"], served.status()["mode"]) == ("policy", "active")
    assert max(row.get(1, 0) for row in bench.follower.goals()[-30:]) < 1780
    assert largest_step(bench.follower.goals()) <= ENGAGE_STEP, SAFETY


def test_a_key_takes_over_and_hands_back(bench):
    bench.hold_leader(*LEFT)
    run = bench.run_policy(f"def policy(obs):\n    return {RIGHT}", terminal=True)
    for pose in (RIGHT, LEFT, RIGHT):
        arrives(bench, pose)
        run.type("t")
    assert largest_step(bench.follower.goals()) <= ENGAGE_STEP, SAFETY


@pytest.mark.parametrize("cause", ["hold", "fault", "Ctrl-C"])
def test_a_policy_that_is_still_loading_is_cancelled(bench, served, cause):
    (bench.folder / "heavy.py").write_text(
        f"import os, time\nwhile not os.path.exists({str(bench.folder / 'go')!r}): time.sleep(0.01)\n"
        f"def policy(obs):\n    return {RIGHT}"
    )

    served.teleop()
    loading = bench.start("ctl", "policy", "heavy.py:policy")
    wait_until(lambda: served.status()["policy"])
    if cause == "hold":
        served.hold()
        loading.expect("later command")
    elif cause == "fault":
        bench.follower["wrist_roll"].forced_status = 0x20
        loading.expect("stopped meanwhile: wrist_roll")
        bench.follower["wrist_roll"].forced_status = 0
    else:
        loading.stop()
    wait_until(lambda: not served.status()["policy"])
    (bench.folder / "go").touch()
    wait_until(lambda: "resume" in served.status()["accepts"])
    served.resume()
    arrives(bench, LEFT)
    assert "The policy is ready" not in bench.daemon.log


def test_ending_a_recording_that_has_not_begun_moves_nothing(bench, served):
    recording = bench.start("ctl", "record", "data", "--task", "Nothing")
    (saver := bench.daemon.child("recording.saver")).suspend()
    served.end()
    # The daemon may have ended it already, since it has nothing to save.
    with suppress(psutil.NoSuchProcess):
        saver.resume()
    recording.expect("ended before the arm engaged")
    assert not bench.follower.goals()


def test_after_a_refused_take_over_resume_goes_on_with_the_policy(bench, served):
    served.policy(bench.folder / "right.py:policy")
    with pytest.raises(Error, match="Nobody has taken over"):
        served.handback()
    bench.rig.leader.unplug()
    bench.follower.wait_for_goals(3)
    with pytest.raises(Error, match="No contact with the leader"):
        served.takeover()
    served.resume()
    arrives(bench, RIGHT)
    assert "leader answers again" not in bench.daemon.log


def test_stops_that_come_together_all_succeed(bench, served):
    served.teleop()
    with ThreadPoolExecutor(8) as pool:
        for stop in [pool.submit(served.hold) for _ in range(8)]:
            stop.result()
    assert served.status()["mode"] == "hold"


def test_a_bad_command_is_explained_and_the_service_goes_on(bench, served, cli):
    for words, status, said in [
        (["resume"], 1, "nothing to resume"),
        (["policy", "missing.py:x"], 2, "missing.py"),
        (["policy"], 2, "needs a SPEC"),
        (["replay", "data"], 2, "needs --episode"),
        (["hold", "--task", "x"], 2, "does not take --task"),
        (["policy", "hold", "--task", "x" * 2000], 2, "`task` must have at most 1000 characters"),
        (["handback"], 1, "No policy is running"),
    ]:
        result = cli("ctl", *words, "-c", bench.config)
        assert (result.returncode, said in result.stderr) == (status, True), result.stderr
    assert served.status()["mode"] == "idle"


def test_callers_that_say_nothing_or_nonsense_do_not_keep_a_stop_out(bench, served):
    served.teleop()
    address = next(owners(str(bench.rig.follower.port))).socket
    callers = [socket.socket(socket.AF_UNIX) for _ in range(100)]
    for caller, junk in zip(
        callers, [b"\xff{\n", b"[" * 30_000 + b"\n", b"x" * 50_000] + [b""] * 97, strict=True
    ):
        caller.connect(address)
        caller.sendall(junk)
    served.hold()
    assert served.status()["mode"] == "hold"
    for caller in callers:
        caller.close()


def test_a_second_daemon_is_told_who_has_the_arm_under_any_name(bench, raised):
    first = raised()
    bench.configure(follower={"port": str(bench.rig.follower.port.resolve())})
    second = bench.start("serve")
    assert second.wait() == 1
    assert f"`so101d teleop` (process {first.process.pid}) has the arm" in second.log
    assert Client(bench.config).status()["mode"] == "active"


def test_without_a_daemon_it_says_so(bench, cli):
    result = cli("status", "-c", bench.config)
    assert (result.returncode, "No daemon has the arm" in result.stderr) == (1, True)


def test_the_client_streams_observations_until_the_daemon_ends(camera_bench):
    teleop = camera_bench.start("teleop")
    teleop.expect("Mode: engaging")
    stream = Client(camera_bench.config).observations()
    seen = next(each for each in stream if len(each.images) == 2)
    assert (seen.state.shape, seen.images["side"].shape) == ((6,), (480, 640, 3))
    times = [each.time for each in islice(stream, 5)]
    assert times == sorted(set(times))
    teleop.process.terminate()
    assert list(stream)
    assert teleop.wait() == 0
