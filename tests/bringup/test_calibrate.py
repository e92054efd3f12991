import signal

import pytest

from so101d.bringup.configured_arm import read_arm
from so101d.bringup.eeprom import Rewrite
from so101d.core.errors import Error
from so101d.core.joints import JOINTS, TURN, WRIST_ROLL
from so101d.files.calibration_file import load_calibration
from so101d.files.config import load_config
from so101d.servos import registers as reg
from so101d.servos.bus import Bus
from so101d.sim import arms
from tests.bringup.hands import CALIBRATION, Hand, make_new, rows, saved
from tests.rig import wait_until


def answer(program, *prompts):
    for prompt in prompts:
        program.expect(prompt)
        program.type("\n")


def test_a_new_follower_is_calibrated_and_teleoperates(bench):
    file, tap = bench.rig.folder / "follower.json", bench.follower
    file.unlink()
    bench.config.write_text("# mine\n" + bench.config.read_text())
    make_new(tap)
    hand = Hand(tap)
    # One reports 4368, and another -170.
    for servo, reading in ((tap["shoulder_pan"], 4368), (tap["gripper"], -170)):
        servo[reg.PHASE] |= reg.PHASE_MULTI_TURN
        shift = reading + 85 - servo.motor.shaft
        joint = tap.servos.index(servo)
        with tap.wire.lock:
            servo.motor.shaft = hand.rest[joint] = reading + 85
            servo.motor.stops = hand.stops[joint] = tuple(stop + shift for stop in hand.stops[joint])
            servo.reboot()
    tap.chain.faults.corrupt = 0.03

    program = bench.start("calibrate", terminal=True)
    program.expect("Move each joint of the follower")
    hand.sweep()
    program.expect(r"shoulder_pan .* 231 +220  ok")
    answer(program, "from one stop to the other", "rest pose")
    assert program.wait() == 0, program.log[-600:]

    result = load_calibration(file)
    assert not tap.goals()
    assert "power off and on" in program.log
    assert all(0 <= servo.position < TURN and not servo.hidden_turns for servo in tap.servos)
    assert saved(tap.servos) == rows(result)
    assert {servo[reg.PHASE] for servo in tap.servos} == {12}
    for joint, entry in enumerate(result.joints):
        assert hand.ends(joint, entry) == (entry.range_min, entry.range_max)
        assert abs(entry.middle - 2047) <= 1
    assert load_config(bench.config).arms[0].rest == pytest.approx(tap.positions(), abs=1)
    assert bench.config.read_text().startswith("# mine\n")
    tap.chain.faults.corrupt = 0
    assert bench.start("teleop", "--duration", 0.2).wait() == 0


def test_one_joint_is_redone_and_what_it_replaces_is_kept(bench):
    file, tap = bench.rig.folder / "leader.json", bench.leader
    before, hand = file.read_bytes(), Hand(tap)
    tap["elbow_flex"][reg.HOMING_OFFSET] = 85
    program = bench.start("calibrate", "--arm", "leader", "--joint", "Elbow_Flex", terminal=True)
    answer(program, "Move elbow_flex of the leader")
    program.expect("These joints hardly moved: elbow_flex")
    hand.move(elbow_flex=[hand.rest[2] - 900])
    answer(program, "hardly moved")
    program.expect("elbow_flex has moved less")
    hand.sweep("elbow_flex")
    program.type("\n")
    assert program.wait() == 0

    result = load_calibration(file)
    assert [a == b for a, b in zip(result.joints, arms.LEADER.joints, strict=True)] == [1, 1, 0, 1, 1, 1]
    assert hand.ends(2, result.joints[2]) == rows(result)[2][1:]
    assert saved(tap.servos) == rows(result)
    assert [path.read_bytes() for path in file.parent.glob("leader.json.*.bak")] == [before]
    assert {servo for servo, _, _ in tap.writes()} == {3}


@pytest.mark.parametrize("turned", [0, 5000])
def test_a_wrist_without_stops_takes_its_zero_from_the_hand(bench, turned):
    hand, roll = Hand(bench.leader), bench.leader["wrist_roll"]
    program = bench.start("calibrate", "--arm", "leader", "--joint", "wrist_roll", terminal=True)
    program.expect("Move wrist_roll")
    hand.move(wrist_roll=[roll.motor.shaft + turned])
    program.type("\n")
    program.expect("you set its zero")
    hand.move(wrist_roll=[roll.motor.shaft - 333])
    program.type("\n")
    assert program.wait() == 0
    assert saved([roll])[0][1:] == (0, 4095)
    assert round(roll.position) % TURN == 2047
    assert load_calibration(bench.rig.folder / "leader.json").joints[WRIST_ROLL].span == 4095


@pytest.mark.parametrize("how", ["ctrl-c", "sigterm", "hang-up"])
def test_giving_up_restores_the_servos_and_keeps_the_files(bench, how):
    tap, watched = bench.follower, (*CALIBRATION, reg.PHASE, reg.RETURN_DELAY, reg.LOCK)
    tap["wrist_flex"][reg.PHASE] |= reg.PHASE_MULTI_TURN
    tap["gripper"][reg.RETURN_DELAY] = 250
    before = saved(tap.servos, watched)
    files = {path: path.read_bytes() for path in bench.rig.folder.glob("*.*")}
    program = bench.start("calibrate", terminal=True)
    program.expect("degrees +usual")
    assert tap["wrist_flex"][reg.PHASE] == 12
    if how == "ctrl-c":
        program.type("\x03\x03")
    elif how == "sigterm":
        program.process.send_signal(signal.SIGTERM)
    else:
        program.hang_up()
    assert program.wait() == 1
    assert how == "hang-up" or "is as it was" in program.log
    assert saved(tap.servos, watched) == before
    assert {path: path.read_bytes() for path in bench.rig.folder.glob("*.*")} == files


def test_a_failure_amid_the_writes_puts_back_the_servos_that_answer(bench):
    tap = bench.follower
    with Bus(str(tap.wire.port)) as bus, pytest.raises(Error, match="ID 2 could not be put back"):  # noqa: SIM117
        with Rewrite(bus, read_arm(bus, arms.FOLLOWER.ids)) as rewrite:
            rewrite.save(1, {reg.HOMING_OFFSET: -7})
            tap.chain.faults.cut_after = 1
            rewrite.save(2, {reg.HOMING_OFFSET: -7})
    assert saved(tap.servos) == rows(arms.FOLLOWER)


def test_a_holding_arm_is_released_only_after_a_warning_and_a_lost_cable_is_named(bench):
    tap = bench.follower
    for servo in tap.servos:
        servo.write(reg.GOAL_POSITION.address, reg.GOAL_POSITION.encode(round(servo.position)))
    program = bench.start("calibrate", terminal=True)
    program.type("\n\n")
    program.expect("will drop. Support it")
    assert not tap.writes()
    program.type("\n")
    program.expect("Move each joint")
    wait_until(lambda: not any(tap.torque()))
    tap.chain.faults.cut_after = 3
    assert program.wait() == 1
    assert "check the cable after elbow_flex" in program.log


def test_it_refuses_before_any_write(bench, cli):
    result = cli("calibrate", "-c", bench.config)
    assert (result.returncode, "needs a terminal" in result.stderr) == (2, True)
    result = cli("calibrate", "-c", bench.config, "--joint", "elbow")
    assert (result.returncode, JOINTS[2] in result.stderr) == (2, True)

    bench.follower["gripper"][reg.HOMING_OFFSET] = 85
    program = bench.start("calibrate", "--joint", "wrist_flex", terminal=True)
    assert (program.wait(), "gripper does not match" in program.log) == (1, True)

    bench.configure(
        follower={"port": str(bench.leader.wire.port)}, leader={"port": str(bench.follower.wire.port)}
    )
    program = bench.start("calibrate", "--arm", "leader", terminal=True)
    assert (program.wait(), "swapped" in program.log) == (1, True)

    bench.configure(leader={"calibration": "follower.json"})
    result = cli("calibrate", "-c", bench.config)
    assert (result.returncode, "for both arms" in result.stderr) == (2, True)
    assert not bench.follower.writes() + bench.leader.writes()
