"""`so101d selftest` at the wire."""

import json
import signal
from statistics import median

import pytest
import yaml
from msgspec.structs import replace

from so101d.core.joints import COUNTS_PER_DEGREE
from so101d.files.profile import load_profile
from so101d.servos import registers as reg
from so101d.sim import arms
from tests.rig import Bench, largest_step, wait_until

HARSH = replace(arms.WEAK_STANDARD_KIT, supply_ohms=0.4, lag_seconds=0.13, adapter_seconds=0.016)


def written(bench):
    return json.loads((bench.folder / "so101d-selftest.json").read_text())


def test_a_harsh_arm_is_measured_and_its_profile_measures_the_same(tmp_path):
    with Bench(tmp_path, cameras=(), follower=arms.LEADER, leader=arms.FOLLOWER, build=HARSH) as bench:
        bench.follower["gripper"][reg.FIRMWARE_MINOR] = 9
        lying = bench.follower.positions()
        first = bench.start("selftest", "--yes", "--out", "first.json")
        assert first.wait(120) == 0, first.log
        assert largest_step(bench.follower.goals()) <= COUNTS_PER_DEGREE
        assert bench.follower.torque() == [0] * 6 and bench.leader.writes() == []
        assert bench.follower.positions() == pytest.approx(lying, abs=15)
        text = (tmp_path / "first.json").read_text()
        assert tmp_path.name not in text and "pts" not in text

        bench.start("emulate", "--dir", "twin", "--profile", "first.json", config=False).expect("Emulating")
        second = bench.start(
            "selftest", "--yes", "--out", "second.json", "-c", "twin/so101d.yaml", config=False
        )
        assert second.wait(120) == 0, second.log
    for name in ("first.json", "second.json"):
        arm = load_profile(tmp_path / name).arms["follower"]
        assert arm.calibration == arms.LEADER and arm.joints["gripper"].firmware == (3, 9)
        assert (arm.volts, arm.lowest_volts) == pytest.approx((5.0, 4.4), abs=0.11)
        assert [row.sag_counts for row in arm.rows] == pytest.approx(HARSH.sag, abs=5)
        assert median(row.lag_ms or 0 for row in arm.rows) == pytest.approx(130, rel=0.2)
        assert arm.adapter_ms >= 16


def test_nothing_is_written_to_a_servo_without_a_yes_or_to_the_wrong_arm(bench):
    unasked = bench.start("selftest")
    assert unasked.wait() == 2 and "--yes" in unasked.log
    asked = bench.start("selftest", terminal=True)
    asked.expect(r"(?s)1\. elbow_flex opens the elbow.*Start\? \[y/N\]")
    asked.type("\n")
    assert asked.wait() == 1 and written(bench)["stopped_by"] == {"person": []}
    bench.follower["gripper"][reg.HOMING_OFFSET] = 5
    assert bench.start("selftest", "--yes").wait() == 1 and written(bench)["stopped_by"] == {"wrong_arm": []}
    assert bench.follower.writes() == bench.leader.writes() == []


def test_it_refuses_while_a_daemon_has_the_arm(bench):
    bench.start("serve")
    wait_until(lambda: bench.follower.requests)
    refused = bench.start("selftest", "--yes")
    assert refused.wait() == 1 and "`so101d serve`" in refused.log


def test_space_holds_and_a_signal_parks_and_the_file_keeps_what_was_measured(bench):
    bench.hold_leader(0, 0, 0, 0, 0, 50)
    lying = bench.follower.positions()
    test = bench.start("selftest", terminal=True)
    test.expect("Start")
    test.type("y\n")
    test.expect("Did you see that elbow_flex opens")
    test.type("\n")
    test.expect("Move only the leader's elbow_flex")
    bench.hold_leader(0, 0, -20, 0, 0, 50)
    test.type("\n")
    test.expect("Now wrist_flex")
    test.type(" ")
    test.expect("Holding")
    assert bench.follower.torque() == [1] * 6
    assert test.stop(signal.SIGTERM) == 1
    assert bench.follower.torque() == [0] * 6 and bench.follower.positions() == pytest.approx(lying, abs=15)
    result = written(bench)
    elbow = result["arms"]["follower"]["joints"]["elbow_flex"]
    assert "ended early" in result["verdicts"][-1]["message"]
    assert not result["finished"] and elbow["looked_right"] and elbow["leader_agrees"]


def test_one_side_of_a_pair_is_tested_alone_and_not_through_a_swapped_port(pair_bench):
    bench, right = pair_bench, pair_bench.taps["right_follower"]
    lying = right.positions()
    test = bench.start("selftest", "--yes", "--side", "right")
    wait_until(lambda: abs(right.positions()[2] - lying[2]) > 100)
    assert test.stop() == 1
    assert right.torque() == [0] * 6 and [name for name, tap in bench.taps.items() if tap.writes()] == [
        "right_follower"
    ]
    profile = load_profile(bench.folder / "so101d-selftest_right.json")
    assert [arm.calibration for arm in profile.arms.values()] == [arms.RIGHT_FOLLOWER, arms.RIGHT_LEADER]

    right.requests.clear()
    bench.configure_arm("left_follower", port=str(right.wire.port))
    bench.configure_arm("right_follower", port=str(bench.follower.wire.port))
    swapped = bench.start("selftest", "--yes")
    assert swapped.wait() == 1 and "leads to the right_follower" in swapped.log
    assert not any(tap.writes() for tap in bench.taps.values())


def test_it_does_not_start_if_a_move_would_reach_the_other_arm(pair_bench):
    bench = pair_bench
    document = yaml.safe_load(bench.config.read_text())
    document["arms"]["left"]["base"] = {"x_mm": 300, "yaw_deg": 180}
    document["arms"]["right"]["base"] = {}
    bench.configure(arms=document["arms"], workspace={"right": {"floor_mm": -50}})
    test = bench.start("selftest", "--yes", "--side", "right")
    assert test.wait() == 1 and "into the space of the other arm" in test.log
    assert not any(tap.writes() for tap in bench.taps.values())
