"""Fitted policies moving the emulated arm: on a virtual clock, and through the real daemon."""

import pytest

from so101d.evaluation.scores import score
from so101d.kinds import fit, policy_of, recipe_for
from so101d.sim.arms import FOLLOWER
from tests.kinds.closed_loop import PHASES, RATE, drive, phases_done
from tests.rig import STEP, largest_step, wait_until


def test_the_judge_passes_a_demonstration_and_no_less(tape_episodes):
    shown = tape_episodes[41].states
    clenched, dropped = shown.copy(), shown.copy()
    clenched[:, 5] = 0
    dropped[(shown[:, 0] > 0) & (shown[:, 0] < 10), 5] = 30
    paths = shown, shown[:60], clenched, dropped, shown[:205]
    assert [phases_done(path) for path in paths] == [len(PHASES), 0, 1, 3, 5]


@pytest.mark.parametrize("kind", ["nearest", "mlp"])
@pytest.mark.slow
def test_a_whole_pick_and_place_from_the_held_out_starts(tape_episodes, kind):
    policy = policy_of(fit(tape_episodes[:40], "percent", RATE, recipe_for(kind, RATE)))
    held_out = tape_episodes[40:]
    done = [phases_done(drive(policy, each.states[0], 10, ramp=False)) for each in held_out]
    assert done.count(len(PHASES)) >= 9, done
    assert phases_done(drive(policy, held_out[0].states[0], 10)) == len(PHASES)
    if kind == "mlp":
        assert score(kind, policy, held_out, RATE).error <= 0.8


def test_fit_then_run_at_the_wire(cli, bench, tape):
    cli("fit", tape, "--kind", "nearest", "--units", "percent", "--out", "tape")
    daemon = bench.start("run", "--policy", "tape", "--seed", 7)

    def whole_motion():
        rows = [[row[servo] for servo in range(1, 7)] for row in bench.follower.goals() if len(row) == 6]
        goals = [FOLLOWER.to_values(row, "percent") for row in rows]
        # Any attempt counts, since a stall of the machine changes which demonstration is followed.
        return any(phases_done(goals[start:]) == len(PHASES) for start in range(0, len(goals), RATE))

    while not whole_motion():
        assert len(bench.follower.goals()) < 60 * RATE, daemon.log
        bench.follower.wait_for_goals(RATE)
    assert daemon.stop() == 0
    assert largest_step(bench.follower.goals()) <= STEP
    assert "seed 7" in daemon.log and "following demonstration" in daemon.log


def test_an_arm_far_from_the_demonstrations_holds_and_the_operator_is_told(cli, bench, lines):
    cli("fit", lines, "--kind", "nearest", "--out", "lines")
    # Without a start pose to ramp to, the arm is still at rest at the first call.
    daemon = bench.run_policy(
        "import so101d\npolicy = so101d.load_policy('lines')\npolicy.spec = {'units': 'degrees'}\n"
    )
    daemon.expect("declines, so the arm holds: the arm is far from every demonstration")
    wait_until(lambda: len(bench.follower.goals()) > 10)
    assert largest_step(bench.follower.goals()) == 0
    assert daemon.stop() == 1 and "never gave a target" in daemon.log


def test_lookup_reports_that_it_never_hit(cli, bench, lines):
    cli("fit", lines, "--kind", "lookup", "--out", "lines")
    daemon = bench.run_policy(
        "import so101d\npolicy = so101d.load_policy('lines')\npolicy.spec = {}\n", "--duration", 1
    )
    assert daemon.wait() == 0
    assert "answers from a demonstration: 0 of " in daemon.out
