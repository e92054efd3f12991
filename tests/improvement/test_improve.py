import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from msgspec.structs import replace

from so101d import Observation, load_policy
from so101d.core.errors import InputError
from so101d.datasets.episodes import Episode
from so101d.datasets.labels import label
from so101d.datasets.sidecar import rows_file
from so101d.improvement.evidence import LoggedTrial, estimate, gather
from so101d.improvement.methods import BASELINE, LEARNERS, PLANNERS, Improver, report
from so101d.improvement.tabular import Stretches, value_iteration
from so101d.kinds import fit, policy_of, recipe_for
from so101d.kinds.policy_file import Array, read_fitted, write_fitted
from tests.improvement import forks
from tests.kinds import test_vision as discs
from tests.kinds.sweeps import line

pytestmark = pytest.mark.slow

SHOWN = [forks.demonstration(index) for index in range(4)]


def written(path, kind="nearest", episodes=SHOWN, corrections=(), **options):
    write_fitted(path, fit(episodes, "degrees", 30, recipe_for(kind, 30, **options), corrections=corrections))
    return path


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("forks")
    forks.write_demonstrations(home / "demos")
    written(home / "greedy")
    forks.write_trials(home / "trials", load_policy(written(home / "soft", select="softmax")), 40)
    return home


def told(policy, datasets, method):
    improver = Improver(policy, datasets)
    return "\n".join(report(improver, method, improver.improve(method)))


@pytest.mark.parametrize("method", [BASELINE, *PLANNERS, *LEARNERS])
def test_each_method_turns_failure_into_success_and_names_the_culprits(home, method):
    improver = Improver(home / "soft", [home / ("trials" if method in LEARNERS else "demos")])
    improved = improver.improve(method, greedy=True)
    assert forks.success(load_policy(home / "greedy"), 1) == 0
    assert forks.success(policy_of(improved.fitted), 1) == 1
    _, *lists, _ = report(improver, method, improved)
    for text, deserving in zip(lists, (forks.GOOD, forks.BAD), strict=True):
        named = {int(each) for each in text if each.isdigit()}
        # Trials need not tell about every demonstration.
        assert named == set(deserving) or (method in LEARNERS and set() < named < set(deserving))


def test_improving_changes_no_candidate_and_no_motion(home):
    old = read_fitted(home / "soft")
    new = Improver(home / "soft", [home / "trials"]).improve("monte-carlo").fitted
    assert new.arrays.pop("merits")
    assert new == old


def test_vision_avoids_the_nearest_demonstration_if_that_failed():
    fitted, seen = discs.fitted(), Observation(np.zeros(6), discs.pictures(discs.PLACES[2]))
    assert policy_of(fitted)(seen).source == 2
    stretches = Stretches(policy_of(fitted), 0.5)
    graph = stretches.graph({2})
    merits = Array.of(100 * value_iteration(graph)[stretches.of_place])
    assert len(set(graph.offered[0])) == 5
    assert policy_of(replace(fitted, arrays=fitted.arrays | {"merits": merits}))(seen).source != 2


@pytest.mark.parametrize("method", [BASELINE, "value-iteration"])
def test_demonstrations_are_known_under_new_numbers(home, tmp_path, method):
    moved = forks.write_demonstrations(tmp_path / "moved", order=[3, 1, 0])
    lines = told(home / "greedy", [moved], method).splitlines()
    assert "3 demonstrations, of which 1 failed." in lines[0]
    assert lines[1].endswith((": 0, 1.", ": 1, 0.")) and lines[2].endswith(": 2.")
    assert lines[3] == f"Demonstrations that are not in {moved}, and are kept: 1."


def test_a_demonstration_that_left_the_dataset_gets_an_unused_number(home, tmp_path):
    moved = forks.write_demonstrations(tmp_path / "moved", order=[3, 2, 0])
    new = policy_of(Improver(home / "greedy", [moved]).improve(BASELINE).fitted)
    assert set(new.shown.episode) == {0, 3}


def test_a_labelled_copy_is_used_in_either_order(home, tmp_path):
    bare = forks.write_demonstrations(tmp_path / "bare", labelled=False)
    assert "of which 2 failed" in told(home / "greedy", [bare, home / "demos"], BASELINE)


def test_it_says_when_earlier_learning_is_not_kept(home, tmp_path):
    write_fitted(tmp_path / "new", Improver(home / "soft", [home / "trials"]).improve("sarsa").fitted)
    assert "starts over" in told(tmp_path / "new", [home / "demos"], BASELINE)
    assert "starts over" not in told(tmp_path / "new", [home / "trials"], "q-learning")


def test_a_trial_that_the_policy_declined_counts_against_it(home, tmp_path):
    rows, _ = forks.attempt(load_policy(home / "soft"), np.random.default_rng(0))
    forks.append(tmp_path, [replace(row, requested=None, decisions=()) for row in rows], False)
    without, counted = (
        Improver(home / "soft", [home / "demos", home / "trials", *more]).improve("value-iteration").estimate
        for more in ([], [tmp_path])
    )
    assert (without.trials, counted.trials) == (40, 41)
    assert counted.weighted < without.weighted
    assert "on 41 trials" in told(home / "soft", [home / "trials", tmp_path], "sarsa")
    with pytest.raises(InputError, match="no episode is one in which it made a choice"):
        told(home / "soft", [tmp_path], "sarsa")


def test_the_baseline_keeps_take_overs(home, tmp_path):
    policy = written(tmp_path / "helped", corrections=[line(4, lift=5)])
    new = policy_of(Improver(policy, [home / "demos"]).improve(BASELINE).fitted)
    assert set(new.shown.episode) == {*forks.GOOD, 4}


def test_a_trial_that_was_taken_over_failed_and_one_with_no_outcome_is_left_out(home, tmp_path):
    rows, _ = forks.attempt(load_policy(home / "soft"), np.random.default_rng(0))
    forks.append(tmp_path, rows, None)
    with pytest.raises(InputError, match=r"trials in .* have no outcomes"):
        told(home / "soft", [tmp_path], "sarsa")
    forks.append(tmp_path, [*rows[:20], replace(rows[20], driver="leader"), *rows[21:]], True)
    text = told(home / "soft", [tmp_path, tmp_path], "sarsa")
    assert "1 trials, of which 1 failed" in text
    assert "no outcome: 1." in text


@pytest.mark.parametrize("method", ["monte-carlo", "sarsa", "reinforce"])
def test_an_on_policy_method_refuses_another_policys_trials(home, tmp_path, method):
    write_fitted(tmp_path / "new", Improver(home / "soft", [home / "trials"]).improve(method).fitted)
    with pytest.raises(InputError, match=r"on-policy, and 40 of the 40 trials .* --method q-learning"):
        told(tmp_path / "new", [home / "trials"], method)
    assert "on 40 trials" in told(tmp_path / "new", [home / "trials"], "q-learning")


@pytest.mark.parametrize(
    ("options", "dataset", "method", "message"),
    [
        ({"kind": "lookup"}, "demos", BASELINE, "kind lookup, which does not choose"),
        ({"neighbours": 3}, "demos", "value-iteration", "averages its neighbours"),
        ({}, "demos", "sarsa", "no episode is one.*--select softmax"),
        ({}, "trials", BASELINE, "Add the dataset it was fitted on, or .* monte-carlo"),
        ({"episodes": SHOWN[:3]}, "trials", "q-learning", "other demonstrations"),
        ({"episodes": SHOWN[::2]}, "demos", BASELINE, "Every demonstration failed"),
        ({"episodes": SHOWN[::2]}, "demos", "value-iteration", "Every demonstration failed"),
        ({"episodes": SHOWN[1::2]}, "demos", "value-iteration", "nothing to learn.*--keep-failures"),
    ],
)
def test_what_cannot_be_improved_is_refused_with_the_remedy(
    home, tmp_path, options, dataset, method, message
):
    with pytest.raises(InputError, match=message):
        told(written(tmp_path / "policy", **options), [home / dataset], method)


def test_the_baseline_needs_failures_but_fit_may_have_left_them_out(home, tmp_path):
    policy = written(tmp_path / "policy", episodes=SHOWN[1::2])
    assert "`fit` had already left out some failures" in told(policy, [home / "demos"], BASELINE)
    with pytest.raises(InputError, match="nothing to learn"):
        told(policy, [forks.write_demonstrations(tmp_path / "good", order=forks.GOOD)], BASELINE)


def test_a_damaged_decision_is_refused(home, tmp_path):
    file = rows_file(shutil.copytree(home / "trials", tmp_path / "trials"), 0)
    table = pq.read_table(file)
    rows = table.to_pylist()
    rows[0]["decisions"][0]["places"][0] = 10**6
    pq.write_table(pa.Table.from_pylist(rows, table.schema), file)
    with pytest.raises(InputError, match="impossible decision"):
        told(home / "soft", [tmp_path / "trials"], "sarsa")


def test_greedy_trials_give_no_estimate_and_no_gradient(home, tmp_path):
    datasets = [home / "demos", forks.write_trials(tmp_path, load_policy(home / "greedy"), 2)]
    for method in ("value-iteration", "monte-carlo"):
        text = told(home / "greedy", datasets, method)
        assert "cannot support an estimate of its success: they were greedy" in text
    with pytest.raises(InputError, match="needs a softmax policy"):
        told(home / "greedy", datasets, "reinforce")


def test_the_estimates_agree_with_true_trials(home):
    old, rng = load_policy(home / "soft"), np.random.default_rng(2)
    attempts = (forks.attempt(old, rng) for _ in range(300))
    trials = [LoggedTrial([each for row in rows for each in row.decisions], won) for rows, won in attempts]
    new = policy_of(Improver(home / "soft", [home / "trials"]).improve("reinforce").fitted)
    found, truth = estimate((new, each) for each in trials), forks.success(new, 300)
    assert truth > forks.success(old) + 0.2
    assert (found.weighted, found.ordinary) == pytest.approx((truth, truth), abs=0.1)
    assert "Effective sample size" in str(found)

    same = estimate((old, each) for each in trials)
    assert (same.effective, same.ordinary) == pytest.approx((300, np.mean([t.succeeded for t in trials])))
    assert "too few match the new policy's choices" in str(estimate((new, each) for each in trials[:8]))


def test_the_command_asks_for_outcomes_then_writes_a_new_policy_and_keeps_the_old(cli, tmp_path):
    forks.write_demonstrations(tmp_path / "demos", labelled=False)
    before = written(tmp_path / "old").read_bytes()
    refused = cli("improve", "old", "demos", "--out", "new")
    assert refused.returncode == 2
    assert "so101d dataset label demos --success 0,2:5 --failure 1" in refused.stderr
    assert "rollout --record" in refused.stderr
    label(tmp_path / "demos", {"success": ["1,3"], "failure": ["0,2"]})
    assert "kept as it is" in cli("improve", "old", "demos", "--out", "./old").stderr
    assert "Leaves out: 0, 2." in cli("improve", "old", "demos", "--out", "new").stdout
    assert forks.success(load_policy(tmp_path / "new"), 1) == 1
    assert (tmp_path / "old").read_bytes() == before


def test_trials_through_the_daemon_carry_their_decisions(bench, tmp_path):
    start = np.float32(bench.rig.degrees())
    shown = [Episode(each.index, start + each.states / 4, start + each.actions / 4) for each in SHOWN]
    policy = written(tmp_path / "soft", episodes=shown, select="softmax")
    options = ("--record", tmp_path / "set", "--task", "fork", "--duration", 2)
    program = bench.start("run", "--policy", policy, *options)
    assert program.wait() == 0, program.log
    label(tmp_path / "set", {"success": ["0"]})
    [trial] = gather(load_policy(policy), [tmp_path / "set"]).trials
    logged = filter(None, pq.read_table(rows_file(tmp_path / "set", 0))["probability"].to_pylist())
    assert np.prod([each.probability for each in trial.decisions]) == pytest.approx(np.prod(list(logged)))
    assert "on 1 trials" in told(policy, [tmp_path / "set"], "reinforce")
