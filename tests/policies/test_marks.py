from types import SimpleNamespace

from so101d.core.messages import Mark
from so101d.policies.marks import MarkReader


def test_marks_outside_the_picture_are_left_out_and_their_end_is_told_once():
    policy = SimpleNamespace(
        marks=[("up", 0.5, 1, "tape\n"), ("up", 2, 0, "far"), ("up", float("nan"), 0, "")]
    )
    reader = MarkReader(policy)
    assert reader.news(0).marks == (Mark("up", 0.5, 1, "tape\\n"),)
    policy.marks = []
    assert reader.news(1).marks == ()
    assert reader.news(2) is None


def test_an_attribute_that_means_something_else_costs_one_warning(caplog):
    reader = MarkReader(SimpleNamespace(marks=7))
    assert [reader.news(0), reader.news(1), len(caplog.records)] == [None, None, 1]
