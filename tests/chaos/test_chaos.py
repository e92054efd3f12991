"""Random commands among random faults, on a real daemon. scripts/chaos runs the same for longer."""

import re
from itertools import islice

import pytest

from so101d.sim.faults import USAGE
from tests.chaos import plan
from tests.chaos.session import survive

# Its first 60 orders hold every command and policy, and it begins with a wild policy on a sound arm.
SEED, SECONDS = 18, 45


@pytest.mark.timeout(300)
def test_the_arm_is_safe_whatever_is_asked_and_whatever_fails(tmp_path):
    counts = survive(tmp_path, SEED, SECONDS)
    for needed in (
        "moves",
        "goals under a stop",
        "releases",
        "commands done",
        "faults of control",
        "motions refused",
    ):
        assert counts[needed], f"the run had no {needed}, so it proved too little: {counts}"


def first_orders(seed):
    return list(islice(plan.orders(seed), 60))


def test_the_plan_has_every_fault_of_the_emulator_and_every_command():
    faults = list(plan.faults(SEED, SECONDS, 12))
    kinds = {line.split()[1] for each in faults for line in (each.line, each.cure) if line}
    assert kinds >= set(re.findall(r"(?:\S  +| \| )([a-z]+)", USAGE)) > {"unplug", "turn"}
    assert {f"{deed} {name}" for deed in ("kill", "freeze") for name in plan.PROCESSES} <= {
        each.line for each in faults
    }
    orders = first_orders(SEED)
    assert {each.word for each in orders} == set(plan.WORDS)
    assert {each.arguments.get("name") for each in orders} >= set(plan.POLICIES)
    assert orders == first_orders(SEED) != first_orders(SEED + 1)
