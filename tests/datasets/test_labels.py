import json

import pytest

from so101d.core.errors import Error, InputError
from so101d.datasets import file_io
from so101d.datasets.check import check
from so101d.datasets.drop import drop
from so101d.datasets.labels import label, read_outcomes
from so101d.datasets.layout import stored_units
from so101d.datasets.ranges import as_text, chosen
from so101d.datasets.sidecar import notes_file
from so101d.datasets.transaction import locked
from tests.datasets.samples import crashes, record, writable_copy

pytestmark = pytest.mark.slow


@pytest.fixture
def ours(tmp_path):
    return record(tmp_path / "disk/set", [0], [1], [2], cameras={})


def outcomes(root):
    return list(read_outcomes(root).values())


def files(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("text", "plain"), [("0,2:5", "0,2-4"), (" 4 , 2 - 3,00", "0,2-4"), (":", "0-6"), ("5:,:1,5", "0,5-6")]
)
def test_numbers_and_ranges(text, plain):
    assert chosen(["0,2:5"], range(7)) == {0, 2, 3, 4}
    assert as_text(chosen([text], range(7))) == plain == as_text(chosen([plain], range(7)))


@pytest.mark.parametrize(
    "text", ["", "3", "1:4", "2:2", "2:1", "-1", "0-3", "2-1", "0 1", "0,,1", "all", "9" * 5000]
)
def test_a_mistake_changes_nothing(ours, text):
    before = files(ours)
    with pytest.raises(InputError, match=r"--failure: .* There are: 0-2"):
        label(ours, {"success": ["0"], "failure": [text]})
    assert files(ours) == before


@pytest.mark.parametrize("name", ["numbered_v30", "numbered_v21"])
def test_a_foreign_dataset_gains_outcomes_and_no_other_fact(shared, tmp_path, cli, name):
    root = writable_copy(shared / "datasets" / name, tmp_path / "theirs")
    before = files(root)
    assert cli("dataset", "label", root).stdout.split()[-3:] == ["none", "3", "0-2"]
    assert files(root) == before
    done = cli("dataset", "label", root, "--success", 0, "--success", 2, "--failure", "1:2")
    assert done.stdout.split()[3:] == ["success", "2", "0,2", "failure", "1", "1", "none", "0"]
    added = [json.loads(content) for path, content in sorted(files(root).items() - before.items())]
    assert added == [{"outcome": each} for each in ("success", "failure", "success")]
    assert cli("dataset", "label", root, "--clear", 2).returncode == 0
    shown = cli("dataset", "info", root).stdout
    assert "1 success, 1 failure, 1 none" in shown and "[failure]" in shown
    assert "not stated" in shown and "[good]" not in shown
    assert list(check(root)) == []


def test_outcomes_follow_their_episodes_through_an_append_and_a_drop(shared, tmp_path):
    root = writable_copy(shared / "datasets/numbered_v30", tmp_path / "theirs")
    label(root, {"success": ["0"], "failure": ["2"]})
    cameras = {"up": (320, 240), "side": (320, 240)}
    record(root, [1, 2], cameras=cameras)
    assert outcomes(root) == ["success", None, "failure", None] and stored_units(root) == "percent"
    label(root, {"success": ["3"]})
    drop(root, [0])
    record(root, [3, 4], cameras=cameras)
    assert outcomes(root) == [None, "failure", "success", None]


def test_a_correction_keeps_the_other_notes_and_mends_a_mistyped_outcome(ours):
    notes = file_io.read_json(notes_file(ours, 1)) | {"later": "kept", "outcome": "Sucess"}
    file_io.write_json(notes_file(ours, 1), notes)
    label(ours, {"failure": ["1"]})
    assert file_io.read_json(notes_file(ours, 1)) == notes | {"outcome": "failure"}


def test_another_episodes_damaged_notes_are_found_before_anything_is_written(ours):
    notes_file(ours, 2).write_text("{")
    before = files(ours)
    with pytest.raises(InputError, match=r"episode-000002\.json is truncated or damaged"):
        label(ours, {"success": ["0"]})
    assert files(ours) == before


@pytest.mark.parametrize("key", ["seed", "later"])
def test_notes_that_hold_nan_are_either_labelled_or_left_alone(ours, key):
    file_io.write_json(notes_file(ours, 1), file_io.read_json(notes_file(ours, 1)) | {key: float("nan")})
    before = files(ours)
    if key == "seed":
        with pytest.raises(InputError, match="seed"):
            label(ours, {"success": [":"]})
        assert files(ours) == before
    else:
        label(ours, {"success": [":"]})
        assert outcomes(ours) == ["success"] * 3


def test_episodes_after_a_gap_keep_their_numbers(shared, tmp_path):
    root = writable_copy(shared / "odd/episode_removed", tmp_path / "gap")
    label(root, {"success": ["0-2"], "failure": ["4"]})
    assert read_outcomes(root) == {0: "success", 2: "success", 3: None, 4: "failure"}


def test_refusals_change_nothing(ours):
    before = files(ours)
    with pytest.raises(InputError, match="Episode 1 is under both --success and --clear"):
        label(ours, {"success": ["0:2"], None: ["1"]})
    with locked(ours):
        assert outcomes(ours) == [None] * 3
        with pytest.raises(Error, match="Another so101d"):
            label(ours, {"success": ["0"]})
    notes_file(ours, 2).write_text("{")
    with pytest.raises(InputError, match="damaged"):
        label(ours, {"success": [":"]})
    (ours / "meta/so101d.json").write_text('{"version": 2}')
    with pytest.raises(InputError, match="newer so101d"):
        label(ours, {"success": ["0"]})
    assert notes_file(ours, 0).read_bytes() == before[notes_file(ours, 0)]


def test_a_power_cut_leaves_each_outcome_old_or_new(ours, tmp_path):
    label(ours, {"failure": [":"]})
    copies = crashes(ours, lambda: label(ours, {"success": [":"]}), tmp_path / "cuts", power_cut=True)
    assert {outcome for copy in copies for outcome in outcomes(copy)} == {"success", "failure"}
    for copy in copies:
        label(copy, {"success": [":"]})
        assert outcomes(copy) == ["success"] * 3
