import json
from pathlib import Path

import pytest

from so101d.core.errors import InputError
from so101d.files.profile import load_profile, make_way, save_profile
from so101d.selftest.verdicts import judge
from so101d.servos import registers as reg
from so101d.sim import arms
from so101d.sim.chain import Chain
from so101d.sim.likeness import build_like, imitate

V1 = Path(__file__).parent / "data/v1.json"


def test_version_1_opens_whole(tmp_path):
    save_profile(tmp_path / "again.json", profile := load_profile(V1))
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(V1.read_text())
    build = build_like(profile.arms["follower"])
    assert (build.volts, build.max_volts, build.sag) == (5.0, 8.0, arms.STANDARD_KIT.sag)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_it_survives_an_editor(tmp_path, encoding):
    (tmp_path / "p").write_text(V1.read_text().replace("\n", "\r\n").replace('"volts"', '"Volts "'), encoding)
    assert load_profile(tmp_path / "p") == load_profile(V1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"so101d-selftest"', '"other"', "is not a self-test result"),
        ('"version": 1', '"version": 2', "has version 2"),
        ('"volts": 5.0', '"volts": NaN', "damaged.*volts"),
        ('"volts": 5.0', '"volts": -1', "damaged.*volts"),
        ('"gripper"', '"claw"', "joints must be"),
        ('"range_min": 790', '"range_min": 3400', "follower's shoulder_pan.*inverted"),
        ('"follower": {', '"left": {', "damaged"),
        ("]\n}", "", "not valid JSON"),
        ("{", "[" * 9000, "not valid JSON|over 64 KiB"),
    ],
    ids=range(9),
)
def test_a_damaged_or_foreign_file_is_refused(tmp_path, old, new, message):
    (tmp_path / "p").write_text(V1.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        load_profile(tmp_path / "p")


def test_only_an_earlier_profile_is_replaced_and_it_is_kept(tmp_path):
    (out := tmp_path / "out").write_bytes(V1.read_bytes())
    assert make_way(out).read_bytes() == V1.read_bytes()
    out.write_text("follower: {}")
    with pytest.raises(InputError, match="is not a self-test result"):
        make_way(out)


def test_each_servo_is_imitated():
    arm = load_profile(V1).arms["follower"]
    lift = arm.joints["shoulder_lift"]
    lift.firmware, lift.max_volts, lift.celsius, lift.ran_away = (3, 9), 12.0, 44, True
    imitate(chain := Chain(arms.assemble(arm.calibration, "follower", build_like(arm))), arm)
    seen = [
        (s[reg.FIRMWARE_MINOR], s[reg.MAX_VOLTAGE], s.motor.celsius, s.hidden_turns) for s in chain.servos
    ]
    assert seen[:2] == [(10, 80, 25, 0), (9, 120, 44, 1)]


@pytest.mark.parametrize(
    ("field", "value", "subject", "level"),
    [
        ("round_trip_ms", 18, "follower bus", "warning"),
        ("round_trip_ms", 30, "follower bus", "error"),
        ("lost_replies", 0.05, "follower bus", "warning"),
        ("lowest_volts", 4.2, "supply", "warning"),
        ("volts", 12, "supply", "error"),
        ("torque_on_counts", -40, "torque on", "warning"),
        ("ran_away", True, "torque on", "error"),
        ("moved_counts", -341, "direction", "error"),
        ("lag_ms", 300, "lag", "warning"),
        ("sag_counts", 110, "sag", "warning"),
        ("asked_counts", None, "not tested", "warning"),
    ],
)
def test_one_bad_result_changes_one_verdict(field, value, subject, level):
    profile = load_profile(V1)
    arm = profile.arms["follower"]
    setattr(arm if hasattr(arm, field) else arm.joints["shoulder_lift"], field, value)
    assert [(each.subject, each.level) for each in judge(profile, 30) if each.level != "ok"] == [
        (subject, level)
    ]
