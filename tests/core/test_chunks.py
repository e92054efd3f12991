import random
from itertools import pairwise

import pytest

from so101d.core.chunks import Plan
from so101d.core.joints import COUNTS_PER_DEGREE


def rows(*values):
    return [[value] for value in values]


def test_elapsed_rows_are_dropped():
    plan = Plan(30)
    plan.merge(10, rows(0, 1, 2, 3, 4), now=13)
    assert [plan.row(13), plan.row(14)] == rows(3, 4)


def test_a_one_step_answer_a_few_ticks_late_still_counts_but_not_a_second_late():
    plan = Plan(30)
    plan.merge(10, rows(7), now=14)
    assert (plan.row(14), plan.covers(14)) == ([7], False)
    plan.merge(20, rows(8), now=50)
    assert plan.row(50) is None


def test_the_arm_holds_when_a_chunk_has_run_out():
    plan = Plan(30)
    plan.merge(0, rows(1, 2), now=0)
    assert (plan.row(3), plan.row(30)) == ([2], None)


def test_a_one_step_policy_is_not_smoothed():
    plan = Plan(30)
    for tick, value in enumerate([0, 9, -4]):
        plan.merge(tick, rows(value), tick)
        assert plan.row(tick) == [value]


@pytest.mark.parametrize("degrees_per_second", [1, 3, 8, 15, -40])
@pytest.mark.parametrize("latencies", [(3, 3), (6, 6), (12, 12), (24, 24), (3, 24)])
def test_slow_chunks_that_disagree_by_five_degrees_neither_pause_nor_tug_back(latencies, degrees_per_second):
    """The latencies are 80 to 800 ms, in ticks."""
    plan, chance, played = Plan(30), random.Random(1), []
    observed, due, bias, speed = 0, latencies[1], 2.5, degrees_per_second / 30
    for tick in range(600):
        if tick == due:
            chunk = [(speed * (observed + k) + bias) * COUNTS_PER_DEGREE for k in range(50)]
            plan.merge(observed, rows(*chunk), tick)
            observed, due, bias = tick, tick + chance.randint(*latencies), -bias
        if tick >= latencies[1]:
            assert plan.covers(tick)
            played.append(plan.row(tick)[0] / COUNTS_PER_DEGREE)
            assert abs(played[-1] - speed * tick) <= 2.51
    steps = [after - before for before, after in pairwise(played)]
    assert min(step / speed for step in steps) > 0.29
    assert max(abs(step - speed) for step in steps) < 0.35


@pytest.mark.parametrize(("gap", "speed"), [(5, 0), (30, 0.1)])
def test_a_still_target_or_a_change_of_mind_is_reached_within_the_fade(gap, speed):
    plan, chunk = Plan(30), [speed * k * COUNTS_PER_DEGREE for k in range(50)]
    plan.merge(0, rows(*[gap * COUNTS_PER_DEGREE] * 50), now=0)
    plan.merge(0, rows(*chunk), now=6)
    assert plan.row(21) == [chunk[21]]
