import numpy as np
import pytest

from so101d.servos import registers as reg
from so101d.sim.arms import FOLLOWER
from so101d.sim.script import REST
from tests import simulation  # noqa: F401
from tests.rig import Bench, wait_until


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path, physics=True) as bench:
        yield bench


def test_teleop_puts_a_brick_in_the_box_through_the_bus(bench, capfd):
    teleop, said = bench.start("teleop"), []

    def succeeded():
        said.append(capfd.readouterr().err)
        return ": success" in "".join(said)

    wait_until(succeeded, 120)
    assert teleop.stop() == 0


def test_a_policy_sees_the_brick_through_the_cameras(bench):
    run = bench.run_policy(
        "import so101d\n"
        "def policy(obs):\n"
        "    red, green, blue = obs.images['up'].astype(int).T\n"
        "    pink = ((red > green + 60) & (blue > green + 30)).sum()\n"
        "    raise so101d.Decline(f'{pink} pink pixels in {obs.images[\"side\"].shape}')\n"
        "policy.spec = so101d.Spec(cameras=['up', 'side'])\n"
    )
    assert 400 < int(run.expect(r"(\d+) pink pixels in \(480, 640, 3\)", 60)[1]) < 3000


def test_the_leader_waits_at_rest_until_the_follower_has_torque():
    from so101d.sim.physics.tabletop import Tabletop

    tabletop = Tabletop(FOLLOWER, 0.0)

    def furthest(times):
        hands = []
        for now in times:
            tabletop.advance(now)
            hands.append(tabletop.hand)
        return np.abs(np.subtract(hands, REST)).max()

    assert furthest(np.arange(0, 2, 0.1)) == 0
    for servo in tabletop.servos:
        servo.write(reg.TORQUE_ENABLE.address, reg.TORQUE_ENABLE.encode(1))
    assert furthest([2.0, 2.05]) < 1
    assert furthest(np.arange(2.1, 4, 0.1)) > 30
