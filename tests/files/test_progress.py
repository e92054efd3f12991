import io
import sys
from pathlib import Path

import pytest

from so101d.datasets.check import check
from so101d.datasets.reader import Dataset
from so101d.evaluation.scores import score_given
from so101d.files.progress import progress
from so101d.ticklog.timing_report import TimingReport
from tests.datasets.layouts import write_v21


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("label", "work"),
    [
        ("Checking", lambda root: list(check(root, show_progress=True))),
        ("Scoring hold", lambda root: score_given("hold", root, Dataset(root).episodes(), None)),
        ("Reading", lambda _: TimingReport(Path(__file__).parents[1] / "ticklog/data/v1.mcap", False)),
        ("[/x]\\x1b", lambda _: list(progress([1], "[/x]\x1b"))),
    ],
)
def test_long_work_shows_a_bar_in_a_terminal_and_nowhere_else(tmp_path, monkeypatch, label, work):
    root = write_v21(tmp_path)
    monkeypatch.setenv("TERM", "xterm")
    for stream in (Terminal(), io.StringIO()):
        monkeypatch.setattr(sys, "stderr", stream)
        work(root)
        assert (label in stream.getvalue()) == stream.isatty()
