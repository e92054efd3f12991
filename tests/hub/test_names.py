"""Telling a Hub ID from a path, and finding it without the network."""

import os
from pathlib import Path

import pytest

from so101d import load_policy
from so101d.core.errors import InputError
from so101d.core.settings import WebSettings
from so101d.datasets.location import dataset_path
from so101d.files.hub import folder_to_write, hub_name, policy_path
from so101d.web.choices import request_for
from tests.datasets.samples import writable_copy

pytestmark = pytest.mark.slow

SHA = "ab" * 20
DATA = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_LEROBOT_HOME", str(tmp_path / "lerobot"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))


def cached(cache, repo, revision):
    (cache / repo / "refs").mkdir(parents=True)
    (cache / repo / "refs" / revision).write_text(SHA)
    return cache / repo / "snapshots" / SHA


def test_the_tests_cannot_reach_a_hub():
    import huggingface_hub

    assert huggingface_hub.is_offline_mode() and os.environ["HF_HUB_OFFLINE"] == "1"


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (" me/pick ", ("me/pick", None, "")),
        ("me/pick@v2.1", ("me/pick", "v2.1", "")),
        ("hf://datasets/me/pick/", ("me/pick", None, "")),
        ("https://huggingface.co/datasets/me/pick", ("me/pick", None, "")),
        ("me/act/small.onnx", ("me/act", None, "small.onnx")),
        ("hf://me/act@v1/checkpoints/last", ("me/act", "v1", "checkpoints/last")),
        *((path, None) for path in ("pick", "./a/b", "../a", "/a/b", "~/a", "a/b/c", "a/b.onnx", "a/b.py:f")),
        *((path, None) for path in ("ws://a/b", "hf://a/b/../c", "a/b c")),
    ],
)
def test_what_counts_as_an_id(text, parts):
    name = hub_name(text)
    assert (name and (name.repo, name.revision, name.inner)) == parts


def test_a_folder_comes_first_then_lerobots_own_then_its_cache_then_the_hubs(tmp_path):
    small = DATA / "compatibility/data/b0a5332/dataset"
    places = [
        cached(tmp_path / "hub", "datasets--me--pick", "main"),
        cached(tmp_path / "lerobot/hub", "datasets--me--pick", "v3.0"),
        tmp_path / "lerobot/me/pick",
        Path("me/pick"),
    ]
    for place in places:
        assert writable_copy(small, place) == dataset_path("me/pick")
    next(places[1].glob("videos/*/*/*")).unlink()
    assert dataset_path("hf://me/pick") == places[0]


def test_only_the_users_own_folders_are_written_to(tmp_path):
    (tmp_path / "lerobot/me/own/data").mkdir(parents=True)
    assert folder_to_write("me/own") == tmp_path / "lerobot/me/own"
    assert folder_to_write("data/new") == Path("data/new")
    (snapshot := cached(tmp_path / "hub", "datasets--me--pick", "main")).mkdir(parents=True)
    (tmp_path / "link").symlink_to(snapshot)
    for text in ("hf://me/pick", str(snapshot), "link"):
        with pytest.raises(InputError, match="dataset pull me/pick"):
            folder_to_write(text)


def test_the_dashboard_replays_an_owners_datasets_and_records_to_none():
    web = WebSettings(datasets={"mine": "hf://me"})
    request = request_for("replay", b'{"dataset": "mine/pick", "episode": 0}', web, 0)
    assert request.options["spec"] == "hf://me/pick"
    with pytest.raises(InputError, match="only be replayed"):
        request_for("record", b'{"dataset": "mine/pick", "task": "t"}', web, 0)


def test_a_training_run_gives_its_newest_checkpoint_and_several_files_their_ids(tmp_path):
    snapshot = cached(tmp_path / "hub", "models--me--run", "main")
    weights = (f"checkpoints/{step}/pretrained_model/model.safetensors" for step in (900, 1000))
    for name in (*weights, "v1/a.onnx", "v1/b.onnx"):
        (snapshot / name).parent.mkdir(parents=True, exist_ok=True)
        (snapshot / name).touch()
    assert policy_path("me/run") == snapshot / "checkpoints/1000"
    with pytest.raises(InputError, match=r"Name one: hf://me/run@main/v1/a\.onnx"):
        policy_path("hf://me/run@main/v1")


def test_a_cached_policy_loads_and_is_named_by_its_id(tmp_path):
    (snapshot := cached(tmp_path / "hub", "models--me--tape", "main")).mkdir(parents=True)
    (snapshot / "README.md").write_text("A card")
    (snapshot / "tape").write_bytes((DATA / "kinds/data/v1/nearest").read_bytes())
    assert callable(load_policy("me/tape"))
    with pytest.raises(InputError, match=r"^me/tape/tape takes no options"):
        load_policy("me/tape#units=degrees")
    with pytest.raises(InputError, match=r"no policy at `me/tap`: no such file.*HF_HUB_OFFLINE"):
        load_policy("me/tap")
