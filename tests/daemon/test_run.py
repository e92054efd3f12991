"""`so101d run` against the emulator, judged at the wire."""

import re
import time

import pytest

from so101d import Client
from so101d.servos import registers as reg
from tests.rig import ENGAGE_STEP, STEP, largest_step, wait_until
from tests.stalls import SAFETY

WAVE = "import math\ndef policy(obs):\n    return [20 * math.sin(obs.time), -70, 70, 50, 0, 30]\n"
# It waves until the file `now` exists, and then misbehaves once.
MISBEHAVING = """
import ctypes, os, pathlib, re, time
def policy(obs):
    if pathlib.Path("now").exists():
        os.rename("now", "done")
        {}
    return [5 + obs.time % 1, -90, 90, 65, 0, 10]
"""


def test_a_policy_moves_the_arm_without_a_lunge_and_it_is_parked(bench):
    arm, lying = bench.follower, bench.follower.positions()
    arm["shoulder_pan"][reg.GOAL_POSITION] = 3000
    run = bench.run_policy(WAVE, "--duration", 2)
    assert run.wait() == 0
    energising = [(at, data) for _, at, data in arm.writes() if at in (40, 42)]
    assert energising[0][0] == reg.GOAL_POSITION.address
    goals = arm.goals()
    assert arm.first_goals() == lying
    assert largest_step(goals[:10]) == ENGAGE_STEP
    assert largest_step(goals) <= STEP, SAFETY
    assert max(row.get(2, 0) for row in goals) == round(bench.rig.calibration.to_count(1, -70, "degrees"))
    assert (arm.positions(), arm.torque()) == (pytest.approx(lying, abs=10), [0] * 6)
    assert re.search(r"Timing: \d+ ticks in .* Hz\n +stage \(ms\) +p50 +p99 +worst", run.out)
    assert not [write for write in bench.leader.writes() if write[1] == 42 or write[1:] == (40, b"\1")]


def test_a_policy_in_a_module_gets_the_task_and_the_configurations_units(bench):
    bench.configure(units="percent")
    (bench.folder / "brain.py").write_text("def go(obs):\n    return [float(obs.task), *obs.state[1:]]\n")
    bench.start("run", "--policy", "brain:go", "--task", "20")
    wanted = round(bench.rig.calibration.to_count(0, 20, "percent"))
    wait_until(lambda: any(row.get(1) == wanted for row in bench.follower.goals()))


@pytest.mark.parametrize(
    ("deed", "said"),
    [
        ("time.sleep(1e6)", "has not answered in 1 s"),
        ("re.match('(a+)+b', 'a' * 99)", "has not answered in 1 s"),
        ("os._exit(3)", "exited with status 3"),
        ("raise SystemExit", "exited with status 0"),
        ("ctypes.string_at(0)", "was ended by signal 11"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt at mine.py:6"),
        ("1 / 0", "ZeroDivisionError at mine.py:6"),
        ("return [float('nan')] * 6", "NaN or infinity"),
        ("return [1, 2, 3]", r"shape \(3,\)"),
        ("return None", "answered None"),
    ],
)
def test_goals_go_on_whatever_the_policy_does(bench, deed, said):
    # On a busy machine, a process can take a second to end.
    bench.configure(policy={"timeout_s": 1 if "answered in" in said else 20})
    run = bench.run_policy(MISBEHAVING.format(deed))
    run.expect("Mode: active")
    control, written = run.child("control"), len(bench.follower.goals())
    (bench.folder / "now").touch()
    run.expect(said)
    if "answered in" in said:
        assert len(bench.follower.goals()) > written + 10
    bench.follower.wait_for_goals(12)
    held = bench.follower.last_goals()
    wait_until(lambda: bench.follower.last_goals() != held)
    assert run.child("control") == control
    assert largest_step(bench.follower.goals()) <= STEP, SAFETY
    assert run.stop() == 0


@pytest.mark.parametrize(
    ("source", "status", "said"),
    [
        ("def policy(obs):\n    return obs.images['top']", 1, "failed its trial call: KeyError at mine.py:2"),
        ("def policy(obs:", 2, "SyntaxError"),
        (WAVE + "policy.spec = {'rate_hz': 10}", 2, "made for 10 Hz"),
        (WAVE + "policy.spec = {'cameras': ['top']}", 2, "needs the camera top"),
        (WAVE + "policy.spec = {'joints': list('abcdef')}", 2, "joints a, b"),
    ],
)
def test_an_unfit_policy_is_refused_before_torque(bench, source, status, said):
    run = bench.run_policy(source)
    assert run.wait() == status
    assert run.log.count(said) == 1
    assert not bench.follower.goals()


def test_slow_chunks_move_the_arm_steadily(bench):
    run = bench.run_policy(
        "import time\n"
        "calls = []\n"
        "def policy(obs):\n"
        "    calls.append(time.sleep(0.4))\n"
        "    return [[15 * (obs.time + k / 30) + len(calls) % 2 * 5, *obs.state[1:]] for k in range(50)]\n"
    )
    wait_until(lambda: bench.rig.degrees()[0] > 45)
    pans = [row[1] for row in bench.follower.goals() if 1 in row]
    assert pans == sorted(pans)
    run.expect("Mode: active")


def test_a_dry_run_writes_nothing(bench):
    run = bench.run_policy(WAVE, "--dry-run", "--duration", 1.5)
    assert run.wait() == 0
    assert "Mode: active" in run.log
    assert bench.follower.requests
    assert bench.follower.writes() == bench.leader.writes() == []


def test_a_policy_that_answers_the_measured_pose_does_not_let_a_loaded_arm_sink(bench):
    bench.follower["shoulder_lift"].motor.weight = 0.2
    bench.hold_leader(10, -55, 55, 40, 20, 30)
    teleop = bench.start("teleop")
    teleop.expect("Mode: active")
    bench.follower.wait_for_goals(10)
    held = bench.follower.last_goals()[1]
    Client(bench.config).policy("hold")
    bench.follower.wait_for_goals(20)
    assert bench.follower.last_goals()[1] == held > bench.follower.positions()[1] + 30, SAFETY
    teleop.kill()
    dry = bench.start("run", "--policy", "hold", "--dry-run", "--duration", 0.3)
    assert dry.wait() == 0
    assert "The real arm is holding" in dry.log and "limp" not in dry.log


def test_a_dry_run_shows_which_targets_are_out_of_range(bench):
    run = bench.run_policy(
        "def policy(obs):\n    return [900, 0, 0, 0, 5, -20]", "--dry-run", "--duration", 1
    )
    assert run.wait() == 0
    assert re.search(r"shoulder_pan +900.0 to 900.0 +-\d+.\d to \d+.\d  OUTSIDE", run.out)
    assert re.search(r"wrist_roll +5.0 to 5.0 +-\d+.\d to \d+.\d\n", run.out)
    assert re.search(r"gripper +-20.0 to -20.0 +0.0 to 100.0  OUTSIDE", run.out)
    assert run.out.count("OUTSIDE") == 2


def test_speed_slows_even_a_policy_that_ignores_the_time(bench):
    jumping = "n = []\ndef policy(obs):\n    n.append(0)\n    return [(len(n) > 15) * 40, *obs.state[1:]]"
    bench.run_policy(jumping, "--speed", 0.3)
    wait_until(lambda: bench.rig.degrees()[0] > 38)
    assert largest_step(bench.follower.goals()) <= 0.3 * STEP + 1, SAFETY


def test_a_noisy_bus_does_not_stop_the_run(bench):
    run = bench.run_policy(WAVE)
    run.expect("Mode: engaging")
    faults = bench.follower.chain.faults
    faults.lose, faults.corrupt, faults.late = 0.05, 0.05, 0.02
    bench.follower.wait_for_goals(60)
    assert run.stop() == 0
    assert "Mode: hold" not in run.log
    assert re.search(r"[1-9]\d* lost [1-9]\d* corrupt", run.out)
    assert largest_step(bench.follower.goals()) <= STEP, SAFETY


def test_an_overrun_is_logged(bench):
    run = bench.run_policy(WAVE)
    run.expect("Mode: engaging")
    control = run.child("control")
    control.suspend()
    time.sleep(0.3)
    control.resume()
    run.expect(r"overrun: tick \d+ ended \d{3,}\.\d ms late; stage \w+ took")
