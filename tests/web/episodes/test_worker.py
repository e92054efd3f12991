"""What the page is told about a dataset, and what its edits do."""

import base64
import json

import cv2
import numpy as np
import pytest

from so101d.datasets import frames
from so101d.datasets.drop import drop
from so101d.datasets.labels import read_outcomes
from so101d.datasets.reader import Dataset
from so101d.datasets.transaction import locked
from so101d.web.episodes import access, jobs
from so101d.web.episodes.worker import answer
from tests.datasets.layouts import edit_cell, edit_text, motion, write_v21
from tests.datasets.samples import contents, number_in, record, writable_copy
from tests.web.episodes.samples import first_numbers, record_trial

pytestmark = pytest.mark.slow

ODD = [
    "depth",
    "dotted_camera",
    "episode_removed",
    "images_in_parquet",
    "no_episode_stats",
    "old_degrees",
    "phosphobot",
    "radians",
    "state_with_loads",
    "two_arms",
    "two_tasks",
]


class Page:
    def __init__(self, root, quick=False, **options):
        self.place = jobs.Place(str(root), **options)
        self.status, self.listing = self._send(jobs.Listing(quick))

    def _send(self, job):
        done = answer(jobs.Order(self.place, job))
        return done.status, json.loads(done.body)

    def send(self, kind, *arguments, **options):
        return self._send(kind(self.listing["version"], *arguments, **options))

    def get(self, *arguments, **options):
        status, body = self.send(*arguments, **options)
        assert status == 200, body
        return body


def rgb(text):
    return cv2.imdecode(np.frombuffer(base64.b64decode(text), np.uint8), cv2.IMREAD_COLOR)[..., ::-1]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    return record(tmp_path_factory.mktemp("worker") / "set", range(10), range(20, 30), range(40, 50))


@pytest.fixture
def root(recorded, tmp_path):
    writable_copy(recorded, tmp_path / "set")
    return tmp_path / "set"


@pytest.mark.parametrize(
    "name", ["datasets/numbered_v30", "datasets/numbered_v21", *(f"odd/{it}" for it in ODD)]
)
def test_it_shows_the_rows_and_pictures_that_the_reader_gives(shared, name):
    page, dataset = Page(shared / name), Dataset(shared / name)
    assert [each["episode"] for each in page.listing["episodes"]] == [each.index for each in dataset.entries]
    last = dataset.episode(dataset.entries[-1].index)
    plots = page.get(jobs.Detail, last.index)["plots"]
    assert tuple(each["name"] for each in plots) == dataset.joints.rig.joints
    assert np.allclose([each["state"] for each in plots], last.states.T, atol=1e-3)
    assert np.allclose([each["action"] for each in plots], last.actions.T, atol=1e-3)
    block = page.get(jobs.Pictures, last.index, row=3, count=3, step=2)
    assert block["rows"] == [3, 5, 7]
    for (camera, facts), shown in zip(dataset.cameras.items(), block["cameras"], strict=True):
        assert shown["problem"] is None
        if facts.depth:
            assert np.ptp(rgb(shown["jpegs"][0])) > 200
            continue
        whole = [
            each for _, each in zip(range(8), frames.pictures(dataset, last.index, camera), strict=False)
        ]
        for row, jpeg in zip(block["rows"], shown["jpegs"], strict=True):
            errors = [np.abs(rgb(jpeg).astype(int) - each).mean() for each in whole]
            assert errors[row] < min(4, min(errors) + 0.1)


def test_each_row_of_h264_has_its_own_picture(recorded):
    block = Page(recorded).get(jobs.Pictures, 1, row=3, count=60)
    for camera in block["cameras"]:
        assert [number_in(rgb(each)) for each in camera["jpegs"]] == list(range(23, 30))


def test_a_damaged_video_leaves_the_other_camera_and_the_plots(root):
    Dataset(root).entry(1).clips["observation.images.up"].file.write_bytes(b"")
    page = Page(root)
    up, side = page.get(jobs.Pictures, 1, row=2)["cameras"]
    assert "is truncated or damaged" in up["problem"]
    assert number_in(rgb(side["jpegs"][0])) == 22
    assert len(page.get(jobs.Detail, 1)["plots"]) == 6
    page.get(jobs.Drop, 1)
    assert first_numbers(root) == [0, 40]


def test_a_clone_without_lfs_names_the_remedy(shared):
    page = Page(shared / "odd/lfs_pointers")
    shown = page.listing if page.status != 200 else page.get(jobs.Pictures, 0, row=0)
    assert "git lfs pull" in str(shown)


def test_values_that_no_arm_may_play_are_plotted_and_named(shared, tmp_path):
    assert "radians" in Page(shared / "odd/radians").get(jobs.Detail, 0)["unplayable"]
    root = write_v21(tmp_path / "nan")
    edit_cell(Dataset(root).entry(0).data, "action", 4, [float("nan")] * 6)
    shown = Page(root).get(jobs.Detail, 0)
    assert shown["plots"][0]["action"][4] is None
    assert "NaN" in shown["unplayable"]


def test_another_robot_and_a_broken_sentence_are_shown(tmp_path):
    columns = dict.fromkeys(("action", "observation.state"), (["x", "y"], lambda n: motion(n, 2)))
    root = write_v21(tmp_path / "other", columns)
    edit_text(root / "meta/tasks.jsonl", "pick", "pick \\ud83d")
    page = Page(root)
    assert "describes no SO-101" in page.listing["notes"][0]
    assert [each["name"] for each in page.get(jobs.Detail, 0)["plots"]] == ["x", "y"]


def test_a_trial_shows_its_take_over_and_verdict(tmp_path):
    page = Page(record_trial(tmp_path / "trial"))
    (listed,) = page.listing["episodes"]
    assert listed["taken_over"]
    assert listed["problems"] == ["it was paused, so its motion may jump"]
    stretches = {"taken_over": [[20, 35]], "limited": [[5, 9]], "missed": [], "paused": [[40, 41]]}
    assert page.get(jobs.Detail, 0)["stretches"] == stretches


def test_a_quick_list_has_the_first_episodes_and_all_can_be_opened(root, monkeypatch):
    monkeypatch.setattr(access, "_QUICK_FILES", 1)
    page = Page(root, quick=True)
    assert (len(page.listing["episodes"]), page.listing["complete"], page.listing["notes"]) == (1, False, [])
    assert page.get(jobs.Detail, 2)["plots"][5]["state"][0] == 10
    whole = Page(root, quick=True).listing
    assert (len(whole["episodes"]), whole["complete"]) == (3, True)


def test_label_trim_and_drop(root):
    page = Page(root)
    page.get(jobs.Label, 2, "failure")
    page.get(jobs.Trim, 1, 3, 8)
    assert [entry.length for entry in Dataset(root).entries] == [10, 5, 10]
    Page(root).get(jobs.Drop, 0)
    assert first_numbers(root) == [23, 40]
    assert read_outcomes(root) == {0: None, 1: "failure"}
    assert Page(root).send(jobs.Trim, 0, 2, 6)[0] == Page(root).send(jobs.Drop, 2)[0] == 400


@pytest.mark.parametrize("job", [(jobs.Drop, 0), (jobs.Trim, 0, 1, 5), (jobs.Label, 0, "success")])
def test_a_stale_page_changes_nothing(root, monkeypatch, job):
    page, listed = Page(root), Dataset(root)
    drop(root, [0])
    before = contents(root)
    assert page.send(*job)[0] == page.send(jobs.Detail, 0)[0] == 412
    # As if the other drop had come just after the first check.
    monkeypatch.setattr(access, "as_listed", lambda *_: listed)
    assert page.send(*job)[0] == 412
    assert contents(root) == before


def test_a_dataset_that_is_being_written_is_not_edited(root):
    page = Page(root)
    with locked(root):
        assert {page.send(jobs.Drop, 0)[0], page.send(jobs.Label, 0, "success")[0]} == {409}


def test_what_cannot_be_changed_is_read_only(recorded, tmp_path):
    cached = tmp_path / "datasets--me--set" / "snapshots" / ("a" * 40)
    writable_copy(recorded, cached)
    for page in (Page(cached), Page(recorded, read_only=True)):
        assert page.listing["refusals"].keys() == {"label", "trim", "drop"}
        assert {page.send(jobs.Drop, 0)[0], page.send(jobs.Label, 0, "success")[0]} == {403}
    old = Page(write_v21(tmp_path / "old"))
    assert "dataset convert" in old.send(jobs.Drop, 0)[1]["error"]
    old.get(jobs.Label, 1, "success")
    assert read_outcomes(tmp_path / "old")[1] == "success"


def test_a_link_may_not_leave_the_configured_folders(root, recorded):
    assert Page(root, within=(str(root.parent),)).status == 200
    (root / "meta" / "more").symlink_to(recorded / "videos")
    assert Page(root, within=(str(root.parent),)).status == 403
    assert Page(root, within=(str(root.parent), str(recorded))).status == 200
