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
