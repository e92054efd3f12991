"""What a first real arm may do, at the wire."""

import pytest

from so101d.core.joints import COUNTS_PER_DEGREE
from so101d.servos import registers as reg
from so101d.sim.faults import inject
from tests.rig import wait_until

POSE = (30, -60, 60, 40, -20, 50)


def test_a_hidden_turn_is_named_and_switched_off(bench):
    inject(bench.rig, "shoulder_pan turn")
    run = bench.start("run", "--policy", "hold")
    run.expect("shoulder_pan turned away from its goal.*power off and on")
    wait_until(lambda: not bench.follower.torque()[0])
    writes = [(at, data) for servo, at, data in bench.follower.writes() if servo == 1]
    goal = [at for at, _ in writes].index(reg.GOAL_POSITION.address)
    cap = dict(writes[:goal])[reg.GOAL_VELOCITY.address]
    assert 0 < int.from_bytes(cap, "little") <= 60 * COUNTS_PER_DEGREE


def test_slow_adapters_teleoperate_also_after_a_replug(bench):
    for role in ("follower", "leader"):
        inject(bench.rig, f"{role} delay 16")
    bench.hold_leader(*POSE)
    teleop = bench.start("teleop", terminal=True)
    wait_until(lambda: bench.rig.degrees() == pytest.approx(POSE, abs=0.3))
    assert "power supply" not in teleop.log
    bench.rig.leader.unplug()
    teleop.expect("No contact with the leader")
    bench.leader["elbow_flex"][reg.RETURN_DELAY] = 250
    bench.hold_leader(0, *POSE[1:])
    bench.rig.leader.plug()
    wait_until(lambda: bench.leader["elbow_flex"][reg.RETURN_DELAY] == 0)
    teleop.type("c")
    wait_until(lambda: bench.rig.degrees()[0] == pytest.approx(0, abs=0.3))
