"""A policy fitted on real demonstrations, on an emulated arm with every harsh behaviour at once."""

from msgspec.structs import replace

import so101d
from so101d.sim.arms import KITS
from so101d.sim.faults import inject
from tests.chaos.judge import DEGREE
from tests.chaos.witness import Witness
from tests.kinds.closed_loop import PHASES, RATE, phases_done
from tests.rig import Bench, wait_until
from tests.stalls import SAFETY

# The strict overload timer is in every emulated servo.
HARSH = replace(KITS["5v-weak"], adapter_seconds=0.016)


def test_a_fitted_policy_drives_the_harshest_arm_and_parks(cli, shared, tmp_path):
    fitted = cli(
        "fit", shared / "datasets/pick_place_tape", "--kind", "nearest", "--units", "percent", "--out", "tape"
    )
    assert fitted.returncode == 0, fitted.stderr
    with Bench(tmp_path, cameras=(), build=HARSH) as bench:
        witness = Witness(bench)
        try:
            drive(bench, witness)
        finally:
            witness.verdict("the harsh arm")


def drive(bench, witness):
    def do(word, *arguments, **options):
        witness.command(word, lambda: (getattr(client, word)(*arguments, **options) or "done", ""))

    inject(bench.rig, "shoulder_pan turn")
    lying = bench.follower.positions()[0]
    daemon = bench.start("serve")
    daemon.expect("Mode: idle")
    client = so101d.Client(bench.config)
    do("policy", bench.folder / "tape", seed=7)
    fault = wait_until(lambda: client.status()["fault"])
    assert "shoulder_pan" in fault["message"] and "power" in fault["message"]
    wait_until(lambda: not bench.follower.torque()[0])
    assert max(abs(each.positions[0] - lying) for each in witness.follower) <= 10 * DEGREE, SAFETY

    for servo in bench.follower.servos:
        servo.powered = False
    wait_until(lambda: client.status()["mode"] == "disconnected")
    with bench.rig.follower.lock:
        for servo in bench.follower.servos:
            servo.reboot()
            servo.powered = True
    wait_until(lambda: client.status()["mode"] != "disconnected")
    do("policy", bench.folder / "tape", seed=7)
    begun, poses = len(witness.follower), []

    def has_placed():
        status = client.status()
        conditions = {each["condition"] for each in [*status["findings"], status["fault"]] if each}
        assert conditions <= {"policy_late"}, daemon.log
        poses.extend(
            bench.rig.calibration.to_values(each.positions, "percent")
            for each in [each for each in witness.follower[begun:] if each.goal_writes][len(poses) :]
        )
        # Any attempt counts, since a stall of the machine changes which demonstration is followed.
        return any(phases_done(poses[start:]) == len(PHASES) for start in range(0, len(poses), RATE))

    wait_until(has_placed, 90)
    do("park")
    wait_until(lambda: has_placed() and client.status()["mode"] == "idle")
    assert bench.follower.torque() == [0] * 6
    assert daemon.stop() == 0
