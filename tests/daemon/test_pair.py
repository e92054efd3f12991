"""Two arms behind four ports."""

import json
from itertools import combinations

import pytest

from so101d import Client, Error
from so101d.control.arms import Arms
from so101d.core.rig import TWO_ARMS
from so101d.core.rules import rules_of
from so101d.core.schedule import Grid
from so101d.datasets.reader import Dataset
from so101d.files.config import load_config
from so101d.sim.faults import inject
from so101d.sim.script import REST
from tests.rig import ENGAGE_STEP, largest_step, wait_until
from tests.stalls import SAFETY

POSE = (20, *REST[1:5], 30, -10, *REST[1:4], 15, 10)
PORTS = ["left_follower", "left_leader", "right_follower", "right_leader"]


def test_a_pair_is_led_recorded_stopped_replayed_and_reported(pair_bench, cli):
    bench = pair_bench
    bench.configure(tick_log={"folder": str(bench.folder / "ticks")})
    bench.hold_leader(*POSE)
    daemon, client = bench.start("serve"), Client(bench.config)
    daemon.expect("Each arm is limp")
    client.teleop()
    wait_until(lambda: bench.rig.degrees() == pytest.approx(POSE, abs=0.5))
    assert all(largest_step(tap.goals()) <= ENGAGE_STEP for tap in bench.followers), SAFETY
    assert list(client.status()["joints"]) == list(TWO_ARMS.joints)
    assert next(client.observations()).state == pytest.approx(POSE, abs=0.5)

    client.record(bench.folder / "set", task="Hand over")
    wait_until(lambda: client.status()["recording"]["seconds"] > 0.5)
    client.end()

    inject(bench.rig, "right_follower unplug")
    status = wait_until(lambda: (now := client.status())["stopped_by"] and now)
    assert status["stopped_by"]["message"].startswith("Right arm: No contact")
    assert {name: arm["mode"] for name, arm in status["arms"].items()} == {
        "left": "hold",
        "right": "disconnected",
    }
    assert status["joints"]["left_gripper"]["torque"] and status["joints"]["right_gripper"]["torque"] is None
    assert "park" in status["accepts"] and "resume" not in status["accepts"]
    held = bench.follower.last_goals()
    bench.hold_leader(*REST, *REST)
    bench.follower.wait_for_goals(10)
    assert bench.follower.last_goals() == held, SAFETY
    inject(bench.rig, "right_follower plug")
    wait_until(lambda: "resume" in client.status()["accepts"])
    client.park()

    wait_until(lambda: not client.status()["episodes_being_saved"] and client.status()["mode"] == "idle")
    info = json.loads((bench.folder / "set/meta/info.json").read_text())
    assert info["robot_type"] == "bi_so_follower"
    assert info["features"]["action"]["names"] == [f"{joint}.pos" for joint in TWO_ARMS.joints]
    assert Dataset(bench.folder / "set").episode(0).actions[-1] == pytest.approx(POSE, abs=0.5)
    client.replay(bench.folder / "set", episode=0)
    wait_until(lambda: client.status()["last_job"])
    assert bench.rig.degrees() == pytest.approx(POSE, abs=0.5)

    assert daemon.stop() == 0
    assert [tap.torque() for tap in bench.followers] == [[0] * 6] * 2
    report = cli("report", bench.folder / "ticks", "--replay").stdout
    assert "with two arms" in report and " 0 differ" in report and "follower_lost, once" in report


@pytest.mark.parametrize(("one", "other"), list(combinations(PORTS, 2)))
def test_any_two_swapped_ports_are_named_and_no_arm_is_written_to(pair_bench, one, other):
    ports = {name: str(pair_bench.taps[name].wire.port) for name in (one, other)}
    pair_bench.configure_arm(one, port=ports[other])
    pair_bench.configure_arm(other, port=ports[one])
    config, wrong = load_config(pair_bench.config), []
    arms = Arms(config, rules_of(config), Grid(0, 1 / 30), False, wrong.append)
    arms.connect()
    arms.close()
    assert len(wrong) == 2
    for each in wrong:
        assert "swapped" in each.message and one in each.message and other in each.message
    assert not any(tap.writes() for tap in pair_bench.taps.values()), SAFETY


def test_a_second_daemon_cannot_have_either_follower(pair_bench, cli):
    pair_bench.start("serve").expect("Each arm is limp")
    right = load_config(pair_bench.config).settings.stations["right"].follower
    alone = pair_bench.folder / "right.yaml"
    alone.write_text(json.dumps({"follower": {"port": right.port, "calibration": right.calibration}}))
    assert "has the arm on" in cli("serve", "-c", alone).stderr
    with pytest.raises(Error, match="nothing to resume"):
        Client(alone).resume()
