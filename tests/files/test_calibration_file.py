import codecs
import csv
import json

import pytest
from typer.testing import CliRunner

from so101d.cli.app import app
from so101d.core.errors import InputError
from so101d.core.joints import JOINTS
from so101d.files.calibration_file import lerobot_files, load_calibration, save_calibration
from so101d.sim.arms import FOLLOWER

WARNED = {"b_leader_range_4120": "wrist_flex: range_max 4120", "ids_7_to_12_inverted": "degrees ignore"}
REFUSED = {
    "before_june_2025": "old format",
    "phosphobot": "phosphobot's format",
    "encoder_wrapped": "the encoder wrapped",
    "joint_never_moved": "never moved",
    "offset_beyond_11_bits": "11 bits",
    "sign_bit_in_range": "sign bit",
}


@pytest.fixture
def file(tmp_path):
    save_calibration(tmp_path / "arm.json", FOLLOWER)
    return tmp_path / "arm.json"


def test_values_are_lerobots(shared):
    with (shared / "calibration/lerobot_values.csv").open() as table:
        rows = list(csv.DictReader(table))
    assert {row["units"] for row in rows} == {"degrees", "percent"}
    for row in rows:
        calibration = load_calibration(shared / "calibration/real" / row["file"])
        value = calibration.to_value(JOINTS.index(row["joint"]), int(row["ticks"]), row["units"])
        assert value == pytest.approx(float(row["value"]), abs=1e-6), row


def test_check_judges_owners_files(shared):
    paths = sorted((shared / "calibration").glob("*/*.json"))
    assert {*WARNED, *REFUSED} < {path.stem for path in paths}
    for path in paths:
        result = CliRunner().invoke(app, ["calibration", "check", str(path)])
        if path.stem in REFUSED:
            assert isinstance(result.exception, InputError), path
            assert all(words in str(result.exception) for words in (REFUSED[path.stem], "Recalibrate")), path
            assert path.parent.name == "real" or any(joint in str(result.exception) for joint in JOINTS)
        else:
            assert (result.exit_code, "is accepted" in result.stdout) == (0, True), path
            assert WARNED[path.stem] in result.stderr if path.stem in WARNED else not result.stderr, path
    assert load_calibration(shared / "calibration/real/ids_7_to_12_inverted.json").ids == (
        7,
        8,
        9,
        10,
        11,
        12,
    )


def test_a_refusal_exits_2(cli, file):
    file.write_text(file.read_text().replace("790", "3400"))
    result = cli("calibration", "check", file)
    assert (result.returncode, result.stdout) == (2, "")
    assert "shoulder_pan: range 3400..3300 is inverted" in result.stderr


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("790", "790.0").replace("3300", '"3300"').encode(),
        lambda text: text.upper().replace('"GRIPPER"', '" Gripper "').encode(),
        lambda text: json.dumps(json.loads(text), sort_keys=True).encode(),
    ],
)
def test_how_it_was_saved_does_not_matter(file, resave):
    file.write_bytes(resave(file.read_text()))
    assert load_calibration(file) == FOLLOWER


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("790", "NaN", "`shoulder_pan.range_min` must be a whole number"),
        ("790", "790.5", "`shoulder_pan.range_min` must be a whole number"),
        ("gripper", "jaw", "(?s)gripper: missing.*jaw: not a joint"),
        ("gripper", "wrist_roll", "`wrist_roll` appears twice"),
        ("}", "", "not valid JSON"),
        ("790", "[" * 50_000, "nested too deeply"),
        ("790", " " * 70_000, "over 64 KiB"),
    ],
    ids=range(7),
)
def test_a_broken_file_is_named_with_its_cause(file, old, new, cause):
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause) as refusal:
        load_calibration(file)
    assert str(file) in str(refusal.value)


def test_saving_through_a_link_changes_the_file_behind_it(file):
    file.write_text("old")
    file.with_name("link").symlink_to(file)
    save_calibration(file.with_name("link"), FOLLOWER)
    assert load_calibration(file) == FOLLOWER


@pytest.mark.parametrize(
    ("variable", "below"),
    [
        ("HOME", ".cache/huggingface/lerobot/calibration"),
        ("HF_HOME", "lerobot/calibration"),
        ("HF_LEROBOT_HOME", "calibration"),
        ("HF_LEROBOT_CALIBRATION", "."),
    ],
)
def test_lerobots_folders_are_found_as_it_finds_them(tmp_path, monkeypatch, variable, below):
    for name in ("XDG_CACHE_HOME", "HF_HOME", "HF_LEROBOT_HOME", "HF_LEROBOT_CALIBRATION"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv(variable, str(tmp_path))
    new, old = (tmp_path / below / each for each in ("teleoperators/so_leader", "robots/so101_follower"))
    for folder in (new, old):
        save_calibration(folder / "a.json", FOLLOWER)
    assert list(lerobot_files()) == [("leader", new / "a.json"), ("follower", old / "a.json")]


def test_a_missing_file_is_made_by_calibrate(tmp_path):
    with pytest.raises(InputError, match=r"no calibration file .*absent\.json.*so101d calibrate"):
        load_calibration(tmp_path / "absent.json")


@pytest.mark.parametrize("levels", [17, 500, 30_000])
def test_deep_nesting_is_named(tmp_path, levels):
    (path := tmp_path / "deep.json").write_text('{"gripper":' + "[" * levels + "]" * levels + "}")
    with pytest.raises(InputError, match="nested too deeply for a calibration"):
        load_calibration(path)
