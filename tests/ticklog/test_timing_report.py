from html.parser import HTMLParser

import pytest
from mcap.writer import Writer
from msgspec import json
from msgspec.structs import replace

from so101d.core.messages import PolicyUse
from so101d.ticklog import records as stored
from so101d.ticklog.digest import DROPPED, MISSING, NO_ARM, REPLACED, STALLED
from so101d.ticklog.timing_report import TimingReport, advise
from tests.ticklog.logged import DRIVE, Story, records

pytestmark = pytest.mark.slow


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
    assert "Deadlines were missed. Overruns: 2" in page.text
    assert "svg" in page.tags

    result = cli("report", next(log.glob("*.mcap")), "--max-overruns", 1, "--out", "late.html")
    assert result.returncode == 1
    assert "more than 1" in result.stderr
    assert (tmp_path / "late.html").exists()


def test_text_stays_text_and_the_page_needs_no_other_file(tmp_path):
    markup = '`"><script src=x></script>{{ 7 * 7 }}'
    with Story(tmp_path / "<i>", port=markup, camera=markup) as story:
        story.tick(frame_age=2)
    page = Page(TimingReport(tmp_path / "<i>", replay=False).page())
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
        (True, {"frame_age": None}, []),
    ],
)
def test_advice_follows_from_the_data(tmp_path, realtime, trouble, expected):
    with Story(tmp_path, realtime=realtime) as story:
        story.go_on(20)
        story.go_on(5, **trouble)
    for advice, words in zip(advise(TimingReport(tmp_path, replay=False).runs[0]), expected, strict=True):
        assert words in advice


def test_a_long_log_is_summed_up_without_losing_its_one_overrun(tmp_path):
    with Story(tmp_path) as story:
        story.go_on(777)
        story.tick(read=0.1)
        story.go_on(2000)
    (digest,) = TimingReport(tmp_path, replay=False).runs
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
        (lambda path: write_mcap(path, version=str(stored.VERSION + 1)), "Upgrade so101d"),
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


def freeze(story):
    story.slot += 30
    story.tick(wake=1.0)


def freeze_within_a_tick(story):
    story.tick(read=1.0)
    story.slot += 30


def kill(story):
    story.slot += 30
    story.replace_control()


def kill_and_find_no_arm(story):
    kill(story)
    story.connected = False
    story.tick()
    story.connected = True


def drop(story):
    story.go_on(30, logged=False)
    story.dropped = 30


def drop_a_freeze(story):
    story.slot += 30
    story.tick(wake=1.0, logged=False)
    story.dropped = 1


def lose_on_the_way(story):
    story.go_on(30, logged=False)


def unplug(story):
    story.connected = False
    story.tick(read=0.9)
    story.slot += 29
    story.connected = True


@pytest.mark.parametrize(
    ("trouble", "overruns", "gaps"),
    [
        (freeze, 1, {STALLED: 30}),
        (freeze_within_a_tick, 1, {STALLED: 30}),
        (kill, 1, {REPLACED: 30}),
        (kill_and_find_no_arm, 1, {REPLACED: 30, NO_ARM: 1}),
        (drop_a_freeze, 1, {STALLED: 30, DROPPED: 1}),
        (drop, 0, {DROPPED: 30}),
        (lose_on_the_way, 0, {MISSING: 30}),
        (unplug, 0, {NO_ARM: 30}),
    ],
)
def test_each_gap_gets_its_cause_and_the_live_figures_agree(tmp_path, trouble, overruns, gaps):
    with Story(tmp_path) as story:
        story.tick(DRIVE)
        story.go_on(14)
        trouble(story)
        story.go_on(15)
    report = TimingReport(tmp_path, replay=False)
    (run,) = report.runs
    assert {cause: round(each.seconds * 30) for cause, each in run.gaps.items()} == gaps
    for timing in (run, story.figures):
        assert (timing.overruns, timing.skipped_slots) == (overruns, 30 * overruns)
        assert timing.rate_hz == pytest.approx(15 if overruns else 30, abs=0.3)
    for text in ("\n".join(report.lines()), Page(report.page()).text):
        assert ("Every tick met its deadline" in text) == (trouble is unplug)
        assert all(cause in text for cause in gaps)


def test_files_that_are_gone_are_no_overrun(tmp_path):
    with Story(tmp_path) as story:
        for _ in range(4):
            story.go_on(30)
            story.writer.finish()
    for file in sorted(tmp_path.iterdir())[::2]:
        file.unlink()
    report = TimingReport(tmp_path, replay=False)
    (run,) = report.runs
    assert (run.overruns, run.skipped_slots, list(run.gaps)) == (0, 0, [MISSING])
    assert run.first - run.start == pytest.approx(31 / 30)
    assert "rotated away" in report.lines()[0]


def test_runs_are_told_apart_even_with_one_pid_and_rising_slots(tmp_path):
    for origin, slot, command, rate in [
        (1000, 0, "serve", 30),
        (1002, 40, "serve", 30),
        (1010, 0, "run", 20),
    ]:
        with Story(tmp_path, origin=origin) as story:
            story.slot, story.run = (
                slot,
                replace(story.run, command=command, rules=replace(story.run.rules, rate_hz=rate)),
            )
            story.go_on(30)
    report = TimingReport(tmp_path, replay=False)
    assert [(run.run.command, run.ticks, run.overruns, round(run.rate_hz)) for run in report.runs] == [
        ("serve", 30, 0, 30),
        ("serve", 30, 0, 30),
        ("run", 30, 0, 20),
    ]
    assert [round(run.start - report.runs[0].start) for run in report.runs] == [0, 2, 10]
    assert "so101d run on /dev/ttyACM0 at 20 Hz" in Page(report.page()).text


def test_a_camera_that_never_came_the_supply_and_limited_ticks_are_shown(tmp_path):
    with Story(tmp_path) as story:
        story.tick(DRIVE, frame_age=None)
        story.go_on(60, frame_age=None)
        story.readings = (replace(story.readings[0], decivolts=97), *story.readings[1:])
        story.go_on(3, target=(0.0,) * 6, frame_age=None)
    text = "\n".join(TimingReport(tmp_path, replay=False).lines())
    assert story.figures.limited_ticks >= 3
    assert f"limited ticks: {story.figures.limited_ticks}; lowest supply: 9.7 V" in text
    assert "camera up gave no frame at all" in text


def test_findings_are_tallied_by_condition_even_those_of_a_later_release(log, tmp_path):
    (run,), ticks = records(log, stored.Run), records(log)[:90]
    raised, hung = stored.Finding("policy_raised", (), "<b>\x1b[2J"), stored.Finding("policy_new", (9,))
    found = [(raised,)] * 15 + [(hung,)] * 60 + [(raised,)] * 15
    later = {"source": "gamepad", "commands": (stored.Command("jog", "gamepad"),)}
    writer = Writer(str(tmp_path / "later.mcap"))
    writer.start()
    writer.add_metadata(stored.MARK, {"version": "1"})
    writer.add_message(writer.register_channel("/run", "json", 0), 0, json.encode(run), 0)
    channel = writer.register_channel("/tick", "json", 0)
    for tick, findings in zip(ticks, found, strict=True):
        time = tick.slot * 10**9 // 30
        writer.add_message(channel, time, json.encode(replace(tick, findings=findings, **later)), time)
    writer.finish()
    report = TimingReport(tmp_path / "later.mcap", replay=False)
    assert "  Finding: policy_raised, 2 times, 1.00 s (<b> [2J)" in report.lines()
    assert "  Finding: policy_new, once, 2.00 s" in report.lines()
    assert "policy_raised<b>" in Page(report.page()).text


def test_it_says_what_to_give_when_no_log_is_named(cli):
    result = cli("report")
    assert result.returncode == 2
    assert "-c CONFIG" in result.stderr
