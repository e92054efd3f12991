import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from so101d.datasets.check import check
from so101d.datasets.commit import commit
from so101d.datasets.health import Health
from so101d.datasets.journal import JournalWriter, Slot, next_journal
from so101d.datasets.video import read_frames
from tests.datasets.samples import jpeg, record, row_of, setup_of, writable_copy, write_journal

VIDEO = "videos/chunk-000/observation.images.up/episode_00000{}.mp4"
ROWS = "data/chunk-000/episode_00000{}.parquet"


def problems(root):
    findings = list(check(root))
    assert all(finding.remedy for finding in findings)
    return "\n".join(f"{finding.severity} {finding.episode}: {finding.problem}" for finding in findings)


@pytest.mark.parametrize("name", ["numbered_v30", "numbered_v21", "pick_place_tape"])
@pytest.mark.slow
def test_sound_datasets_have_no_findings(shared, name):
    assert problems(shared / "datasets" / name) == ""


def test_a_download_of_metadata_alone(shared, cli):
    result = cli("dataset", "check", shared / "datasets/svla_so101_pickplace_meta_only")
    assert result.returncode == 1
    for part in ("meta/episodes/", "meta/tasks.parquet", "11939 rows", "images.up", "images.side"):
        assert part in result.stdout


def halve(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def shift(file, column, by):
    table = pq.read_table(file)
    values = table[column].to_numpy().copy()
    values[7:] += by
    pq.write_table(table.drop_columns(column).append_column(column, pa.array(values)), file)


def unlist(root):
    lines = (root / "meta/episodes.jsonl").read_text().splitlines()
    (root / "meta/episodes.jsonl").write_text("\n".join(lines[::2]))


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda root: (root / VIDEO.format(1)).unlink(), ["error 1", "is missing"]),
        (lambda root: (root / ROWS.format(2)).unlink(), ["error 2", "is missing"]),
        (lambda root: halve(root / VIDEO.format(1)), ["error 1", "episode_000001.mp4"]),
        (lambda root: halve(root / ROWS.format(0)), ["error 0", "truncated"]),
        (
            lambda root: shutil.copy(root / VIDEO.format(0), root / VIDEO.format(1)),
            ["40 of the episode's 45"],
        ),
        (lambda root: shutil.copy(root / VIDEO.format(2), root / VIDEO.format(1)), ["50 frames for 45 rows"]),
        (lambda root: shift(root / ROWS.format(1), "index", 3), ["row 7 holds 50, not 47"]),
        (lambda root: shift(root / ROWS.format(1), "timestamp", 0.002), ["gap in `timestamp`"]),
        (unlist, ["numbering breaks at 1", "belongs to no episode"]),
    ],
)
@pytest.mark.slow
def test_damage_is_found(shared, tmp_path, damage, words):
    root = writable_copy(shared / "datasets/numbered_v21", tmp_path / "set")
    damage(root)
    found = problems(root)
    assert all(word in found for word in words), found


@pytest.mark.slow
def test_a_truncated_video_that_episodes_share(shared, tmp_path):
    root = writable_copy(shared / "datasets/numbered_v30", tmp_path / "set")
    video = root / "videos/observation.images.up/chunk-000/file-000.mp4"
    # Half of the file still holds 62 frames, and the first episode has 40.
    for damaged in ((1, 2), (0, 1, 2)):
        halve(video)
        (finding,) = check(root)
        assert finding.episodes == damaged and ("drop" in finding.remedy) == (0 not in damaged)


@pytest.mark.parametrize("codec", ["h264", "av1"])
@pytest.mark.slow
def test_poor_demonstrations_are_found(shared, tmp_path, codec):
    footage = list(read_frames(shared / "datasets/numbered_v30", 0, "up"))
    moving = [(t, 0, 0, 0, 0, 0) for t in range(40)]

    def episode(states, pictures, offset=0):
        journal = JournalWriter(
            next_journal(tmp_path), setup_of(cameras={"up": (320, 240)}, codec=codec, fps=5)
        )
        for state, picture in zip(states, pictures, strict=True):
            action = (state[0], state[1] + offset, *state[2:5], 50)
            journal.append(Slot(row_of(0, state=state, action=action), (jpeg(picture),)))
        journal.finish()
        commit(tmp_path, journal.path)

    episode(moving, footage[:10] + footage[10:11] * 30)
    episode(moving, [np.full_like(footage[0], 3)] * 40)
    episode(moving[:10] + moving[10:11] * 30, footage[:10] + footage[10:11] * 30)
    episode(moving, footage, offset=-12)
    found = problems(tmp_path).splitlines()
    assert len(found) == 4, found
    assert found[0].startswith("warning 0: camera up is frozen from 2.")
    assert found[1] == "warning 1: camera up is black in 40 of 40 frames"
    assert found[2].startswith("warning 2: the arm is idle")
    assert found[3] == "warning 3: the action of shoulder_lift.pos stands -12.0 from its state"


def test_info_shows_verdicts_and_what_is_unsaved(tmp_path, cli):
    write_journal(record(tmp_path / "set", range(3), [5], task="[bold]pick"), [1])
    shown = cli("dataset", "info", "set").stdout
    for part in ("percent", "up, 160x64, h264", "[bold]pick  [good]", "did not move", "dataset recover"):
        assert part in shown
    assert json.loads(cli("dataset", "info", "set", "--json").stdout)["episodes"][0]["rows"] == 3
    assert "unsaved episodes: 1" in problems(tmp_path / "set")


@pytest.mark.parametrize("command", [["info"], ["check"], ["recover"], ["drop", "--episode", "0"]])
def test_a_folder_that_is_no_dataset_is_bad_input(cli, command):
    assert cli("dataset", *command, ".").returncode == 2


@pytest.mark.parametrize(
    ("faulty", "fault", "problem"),
    [
        ([50], {"repeated": True}, None),
        (range(0, 300, 20), {"repeated": True}, "missed its slot in 15 of 300"),
        (range(0, 300, 20), {"frame_repeated": (True, False)}, None),
        (range(0, 300, 2), {"frame_repeated": (False, True)}, "camera side repeated"),
        (range(9), {"frame_repeated": (True, False)}, "camera up repeated its frame in 9"),
        ([3], {"frame_lost": (True, False)}, "too slow"),
        (range(30), {"clamps": ("speed",)}, None),
        (range(100), {"clamps": ("speed",)}, "limiter"),
        ([9], {"after_pause": True}, "paused"),
    ],
)
def test_the_verdict_forgives_a_blip_but_not_a_gap(faulty, fault, problem):
    health = Health(setup_of())
    for number in range(300):
        health.add(row_of(number, **fault if number in faulty else {}))
    assert [problem in found for found in health.problems()] == ([True] if problem else [])
