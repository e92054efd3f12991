"""The dashboard in headless Chromium."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

from so101d.sim.faults import inject
from tests.rig import Bench, wait_until
from tests.stalls import SAFETY
from tests.web.serving import Site, program

TOKEN = "c2VjcmV0/c2VjcmV0+c2VjcmV0=="
TASK = '<img src=x onerror="alert(1)"><b>tape</b>'
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
CORNER_PIXEL = """canvas => {
    const copy = new OffscreenCanvas(1, 1).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    return [...copy.getImageData(0, 0, 1, 1).data];
}"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    chromium = program("chromium")
    with Bench(tmp_path_factory.mktemp("page"), cameras=["up"]) as bench, sync_playwright() as playwright:
        site = Site(bench, token=TOKEN)
        page = playwright.chromium.launch(executable_path=chromium, args=FLAGS).new_page()
        complaints, requested = [], []
        page.on("pageerror", complaints.append)
        page.on("console", lambda said: "Content Security Policy" in said.text and complaints.append(said))
        page.on("request", lambda request: requested.append(request.url))
        page.goto(site.url)
        for token in ("not-the-token", TOKEN):
            page.get_by_label("Token").fill(token)
            page.get_by_role("button", name="Connect").click()
            expect(page.locator("main" if token == TOKEN else "#wrong")).to_be_visible()
        yield site, page
        assert complaints == []
        assert all(url.startswith(site.url) and TOKEN[:8] not in url for url in requested)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def expect_mode(page, mode):
    expect(page.locator("#mode")).to_have_text(mode)


def test_it_shows_the_camera_the_joints_and_the_budget(opened):
    site, page = opened
    expect(page.locator("figure:not(.dark) canvas")).to_be_visible()
    assert page.locator("canvas").evaluate(CORNER_PIXEL) == pytest.approx([195, 165, 130, 255], abs=8)
    shown = page.locator(".joint .measured").nth(1)
    wait_until(lambda: abs(float(shown.inner_text().rstrip("°")) - site.bench.rig.degrees()[1]) < 0.5)
    inject(site.bench.rig, "gripper heat 60")
    expect(page.locator(".joint:last-child .heat")).to_have_attribute("data-tone", "warn")
    expect(page.locator("#budget-used")).to_contain_text("of 33.3 ms")
    expect(page.locator("#budget i")).to_have_count(5)
    expect(page.locator("#arm .link")).to_have_count(6)
    assert "NaN" not in page.locator("#arm").inner_html()


def test_a_policy_runs_with_its_task_as_text_until_stop(opened):
    site, page = opened
    page.locator("#policy select").select_option("wave")
    page.locator("#policy input").fill(TASK)
    press(page, "Run")
    expect_mode(page, "active")
    expect(page.locator("#doing")).to_have_text(f"The policy mine.py:wave drives. Task: {TASK}")
    press(page, "STOP")
    expect_mode(page, "hold")
    assert site.bench.follower.torque() == [1] * 6, SAFETY


def test_recording_from_the_page(opened):
    site, page = opened
    site.do("teleop")
    page.locator("#record [name=task]").fill(TASK)
    page.locator("#record [name=dataset]").fill("../out")
    press(page, "Record")
    expect(page.locator("#problem")).to_contain_text("FOLDER/NAME")
    page.locator("#record [name=dataset]").fill("tape")
    press(page, "Record")
    expect(page.locator("#elapsed")).to_have_text(re.compile(r"^[1-9]\d* of 60 s"))
    expect(page.locator("#task")).to_have_text(TASK)
    press(page, "Success")
    expect(page.get_by_role("button", name="Success", pressed=True)).to_be_visible()
    press(page, "End")
    expect(page.locator("#record")).to_be_visible()


def test_a_new_dataset_is_offered_for_replay(opened):
    site, page = opened
    (site.folder / "data/copied/meta").mkdir(parents=True)
    (site.folder / "data/copied/meta/info.json").touch()
    expect(page.locator("#replay select")).to_contain_text("data/copied")


def test_a_fault_is_explained_and_release_asks_first(opened):
    site, page = opened
    site.do("teleop")
    inject(site.bench.rig, "wrist_flex brownout")
    expect(page.locator("#findings")).to_contain_text("wrist_flex has restarted")
    press(page, "Clear fault")
    expect_mode(page, "hold")
    press(page, "Release…")
    press(page, "Keep holding")
    assert site.status()["mode"] == "hold"
    press(page, "Release…")
    press(page, "Release the arm")
    expect_mode(page, "idle")


def test_on_a_phone_stop_is_always_in_view(opened):
    site, page = opened
    page.set_viewport_size({"width": 340, "height": 640})
    for place in ("#views", "#timing"):
        page.locator(place).scroll_into_view_if_needed()
        expect(page.locator("#stop")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    site.do("teleop")
    press(page, "Release…")
    press(page, "STOP")
    expect_mode(page, "hold")


def test_silence_shows_as_a_lost_connection_and_an_unconfirmed_stop(opened):
    site, page = opened
    site.daemon.child("web").suspend()
    page.keyboard.press("Escape")
    expect(page.locator("#lost")).to_be_visible()
    expect(page.locator("#problem")).to_contain_text("NOT confirmed")
    site.daemon.child("web").kill()
    expect(page.locator("#lost")).to_be_hidden()
    expect(page.locator("figure:not(.dark) canvas")).to_be_visible()
