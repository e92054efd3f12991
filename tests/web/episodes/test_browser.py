"""The episode browser in headless Chromium."""

import pytest
from playwright.sync_api import expect, sync_playwright

from so101d.datasets.drop import drop
from so101d.datasets.labels import read_outcomes
from tests.datasets.samples import record
from tests.rig import Bench
from tests.web.browsing import DESK, PHONE, SIDEWAYS, Network, axe_findings, launch_chromium, resize
from tests.web.episodes.samples import first_numbers, record_trial
from tests.web.serving import Site

TASK = '<img src=x onerror="alert(1)"><b>tape</b> ' * 20
TOKEN = "0123456789abcdef"
# The number that each camera's picture spells, and the one in the gripper's plot.
SHOWN = """() => [
    ...[...document.querySelectorAll("canvas")].map(canvas => {
        const row = canvas.getContext("2d").getImageData(0, 8, 128, 1).data;
        return [0, 1, 2, 3, 4, 5, 6, 7].reduce((sum, bit) => sum + (row[64 * bit + 32] > 128) * 2 ** bit, 0);
    }),
    Math.round(4 * document.querySelector("#plots figure:last-child span").textContent.split(" ")[1]),
]"""
WATCH = f"""() => {{
    window.seen = [];
    const note = () => pictures.matches(".behind") || seen.push(({SHOWN})());
    (window.watcher = new MutationObserver(note)).observe(clock, {{childList: true}});
}}"""
PLACES = """() => [...document.querySelectorAll("#episode button")].map(each => each.offsetTop)"""
ON_TOP = """each => {
    const box = each.getBoundingClientRect();
    return each.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
}"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


@pytest.fixture
def page(chromium):
    with chromium.new_page(has_touch=True) as page:
        complaints = []
        page.on("pageerror", complaints.append)
        page.on("console", lambda said: "Content Security Policy" in said.text and complaints.append(said))
        yield page
        assert complaints == []


def expect_episode(page, number):
    expect(page.locator("#title")).to_have_text(f"Episode {number}")
    expect(page.locator("#episode:has(#plots figure) #pictures:not(.behind)")).to_be_visible()


def tap_twice(page, selector):
    button = page.locator(selector)
    expect(button).to_be_enabled()
    button.tap(trial=True)
    box = button.bounding_box()
    for _ in range(2):
        page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def test_watching_and_editing_on_a_phone(view, page, tmp_path):
    root = record(record_trial(tmp_path / "set"), range(60, 70), range(80, 90), range(100, 110), task=TASK)
    network = Network(view(root).port)
    resize(page, PHONE)
    page.goto(network.url)
    expect_episode(page, 0)
    expect(page.locator("#events")).to_contain_text("Taken over: 0.7 to 1.2 s.")
    assert axe_findings(page) == []
    places = page.evaluate(PLACES)

    network.delay = 0.1
    page.evaluate(WATCH)
    page.locator("#list").press("Space")
    expect(page.locator("#clock")).to_have_text("1.97 of 2.00 s, row 59")
    seen = page.evaluate("watcher.disconnect(), seen")
    assert len(seen) > 2
    assert [each for each in seen if len(set(each)) > 1] == []
    network.delay = 0

    page.dblclick("#next")
    expect_episode(page, 1)
    expect(page.locator("#facts")).to_contain_text(TASK.strip())
    page.locator("#scrub").fill("4")
    expect_episode(page, 1)
    assert page.evaluate(SHOWN) == [64] * 3
    tap_twice(page, "[data-outcome=failure]")
    expect(page.locator("#episode-1")).to_contain_text("failure")
    page.tap("#keep-from")
    assert page.evaluate(PLACES) == places
    page.tap("#trim")
    page.tap("#question-yes")
    expect(page.locator("#notice")).to_have_text("Cut 4 rows from episode 1.")

    tap_twice(page, "#drop")
    expect(page.locator("#question-yes")).to_be_enabled()
    assert first_numbers(root) == [0, 64, 80, 100]
    assert read_outcomes(root)[1] == "failure"
    tap_twice(page, "#question-yes")
    expect(page.locator("#notice")).to_contain_text("Dropped episode 1.")
    expect(page.locator("#question")).to_be_hidden()

    page.tap("#drop")
    drop(root, [0])
    page.tap("#question-yes")
    expect(page.locator("#notice")).to_contain_text("Nothing was done")
    assert first_numbers(root) == [80, 100]
    network.close()


def test_a_replay_is_announced_and_stop_stays_in_reach(page, tmp_path):
    with Bench(tmp_path, cameras=[]) as bench:
        site = Site(bench, token=TOKEN)
        record(site.folder / "data/set", range(250), cameras={}, units="degrees")
        network = Network(site.port)
        page.goto(f"{network.url}/episodes?dataset=data/set")
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        tap_twice(page, "#replay")
        expect(page.locator("#question")).to_contain_text("Episode 0 of data/set will drive the arm")
        for size in (PHONE, SIDEWAYS, DESK):
            resize(page, size)
            assert all(page.locator(each).evaluate(ON_TOP) for each in ("#stop", "#news", "#question-no"))
        assert axe_findings(page) == []
        assert site.status()["mode"] == "idle"
        page.tap("#question-yes")
        expect(page.locator("#doing")).to_contain_text("pisode 0")
        expect(page.locator("#mode")).to_have_text("active")
        page.tap("#stop")
        site.reach("hold")
        expect(page.locator("#doing")).to_contain_text(site.status()["stopped_by"]["message"])

        network.silent = True
        expect(page.locator("#lost")).to_contain_text("Connection lost")
        expect(page.locator("#replay")).to_be_disabled()
        network.close()
