"""The real `huggingface_hub`, against a Hub on loopback."""

import time
from pathlib import Path

import pytest

import so101d
from so101d.datasets.drop import drop
from tests.datasets.samples import contents, record, write_journal
from tests.rig import wait_until

A, B = [0, 1, 2], [10, 11]
KEY = ("dataset", "me/pick")


def files(top):
    return {path.relative_to(top).as_posix(): path.read_bytes() for path in top.rglob("*") if path.is_file()}


def test_push_and_pull(hub, cli, tmp_path):
    root = record(tmp_path / "set", [7], A, B, task="<b>pick</b>\n# up")
    (root / "notes.txt").write_text("mine")
    assert "private" in cli("dataset", "push", root, "me/pick", "--license", "mit").stdout
    drop(root, [0])
    assert cli("dataset", "push", root, "me/pick").returncode == 0
    tagged = dict(hub.repos[KEY].files("v3.0"))
    card = tagged.pop("README.md").decode()
    assert hub.repos[KEY].private and tagged | {"notes.txt": b"mine"} == files(root)
    assert (
        "- LeRobot" in card
        and "license: mit" in card
        and "\n    Task      <b>pick</b>\\n# up (2 episodes)" in card
    )
    assert cli("dataset", "pull", "me/pick").returncode == 0
    assert contents(tmp_path / "pick") == [A, B]
    assert not any(path.is_symlink() for path in (tmp_path / "pick").rglob("*"))


def test_a_push_that_could_do_harm_is_refused(hub, cli, tmp_path):
    root = record(tmp_path / "set", A, cameras={})
    public = hub.add(*KEY, root / "meta")
    assert "is public" in cli("dataset", "push", root, "me/pick").stderr and len(public.commits) == 1
    write_journal(root, B, cameras={})
    assert "dataset recover" in cli("dataset", "push", root, "me/pick", "--public").stderr


def test_an_id_is_read_from_the_cache_which_no_edit_changes(hub, cli, tmp_path, monkeypatch):
    hub.add(*KEY, record(tmp_path / "data/set", A, B), private=True)
    typo = cli("dataset", "info", "data/sett")
    assert typo.returncode == 2 and "no such file or folder" in typo.stderr and not hub.requests
    assert "hf auth login" in cli("dataset", "info", "me/pik").stderr
    assert cli("dataset", "drop", "me/pick", "--episodes", 0, "--out", "mine").returncode == 0
    assert contents(tmp_path / "mine") == [B]
    before, asked = files(tmp_path / "hf/hub"), len(hub.requests)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "dataset pull me/pick" in cli("dataset", "label", "me/pick", "--success", 0).stderr
    assert cli("dataset", "check", "me/pick").returncode == 0
    assert (files(tmp_path / "hf/hub"), len(hub.requests)) == (before, asked)


@pytest.mark.slow
def test_a_slow_download_outlasts_the_start_timeout_and_delays_no_stop(hub, bench):
    hub.add("model", "me/still", Path(__file__).parents[1] / "kinds/data/v1/hold")
    hub.flowing.clear()
    bench.configure(policy={"start_timeout_s": 4})
    daemon = bench.start("serve")
    daemon.expect("Mode: idle")
    client = so101d.Client(bench.config)
    first = bench.start("ctl", "policy", "me/still")
    assert hub.asked.wait(60)
    client.hold()
    assert first.wait() != 0
    hub.asked.clear()
    second = bench.start("ctl", "policy", "me/still")
    assert hub.asked.wait(60)
    time.sleep(4.5)
    hub.flowing.set()
    assert second.wait() == 0, second.log
    wait_until(lambda: client.status()["mode"] == "active")
    daemon.expect("Downloading the policy me/still")
    hub.add(*KEY, record(bench.folder / "set", range(60), cameras={}, units="degrees"))
    client.replay("me/pick", episode=0)
    assert client.status()["policy"]["spec"] == "me/pick"
