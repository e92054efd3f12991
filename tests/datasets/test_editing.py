"""Each edit keeps every row with its frames. Pictures and the gripper's values show a row's number."""

import json
import math
import os
import signal
import subprocess
import sys

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from so101d.cli.app import app
from so101d.core.errors import Error, InputError
from so101d.datasets import file_io, layout, sidecar, writer
from so101d.datasets.check import check
from so101d.datasets.commit import commit
from so101d.datasets.frames import pictures
from so101d.datasets.journal import JournalWriter, Slot, next_journal
from so101d.datasets.labels import label
from so101d.datasets.reader import Dataset
from so101d.files.calibration_file import load_calibration
from tests.datasets.layouts import NAMES, edit_info, edit_text, motion, write_v21
from tests.datasets.samples import (
    contents,
    crashes,
    jpeg,
    number_in,
    numbered,
    record,
    row_of,
    setup_of,
    writable_copy,
    write_journal,
)

pytestmark = pytest.mark.slow

A, B, C = list(range(9)), list(range(20, 27)), list(range(40, 48))
NUMBERED = [list(range(40)), list(range(40, 85)), list(range(85, 135))]


def run(*arguments):
    result = CliRunner().invoke(app, ["dataset", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def shown(root, camera="up"):
    """The numbers in each episode's pictures, in a dataset that is sound."""
    assert [finding for finding in check(root) if finding.severity == "error"] == []
    dataset = Dataset(root)
    return [list(map(number_in, pictures(dataset, entry.index, camera))) for entry in dataset.entries]


def packets(root, camera="up"):
    found = []
    for file in sorted(root.glob(f"videos/**/*{camera}/**/*.mp4")):
        with av.open(file) as container:
            found += [bytes(packet) for packet in container.demux(video=0) if packet.size]
    return found


def files(top):
    return {path: path.read_bytes() for path in top.rglob("*") if path.is_file()}


def actions(root):
    return np.concatenate([episode.actions for episode in Dataset(root).episodes()])


def record_rows(root, rows, **changes):
    journal = JournalWriter(next_journal(root), setup_of(cameras={}, **changes))
    for row in rows:
        journal.append(Slot(row, ()))
    journal.finish()
    commit(root, journal.path)
    return root


def add_column(root, name, cells_for, feature=None):
    for file in layout.data_files(root):
        table = pq.read_table(file)
        pq.write_table(table.append_column(name, cells_for(table["index"].to_pylist())), file)
    if feature:
        info = file_io.read_json(root / layout.INFO)
        info["features"][name] = feature
        file_io.write_json(root / layout.INFO, info)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    return record(tmp_path_factory.mktemp("recorded") / "set", A, B, C)


@pytest.fixture
def ours(recorded, tmp_path):
    return writable_copy(recorded, tmp_path / "disk/ours")


@pytest.fixture
def theirs(shared, tmp_path):
    return writable_copy(shared / "datasets/numbered_v30", tmp_path / "disk/theirs")


def test_a_trim_copies_the_video_and_cuts_the_sidecar(ours):
    before = packets(ours)
    label(ours, {"success": ["1"]})
    run("trim", ours, "--rows", "3:-2", "--episodes", "1-2")
    assert contents(ours) == shown(ours) == [A, B[3:-2], C[3:-2]]
    assert set(packets(ours)) < set(before)
    rows = pq.read_table(sidecar.rows_file(ours, 2))
    assert rows["time_s"].to_pylist() == pytest.approx([0, 1 / 30, 2 / 30])
    assert sidecar.read_notes(ours, 1).outcome == "success"
    assert contents(record(ours, [60, 61]))[1:] == [B[3:-2], C[3:-2], [60, 61]]


def test_dropped_frames_leave_a_file_that_episodes_share(theirs):
    before = packets(theirs)
    run("drop", theirs, "--episode", "1:2")
    assert shown(theirs) == [NUMBERED[0], NUMBERED[2]]
    assert set(packets(theirs)) < set(before) and len(packets(theirs)) <= 92


@pytest.mark.parametrize(
    ("encoder", "options"),
    [
        ("libx264", {"g": "12", "bf": "3", "x264-params": "scenecut=0:b-adapt=0"}),
        ("libx264", {"g": "12", "bf": "3", "x264-params": "open-gop=1:scenecut=0:b-adapt=0"}),
        ("libx264", {"g": "250"}),
    ],
)
def test_video_with_reordered_frames_and_few_key_frames(theirs, encoder, options):
    (file,) = theirs.glob("videos/*.up/*/*")
    with av.open(file, "w") as container:
        stream = container.add_stream(encoder, 30, options | {"preset": "superfast"}, width=320, height=240)
        for number in range(135):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(numbered(number, (320, 240)))))
        container.mux(stream.encode())
    run("trim", theirs, "--seconds", "0.5:-0.1")
    assert shown(theirs) == [each[15:-3] for each in NUMBERED]


def without_rows(root, gone):
    """As people do it in pandas: each episode of a v2 dataset loses rows, and keeps its timestamps."""
    first = 0
    for file in layout.data_files(root):
        table = pq.read_table(file)
        table = table.take([row for row in range(len(table)) if row not in gone])
        for name, start in (("frame_index", 0), ("index", first)):
            table = table.set_column(table.column_names.index(name), name, [start + np.arange(len(table))])
        pq.write_table(table, file)
        first += len(table)
    for episode in NUMBERED:
        edit_text(
            root / "meta/episodes.jsonl",
            f'"length": {len(episode)}}}',
            f'"length": {len(episode) - len(gone)} }}',
        )
    edit_info(root, total_frames=first)
    return root


@pytest.mark.parametrize("gone", [range(10), range(10, 20), (0, 7, 38)])
def test_a_row_keeps_the_frame_at_its_timestamp(shared, tmp_path, gone):
    root = without_rows(writable_copy(shared / "datasets/numbered_v21", tmp_path / "cut"), gone)
    expected = [[number for row, number in enumerate(each) if row not in gone] for each in NUMBERED]
    assert [list(map(number_in, pictures(Dataset(root), at, "up"))) for at in range(3)] == expected
    run("convert", root, "--out", tmp_path / "whole")
    run("trim", root, "--rows", "2:-2", "--out", tmp_path / "trimmed")
    assert shown(tmp_path / "whole") == expected
    assert shown(tmp_path / "trimmed") == [each[2:-2] for each in expected]


def test_rows_out_of_order_are_not_renumbered(theirs):
    (file,) = layout.data_files(theirs)
    pq.write_table(pq.read_table(file).take([1, 0, *range(2, 135)]), file)
    with pytest.raises(InputError, match="not in the order of their timestamps"):
        run("retask", theirs, "--task", "Other")


def test_a_codec_that_is_asked_for_is_that_of_every_file(shared, tmp_path):
    root = writable_copy(shared / "datasets/numbered_v21", tmp_path / "mixed")
    run("convert", root, "--codec", "h264", "--episodes", "1", "--out", tmp_path / "h264")
    next(root.glob("videos/*/*up/*1.mp4")).write_bytes(
        next(tmp_path.glob("h264/videos/*up/*/*")).read_bytes()
    )
    run("convert", root, "--codec", "av1", "--out", tmp_path / "av1")
    assert shown(tmp_path / "av1") == NUMBERED
    assert not [each for each in check(tmp_path / "av1") if "h264" in each.problem]


def test_groots_task_numbers_follow_their_sentences(tmp_path):
    key, number = "annotation.human.task_description", {"dtype": "int64", "shape": [1]}
    for name in ("tape", "drawer"):
        root = write_v21(tmp_path / name, episodes=1, tasks=[name])
        add_column(root, key, lambda rows: pa.array([0] * len(rows)), number)
    run("merge", tmp_path / "tape", tmp_path / "drawer", "--out", merged := tmp_path / "merged")
    run("retask", merged, "--task", "cup", "--episodes", "0")
    dataset = Dataset(merged)
    assert [dataset.tasks[dataset.rows(at)[key][0].as_py()] for at in (0, 1)] == ["cup", "drawer"]


def test_numbers_into_different_tables_are_not_merged(tmp_path):
    roots = [write_v21(tmp_path / name) for name in ("reach", "pull")]
    for root in roots:
        add_column(root, "subtask_index", lambda rows: pa.array([0] * len(rows)))
        pq.write_table(pa.table({"subtask": [root.name]}), root / "meta/subtasks.parquet")
    with pytest.raises(InputError, match=r"subtask_index.* mean different things"):
        run("merge", *roots, "--out", tmp_path / "merged")
    run("merge", *roots, "--common", "--out", tmp_path / "merged")
    assert "subtask_index" not in Dataset(tmp_path / "merged").info.features


def test_pictures_that_are_stored_by_path_stay_with_their_rows(tmp_path):
    roots = [write_v21(tmp_path / name, episodes=1) for name in ("3", "9")]
    for root in roots:
        (root / "0.jpg").write_bytes(jpeg(picture := numbered(int(root.name))))
        cells = pa.array([{"bytes": None, "path": "0.jpg"}] * 20)
        add_column(
            root,
            "observation.images.up",
            lambda _, cells=cells: cells,
            {"dtype": "image", "shape": picture.shape},
        )
    run("merge", *roots, "--out", tmp_path / "merged")
    assert shown(tmp_path / "merged") == [[3] * 20, [9] * 20]


def test_a_trim_clears_the_verdict_on_what_it_cuts_but_not_a_take_over(tmp_path):
    rows = [row_of(at, driver="policy") for at in range(10)]
    rows += [row_of(at, driver="leader", stale=("gripper",)) for at in range(10, 20)]
    label(record_rows(tmp_path / "set", rows, policy="act"), {"success": ["0"]})
    run("trim", tmp_path / "set", "--rows", ":15")
    assert sidecar.read_notes(tmp_path / "set", 0).problems == ["gripper gave no reading in 5 of 15 rows"]
    run("trim", tmp_path / "set", "--rows", ":10")
    found = json.loads(run("info", tmp_path / "set", "--json"))
    assert found["episodes"][0]["verdict"] == "good"
    assert (found["trials"][0]["successes"], found["trials"][0]["taken_over"]) == (0, 1)


def test_some_episodes_in_radians_are_named(tmp_path):
    values = (NAMES, lambda episode: motion(episode) / (57 if episode == 2 else 1))
    dataset = Dataset(write_v21(tmp_path, dict.fromkeys(("action", "observation.state"), values)))
    with pytest.raises(InputError, match="episodes 2 look like radians"):
        dataset.units("degrees")
    assert any("look like radians" in each.problem for each in check(tmp_path))


def test_idle_ends_go_and_a_still_episode_stays(tmp_path):
    record_rows(tmp_path / "set", [row_of(7 * min(max(at - 30, 0), 10)) for at in range(80)])
    record_rows(root := tmp_path / "set", [row_of(0)] * 20)
    assert "stay whole: 1" in run("trim", root, "--margin", 0.1)
    assert (actions(root)[:, 5] * 4).tolist() == [0] * 3 + list(range(0, 71, 7)) + [70] * 3 + [0] * 20
    before = files(root)
    assert "nothing to cut" in run("trim", root)
    assert files(root) == before


@pytest.mark.parametrize(
    ("arm", "gripper", "zero"),
    [(1, 1, 0), (math.pi / 180, 1, 0), (math.pi / 180, 0.02, 0), (1, 0.01, 0), (11.4, 11.4, 2048)],
)
def test_motion_is_told_from_rest_in_any_units(tmp_path, arm, gripper, zero):
    """The arm moves slowly for 6 s, and then only the gripper does."""
    steps = np.arange(260)[:, None]
    angles, jaw = -40 + (steps - 20).clip(0, 180) // 10 * 2, (steps - 220).clip(0, 10) * 10
    poses = np.float32(np.hstack([angles * [arm] * np.ones(5), jaw * gripper]) + zero)
    columns = dict.fromkeys(("action", "observation.state"), (NAMES, lambda _: poses))
    root = write_v21(tmp_path / "set", columns, episodes=1, rows=len(poses))
    run("trim", root, "--margin", 0, "--out", tmp_path / "new")
    assert np.array_equal(actions(tmp_path / "new"), poses[29:231])
    assert [each.problem for each in check(root) if "look like" not in each.problem] == []


def test_an_episode_in_degrees_is_not_converted_as_radians(tmp_path):
    def values(episode):
        return motion(episode) if episode == 1 else np.radians(motion(episode))

    root = write_v21(tmp_path / "set", dict.fromkeys(("action", "observation.state"), (NAMES, values)), 21)
    with pytest.raises(InputError, match=r"Episode 1 .* not all of it is in radians"):
        run("convert", root, "--gripper", "-1:1", "--out", tmp_path / "new")


def test_a_copy_keeps_notes_of_any_type_and_says_what_it_leaves_out(tmp_path):
    root = write_v21(tmp_path / "set")
    for note in ('"ok": true, "more": {}', '"ok": "nearly"'):
        edit_text(root / "meta/episodes.jsonl", '"length": 20}', f'"length": 20, {note}}}')
    (root / "data/chunk-000/episode_000002.parquet").unlink()
    write_journal(root, [1], cameras={})
    said = run("convert", root, "--out", new := tmp_path / "new")
    assert "left out: 2." in said and "1 unsaved episode" in said
    assert pq.read_table(new / "meta/episodes")["ok"].to_pylist() == ["true", '"nearly"']


def test_a_trimmed_trial_keeps_the_chance_of_all_its_choices(tmp_path):
    root = record_rows(tmp_path / "set", [row_of(at, probability=0.5) for at in range(6)], policy="tape")
    run("trim", root, "--rows", "2:5")
    assert pq.read_table(sidecar.rows_file(root, 0))["probability"].to_pylist() == [0.125, 0.5, 0.25]


def test_retask_by_episode_and_by_sentence(shared, tmp_path):
    run(
        "retask",
        shared / "odd/two_tasks",
        "--from",
        "go LEFT.",
        "--task",
        "Links [ü]",
        "--out",
        root := tmp_path / "a",
    )
    run("retask", root, "--episodes", "2-3", "--task", "Stay")
    dataset = Dataset(root)
    wanted = [["Links [ü]"]] * 2 + [["Stay"]] * 2 + [["Go right"]] * 2
    assert [dataset.tasks_of(each.index) for each in dataset.entries] == wanted
    assert [each.tasks for each in dataset.entries] == wanted and len(dataset.tasks) == 3
    with pytest.raises(InputError, match='"Stay", "Go right"'):
        run("retask", root, "--from", "Go left", "--task", "x")


def test_columns_and_files_that_we_do_not_know_are_kept(theirs, tmp_path):
    force = {"dtype": "float32", "shape": [2], "names": ["x", "y"]}
    add_column(theirs, "force", lambda rows: pa.array([[row, math.nan] for row in rows]), force)
    add_column(theirs, "remark", lambda rows: pa.array([f"row {row}" for row in rows]))
    (listing,) = layout.episode_files(theirs)
    pq.write_table(pq.read_table(listing).append_column("operator", pa.array([None, "b", "c"])), listing)
    (theirs / "meta/modality.json").write_text("{}")
    run("trim", theirs, "--rows", "5:")
    run("merge", theirs, theirs, "--episodes", "0", "--episodes", "2:", "--out", root := tmp_path / "new")
    rows = pq.read_table(root / "data").to_pylist()
    numbers = NUMBERED[0][5:] + NUMBERED[2][5:]
    assert [(row["force"][0], row["remark"]) for row in rows] == [(each, f"row {each}") for each in numbers]
    assert pq.read_table(root / "meta/episodes")["operator"].to_pylist() == [None, "c"]
    assert Dataset(root).info.features["remark"].dtype == "string" and (root / "meta/modality.json").exists()


def test_a_merge_across_versions_codecs_and_units(shared, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_FILE_EPISODES", 2)
    calibration, old = shared / "calibration/real/a_follower.json", shared / "datasets/numbered_v21"
    ours = record(tmp_path / "ours", A, cameras=dict.fromkeys(("side", "up"), (320, 240)), units="degrees")
    command = ["merge", ours, old, "--out", root := tmp_path / "new"]
    with pytest.raises(InputError, match="numbered_v21 does not say what units"):
        run(*command)
    with pytest.raises(InputError, match="--calibration FILE"):
        run(*command, "--units", "percent")
    assert list(tmp_path.iterdir()) == [ours]
    run(*command, "--units", "percent", "--calibration", calibration)
    assert shown(root) == shown(root, "side") == [A, *NUMBERED]
    assert packets(root)[len(A) :] == packets(old) and Dataset(root).cameras["up"].codec == "av1"
    joint = json.loads(calibration.read_text())["elbow_flex"]
    scale = (joint["range_max"] - joint["range_min"]) / 200 * 360 / 4095
    assert actions(root)[len(A) :, 2] == pytest.approx(actions(old)[:, 2] * scale, abs=1e-3)
    stats = file_io.read_json(root / layout.STATS)
    assert stats["action"]["mean"] == pytest.approx(actions(root).mean(axis=0), abs=1e-3)
    assert layout.stored_units(root) == "degrees" and np.shape(stats["observation.images.up"]["q99"]) == (
        3,
        1,
        1,
    )
    assert sidecar.read_notes(root, 0).cameras == ["side", "up"] and not sidecar.read_notes(root, 1)


def test_a_merge_never_takes_unknown_units_for_percent(tmp_path):
    command = ["merge", record(tmp_path / "ours", A, cameras={}), write_v21(tmp_path / "theirs")]
    with pytest.raises(InputError, match="theirs does not say what units"):
        run(*command, "--out", tmp_path / "new")
    run(*command, "--units", "percent", "--out", tmp_path / "new")
    assert layout.stored_units(tmp_path / "new") == "percent"


@pytest.mark.parametrize("name", ["radians", "old_degrees", "phosphobot"])
def test_datasets_in_one_convention_are_joined_as_they_are_and_still_not_played(shared, tmp_path, name):
    source = shared / "odd" / name
    run("merge", source, source, "--out", root := tmp_path / "new")
    assert np.array_equal(actions(root), np.tile(actions(source), (2, 1)))
    assert Dataset(root).joints == Dataset(source).joints and not layout.stored_units(root)
    with pytest.raises(InputError, match="cannot drive an arm"):
        Dataset(root).units("degrees")


def test_a_total_that_is_too_low_loses_no_episode(shared, tmp_path):
    edit_info(root := writable_copy(shared / "datasets/numbered_v30", tmp_path / "set"), total_episodes=2)
    assert len(Dataset(root).episodes()) == 3
    run("convert", root, "--out", tmp_path / "new")
    assert shown(tmp_path / "new") == NUMBERED


def test_a_merge_finds_values_by_name(shared, tmp_path):
    loads, plain = shared / "odd/state_with_loads", shared / "odd/two_tasks"
    turned = writable_copy(plain, tmp_path / "turned")
    for file in layout.data_files(turned):
        rows = [row | {"action": row["action"][::-1]} for row in pq.read_table(file).to_pylist()]
        pq.write_table(pa.Table.from_pylist(rows), file)
    info = file_io.read_json(turned / layout.INFO)
    info["features"]["action"]["names"].reverse()
    file_io.write_json(turned / layout.INFO, info)
    with pytest.raises(InputError, match=r"\.load.*--common"):
        run("merge", loads, turned, "--out", tmp_path / "new")
    run("merge", loads, turned, "--out", tmp_path / "new", "--common")
    rows = pq.read_table(tmp_path / "new/data")
    assert rows["action"].to_pylist() == [*actions(loads).tolist(), *actions(plain).tolist()]
    assert rows["observation.state"].to_pylist()[:100] == Dataset(loads).episode(0).states.tolist()


@pytest.mark.parametrize("name", ["radians", "phosphobot"])
def test_radians_become_usable_once_the_gripper_is_known(shared, tmp_path, name):
    command = ["convert", shared / "odd" / name, "--out", root := tmp_path / "new"]
    with pytest.raises(InputError, match="--gripper CLOSED:OPEN"):
        run(*command)
    with pytest.raises(InputError, match="look like radians, not degrees"):
        run(*command, "--units", "degrees")
    run(*command, "--gripper", f"0:{math.radians(100)}")
    assert actions(root) == pytest.approx(np.degrees(actions(shared / "odd" / name)), abs=1e-3)
    assert Dataset(root).units() == "degrees" and Dataset(root).joints.origin == "lerobot"
    assert [finding for finding in check(root) if finding.severity == "error"] == []
    run("convert", root, "--to", "radians", "--gripper", f"0:{math.radians(100)}", "--out", tmp_path / "back")
    assert actions(tmp_path / "back") == pytest.approx(actions(shared / "odd" / name), abs=1e-5)


def test_old_degrees_need_both_calibrations_or_consent(shared, tmp_path):
    old, new = (shared / "calibration/real" / name for name in ("before_june_2025.json", "a_follower.json"))
    source = shared / "odd/old_degrees"
    for known in ([], ["--calibration", new], ["--old-calibration", old]):
        with pytest.raises(InputError, match=r"--old-calibration FILE.*--approximate"):
            run("convert", source, "--out", tmp_path / "exact", *known)
    run("convert", source, "--out", tmp_path / "rough", "--approximate")
    shifted = actions(source) * [1, -1, 1, 1, 1, 1] + [0, 90, -90, 0, 0, 0]
    assert actions(tmp_path / "rough") == pytest.approx(shifted, abs=1e-3)
    run("convert", source, "--out", tmp_path / "exact", "--calibration", new, "--old-calibration", old)
    # From today's degrees to the bare encoder, and forward again as the old software went.
    then, now = json.loads(old.read_text()), list(json.loads(new.read_text()).values())
    for joint in range(5):
        middle = (now[joint]["range_min"] + now[joint]["range_max"]) / 2
        bare = actions(tmp_path / "exact")[:, joint] * 4095 / 360 + middle + now[joint]["homing_offset"]
        degrees = (bare * (-1) ** then["drive_mode"][joint] + then["homing_offset"][joint]) / 2048 * 180
        assert np.abs((degrees - actions(source)[:, joint] + 180) % 360 - 180).max() < 0.01


def test_each_episode_is_converted_with_its_own_calibration(shared, tmp_path):
    counts = (2000, 1500, 2500, 2100, 1000, 2400)
    arms = [load_calibration(shared / f"calibration/real/{name}_follower.json") for name in "ab"]
    for arm in arms:
        pose = arm.to_values(counts, "percent")
        root = record_rows(
            tmp_path / "set", [row_of(0, state=pose, action=pose, requested=pose)], calibration=arm
        )
    other = shared / "calibration/real/c_follower.json"
    run("convert", root, "--to", "degrees", "--calibration", other, "--out", new := tmp_path / "new")
    wanted = np.array([arm.to_values(counts, "degrees") for arm in arms])
    assert actions(new) == pytest.approx(wanted, abs=1e-3)
    assert pq.read_table(sidecar.rows_file(new, 1))["requested"][0].as_py() == pytest.approx(
        wanted[1], abs=1e-3
    )


def test_each_arm_of_a_pair_has_its_own_calibration(shared, tmp_path):
    left, right = (shared / f"calibration/real/{name}_follower.json" for name in "ab")
    pair, root = shared / "odd/two_arms", tmp_path / "new"
    command = ["convert", pair, "--units", "percent", "--to", "degrees", "--out", root, "--calibration", left]
    with pytest.raises(InputError, match="twice, left then right"):
        run(*command)
    run(*command, "--calibration", right)
    for at, arm in ((0, load_calibration(left)), (6, load_calibration(right))):
        wanted = arm.to_values(arm.to_counts(actions(pair)[70, at : at + 6], "percent"), "degrees")
        assert actions(root)[70, at : at + 6] == pytest.approx(wanted, abs=1e-3)
    run("trim", root)
    assert 0 < len(actions(root)) < 500 and actions(root).shape[1] == 12


def test_cameras_are_renamed_dropped_and_resized(ours, tmp_path):
    run("convert", ours, "--rename", "side=wrist", "--drop-camera", "up", "--out", one := tmp_path / "one")
    assert shown(one, "wrist") == [A, B, C] and packets(one, "wrist") == packets(ours, "side")
    assert list(Dataset(one).cameras) == sidecar.read_notes(one, 2).cameras == ["wrist"]
    run(
        "convert",
        ours,
        "--resize",
        "up=160x32",
        "--rename",
        "up=side",
        "--rename",
        "side=up",
        "--out",
        two := tmp_path / "two",
    )
    assert {name: camera.size for name, camera in Dataset(two).cameras.items()} == {
        "side": (160, 32),
        "up": (160, 64),
    }
    assert next(pictures(Dataset(two), 0, "side"))[-1, -1].tolist() == pytest.approx([60, 120, 180], abs=6)
    assert packets(two) == packets(ours, "side")


@pytest.mark.parametrize("name", ["depth", "images_in_parquet", "episode_removed", "dotted_camera"])
def test_odd_datasets_are_carried_over(shared, tmp_path, name):
    source = Dataset(shared / "odd" / name)
    run("trim", source.root, "--rows", "3:20", "--out", tmp_path / "new")
    new = Dataset(tmp_path / "new")
    assert [finding for finding in check(new.root) if finding.severity == "error"] == []
    assert [entry.index for entry in new.entries] == list(range(len(source.entries)))
    last = source.entries[-1].index, new.entries[-1].index
    assert np.array_equal(source.episode(last[0]).actions[3:20], new.episode(last[1]).actions)
    for camera in source.cameras:
        assert np.array_equal(
            list(pictures(source, last[0], camera))[3:20], list(pictures(new, last[1], camera))
        )
    assert file_io.read_json(new.root / layout.STATS).keys() == new.info.features.keys()


def test_corrections_are_the_rows_that_the_operator_drove(tmp_path):
    def row(at, driver):
        return row_of(at * 3, driver=driver, requested=row_of(at * 3).action)

    rows = [row(at, "leader" if 10 <= at < 30 or at >= 40 else "policy") for at in range(60)]
    record_rows(tmp_path / "trials", [row(at, "policy") for at in range(20)], policy="tape")
    label(root := record_rows(tmp_path / "trials", rows, policy="tape", seed=1), {"failure": [":"]})
    new = tmp_path / "new"
    assert "Episode 1: trial 1, rows 40-59" in run("corrections", root, "--out", new)
    assert (actions(new)[:, 5] * 4 / 3).round().tolist() == [*range(10, 30), *range(40, 60)]
    notes = sidecar.read_notes(new, 1)
    assert (notes.policy, notes.outcome) == (None, None)
    assert set(pq.read_table(sidecar.rows_file(new, 1))["driver"].to_pylist()) == {"leader"}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("trim OURS --rows 7:", "nothing of episode 1"),
        ("trim OURS --rows 1.5:3", "FROM:TO"),
        ("trim OURS --episodes 3", "There are: 0-2"),
        ("retask OURS --task= ", "blank"),
        ("drop OURS --episodes :", "empty"),
        ("drop OURS --episodes 0 --out OURS/inner", "inside"),
        ("drop ODD/two_tasks --episodes 0 --out OURS", "exists"),
        ("merge OURS ODD/two_arms --out NEW", "same arms"),
        ("merge OURS ODD/two_tasks --out NEW", "--common"),
        ("merge OURS OURS --episodes 0 --out NEW", "once for each"),
        ("convert OURS --rename up=side --out NEW", "same name"),
        ("convert OURS --rename up=../x --out NEW", "cannot name"),
        ("convert OURS --resize 101x64 --out NEW", "even sides"),
        ("convert OURS --drop-camera top --out NEW", "up, side"),
        ("convert OURS --to degrees --out NEW", "--calibration"),
        ("convert ODD/two_tasks --to degrees --out NEW", "--units"),
        ("convert ODD/radians --gripper 1:1 --out NEW", "two different"),
        ("convert ODD/depth --resize up_depth=80x60 --out NEW", "depth"),
        ("convert ODD/lfs_pointers --out NEW", "git lfs pull"),
        ("convert ODD/no_episode_stats --out NEW", r"episode_00000\d\.mp4"),
        ("corrections OURS --out NEW", "no take-over"),
    ],
)
def test_a_refusal_changes_nothing(ours, shared, command, cause):
    before = files(ours.parent)
    for word, path in {"OURS": ours, "ODD": shared / "odd", "NEW": ours.parent / "new"}.items():
        command = command.replace(word, str(path))
    with pytest.raises(Error, match=cause):
        run(*command.split())
    assert files(ours.parent) == before and list(ours.parent.iterdir()) == [ours]


def test_format_v2_is_not_changed_in_place(shared, tmp_path):
    root = writable_copy(shared / "odd/two_tasks", tmp_path / "old")
    with pytest.raises(InputError, match="Add --out"):
        run("trim", root)


def test_a_power_cut_leaves_a_new_dataset_whole_or_absent(ours, tmp_path):
    new = ours.parent / "new"
    copies = crashes(
        new, lambda: run("trim", ours, "--rows", "1:", "--out", new), tmp_path / "cuts", power_cut=True
    )
    assert not copies[0].exists() and copies[-1].exists()
    for copy in filter(os.path.exists, copies):
        assert contents(copy) == [A[1:], B[1:], C[1:]]
    run("drop", ours, "--episodes", "1", "--out", interrupted := copies[len(copies) // 2])
    assert contents(interrupted) == [A, C] and not layout.beside(interrupted, "draft").exists()


def test_a_real_kill_leaves_the_old_dataset(ours):
    program = (
        "import os, sys\n"
        "from so101d.cli.app import main\n"
        "def hook(event, arguments):\n"
        "    if event == 'open' and str(arguments[0]).endswith('draft/meta/info.json'):\n"
        "        os.kill(os.getpid(), 9)\n"
        "sys.addaudithook(hook)\n"
        "main()\n"
    )
    before = files(ours)
    command = [sys.executable, "-c", program, "dataset", "trim", ours, "--rows", "2:"]
    assert subprocess.run(command).returncode == -signal.SIGKILL and files(ours) == before
    run("trim", ours, "--rows", "1:")
    assert contents(ours) == [A[1:], B[1:], C[1:]] and list(ours.parent.iterdir()) == [ours]


def test_a_long_file_gives_the_same_rows_in_batches(shared, monkeypatch):
    whole, batched = (Dataset(shared / "datasets/pick_place_tape") for _ in range(2))
    order = [0, 1, 1, 7, 30, 49, 3]
    wanted = [whole.rows(index).to_pylist() for index in order]
    monkeypatch.setattr("so101d.datasets.data_file._LONG_FILE_ROWS", 100)
    monkeypatch.setattr("so101d.datasets.data_file._BATCH_ROWS", 128)
    assert [batched.rows(index).to_pylist() for index in order] == wanted
    assert np.array_equal(batched.episode(9).actions, whole.episode(9).actions)


def test_a_pairs_trial_gives_corrections_in_other_units(shared, tmp_path):
    left, right = (load_calibration(shared / f"calibration/real/{name}_follower.json") for name in "ab")
    poses = [(at * 2.0, 1, 2, 3, 4, 5, -at * 2.0, 1, 2, 3, 4, 50) for at in range(30)]
    rows = [
        row_of(at, state=pose, action=pose, requested=pose, driver="leader" if at >= 10 else "policy")
        for at, pose in enumerate(poses)
    ]
    record_rows(tmp_path / "trials", rows, policy="tape", calibration=left, right_calibration=right)
    run("corrections", tmp_path / "trials", "--out", taken := tmp_path / "taken")
    run("merge", taken, tmp_path / "trials", "--to", "degrees", "--out", root := tmp_path / "both")
    assert [entry.length for entry in Dataset(root).entries] == [20, 30]
    wanted = right.to_values(right.to_counts(poses[10][6:], "percent"), "degrees")
    assert actions(root)[0, 6:] == pytest.approx(wanted, abs=1e-3)
    assert [finding for finding in check(root) if finding.severity == "error"] == []
