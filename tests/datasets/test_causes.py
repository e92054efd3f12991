"""`check` gives one finding for each cause, and a stored file's fault names the file and the field."""

import shutil

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from so101d.core.errors import InputError
from so101d.datasets import layout
from so101d.datasets.check import check
from so101d.datasets.commit import commit
from so101d.datasets.journal import JournalWriter, Slot, journals, next_journal
from so101d.datasets.reader import Dataset
from so101d.datasets.schema import admit
from so101d.datasets.transaction import recover
from tests.datasets.layouts import edit_cell, edit_feature, edit_info, edit_json, edit_text, write_v21
from tests.datasets.samples import record, row_of, setup_of, writable_copy, write_journal

pytestmark = pytest.mark.slow

UP, SIZE = "observation.images.up", (64, 32)
ROWS, LISTING = "data/chunk-000/file-001.parquet", "meta/episodes/chunk-000/file-001.parquet"
VIDEO, NOTES = f"videos/{UP}/chunk-000/file-001.mp4", "meta/so101d/episode-000001"
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return record(tmp_path_factory.mktemp("sound"), *[range(4)] * 3, cameras={"up": SIZE, "side": SIZE})


@pytest.fixture
def root(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "set")


def set_statistic(root, name, value):
    edit_json(root / "meta/stats.json", lambda stats: stats["action"].update({name: value}))


def as_pointers(root):
    for file in (*root.rglob("*.parquet"), *root.rglob("*.mp4")):
        file.write_text(POINTER)


DAMAGE = {
    "videos/ is missing": lambda root: shutil.rmtree(root / "videos"),
    f"{UP}/ is missing": lambda root: shutil.rmtree(root / "videos" / UP),
    "data/ is missing": lambda root: shutil.rmtree(root / "data"),
    "numbering breaks at 1": lambda root: (root / LISTING).unlink(),
    f"{LISTING} is truncated": lambda root: (root / LISTING).write_bytes(b"PAR1"),
    "git lfs pull": as_pointers,
    "`fps` 25, and the rows' timestamps run at 30": lambda root: edit_info(root, fps=25),
    "counts 13 rows": lambda root: edit_info(root, total_frames=13),
    "counts 7 episodes": lambda root: edit_info(root, total_episodes=7),
    "counts 3 tasks": lambda root: edit_info(root, total_tasks=3),
    "template '{x}' in `data_path`": lambda root: edit_info(root, data_path="{x}"),
    "shape [0]": lambda root: edit_feature(root, UP, shape=[0]),
    "as 640x480, and its pictures are 64x32": lambda root: edit_feature(root, UP, shape=[480, 640, 3]),
    "as av1, and its video is h264": lambda root: edit_feature(root, UP, info={"video.codec": "av1"}),
    "disagree on the columns index": lambda root: edit_json(
        root / "meta/info.json", lambda info: info["features"].pop("index")
    ),
    "wrist_flex is 5131 in row 2": lambda root: edit_cell(root / ROWS, "action", 2, [0, 0, 0, 5131, 0, 0]),
    "has 2 values in row 2": lambda root: edit_cell(root / ROWS, "action", 2, [0.0, 0.0]),
    "`task_index` 4": lambda root: edit_cell(root / ROWS, "task_index", 0, 4),
    "row 3 holds 9, not 7": lambda root: edit_cell(root / ROWS, "index", 3, 9),
    "the metadata says 5": lambda root: edit_cell(root / LISTING, "length", 0, 5),
    "are 4 and 9, not 4 and 8": lambda root: edit_cell(root / LISTING, "dataset_to_index", 0, 9),
    'listed as "other"': lambda root: edit_cell(root / LISTING, "tasks", 0, ["other"]),
    "given the same frames": lambda root: edit_cell(root / LISTING, f"videos/{UP}/file_index", 0, 0),
    "from_timestamp`": lambda root: edit_cell(root / LISTING, f"videos/{UP}/from_timestamp", 0, float("nan")),
    "`stats/action/count`": lambda root: edit_cell(root / LISTING, "stats/action/count", 0, [float("inf")]),
    "stats.json is truncated": lambda root: (root / "meta/stats.json").write_text('{"action": '),
    "`action/count`": lambda root: set_statistic(root, "count", [float("inf")]),
    "`action/std`": lambda root: set_statistic(root, "std", "none"),
    "the max of shoulder_pan": lambda root: set_statistic(root, "max", [50] * 6),
    "pandas index": lambda root: pq.write_table(
        pa.table({"task_index": [0], "task": ["pick"]}), root / layout.TASKS
    ),
    f"{NOTES}.parquet is truncated": lambda root: (root / f"{NOTES}.parquet").write_bytes(b"PAR1"),
    "`driver` holds int64": lambda root: pq.write_table(
        pa.table({"time_s": [0.0] * 4, "driver": [0] * 4}), root / f"{NOTES}.parquet"
    ),
    "`outcome` must be": lambda root: edit_json(
        root / f"{NOTES}.json", lambda notes: notes.update(outcome=3)
    ),
    'Set its "units"': lambda root: (root / layout.SIDECAR).write_text("{}"),
}


@pytest.mark.parametrize("words", DAMAGE)
def test_one_cause_gives_one_finding(root, words):
    DAMAGE[words](root)
    assert [words in str(each) for each in check(root)] == [True], list(map(str, check(root)))


def test_it_goes_on_after_a_finding(root):
    causes = [
        f"{UP}/ is missing",
        "stats.json is truncated",
        "wrist_flex is 5131 in row 2",
        "`outcome` must be",
    ]
    for words in causes:
        DAMAGE[words](root)
    found = list(map(str, check(root)))
    assert len(found) == 4 and all(any(words in each for each in found) for words in causes)


def test_missing_statistics_hide_no_short_video(shared):
    video, statistics = check(shared / "odd/no_episode_stats")
    assert video.episode == 1 and "episodes_stats.jsonl is missing" in statistics.problem


def test_a_clone_without_lfs(shared):
    (finding,) = check(shared / "odd/lfs_pointers")
    assert "git lfs pull" in finding.remedy and "drop" not in finding.remedy
    with pytest.raises(InputError, match="git lfs pull"):
        Dataset(shared / "odd/lfs_pointers").episodes()


def test_a_wrong_length_is_not_blamed_on_later_episodes(tmp_path):
    edit_text(write_v21(tmp_path) / "meta/episodes.jsonl", '"length": 20', '"length": 15')
    assert [each.episodes for each in check(tmp_path)] == [(0,)]


@pytest.mark.parametrize(
    ("field", "value"),
    [("total_episodes", 10**8), ("total_episodes", 10**9), ("data_path", "d" * 5000), ("fps", 1e-320)],
    ids=range(4),
)
def test_a_field_past_its_limit_is_named(root, field, value):
    edit_info(root, **{field: value})
    with pytest.raises(InputError, match=rf"info\.json.*`{field}` must"):
        Dataset(root)


def test_a_lost_part_of_the_list_is_named(root):
    (root / LISTING).unlink()
    with pytest.raises(InputError, match="meta/episodes does not list the episodes 1"):
        Dataset(root).episodes()


@pytest.mark.parametrize("words", ["stats.json is truncated", "`action/count`"])
def test_damaged_statistics_are_named_by_whatever_would_add_to_them(root, words):
    DAMAGE[words](root)
    cameras = {"up": SIZE, "side": SIZE}
    with pytest.raises(InputError, match=r"stats\.json"):
        admit(root, setup_of(cameras=cameras), None, None)
    with pytest.raises(InputError, match=r"stats\.json"):
        commit(root, write_journal(root, [1], cameras=cameras))


@pytest.mark.parametrize("byte", [b"0", b"x", b"\xb1"])
def test_a_journals_damaged_version_is_not_taken_for_a_newer_one(tmp_path, byte):
    journal = write_journal(tmp_path, [1, 2], cameras={})
    journal.write_bytes(journal.read_bytes().replace(b"journal 1", b"journal " + byte, 1))
    (report,) = recover(tmp_path)
    assert "is damaged" in report and journal.with_suffix(".damaged").exists()


@pytest.mark.parametrize(
    ("setup", "row", "cause"),
    [
        ({"fps": 0}, {}, "fps"),
        ({"cameras": {"../x": SIZE}}, {}, "cameras"),
        ({}, {"state": (1.0,)}, "6 values"),
    ],
)
def test_a_journal_with_impossible_content_is_named_and_kept(tmp_path, setup, row, cause):
    journal = JournalWriter(next_journal(tmp_path), msgspec.structs.replace(setup_of(cameras={}), **setup))
    journal.append(Slot(row_of(0, **row)))
    journal.finish()
    with pytest.raises(InputError, match=rf"\.journal is damaged.*{cause}"):
        list(recover(tmp_path))
    assert journals(tmp_path)


def test_each_file_is_read_a_fixed_number_of_times(shared, tmp_path, monkeypatch):
    """However many episodes share it."""
    root, opened = writable_copy(shared / "datasets/pick_place_tape", tmp_path / "set"), []
    real = pq.ParquetFile
    monkeypatch.setattr(pq, "ParquetFile", lambda file, **how: opened.append(file) or real(file, **how))
    assert list(check(root)) == [] and len(Dataset(root).episodes()) == 50
    assert max(map(opened.count, opened)) <= 4
