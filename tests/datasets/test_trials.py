import json
import os

import pytest

from so101d.datasets.commit import commit
from so101d.datasets.journal import JournalWriter, Slot, next_journal
from so101d.datasets.trials import Trial, as_lines, results, verdicts
from so101d.files.policy_date import policy_date
from tests.datasets.samples import row_of, setup_of


def trials(policy, successes, count, task="pick"):
    return [Trial(policy, task, "success" if at < successes else "failure", False) for at in range(count)]


def text(found):
    return "\n".join(as_lines(results(found), list(verdicts(results(found)))))


def test_intervals_are_wilsons():
    (result,) = results(trials("a", 8, 10))
    assert result.interval == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert "too few" in text(trials("a", 8, 10)) and "too few" not in text(trials("a", 13, 25))


@pytest.mark.parametrize(
    ("a", "b", "count", "words"),
    [
        (6, 8, 10, "too few to tell b from a. A difference of this size takes about 92"),
        (5, 5, 10, "too few"),
        (3, 0, 3, "too few"),
        (18, 6, 20, "a is better than b"),
    ],
)
def test_two_policies_are_told_apart_only_with_enough_trials(a, b, count, words):
    assert words in text(trials("a", a, count) + trials("b", b, count))


def test_the_best_of_many_must_win_more_clearly():
    two = trials("a", 9, 10) + trials("b", 3, 10)
    assert "a is better than b" in text(two)
    assert "better" not in text(two + trials("c", 5, 10) + trials("d", 5, 10))


def test_tasks_and_demonstrations_are_kept_apart():
    found = (
        trials("a", 20, 20) + trials("b", 0, 20, "place") + trials(None, 0, 20) + trials("a", 1, 1, "Pick.")
    )
    assert [(it.policy, it.successes, it.trials) for it in results(found)] == [
        ("a", 21, 21),
        (None, 0, 20),
        ("b", 0, 20),
    ]
    assert not list(verdicts(results(found)))


def test_a_policy_that_was_saved_again_is_counted_apart(tmp_path):
    (file := tmp_path / "my#1.py").touch()
    found = []
    for seconds, successes in ((0, 1), (60, 3)):
        os.utime(file, (seconds, seconds))
        date = policy_date("my#1.py:wave#speed=1", str(tmp_path))
        found += [each._replace(policy_date=date) for each in trials("a", successes, 4)]
    assert [each.policy for each in results(found[:4])] == ["a"]
    assert [(each.policy, each.successes) for each in results(found)] == [
        ("a (saved 1970-01-01 00:01:00 UTC)", 3),
        ("a (saved 1970-01-01 00:00:00 UTC)", 1),
    ]


def test_info_counts_no_success_that_needed_the_operator(tmp_path, cli):
    for outcome, driver in (
        ("success", "policy"),
        ("success", "leader"),
        ("failure", "policy"),
        (None, "policy"),
    ):
        journal = JournalWriter(next_journal(tmp_path), setup_of(cameras={}, policy="act"))
        journal.append(Slot(row_of(0, driver="policy")))
        journal.append(Slot(row_of(1, driver=driver)))
        journal.finish()
        if outcome:
            journal.mark(outcome)
        commit(tmp_path, journal.path)
    (result,) = json.loads(cli("dataset", "info", tmp_path, "--json").stdout)["trials"]
    assert [result[key] for key in ("policy", "successes", "trials", "taken_over", "unmarked")] == [
        "act",
        1,
        3,
        1,
        1,
    ]
