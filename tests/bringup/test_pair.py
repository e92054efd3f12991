"""`init`, `doctor`, `calibrate`, `calibration apply` and `setup-motors` with four arms."""

import json
import shutil
from itertools import combinations

import msgspec
import pytest

from so101d.bringup import doctor, servo_checks
from so101d.bringup.config_wizard import initialise
from so101d.bringup.configured_arm import ArmName, configured_arm
from so101d.bringup.eeprom import apply_file
from so101d.core.errors import Error, InputError
from so101d.core.rig import TWO_ARMS
from so101d.files.calibration_file import load_calibration, save_calibration
from so101d.files.config import load_config, load_settings
from so101d.sim import arms
from so101d.sim.script import REST
from tests.bringup.hands import Hand, make_new, rows, saved

pytestmark = pytest.mark.slow

CALIBRATIONS = {
    "left_follower": arms.FOLLOWER,
    "left_leader": arms.LEADER,
    "right_follower": arms.RIGHT_FOLLOWER,
    "right_leader": arms.RIGHT_LEADER,
}


def port(bench, name):
    return str(bench.rig.folder / name)


def init(bench, unnamed=(), **named):
    """`named` maps each arm to the emulated one whose port it is given."""
    ports = {ArmName(*name.split("_")): port(bench, to) for name, to in named.items()}
    config = bench.folder / "found.yaml"
    return initialise(config, [port(bench, name) for name in unnamed], ports, [], True, TWO_ARMS)


def swap(bench, one, other):
    bench.configure_arm(one, port=port(bench, other))
    bench.configure_arm(other, port=port(bench, one))


def written_to(bench):
    return [name for name, tap in bench.taps.items() if tap.writes()]


@pytest.fixture
def lerobots(lerobot_folder):
    """Where `bi_so_follower` and `bi_so_leader` keep them, for the id `desk`."""
    files = {}
    for name, calibration in CALIBRATIONS.items():
        side, role = name.split("_")
        kind = "robots" if role == "follower" else "teleoperators"
        files[name] = lerobot_folder / kind / f"so_{role}" / f"desk_{side}.json"
        save_calibration(files[name], calibration)
    return files


def test_init_asks_for_three_arms_in_turn_and_finds_lerobots_files(pair_bench, lerobots):
    bench = pair_bench
    hands = {name: Hand(tap) for name, tap in bench.taps.items()}
    ports = [word for name in reversed(bench.taps) for word in ("--port", port(bench, name))]
    program = bench.start("init", "--arms", 2, *ports, terminal=True, config=False)
    for name in ("left_leader", "right_leader", "left_follower"):
        program.expect(f"Move any joint of the {name}")
        hands[name].start_moving(wrist_flex=[hands[name].rest[3] - 400])
    assert program.wait() == 0
    settings = load_settings(bench.folder / "so101d.yaml")
    for name, file in lerobots.items():
        arm = configured_arm(settings, name)
        assert (arm.port, arm.file) == (port(bench, name), file)
    assert "calibrate" not in program.log and not written_to(bench)


def test_init_notices_sides_that_disagree_with_lerobots_files(pair_bench, lerobots):
    with pytest.raises(Error, match=r"left_follower's servos match .* the right_follower's file"):
        init(pair_bench, left_follower="right_follower", right_follower="left_follower")
    assert not (pair_bench.folder / "found.yaml").exists()


def test_init_keeps_a_single_arms_file_and_says_which_arms_need_calibration(pair_bench, cli):
    bench = pair_bench
    save_calibration(bench.folder / "calibration/follower.json", arms.RIGHT_FOLLOWER)
    make_new(bench.taps["right_leader"])
    result = cli("init", *(f"--{name.replace('_', '-')}={port(bench, name)}" for name in bench.taps))
    assert result.stdout.count("calibrate") == 1 and "calibrate --arm right_leader" in result.stdout
    settings = load_settings(bench.folder / "so101d.yaml")
    found = [configured_arm(settings, name) for name in bench.taps]
    assert [arm.file.stem for arm in found] == ["follower_left", "leader_left", "follower", "leader_right"]
    assert [arm.own for arm in found] == [arms.FOLLOWER, arms.LEADER, arms.RIGHT_FOLLOWER, None]


def test_init_takes_two_arms_for_followers_and_refuses_three(pair_bench):
    assert init(pair_bench, ["right_follower"], left_follower="left_follower") == ["doctor", "selftest"]
    config = load_config(pair_bench.folder / "found.yaml")
    assert [(arm.follower, arm.leader) for arm in config.arms] == [
        (arms.FOLLOWER, None),
        (arms.RIGHT_FOLLOWER, None),
    ]
    with pytest.raises(Error, match=r"an arm is missing \(found: 3\)"):
        init(pair_bench, ["left_follower", "right_follower", "left_leader"])
    with pytest.raises(InputError, match="--left-leader and --right-leader name the same port"):
        init(pair_bench, left_leader="left_leader", right_leader="left_leader")


def test_doctor_names_both_arms_of_every_swap(pair_bench, monkeypatch):
    bench, sound = pair_bench, pair_bench.config.read_text()
    monkeypatch.setattr(servo_checks, "_READS", 2)
    monkeypatch.setattr(servo_checks, "_BLOCK_READS", 3)
    monkeypatch.setattr(doctor, "_check_privileges", lambda _: None)
    report = json.loads(msgspec.json.encode(doctor.examine(bench.config)))
    assert report["ok"] and [f"{arm['side']}_{arm['role']}" for arm in report["arms"]] == list(bench.taps)
    assert report["workspace"] is False
    for one, other in combinations(bench.taps, 2):
        bench.config.write_text(sound)
        swap(bench, one, other)
        findings = doctor.examine(bench.config).findings
        errors = {each.subject: each.message for each in findings if each.severity == "error"}
        assert list(errors) == [one, other]
        assert f"leads to the {other}" in errors[one] and f"leads to the {one}" in errors[other]
    assert not written_to(bench)


def test_calibrate_changes_one_arm_and_saves_its_rest_pose_under_its_side(pair_bench):
    bench, tap = pair_bench, pair_bench.taps["right_follower"]
    before = load_config(bench.config)
    hand = Hand(tap)
    program = bench.start("calibrate", "--arm", "Right_Follower", "--joint", "gripper", terminal=True)
    program.expect("Move gripper of the right_follower")
    hand.sweep("gripper")
    program.type("\n")
    program.expect("rest pose")
    program.type("\n")
    assert program.wait() == 0
    after = load_config(bench.config)
    assert after.arms[0] == before.arms[0] and written_to(bench) == ["right_follower"]
    assert after.settings.stations["right"].follower.rest_pose[:5] == pytest.approx(REST[:5], abs=0.3)
    assert saved(tap.servos) == rows(after.arms[1].follower) != rows(arms.RIGHT_FOLLOWER)


def test_a_file_is_applied_only_to_its_own_arm(pair_bench):
    bench = pair_bench

    def apply(name):
        apply_file(configured_arm(load_settings(bench.config), name))

    swap(bench, "left_follower", "right_follower")
    with pytest.raises(Error, match="leads to the right_follower"):
        apply("left_follower")
    shutil.copy(bench.rig.folder / "leader_right.json", bench.rig.folder / "leader_left.json")
    with pytest.raises(Error, match="the same offsets as the right_leader's file"):
        apply("left_leader")
    assert not written_to(bench)
    save_calibration(bench.rig.folder / "leader_left.json", arms.LEADER)
    bench.taps["right_leader"].chain.script = None
    make_new(bench.taps["right_leader"])
    apply("right_leader")
    assert written_to(bench) == ["right_leader"]
    filed = load_calibration(bench.rig.folder / "leader_right.json")
    assert saved(bench.taps["right_leader"].servos) == rows(filed)


@pytest.mark.parametrize("command", ["calibrate", "calibration apply", "setup-motors"])
def test_a_command_for_one_arm_needs_its_side(pair_bench, cli, command):
    result = cli(*command.split(), "-c", pair_bench.config)
    assert result.returncode == 2 and "--arm left_follower or --arm right_follower" in result.stderr


def test_a_single_arm_has_no_side(bench):
    with pytest.raises(InputError, match=r"for one arm\. Give --arm leader\."):
        configured_arm(load_settings(bench.config), "left_leader")
