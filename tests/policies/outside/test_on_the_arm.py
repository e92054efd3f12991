"""A served policy through the real daemon, on emulated servos."""

import signal

from tests.rig import Bench, wait_until

SWEEP = "import math\ndef policy(obs):\n    return [20 * math.sin(obs.time), *obs.state[1:]]\n"


def test_the_arm_holds_while_the_server_is_gone_and_moves_on_when_it_is_back(tmp_path):
    (tmp_path / "sweep.py").write_text(SWEEP)

    def serve(port):
        server = bench.start("serve-policy", "sweep.py:policy", "--port", port, config=False)
        return server, wait_until(lambda: server.out.endswith("\n") and server.out.strip())

    def pan_goals(skip):
        return {row[1] for row in bench.follower.goals()[skip:] if 1 in row}

    with Bench(tmp_path) as bench:
        server, url = serve(0)
        daemon = bench.start("run", "--policy", url)
        wait_until(lambda: len(pan_goals(0)) > 20)

        server.stop(signal.SIGKILL)
        daemon.expect("the arm holds: The policy server")
        bench.follower.wait_for_goals(15)
        held_from = len(bench.follower.goals())
        bench.follower.wait_for_goals(15)
        assert len(pan_goals(held_from)) == 1
        assert all(bench.follower.torque())

        serve(url.rpartition(":")[2])
        daemon.expect("answers again")
        wait_until(lambda: len(pan_goals(held_from)) > 20)
        assert daemon.stop() == 0


WAITING = """
import time, numpy as np
def policy(obs):
    time.sleep(0.1)
    with open("calls", "a") as file:
        print(obs.time, file=file)
    waits = 15 if obs.state[0] < 5 else 0
    return obs.state + np.outer((np.arange(60) - waits).clip(0) / 2, np.eye(6)[0])
"""

WITHOUT_A_TASK = """
import logging
from so101d.policies.outside.task_check import TaskCheck
logging.warning("Something else comes first.")
TaskCheck(True).see("")
def policy(obs):
    return obs.state
"""


def test_the_warning_of_a_missing_task_comes_before_the_arm_moves(bench):
    daemon = bench.run_policy(WITHOUT_A_TASK)
    daemon.expect("The policy is ready")
    assert "WARNING This model was trained to follow a task" in daemon.log


def test_a_served_model_whose_chunks_begin_with_a_wait_gets_going(bench):
    (bench.folder / "waiting.py").write_text(WAITING)
    server = bench.start("serve-policy", "waiting.py:policy", "--port", 0, config=False)
    url = wait_until(lambda: server.out.endswith("\n") and server.out.strip())
    daemon = bench.start("run", "--policy", f"{url}#action_steps=30")
    wait_until(lambda: len({row[1] for row in bench.follower.goals() if 1 in row}) > 45)
    assert daemon.stop() == 0
    # After the trial call, about one call for each second's rows.
    times = [float(line) for line in (bench.folder / "calls").read_text().split()[1:]]
    assert 2 <= len(times) <= times[-1] + 3
