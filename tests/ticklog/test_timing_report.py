from html.parser import HTMLParser

import pytest
from mcap.writer import Writer

from so101d.core.messages import PolicyUse
from so101d.ticklog import records as stored
from so101d.ticklog.timing_report import Report
from tests.ticklog.logged import DRIVE, Story


class Page(HTMLParser):
    def __init__(self, content):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(content.decode())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, text):
        self.text += text


@pytest.fixture
def log(tmp_path):
    with Story(tmp_path / "log") as story:
        story.tick(DRIVE)
        story.go_on(100)
        story.tick(read=0.05)
        story.go_on(100)
        story.tick(wake=0.04)
    return tmp_path / "log"


def test_it_names_the_stage_to_blame_and_the_threshold_sets_the_exit_status(cli, log, tmp_path):
    result = cli("report", log, "--max-overruns", 2, "--replay")
    assert result.returncode == 0
    assert "203 ticks, 2 overruns (read 1, wake 1)" in result.stdout
    assert "202 ticks give the same goals, 0 differ" in result.stdout
    page = Page((tmp_path / "report.html").read_bytes())
    assert "2 of 203 ticks missed their deadline" in page.text
    assert "svg" in page.tags

    result = cli("report", next(log.glob("*.mcap")), "--max-overruns", 1, "--out", "late.html")
    assert result.returncode == 1
    assert "more than 1" in result.stderr
    assert (tmp_path / "late.html").exists()


def test_text_stays_text_and_the_page_needs_no_other_file(tmp_path):
    markup = '`"><script src=x></script>{{ 7 * 7 }}'
    with Story(tmp_path / "<i>", port=markup, camera=markup) as story:
        story.tick(frame_age=2)
    page = Page(Report(tmp_path / "<i>", replay=False).page())
    assert markup in page.text
    assert not page.tags & {"script", "i", "link", "img"}
    assert not page.attributes & {"src", "href"}


@pytest.mark.parametrize(
    ("realtime", "trouble", "expected"),
    [
        (True, {}, []),
        (False, {}, ["No real-time priority", "Memory was not locked"]),
        (False, {"wake": 0.04}, ["without real-time", "No real-time priority", "Memory was not locked"]),
        (True, {"wake": 0.04}, ["despite real-time priority: 5"]),
        (True, {"write": 0.04}, ["serial port"]),
        (True, {"step": 0.04}, ["interrupted"]),
        (True, {"policy": PolicyUse(True, 0.1, 0.09, (), None)}, ["calls took up to 90 ms"]),
        (True, {"lost": (0, 0, 2, 0, 0, 0)}, ["(10) from elbow_flex"]),
        (True, {"frame_age": 2}, ["camera up gave no frame for 2.0 s"]),
    ],
)
def test_advice_follows_from_the_data(tmp_path, realtime, trouble, expected):
    with Story(tmp_path, realtime=realtime) as story:
        story.go_on(20)
        story.go_on(5, **trouble)
    for advice, words in zip(Report(tmp_path, replay=False).lines()[2:], expected, strict=True):
        assert words in advice


def test_a_long_log_is_summed_up_without_losing_its_one_overrun(tmp_path):
    with Story(tmp_path) as story:
        story.go_on(777)
        story.tick(read=0.1)
        story.go_on(2000)
    digest = Report(tmp_path, replay=False).digest
    assert len(digest.spans) <= 240
    assert sum(span.ticks for span in digest.spans) == sum(digest.wake_bins) == 2778
    assert [span.worst.tick.slot for span in digest.spans if span.overruns] == [778]
    assert max(digest.worst).tick.slot == 778


def test_a_cut_file_and_a_foreign_one_beside_it_are_warnings(cli, log):
    (file,) = log.glob("*.mcap")
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    (log / "other.MCAP").write_text("not a log")
    result = cli("report", log)
    assert result.returncode == 0
    assert "was cut short" in result.stderr
    assert "other.MCAP is not a tick log" in result.stderr


def write_mcap(path, **metadata):
    writer = Writer(str(path))
    writer.start()
    if metadata:
        writer.add_metadata(stored.MARK, metadata)
    writer.add_message(writer.register_channel("/tick", "json", 0), 0, b"{}", 0)
    writer.finish()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda path: None, "There is no .mcap file"),
        (lambda path: path.mkdir(), "There is no .mcap file"),
        (lambda path: path.write_bytes(b""), "not a tick log"),
        (write_mcap, "not a tick log"),
        (lambda path: write_mcap(path, version="1"), "damaged"),
        (lambda path: write_mcap(path, version="2"), "Upgrade so101d"),
    ],
)
def test_what_cannot_be_reported_on_is_refused_by_its_cause(cli, tmp_path, make, words):
    make(tmp_path / "log.mcap")
    result = cli("report", "log.mcap")
    assert result.returncode == 2
    assert words in result.stderr
    assert not (tmp_path / "report.html").exists()


def test_the_page_cannot_replace_the_log(cli, log):
    (file,) = log.glob("*.mcap")
    before = file.read_bytes()
    assert cli("report", file, "--out", file).returncode == 2
    assert file.read_bytes() == before
