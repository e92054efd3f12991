import pytest

from so101d.bringup.config_wizard import initialise
from so101d.core.errors import Error
from so101d.files.calibration_file import save_calibration
from so101d.files.config import load_config, load_settings
from so101d.files.references import load_reference
from so101d.sim import arms
from tests.bringup.hands import Hand, make_new


def ports(bench, follower="--follower", leader="--leader"):
    return [follower, bench.follower.wire.port, leader, bench.leader.wire.port]


def test_the_moved_arm_leads_and_lerobots_files_are_found_by_their_offsets(camera_bench, lerobot_folder):
    bench, cameras = camera_bench, camera_bench.rig.cameras
    old, new = (
        lerobot_folder / "robots/so101_follower/None.json",
        lerobot_folder / "teleoperators/so_leader/z.json",
    )
    save_calibration(old, arms.FOLLOWER)
    save_calibration(new, arms.LEADER)
    save_calibration(lerobot_folder / "robots/so_follower/another.json", arms.LEADER)
    new.with_name("broken.json").write_text("{")
    hand = Hand(bench.leader)
    options = [
        *ports(bench, "--port", "--port"),
        "--camera",
        cameras["up"],
        "--camera",
        f"on={cameras['side']}",
    ]

    program = bench.start("init", *options, terminal=True, config=False)
    program.expect("Move any joint of the leader")
    hand.start_moving(wrist_flex=[hand.rest[3] - 400])
    program.expect("shows what .*up.mjpeg sees")
    program.type("on\n")
    program.expect(r"(?s)its own name.*\[camera1\]")
    program.type("top\n")
    assert program.wait() == 0

    config = load_config(bench.folder / "so101d.yaml")
    follower, leader = config.settings.follower, config.settings.leader
    assert (follower.port, follower.calibration) == (str(bench.follower.wire.port), str(old))
    assert (leader.port, leader.calibration) == (str(bench.leader.wire.port), str(new))
    assert {name: (each.source, each.width) for name, each in config.settings.cameras.items()} == {
        "top": (str(cameras["up"]), 640),
        "on": (str(cameras["side"]), 640),
    }
    assert load_reference(bench.folder / "snapshots/top.reference.ppm")
    assert "calibrate" not in program.log
    assert not bench.follower.writes() + bench.leader.writes()


def test_when_both_arms_move_neither_is_chosen(bench):
    for tap in (bench.follower, bench.leader):
        hand = Hand(tap)
        hand.start_moving(shoulder_pan=[hand.rest[0] + tick for tick in range(0, 400, 40)])
    program = bench.start("init", *ports(bench, "--port", "--port"), terminal=True, config=False)
    program.expect("More than one arm moved")
    assert program.stop() == 1
    assert not (bench.folder / "so101d.yaml").exists()


def test_without_files_the_servos_give_their_calibration_or_need_one(bench, cli):
    make_new(bench.follower)
    result = cli("init", *ports(bench), "-c", "my arm/#1.yaml")
    assert result.returncode == 0
    assert "so101d calibrate --arm follower -c 'my arm/#1.yaml'" in result.stdout
    assert "--arm leader" not in result.stdout
    assert 0 < result.stdout.index("so101d selftest -c") < result.stdout.index("so101d teleop -c")
    folder = bench.folder / "my arm/calibration"
    assert load_settings(folder.parent / "#1.yaml").follower.calibration == str(folder / "follower.json")
    assert [path.read_text() for path in folder.iterdir()] == [(bench.rig.folder / "leader.json").read_text()]


def test_a_configuration_is_replaced_only_when_asked_and_is_kept(bench, cli):
    config = bench.folder / "so101d.yaml"
    config.write_text("mine")
    result = cli("init", *ports(bench))
    assert (result.returncode, "--force" in result.stderr) == (2, True)
    program = bench.start("init", *ports(bench), terminal=True, config=False)
    program.expect("Replace it")
    program.type("\n")
    assert (program.wait(), config.read_text()) == (2, "mine")

    assert cli("init", *ports(bench), "--force").returncode == 0
    assert load_config(config).arms[0].follower == arms.FOLLOWER
    assert [path.read_text() for path in bench.folder.glob("*.bak")] == ["mine"]

    result = cli("init", *ports(bench, "--leader", "--follower"), "--force")
    assert (result.returncode, "swapped" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--port", "rig/follower", "--port", "rig/leader"], "--follower and --leader"),
        (["--follower", "rig/follower", "--leader", "./rig/follower"], "the same port"),
        (["--follower", "rig/follower", "--camera", "my top=rig/up"], "--camera"),
    ],
)
def test_what_cannot_be_decided_writes_nothing(bench, cli, options, cause):
    result = cli("init", *options)
    assert (result.returncode, cause in result.stderr) == (2, True)
    assert [path.name for path in bench.folder.iterdir()] == ["rig"]


def test_a_search_keeps_the_devices_that_answer(bench, tree):
    config = bench.folder / "found.yaml"
    with pytest.raises(Error, match="No follower was found"):
        initialise(config, [], {}, [], force=False)

    bench.leader.chain.faults.cut_after = 0
    tree.add("ttyACM0", to=bench.leader.wire.port)
    port = tree.add("ttyACM1", to=bench.follower.wire.port)
    tree.add("video0")
    assert initialise(config, [], {}, [], force=False) == ["doctor", "selftest"]
    settings = load_config(config).settings
    assert (settings.follower.port, settings.leader, settings.cameras) == (str(port), None, {})
