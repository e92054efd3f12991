"""What a policy's process does for its policy, and after it."""

import os
import sys

import psutil
import pytest

from so101d import Client, Spec
from so101d.core.launch import ArmConfig, Config
from so101d.core.messages import Sample
from so101d.core.requests import PolicyChoice
from so101d.core.settings import FollowerSettings, Settings
from so101d.ipc.ring import SLOTS, Ring, create_ring
from so101d.policies.process import SampleAge
from so101d.policies.runner import Runner
from so101d.sim.arms import FOLLOWER
from tests.rig import wait_until

FORKING = """
import os, subprocess, time
def policy(obs):
    if not os.path.exists("pids"):
        if not (forked := os.fork()):
            time.sleep(60)
            os._exit(0)
        shell = "sleep 60 > /dev/null & echo $!"
        orphan = subprocess.check_output(shell, shell=True, start_new_session=True, env={})
        with open("pids", "w") as file:
            print(os.getpid(), forked, int(orphan), file=file)
    return obs.state
"""
UNRULY = r"""
import asyncio, logging, so101d
class Mute(Exception):
    def __str__(self): raise RuntimeError
class MuteDecline(Mute, so101d.Decline): pass
logging.getLogger().addHandler(logging.StreamHandler())
errors = [ValueError("caf\udce9"), so101d.Decline("\udcff"), Mute(), MuteDecline(), asyncio.CancelledError()]
calls = []
def policy(obs):
    calls.append(0)
    if len(calls) == 1:
        logging.warning("%d apples", "no")
        logging.warning(Mute())
        logging.warning("\udce9")
    elif errors:
        raise errors.pop(0)
    return so101d.Action([20, *obs.state[1:]], source="\udce9")
"""
SLOW = """
import time, so101d
def policy(obs):
    with open("calls", "a") as file:
        print(*obs.images, file=file)
    time.sleep(1)
    return [obs.state] * 90
policy.spec = so101d.Spec(cameras=["up"])
"""


def test_a_sample_that_waited_is_stale():
    age = SampleAge(30)
    moments = [(300, 50.0), (345, 51.52), (350, 53.0), (600, 60.001)]
    assert [age.is_stale(*moment) for moment in moments] == [False, False, True, False]


@pytest.mark.parametrize("cameras", [["up"], None])
def test_there_is_no_call_once_the_frames_are_overwritten(cameras):
    seen, descriptor = [], create_ring(3)
    ring = Ring(descriptor)

    def policy(obs):
        seen.append(list(obs.images))
        return obs.state

    policy.spec = Spec(cameras=cameras)
    config = Config(Settings(FollowerSettings("port", "file")), (ArmConfig("", FOLLOWER),))
    runner = Runner(policy, PolicyChoice("it"), config, {"up": descriptor})
    os.close(descriptor)
    ring.put(memoryview(b"rgb"), 1, 1, 0.0)
    runner.remember(Sample(0, 0, 0, (2048,) * 6, (ring.newest(),)))
    assert runner.answer().rows
    for _ in range(SLOTS):
        ring.put(memoryview(b"rgb"), 1, 1, 0.0)
    assert not runner.answer().rows and seen == [["up"]]


def test_a_slow_policy_is_not_called_again_after_a_hold(camera_bench):
    run, calls = camera_bench.run_policy(SLOW), camera_bench.folder / "calls"
    wait_until(lambda: calls.exists() and len(calls.read_text().splitlines()) >= 2)
    Client(camera_bench.config).hold()
    count = len(calls.read_text().splitlines())
    asked = len(camera_bench.follower.requests)
    wait_until(lambda: len(camera_bench.follower.requests) > asked + 120)
    assert calls.read_text().splitlines() in (["up"] * count, ["up"] * (count + 1))
    assert "failed" not in run.log


def _gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux finds a child that called setsid")
@pytest.mark.parametrize("ending", ["daemon killed", "policy killed", "stopped"])
def test_everything_that_a_policy_started_ends_with_it(bench, ending):
    run = bench.run_policy(FORKING)
    run.expect("The policy is ready")
    run.children()
    started = [psutil.Process(int(pid)) for pid in (bench.folder / "pids").read_text().split()]
    assert not any(map(_gone, started))
    {"daemon killed": run.process.kill, "policy killed": started[0].kill, "stopped": run.stop}[ending]()
    wait_until(lambda: all(map(_gone, started)))


def test_unprintable_errors_and_malformed_logging_disturb_nothing(bench):
    run = bench.run_policy(UNRULY)
    wait_until(lambda: bench.rig.degrees()[0] > 15)
    assert run.stop() == 0
    assert "%d apples (this logging call is malformed" in run.log and r"caf\udce9" in run.log
    assert "replaced" not in run.log
