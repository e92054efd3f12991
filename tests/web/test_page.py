"""The dashboard in headless Chromium. The tests share one daemon and one page.

scripts/check-dashboard goes through the whole of teaching, in Firefox too, and saves pictures.
"""

import math
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from so101d.sim.faults import inject
from so101d.ticklog.timing_report import TimingReport
from tests.rig import Bench, wait_until
from tests.stalls import SAFETY
from tests.web.browsing import DESK, PHONE, SIDEWAYS, Network, axe_findings, launch_chromium, resize
from tests.web.serving import Site

STORED = Path(__file__).parents[1] / "compatibility/data"
TOKEN = "c2VjcmV0/c2VjcmV0+c2VjcmV0=="
TASK = '<img src=x onerror="alert(1)"><b>tape</b>'
CORNER_PIXEL = """canvas => {
    const copy = new OffscreenCanvas(1, 1).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    return [...copy.getImageData(0, 0, 1, 1).data];
}"""
PLACES = """[...document.querySelectorAll("#cards :is(button, input, select)")]
.filter(each => each.offsetParent).map(each => {
    const { x, y, width, height } = each.getBoundingClientRect();
    return [each.name || each.textContent, ...[x, y + scrollY, width, height].map(Math.round)];
})"""
COUNT_NOTES = """window.notes = [];
const start = OscillatorNode.prototype.start;
OscillatorNode.prototype.start = function (at) { notes.push(this.frequency.value); start.call(this, at); };"""
# Longer than the page takes for a double tap.
APART_MS = 900

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Bench(tmp_path_factory.mktemp("page"), cameras=["up"]) as bench, sync_playwright() as playwright:
        page = launch_chromium(playwright).new_page()
        site = Site(bench, token=TOKEN)
        site.network = Network(site.port)
        complaints, site.requested = [], []
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda said: "Content Security Policy" in said.text and complaints.append(said))
        page.on("request", lambda request: site.requested.append(request.url))
        page.add_init_script(COUNT_NOTES)
        page.goto(site.network.url)
        for token in ("not-the-token", TOKEN):
            page.get_by_label("Token").fill(token)
            page.get_by_role("button", name="Connect").click()
            expect(page.locator("#cards" if token == TOKEN else "#wrong")).to_be_visible()
        resize(page, PHONE)
        site.places = page.evaluate(PLACES)
        yield site, page
        site.network.close()
        assert complaints == []
        assert all(url.startswith(site.network.url) and TOKEN[:8] not in url for url in site.requested)


@pytest.fixture
def opened(shared):
    """On a phone. Whatever a test does, no control may have moved or changed its words."""
    site, page = shared
    site.network.delay, site.network.silent = 0, False
    page.wait_for_timeout(APART_MS)
    site.requested.clear()
    yield shared
    resize(page, PHONE)
    assert page.evaluate(PLACES) == site.places


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def middle_of(page, name):
    expect(button(page, name)).to_be_enabled()
    button(page, name).evaluate("each => each.scrollIntoView({block: 'center'})")
    box = button(page, name).bounding_box()
    place = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    # Scrolling may have put this button where the last one was.
    if math.dist(place, getattr(page, "last_place", (0, 0))) < 40:
        page.wait_for_timeout(APART_MS)
    page.last_place = place
    return place


def double_tap(page, name):
    page.mouse.dblclick(*middle_of(page, name), delay=40)


def sent(site):
    return re.findall(r"/commands/(\w+)", " ".join(site.requested))


def expect_mode(page, mode):
    expect(page.locator("#mode")).to_have_text(mode)


def test_it_shows_the_camera_the_joints_and_the_budget(opened):
    site, page = opened
    expect(page.locator("figure:not(.stale) canvas")).to_be_visible()
    assert page.locator("canvas").evaluate(CORNER_PIXEL) == pytest.approx([195, 165, 130, 255], abs=8)
    shown = page.locator(".joint .measured").nth(1)
    wait_until(lambda: abs(float(shown.inner_text().rstrip("°")) - site.bench.rig.degrees()[1]) < 0.5)
    expect(page.locator("#budget-used")).to_contain_text("of 33.3 ms")
    expect(page.locator(".arm .link")).to_have_count(12)
    assert "NaN" not in page.locator("#cards").inner_html()
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE[0]
    assert page.evaluate(
        "[...document.querySelectorAll('button')].every(b => b.scrollWidth <= b.clientWidth)"
    )


def test_a_policy_is_named_before_it_runs_and_its_marks_and_latency_show(opened):
    site, page = opened
    page.locator("#policy select").select_option("wave")
    page.locator("#policy [name=task]").fill(TASK)
    page.keyboard.press("Enter")
    expect(page.locator("#policy-say")).to_contain_text("Run lets wave drive the arm.")
    double_tap(page, "Run")
    expect_mode(page, "active")
    expect(page.locator("#doing")).to_contain_text("The policy mine.py:wave drives.")
    expect(page.locator(".marks text")).to_have_text("<b>tape</b>")
    for row in ("policy call, median", "picture age, median"):
        expect(page.locator("#counts tr", has_text=row)).to_have_text(re.compile(r"ms.*ms"))
    double_tap(page, "Take over")
    expect(button(page, "Hand back")).to_be_enabled()
    button(page, "STOP").click()
    expect_mode(page, "hold")
    expect(page.locator("#control-say")).to_contain_text("Resume starts following the leader.")
    assert sent(site) == ["policy", "takeover", "hold"]
    assert site.bench.follower.torque() == [1] * 6, SAFETY


def test_demonstrations_are_recorded_by_the_leader_even_with_a_policy_loaded(opened):
    site, page = opened
    site.do("policy", name="wave", paused=True)
    expect(page.locator("#control-say")).to_contain_text("Resume starts the policy")
    page.locator("#record [name=task]").fill(TASK)
    page.locator("#record [name=reset_seconds]").fill("60")
    page.locator("#record [name=dataset]").fill(" pick/tape! ")
    expect(page.locator("#record-say")).to_contain_text("It creates the dataset data/pick-tape.")
    double_tap(page, "Record")
    expect(page.locator("#elapsed")).to_have_text(re.compile(r"^[1-9]\d* of 60 s"))
    expect(page.locator("#recording-say")).to_contain_text(f"pick-tape: {TASK}")
    assert site.status()["driver"] == "leader"
    double_tap(page, "Next")
    expect(page.locator("#phase")).to_have_text("resetting")
    expect(button(page, "Next")).to_be_focused()
    double_tap(page, "Failure")
    expect(page.locator("#tally")).to_have_text("0 of 1 succeeded (0 %)")
    assert page.evaluate(PLACES) == site.places
    button(page, "End").press("Enter")
    expect(page.locator("#recording-say")).to_contain_text("1 episode in pick-tape")
    assert sent(site) == ["record", "next", "failure", "end"]
    assert page.evaluate("notes")[:4] == [660, 1320, 880, 440]
    # Last, because on a busy computer axe can block the page until it takes the connection for lost.
    resize(page, DESK)
    assert axe_findings(page) == []


def test_ending_trials_stops_the_policy_and_a_warning_is_not_pushed_out_of_sight(opened):
    site, page = opened
    site.do("policy", name="wave", paused=True)
    site.do("record", dataset="data/trials-wave", task="Wave")
    expect(page.locator("#phase")).to_have_text("recording")
    double_tap(page, "End")
    expect_mode(page, "hold")
    assert sent(site) == ["end", "hold"]
    expect(page.locator("#doing")).to_contain_text("The recording to trials-wave has ended.")
    inject(site.bench.rig, "up unplug")
    expect(page.locator("#findings li").first).to_be_in_viewport(ratio=0.99)
    inject(site.bench.rig, "up plug")
    expect(page.locator("#findings li")).to_have_count(0)


def test_a_held_button_jogs_and_the_arm_stands_once_the_network_is_silent(opened):
    site, page = opened
    double_tap(page, "Start jog")
    page.mouse.move(*middle_of(page, "Roll +"))

    def roll():
        return site.status()["joints"]["wrist_roll"]["goal"]

    start = roll()
    page.mouse.down()
    wait_until(lambda: roll() > start + 5)
    site.network.silent = True
    page.wait_for_timeout(600)
    stood = roll()
    expect(page.locator("#lost")).to_contain_text("may still be moving")
    assert roll() == stood < 150
    page.keyboard.press("Escape")
    expect(page.locator("#unconfirmed")).to_contain_text("NOT confirmed")
    site.network.silent = False
    expect(page.locator("#cards")).not_to_have_attribute("inert", "")
    expect(button(page, "Roll +")).to_be_focused()
    page.wait_for_timeout(300)
    page.mouse.up()
    assert roll() == pytest.approx(stood, abs=1)


def test_a_command_that_is_never_answered_blocks_no_other_and_a_refusal_goes_with_its_cause(opened):
    site, page = opened
    site.do("hold")
    page.route("**/commands/park*", lambda _: None)
    double_tap(page, "Park")
    button(page, "Hand back").press("Enter")
    expect(page.locator("#control-say")).to_contain_text("No policy is running")
    double_tap(page, "Teleoperate")
    expect(page.locator("#doing")).to_contain_text("The leader drives")
    expect(page.locator("#control-say")).not_to_contain_text("No policy is running")


def test_the_cause_is_beside_stop_however_long_it_is(opened):
    site, page = opened
    site.do("policy", name="broken")
    expect(page.locator("#news")).to_contain_text("long long")
    for size in (SIDEWAYS, PHONE):
        resize(page, size)
        page.locator("#timing").scroll_into_view_if_needed()
        for part in ("#stop", "#news"):
            expect(page.locator(part)).to_be_in_viewport(ratio=0.99)


def test_no_run_of_taps_releases_the_arm_or_reaches_behind_the_question(opened):
    site, page = opened
    site.do("teleop")
    inject(site.bench.rig, "wrist_flex brownout")
    expect(page.locator("#news")).to_contain_text("wrist_flex has restarted")
    site.do("clear")
    expect_mode(page, "hold")
    middle_of(page, "Resume")
    behind = button(page, "Resume").bounding_box()
    double_tap(page, "Release…")
    page.mouse.click(behind["x"] + 2, behind["y"] + 2)
    expect(button(page, "Release the arm")).to_be_enabled()
    x, y = middle_of(page, "Keep holding")
    page.evaluate("distance => scrollBy(0, distance)", behind["y"] + 20 - y)
    page.mouse.dblclick(x, y, delay=40)
    page.wait_for_timeout(APART_MS)
    assert (sent(site), site.status()["mode"]) == ([], "hold"), SAFETY
    double_tap(page, "Release…")
    double_tap(page, "Release the arm")
    expect_mode(page, "idle")
    assert sent(site) == ["release"]


def test_the_timing_report_reads_on_a_phone(shared):
    page = shared[1].context.browser.new_page()
    resize(page, PHONE)
    page.set_content(TimingReport(next(STORED.glob("*/killed.mcap")), False).page().decode())
    assert page.evaluate(
        "[...document.querySelectorAll('html, section')].every(s => s.scrollWidth <= s.clientWidth)"
    )
    assert page.locator("svg text").first.bounding_box()["height"] >= 11
    expect(page.get_by_role("columnheader", name="took (ms)")).to_be_visible()
    assert axe_findings(page) == []
    page.close()


def test_a_clean_end_is_not_a_lost_connection(opened):
    site, page = opened
    site.do("release")
    expect(page.locator("#cards")).not_to_have_attribute("inert", "")
    site.daemon.process.terminate()
    expect(page.locator("#lost")).to_have_text("The daemon has ended. The arm is limp.")
