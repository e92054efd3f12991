import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from so101d.core.errors import InputError
from so101d.core.joints import COUNTS_PER_DEGREE
from so101d.datasets import file_io, layout
from so101d.datasets.check import check
from so101d.datasets.commit import commit
from so101d.datasets.draft import read_tasks
from so101d.datasets.drop import drop
from so101d.datasets.episodes import read_episodes
from so101d.datasets.journal import JournalWriter, Slot, next_journal
from so101d.datasets.layout import read_info, stored_units
from so101d.datasets.schema import admit
from so101d.datasets.sidecar import notes_file, read_notes, rows_file
from so101d.datasets.transaction import recover
from so101d.datasets.video import read_frames
from tests.datasets.samples import (
    SIZE,
    contents,
    number_in,
    record,
    row_of,
    setup_of,
    slot_of,
    writable_copy,
    write_journal,
)

pytestmark = pytest.mark.slow

DATA = Path(__file__).parent / "data"
THEIR_CAMERAS = {"up": (320, 240), "side": (320, 240)}


@pytest.fixture
def theirs(shared, tmp_path):
    return writable_copy(shared / "datasets/numbered_v30", tmp_path / "theirs")


def numbers(root, camera="up"):
    episodes = range(read_info(root).total_episodes)
    return [number_in(frame) for episode in episodes for frame in read_frames(root, episode, camera)]


@pytest.mark.parametrize("codec", ["h264", "av1"])
def test_pictures_keep_their_order_and_colours(tmp_path, codec):
    record(tmp_path, range(5), range(5, 12), codec=codec)
    assert contents(tmp_path) == [list(range(5)), list(range(5, 12))]
    frame = next(read_frames(tmp_path, 1, "up"))
    assert np.abs(frame[40, 80].astype(int) - (60, 120, 180)).max() <= 4
    stats = json.loads((tmp_path / layout.STATS).read_text())["observation.images.up"]
    assert np.ravel(stats["q50"]) * 255 == pytest.approx([60, 120, 180], abs=4)


def test_features_are_those_of_a_stock_recording(tmp_path, theirs):
    ours = record(tmp_path / "ours", range(3), cameras=THEIR_CAMERAS, codec="av1")
    assert (
        file_io.read_json(ours / layout.INFO)["features"]
        == file_io.read_json(theirs / layout.INFO)["features"]
    )
    for files in (layout.data_files, layout.episode_files):
        mine, stock = (pq.read_schema(files(root)[0]) for root in (ours, theirs))
        assert {field.name: field.type for field in mine} == {field.name: field.type for field in stock}


def test_appending_to_lerobots_dataset_matches_its_codec_and_pools_statistics(theirs):
    assert admit(theirs, setup_of(cameras=THEIR_CAMERAS), None, None) == "av1"
    record(theirs, range(135, 150), cameras=THEIR_CAMERAS, task="another [task]")
    assert numbers(theirs) == list(range(150))
    assert read_tasks(theirs)[1] == "another [task]"
    assert [finding for finding in check(theirs) if finding.severity == "error"] == []
    states = np.concatenate([episode.states for episode in read_episodes(theirs)]).astype(float)
    stats = file_io.read_json(theirs / layout.STATS)["observation.state"]
    for name in ("min", "max", "mean", "std"):
        assert stats[name] == pytest.approx(getattr(states, name)(axis=0), abs=0.01)


def test_appending_follows_an_older_episode_schema_and_rebuilds_lost_statistics(theirs):
    (file,) = layout.episode_files(theirs)
    table = pq.read_table(file)
    pq.write_table(table.select([name for name in table.column_names if "/q" not in name]), file)
    (theirs / layout.STATS).unlink()
    record(theirs, range(3), cameras=THEIR_CAMERAS)
    assert pq.read_schema(layout.episode_files(theirs)[1]).equals(pq.read_schema(file))
    assert file_io.read_json(theirs / layout.STATS)["action"]["count"] == [138]


@pytest.mark.parametrize(
    ("changes", "codec", "cause"),
    [
        ({"fps": 15}, None, "rate_hz: 30"),
        ({"units": "degrees"}, None, "units: percent"),
        ({"cameras": {"up": SIZE}}, None, "side 160x64"),
        ({"cameras": {"up": SIZE, "side": (64, 160)}}, None, "side 64x160"),
        ({}, "av1", "holds h264"),
    ],
)
@pytest.mark.parametrize("make", [record, write_journal])
def test_a_different_recording_is_refused(tmp_path, make, changes, codec, cause):
    make(tmp_path, range(3))
    with pytest.raises(InputError, match=cause):
        admit(tmp_path, setup_of(**changes), codec, None)


def test_the_units_of_a_foreign_dataset_are_told_from_its_values(theirs, tmp_path):
    in_degrees = setup_of(cameras=THEIR_CAMERAS, units="degrees")
    with pytest.raises(InputError, match="look like percent"):
        admit(theirs, in_degrees, None, None)
    assert admit(theirs, in_degrees, None, "degrees") == "av1"

    root = tmp_path / "degrees"
    journal = JournalWriter(next_journal(root), setup_of(cameras={}, units="degrees"))
    for tick in range(1900, 2000, 7):
        journal.append(Slot(row_of(0, state=((tick - 2047.5) / COUNTS_PER_DEGREE,) * 6)))
    journal.finish()
    commit(root, journal.path)
    (root / "meta/so101d.json").unlink()
    admit(root, setup_of(cameras={}, units="degrees"), None, None)
    with pytest.raises(InputError, match="look like degrees"):
        admit(root, setup_of(cameras={}), None, None)


def test_folders_that_cannot_take_a_recording(shared, theirs, tmp_path):
    setup = setup_of(cameras=THEIR_CAMERAS)
    with pytest.raises(InputError, match="so101d dataset convert"):
        admit(shared / "datasets/numbered_v21", setup, None, None)
    with pytest.raises(InputError, match="holds other files"):
        admit(tmp_path, setup, None, None)
    shutil.copy(layout.data_files(theirs)[0], theirs / "data/chunk-000/file-001.parquet")
    with pytest.raises(InputError, match="holds 270"):
        admit(theirs, setup, None, None)
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="even sides"):
        admit(tmp_path / "empty", setup_of(cameras={"up": (161, 64)}), None, None)


def test_a_missing_picture_repeats_the_last_and_the_sidecar_keeps_the_truth(tmp_path):
    setup = setup_of(policy="wave.py:wave", seed=7)
    journal = JournalWriter(next_journal(tmp_path), setup)
    journal.append(slot_of(5, setup))
    told = {
        "driver": "policy",
        "requested": [9.0] * 6,
        "clamps": ["speed"],
        "stale": ["gripper"],
        "frame_age_s": [0.5, None],
        "frame_repeated": [True, True],
        "frame_lost": [False, True],
        "probability": 0.25,
        "source": "episode 3",
    }
    journal.append(Slot(row_of(5, **told), (None, None)))
    journal.finish()
    commit(tmp_path, journal.path)
    assert contents(tmp_path) == [[5, 5]]
    assert pq.read_table(rows_file(tmp_path, 0)).to_pylist()[1].items() >= told.items()
    notes = read_notes(tmp_path, 0)
    assert (notes.policy, notes.seed) == ("wave.py:wave", 7)
    assert "gripper gave no reading in 1 of 2 rows" in notes.problems


def test_files_roll_over_to_the_next_chunk(tmp_path):
    record(tmp_path, [0])
    file_io.write_json(tmp_path / layout.INFO, file_io.read_json(tmp_path / layout.INFO) | {"chunks_size": 2})
    record(tmp_path, [1], [2], [3], [4])
    assert contents(tmp_path) == [[0], [1], [2], [3], [4]]
    assert layout.data_files(tmp_path)[-1].parts[-2:] == ("chunk-002", "file-000.parquet")


def test_a_commit_opens_no_more_files_as_the_dataset_grows(tmp_path, monkeypatch):
    opened, counts = [], []
    real = pq.ParquetFile
    monkeypatch.setattr(pq, "ParquetFile", lambda file, **how: opened.append(file) or real(file, **how))
    for _ in range(8):
        opened.clear()
        record(tmp_path, [0, 1], cameras={})
        counts.append(len(opened))
    assert counts[1] == counts[-1] > 0


def test_drop_renumbers_rows_statistics_and_the_sidecar(tmp_path):
    root = record(tmp_path / "set", [0, 1], [10, 11, 12], [20], [30, 31])
    file_io.write_json(notes_file(root, 3), file_io.read_json(notes_file(root, 3)) | {"later": "kept"})
    (root / "README.md").write_text("mine")
    assert drop(root, [0, 2]) == 2
    record(root, [40])
    assert contents(root) == [[10, 11, 12], [30, 31], [40]]
    assert [finding for finding in check(root) if finding.severity == "error"] == []
    assert file_io.read_json(notes_file(root, 1))["later"] == "kept" and read_notes(root, 1)
    assert pq.read_table(rows_file(root, 1))["time_s"].to_pylist() == [1, 31 / 30]
    stats = file_io.read_json(root / layout.STATS)
    assert (stats["index"]["max"], stats["action"]["min"][5]) == ([5], 2.5)
    assert len(list(root.glob("videos/*/*/*"))) == 6 and (root / "README.md").read_text() == "mine"


def test_drop_from_files_that_episodes_share(theirs, cli):
    assert cli("dataset", "drop", theirs, "--episode", 1).returncode == 0
    assert numbers(theirs) == [*range(40), *range(85, 135)]
    assert cli("dataset", "check", theirs).returncode == 0
    for episodes, cause in (([2], "no episode `2`"), ([0, 1], "empty")):
        with pytest.raises(InputError, match=cause):
            drop(theirs, episodes)


def test_drop_removes_an_episode_whose_files_are_damaged(tmp_path):
    root = record(tmp_path / "set", [0], [1], [2])
    layout.data_files(root)[1].write_bytes(b"PAR1")
    with pytest.raises(InputError, match="truncated"):
        drop(root, [0])
    assert [path.name for path in tmp_path.iterdir()] == ["set"]
    drop(root, [1])
    assert contents(root) == [[0], [2]]


def test_version_1_of_the_journal_and_the_sidecar_still_opens(tmp_path):
    (tmp_path / ".so101d").mkdir()
    shutil.copy(DATA / "v1.journal", tmp_path / ".so101d/00000001.journal")
    list(recover(tmp_path))
    assert contents(tmp_path) == [[1, 2]]
    assert stored_units(DATA / "v1") == "percent"
    assert read_notes(DATA / "v1", 0).cameras == ["up", "side"]
    assert pq.read_table(rows_file(DATA / "v1", 0))["driver"].to_pylist() == ["leader"] * 2


def test_a_journal_of_version_2_gives_a_pair(tmp_path):
    (tmp_path / ".so101d").mkdir()
    shutil.copy(DATA / "v2.journal", tmp_path / ".so101d/00000001.journal")
    list(recover(tmp_path))
    (episode,) = read_episodes(tmp_path)
    assert episode.actions[:, ::6] == pytest.approx(np.tile([10, -5], (4, 1)), abs=0.1)
    assert list(read_notes(tmp_path, 0).leader_calibration)[-1] == "right_gripper"


def test_newer_versions_are_refused_and_left_alone(tmp_path):
    journal = write_journal(record(tmp_path, [0]), [1])
    journal.write_bytes(journal.read_bytes().replace(b"journal 1", b"journal 9"))
    with pytest.raises(InputError, match="newer so101d"):
        list(recover(tmp_path))
    assert journal.exists()
    (tmp_path / "meta/so101d.json").write_text('{"version": 2, "units": {}}')
    with pytest.raises(InputError, match="newer so101d"):
        stored_units(tmp_path)
