"""Datasets as people really have them."""

import shutil

import numpy as np
import pytest

from so101d.core.errors import InputError
from so101d.core.joints import JOINTS
from so101d.core.rig import TWO_ARMS
from so101d.datasets.check import check
from so101d.datasets.convert import CameraChanges, convert_plan
from so101d.datasets.editing import edit
from so101d.datasets.features import find_cameras
from so101d.datasets.frames import pictures
from so101d.datasets.labels import read_outcomes
from so101d.datasets.layout import Feature, Info
from so101d.datasets.reader import Dataset
from so101d.datasets.summary import as_lines, summarize
from so101d.datasets.units import Facts
from so101d.kinds.fit_inputs import dataset_footage
from so101d.policies.replay import EpisodeReplay
from tests.datasets.layouts import NAMES, edit_cell, edit_info, edit_text, motion, write_v21
from tests.datasets.samples import number_in, writable_copy

pytestmark = pytest.mark.slow

ORDER = [5, 2, 0, 4, 1, 3]
LOADS = [f"{joint}.load" for joint in JOINTS]
PAIR = [f"{joint}.pos" for joint in TWO_ARMS.joints]
SWAPPED = [*range(6, 12), *range(6)]


def info_text(root):
    return "\n".join(as_lines(summarize(root)))


def stored_as(root, names, places, width=6, keys=("action", "observation.state")):
    """`places` gives the joint in each column, or None for a value that is no joint."""

    def values(episode):
        true = motion(episode, width)
        return np.stack([true[:, 0] * 0 + 999 if at is None else true[:, at] for at in places], axis=1)

    return write_v21(root, dict.fromkeys(keys, (names, values)))


@pytest.mark.parametrize(
    ("names", "places"),
    [
        ([NAMES[at] for at in ORDER], ORDER),
        ({"motors": [JOINTS[at] for at in ORDER]}, ORDER),
        ([[NAMES[at] for at in ORDER]], ORDER),
        ({joint: ORDER.index(at) for at, joint in enumerate(JOINTS)}, ORDER),
        ({str(place): NAMES[at] for place, at in reversed(list(enumerate(ORDER)))}, ORDER),
        ([f" {NAMES[at].upper()}" for at in ORDER], ORDER),
        ([f"motor_{at + 1}" for at in ORDER], ORDER),
        (["Jaw", "Elbow", "Rotation", "Wrist_Roll", "Pitch", "Wrist_Pitch"], ORDER),
        (None, range(6)),
        (["state"], range(6)),
        (LOADS + NAMES, [None] * 6 + [*range(6)]),
        ({"velocity": JOINTS, "position": JOINTS}, [None] * 6 + [*range(6)]),
        ([f"leader_{name}" for name in NAMES] + NAMES, [None] * 6 + [*range(6)]),
        (["x.vel", *(f"arm_{name}" for name in NAMES)], [None, *range(6)]),
        (PAIR[6:], range(6)),
        (PAIR[6:] + PAIR[:6], SWAPPED),
        ({"right": NAMES, "left": NAMES}, SWAPPED),
        (None, range(12)),
        (["gripper", *(f"joint_{at}" for at in range(1, 6))], [5, *range(5)]),
        ([f"{side}_motor_{at}" for side in ("right", "left") for at in range(1, 7)], SWAPPED),
        ([f"motor_{at}{side}" for side in ("_secondary", "") for at in range(1, 7)], SWAPPED),
    ],
)
def test_values_are_found_by_name_and_every_command_agrees(tmp_path, names, places):
    width = sum(at is not None for at in places)
    root = stored_as(tmp_path, names, places, width)
    episode = Dataset(root).episode(1)
    assert np.array_equal(episode.states, motion(1, width)) and np.array_equal(
        episode.actions, episode.states
    )
    assert np.array_equal(EpisodeReplay(root, 1, "percent").demonstrated, episode.actions)
    assert summarize(root)["arms"] == width // 6
    assert list(check(root)) == []


@pytest.mark.parametrize(
    "parts",
    [
        {".gripper": (None, [5]), "": (NAMES[4::-1], [4, 3, 2, 1, 0])},
        {".arm": (None, range(5)), ".gripper": (["position"], [5]), ".velocity": (NAMES, [0] * 6)},
        {f".{name}": (None, [at]) for at, name in enumerate(NAMES)},
        {".right": (NAMES, range(6, 12)), ".left": (NAMES, range(6))},
        {".left_arm": (None, range(5)), ".left_gripper": (None, [5]), ".right": (None, range(6, 12))},
    ],
)
def test_joints_that_are_split_over_features_are_read_and_joined(tmp_path, parts):
    width = len({at for _, places in parts.values() for at in places})
    columns = {
        family + key: (names, lambda episode, places=places: motion(episode, width)[:, places])
        for family in ("action", "observation.state")
        for key, (names, places) in parts.items()
    }
    old, new = write_v21(tmp_path / "old", columns), tmp_path / "new"
    edit(old, new, lambda dataset: convert_plan(dataset, (), None, None, Facts(), CameraChanges()))
    for root in (old, new):
        episode = Dataset(root).episode(1)
        assert np.array_equal(episode.states, motion(1, width)) and list(check(root)) == []
    assert Dataset(new).rows(1)["action"].to_pylist() == motion(1, width).tolist()


def test_a_gap_that_was_closed_by_renaming_a_file(tmp_path):
    root = write_v21(tmp_path, episodes=4)
    (root / "data/chunk-000/episode_000003.parquet").replace(root / "data/chunk-000/episode_000001.parquet")
    edit_text(root / "meta/episodes.jsonl", '{"episode_index": 3, "tasks": ["pick"], "length": 20}', "")
    edit_info(root, total_episodes=3, total_frames=60)
    assert np.array_equal(Dataset(root).episode(1).actions, motion(3))
    (error,) = (each for each in check(root) if each.severity == "error")
    assert "`episode_index`" in error.problem and "convert" in error.remedy


@pytest.mark.parametrize("keys", [("actions", "state"), ("action.joints", "observation.joint_positions")])
def test_other_feature_keys(tmp_path, keys):
    assert np.array_equal(
        Dataset(stored_as(tmp_path, NAMES, range(6), keys=keys)).episode(0).states, motion(0)
    )


@pytest.mark.parametrize(
    ("names", "width", "cause"),
    [
        (["x", "y", "z", "roll", "pitch", "gripper"], 6, "holds x, y, z"),
        (LOADS, 6, "holds shoulder_pan.load"),
        (NAMES + NAMES[:1], 7, "names a joint twice"),
        (PAIR[:11], 11, "holds left_"),
        (NAMES[:5], 6, "5 `names` for 6 values"),
        (None, 7, "7 values without `names`"),
        ([*(f"joint_{at}" for at in range(1, 7)), "gripper"], 7, "holds joint_1"),
    ],
)
def test_what_is_no_so101_is_never_guessed_at_but_is_listed_and_checked(tmp_path, names, width, cause):
    root = stored_as(tmp_path, names, range(width), width)
    with pytest.raises(InputError, match=cause):
        Dataset(root).episodes()
    assert cause in info_text(root) and "episodes  3" in info_text(root)
    assert [each.severity for each in check(root)] == ["warning"]


@pytest.mark.parametrize(
    ("name", "words"),
    [("radians", "These look like radians"), ("old_degrees", "old format"), ("phosphobot", "phosphobot's")],
)
def test_other_conventions_are_named_and_never_played(shared, name, words):
    root = shared / "odd" / name
    for units in (None, "degrees"):
        with pytest.raises(InputError, match=f"{words}.*dataset convert"):
            EpisodeReplay(root, 0, units)
    assert words in info_text(root)
    # phosphobot's drawn pictures do stand still for seconds.
    assert [words in each.problem for each in check(root) if "is frozen" not in each.problem] == [True]


def test_loads_in_the_state_are_left_out(shared):
    dataset = Dataset(shared / "odd/state_with_loads")
    stored = np.array(dataset.rows(0)["observation.state"].to_pylist(), np.float32)
    assert np.array_equal(dataset.episode(0).states, stored[:, :6])


def test_the_episodes_that_remain_are_used(shared):
    root = shared / "odd/episode_removed"
    assert [each.index for each in Dataset(root).episodes()] == [0, 2, 3, 4]
    assert [each["episode"] for each in summarize(root)["episodes"]] == [0, 2, 3, 4]
    assert np.array_equal(EpisodeReplay(root, 4, "percent").demonstrated, Dataset(root).episode(4).actions)
    with pytest.raises(InputError, match=r"no episode 1\. Choose from 0,2-4"):
        EpisodeReplay(root, 1, "percent")
    (finding,) = check(root)
    assert "drop" not in finding.remedy


@pytest.mark.parametrize("gone", [0, 1, 2])
@pytest.mark.parametrize("how", [{"file"}, {"line"}, {"file", "line"}, {"file", "line", "total"}])
def test_any_way_of_removing_an_episode_by_hand(tmp_path, how, gone):
    root = write_v21(tmp_path)
    if "file" in how:
        (root / f"data/chunk-000/episode_00000{gone}.parquet").unlink()
    if "line" in how:
        edit_text(
            root / "meta/episodes.jsonl", f'{{"episode_index": {gone}, "tasks": ["pick"], "length": 20}}', ""
        )
    if "total" in how:
        edit_info(root, total_episodes=2, total_frames=40)
    assert [each.index for each in Dataset(root).episodes()] == sorted({0, 1, 2} - {gone})
    assert list(read_outcomes(root)) == sorted({0, 1, 2} - {gone})
    sound = gone == 2 and "total" in how
    assert len(list(check(root))) == (not sound)
    assert (f"gone: {gone}" in info_text(root)) != sound


def test_a_bad_row_spoils_only_its_own_episode(tmp_path):
    root = write_v21(tmp_path)
    edit_cell(root / "data/chunk-000/episode_000001.parquet", "action", 7, [0, 0, 3.7e20, 0, 0, 0])
    with pytest.raises(InputError, match=r"episode 1 .*elbow_flex is 3.7e\+20 in row 7"):
        Dataset(root).episodes()
    assert len(EpisodeReplay(root, 2, "percent").demonstrated) == 20
    assert "in row 7" in info_text(root)


def test_the_task_is_that_of_the_rows(tmp_path):
    root = write_v21(tmp_path)
    edit_text(root / "meta/tasks.jsonl", "pick", "lift")
    assert Dataset(root).episode(0).task == summarize(root)["episodes"][0]["tasks"][0] == "lift"


def test_depth_is_listed_and_left_out_of_fitting(shared):
    root = shared / "odd/depth"
    assert "depth     up_depth" in info_text(root)
    assert list(dataset_footage(root).cameras) == ["up"]
    with pytest.raises(InputError, match="holds depth"):
        dataset_footage(root, ["up_depth"])
    assert list(check(root)) == []


def test_pictures_in_the_rows_are_listed_checked_and_used(shared, tmp_path):
    root = writable_copy(shared / "odd/images_in_parquet", tmp_path / "set")
    assert "camera    up, 160x120, pictures in the rows" in info_text(root)
    first, last = dataset_footage(root).pictures(3, "up", [0, 99])
    assert first.shape == (120, 160, 3) and (first != last).any()
    cell = {"bytes": b"\x89PNG cut", "path": None}
    edit_cell(root / "data/chunk-000/file-000.parquet", "observation.images.up", 105, cell)
    (error,) = (each for each in check(root) if each.severity == "error")
    assert error.episode == 1 and "no readable picture in row 5" in error.problem


@pytest.mark.parametrize(
    ("key", "shape", "details", "expected"),
    [
        ("observation.images.top.rgb", [48, 64, 3], {}, ("top.rgb", (64, 48), False)),
        ("observation.image", [3, 48, 64], {}, ("image", (64, 48), False)),
        ("observation.images.top cam", [48, 64, 3], {}, ("top_cam", (64, 48), False)),
        ("observation.images.d", [48, 64, 3], {"video.is_depth_map": True}, ("d", (64, 48), True)),
        ("observation.depth.up", [48, 64], {}, ("depth.up", (64, 48), True)),
        (
            "observation.images.depth_cam",
            [48, 64, 3],
            {"is_depth_map": False},
            ("depth_cam", (64, 48), False),
        ),
    ],
)
def test_cameras_in_other_layouts(key, shape, details, expected):
    (camera,) = find_cameras(Info("v3.0", 30, {key: Feature("video", shape, info=details)})).values()
    assert (camera.alias, camera.size, camera.depth) == expected


@pytest.mark.parametrize("name", ["{0}", "[/x]", "a\x1b[31m\nb"])
def test_any_name_of_a_camera_or_task_is_only_text(shared, tmp_path, name):
    root = writable_copy(shared / "datasets/numbered_v21", tmp_path / "set")
    folder, escaped = root / "videos/chunk-000", name.replace("\x1b", "\\u001b").replace("\n", "\\n")
    shutil.copytree(folder / "observation.images.up", folder / f"observation.images.{name}")
    edit_text(root / "meta/info.json", "images.up", f"images.{escaped}")
    edit_text(root / "meta/tasks.jsonl", '"task": "', f'"task": "{escaped}')
    assert number_in(next(pictures(Dataset(root), 1, name))) == 40
    shutil.rmtree(folder / f"observation.images.{name}")
    shown = name.replace("\x1b", "\\x1b").replace("\n", "\\n")
    assert info_text(root).count(shown) == 4
    assert all(shown in str(each) and str(each).isprintable() for each in check(root))


def test_episodes_of_one_video_in_any_order_and_at_once(shared):
    dataset = Dataset(shared / "datasets/numbered_v30")
    assert [number_in(next(pictures(dataset, episode, "up"))) for episode in (2, 0, 1, 1)] == [85, 0, 40, 40]
    pairs = zip(pictures(dataset, 0, "up"), pictures(dataset, 2, "up"), strict=False)
    assert {number_in(late) - number_in(early) for early, late in pairs} == {85}
