import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from so101d.core.errors import InputError
from so101d.datasets.check import check
from so101d.datasets.episodes import Episode, dataset_units, read_episodes
from so101d.datasets.layout import read_info
from so101d.datasets.video import read_frames
from tests.datasets.samples import number_in, record, writable_copy

pytestmark = pytest.mark.slow


@pytest.fixture
def v21(shared, tmp_path):
    return writable_copy(shared / "datasets/numbered_v21", tmp_path / "v21")


def edit_info(root, change):
    path = root / "meta/info.json"
    info = json.loads(path.read_text())
    change(info)
    path.write_text(json.dumps(info))


@pytest.mark.parametrize("name", ["numbered_v30", "numbered_v21"])
@pytest.mark.parametrize("camera", ["up", "side"])
def test_every_row_gets_its_own_frame(shared, name, camera):
    root = shared / "datasets" / name
    assert [len(episode.states) for episode in read_episodes(root)] == [40, 45, 50]
    numbers = [number_in(frame) for episode in range(3) for frame in read_frames(root, episode, camera)]
    assert numbers == list(range(135))


def test_v20_with_old_joint_names_in_another_order(v21):
    expected = read_episodes(v21)[1]

    def age(info):
        info["codebase_version"] = "v2.0"
        names = [f"main_{name.removesuffix('.pos')}" for name in info["features"]["action"]["names"]]
        info["features"]["action"]["names"] = {"motors": names[::-1]}
        info["features"]["observation.state"]["names"] = None

    edit_info(v21, age)
    (v21 / "meta/episodes_stats.jsonl").rename(v21 / "meta/stats.json").write_text("{}")
    episode = read_episodes(v21)[1]
    assert np.array_equal(episode.states, expected.states)
    assert np.array_equal(episode.actions, expected.actions[:, ::-1])
    assert number_in(next(read_frames(v21, 2, "up"))) == 85
    assert list(check(v21)) == []


def test_files_as_other_systems_leave_them(v21):
    for name in ("info.json", "episodes.jsonl"):
        path = v21 / "meta" / name
        path.write_text(path.read_text() + "\n", encoding="utf-8-sig", newline="\r\n")
    (v21 / "data/chunk-000/._episode_000000.parquet").write_bytes(b"\0\5\26\7")
    assert len(read_episodes(v21)) == 3
    assert number_in(next(read_frames(v21, 1, "up"))) == 40


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "damaged"),
        (b"[" * 100_000, "damaged"),
        (b" " * 5_000_000, "over 4 MiB"),
        (b'{"codebase_version": "v1.6"}', "format v1.6"),
        (b'{"codebase_version": "v3.0", "fps": 0, "features": {}}', "fps"),
        (b'{"codebase_version": "v3.0", "fps": NaN, "features": {}}', "fps"),
    ],
    ids=range(6),
)
def test_a_bad_info_file_is_named(tmp_path, content, cause):
    with pytest.raises(InputError, match="holds meta/"):
        read_info(tmp_path)
    (tmp_path / "meta").mkdir()
    (tmp_path / "meta/info.json").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_info(tmp_path)


@pytest.mark.parametrize(
    ("column", "cells", "cause"),
    [
        ("action", [[float("nan")] * 6] * 40, "NaN"),
        ("action", [[0.0] * 5, [0.0] * 7] * 20, "6 joints"),
        ("action", [None, [0.0] * 6] * 20, "6 joints"),
        ("action", ["text"] * 40, "no lists of numbers in `action`"),
        ("episode_index", [None, 0] * 20, "empty cells"),
        ("episode_index", [8, 9] * 20, "holds 0 rows of episode 0"),
    ],
)
def test_bad_rows_are_named(v21, column, cells, cause):
    file = v21 / "data/chunk-000/episode_000000.parquet"
    pq.write_table(pq.read_table(file).drop_columns(column).append_column(column, pa.array(cells)), file)
    with pytest.raises(InputError, match=cause):
        read_episodes(v21)
    assert any(finding.severity == "error" and finding.episode == 0 for finding in check(v21))


def test_missing_rows_are_named(shared):
    with pytest.raises(InputError, match="0 of its 11939 rows"):
        read_episodes(shared / "datasets/svla_so101_pickplace_meta_only")


@pytest.mark.parametrize("template", ["../{video_key}.mp4", "/tmp/a.mp4", "{episode_index.real}", None])
def test_a_path_template_cannot_leave_the_dataset(v21, template):
    edit_info(v21, lambda info: info.update(video_path=template))
    with pytest.raises(InputError, match="path template"):
        next(read_frames(v21, 0, "up"))


def test_units_come_from_the_sidecar_the_user_or_proof(tmp_path):
    small, large = ([Episode(0, np.full((1, 6), value), np.zeros((1, 6)))] for value in (50, 120))
    root = record(tmp_path, [0], cameras={})
    assert dataset_units(root, small, None) == "percent"
    with pytest.raises(InputError, match="recorded in percent"):
        dataset_units(root, small, "degrees")
    (root / "meta/so101d.json").write_text('{"version": 1, "units": "radians"}')
    with pytest.raises(InputError, match="damaged"):
        dataset_units(root, small, None)
    (root / "meta/so101d.json").unlink()
    assert dataset_units(root, small, "degrees") == dataset_units(root, large, None) == "degrees"
    for episodes, given, cause in ((small, None, "Add --units"), (large, "percent", "not in percent")):
        with pytest.raises(InputError, match=cause):
            dataset_units(root, episodes, given)
