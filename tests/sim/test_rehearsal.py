"""`emulate --new`, whose whole bring-up tests/manual/test_tutorial.py goes through."""

import pytest

from so101d.servos import registers as reg
from so101d.sim import arms
from so101d.sim.chain import BROADCAST, Chain, Instruction, frame
from so101d.sim.hand import Hand


def test_servos_that_are_numbered_in_any_order_end_at_their_joints():
    chain = Chain(arms.assemble(arms.FOLLOWER, "follower"))
    Hand(chain, arms.FOLLOWER)
    for wanted in (3, 1, 6, 6, 2, 5, 4):
        assert [reply[2] for _, reply in chain.receive(frame(BROADCAST, Instruction.PING), 0)] == [1]
        assert sum(servo.powered for servo in chain.servos) == 1
        chain.receive(frame(1, Instruction.WRITE, bytes([reg.ID.address, wanted])), 0)
    chain.receive(frame(BROADCAST, Instruction.PING), 0)
    assert [(servo[reg.ID], servo.powered) for servo in chain.servos] == [(at, True) for at in range(1, 7)]


@pytest.mark.parametrize(
    "options", [("--new", "--physics"), ("--kit", "5v", "--profile", "p"), ("--kit", "9v")]
)
def test_options_that_exclude_each_other_are_refused(cli, options):
    result = cli("emulate", *options)
    assert result.returncode == 2 and options[0] in result.stderr
