"""LeRobot itself judges what the editing commands write."""

import json

import pytest

from so101d.datasets.commit import commit
from so101d.datasets.journal import JournalWriter, Slot, next_journal
from tests.datasets.samples import record, row_of, setup_of, slot_of, writable_copy
from tests.datasets.test_editing import NUMBERED, run
from tests.hub.mock_hub import MockHub
from tests.interop.test_datasets import THEIR_CAMERAS, lerobot, numbers, train_act  # noqa: F401

pytestmark = pytest.mark.timeout(900)
# Every row, by PyAV, and by torchcodec if FFmpeg is installed.
READ = """
from functools import partial
from lerobot.datasets.video_utils import get_safe_default_video_backend
result, plain = [], load
for backend in dict.fromkeys([get_safe_default_video_backend(), "pyav"]):
    load = partial(plain, video_backend=backend)
    result.append([read(root) for root in roots])
"""


def test_every_row_has_its_frame_after_each_edit(lerobot, shared, tmp_path):  # noqa: F811
    v30, v21 = (shared / "datasets" / name for name in ("numbered_v30", "numbered_v21"))
    own = list(range(200, 215))
    ours = record(tmp_path / "ours", own, cameras=THEIR_CAMERAS)
    first, second, third = NUMBERED
    edits = {
        ("trim", v30, "--rows", "3:-4"): [each[3:-4] for each in NUMBERED],
        ("trim", ours, "--rows", "1:10"): [own[1:10]],
        ("drop", v30, "--episodes", "1"): [first, third],
        ("retask", v21, "--episodes", "1", "--task", "naïve [task]"): NUMBERED,
        ("merge", v21, ours, v30, "--units=percent", "--episodes=2", "--episodes=:", "--episodes=1"): [
            third,
            own,
            second,
        ],
        (
            "convert",
            v21,
            "--episodes",
            "0",
            "--rename",
            "up=top",
            "--resize",
            "side=320x200",
            "--codec",
            "h264",
        ): [first],
    }
    roots = [tmp_path / str(at) for at in range(len(edits))]
    for root, command in zip(roots, edits, strict=True):
        run(*command, "--out", root)
    again = writable_copy(roots[0], tmp_path / "again")
    run("trim", again, "--rows", "2:9")
    record(again, own, cameras=THEIR_CAMERAS)
    for found in lerobot(READ, *roots, again):
        assert list(map(numbers, found)) == [*edits.values(), [*(each[5:12] for each in NUMBERED), own]]
        assert [each["task"] == "naïve [task]" for each in found[3]] == [False, True, False]


def test_lerobot_edits_our_edits_and_loads_odd_datasets(lerobot, shared, tmp_path):  # noqa: F811
    run("trim", shared / "datasets/numbered_v21", "--rows", "3:8", "--out", tmp_path / "trimmed")
    info = tmp_path / "trimmed/meta/info.json"
    # LeRobot merges only what has the same robot type, whose name has changed since.
    info.write_text(info.read_text().replace("so101_follower", "so_follower"))
    flags = {"phosphobot": ["--gripper", "0:1.745"], "old_degrees": ["--approximate"]}
    odd = ["depth", "images_in_parquet", "episode_removed", "state_with_loads", "two_arms", *flags]
    for name in odd:
        run("convert", shared / "odd" / name, "--out", tmp_path / name, *flags.get(name, ()))
    program = """
trimmed, stock, merged, edited, *odd = roots
created = load(trimmed)
create_stock(stock, created.features["action"]["names"])
dataset_tools.merge_datasets([created, load(stock), created], "local/merged", merged)
dataset_tools.delete_episodes(load(trimmed), [1], output_dir=edited, repo_id="local/edited")
result = [read(merged), read(edited)]
for dataset in map(load, odd):
    row = dataset[len(dataset) - 1]
    assert all(row[key] is not None and key in dataset.meta.stats for key in dataset.features)
    assert isinstance(row["task"], str)
    result.append(len(dataset))
"""
    merged, edited, *lengths = lerobot(
        program, *(tmp_path / it for it in ("trimmed", "stock", "merged", "edited", *odd))
    )
    cut = [each[3:8] for each in NUMBERED]
    assert numbers(merged) == [*cut, [60, 61, 62], *cut] and numbers(edited) == [cut[0], cut[2]]
    assert lengths == [200, 400, 400, 500, 500, 1498, 1498]


def test_lerobot_trains_on_corrections(lerobot, lerobot_python, tmp_path):  # noqa: F811
    setup = setup_of(policy="tape")
    journal = JournalWriter(next_journal(tmp_path / "trials"), setup)
    for at in range(70):
        driver = "leader" if 11 <= at < 30 or at >= 45 else "policy"
        row = row_of(at * 3, driver=driver, requested=row_of(at * 3).action)
        journal.append(Slot(row, slot_of(at * 3, setup).pictures))
    journal.finish()
    commit(tmp_path / "trials", journal.path)
    run("corrections", tmp_path / "trials", "--out", root := tmp_path / "corrections")
    (episodes,) = lerobot("result = [read(root) for root in roots]", root)
    assert numbers(episodes) == [list(range(33, 90, 3)), list(range(135, 210, 3))]
    assert all(each["numbers"] == each["grippers"] for each in episodes)
    train_act(lerobot_python, root, tmp_path)


def test_lerobot_loads_a_pushed_dataset_by_its_id(lerobot, cli, tmp_path, monkeypatch):  # noqa: F811
    root = record(tmp_path / "set", [1, 2, 3], [9, 8])
    with MockHub() as hub:
        for name, value in hub.environment(tmp_path / "hf").items():
            monkeypatch.setenv(name, value)
        assert cli("dataset", "push", root, "me/pick").returncode == 0
        found = lerobot("load = lambda root, **it: LeRobotDataset(root, **it)\nresult = read('me/pick')")
        assert numbers(found) == [[1, 2, 3], [9, 8]]
        # What LeRobot has downloaded is not downloaded again.
        hub.requests.clear()
        assert json.loads(cli("dataset", "info", "me/pick", "--json").stdout)["rows"] == 5
        assert not hub.requests
        hub.shutdown()
