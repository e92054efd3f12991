"""Cables, servos, cameras and processes that fail under a moving arm."""

import signal
import time
from pathlib import Path

import pytest

from so101d import Client
from so101d.servos import registers as reg
from so101d.sim.faults import inject
from tests.chaos.witness import listen
from tests.rig import ENGAGE_STEP, largest_step, wait_until
from tests.stalls import SAFETY

ELSEWHERE = (-30, -55, 55, 40, 20, 30)
LOOKING = "def policy(obs):\n    return [obs.images['up'].mean() / 20, *obs.state[1:]]\n"


def assert_holds_until_resumed(bench):
    client = Client(bench.config)
    bench.hold_leader(*ELSEWHERE)
    wait_until(lambda: (status := client.status())["mode"] == "hold" and not status["findings"])
    bench.follower.wait_for_goals(10)
    assert bench.rig.degrees()[:2] == pytest.approx((10, -55), abs=0.3)
    client.resume()
    wait_until(lambda: bench.rig.degrees()[0] < -29)
    assert largest_step(bench.follower.goals()) <= ENGAGE_STEP, SAFETY


def test_a_few_lost_replies_do_not_stop_the_arm(bench, raised):
    teleop = raised()
    faults = bench.follower.chain.faults
    for count in (1, 10):
        faults.lose_next[4] = count
        wait_until(lambda: not faults.lose_next[4])
        bench.follower.wait_for_goals(5)
    assert Client(bench.config).status()["joints"]["wrist_flex"]["lost_replies"] >= 11
    assert "Mode: hold" not in teleop.log


def test_a_stall_of_the_host_is_not_taken_for_a_lost_arm(bench, raised):
    teleop = raised()
    (control := teleop.child("control")).suspend()
    time.sleep(0.7)
    bench.follower.chain.faults.lose_next.update(dict.fromkeys(range(1, 7), 6))
    control.resume()
    wait_until(lambda: not bench.follower.chain.faults.lose_next.total())
    bench.follower.wait_for_goals(10)
    assert "No contact" not in teleop.log


def test_a_cut_chain_holds_the_rest_and_names_the_cable(bench, raised):
    teleop = raised()
    bench.follower.chain.faults.cut_after = 3
    teleop.expect("IDs 4-6 silent: check the cable after elbow_flex")
    bench.follower.chain.faults.cut_after = None
    assert_holds_until_resumed(bench)


def test_stopping_with_a_silent_servo_handles_the_others_and_names_it(bench, raised):
    teleop = raised()
    bench.follower.chain.faults.cut_after = 5
    teleop.expect("ID 6 silent")
    assert teleop.stop() == 1
    assert bench.follower.torque() == [0, 0, 0, 0, 0, 1]
    assert "The state of gripper is unknown" in teleop.log.splitlines()[-1]


@pytest.mark.parametrize("role", ["follower", "leader"])
def test_an_unplugged_arm_is_found_again_and_holds(bench, raised, role):
    teleop = raised()
    getattr(bench.rig, role).unplug()
    teleop.expect(f"No contact with the {role}")
    getattr(bench.rig, role).plug()
    assert_holds_until_resumed(bench)
    assert teleop.stop() == 0


def test_a_servo_that_browned_out_stays_off_until_the_fault_is_cleared(bench, raised):
    teleop, wrist = raised(), bench.follower["wrist_flex"]
    with bench.rig.follower.lock:
        # Just after a read, a goal already on its way would switch it on again.
        wrist.powered = False
    bench.follower.wait_for_goals(3)
    with bench.rig.follower.lock:
        wrist.reboot()
        wrist.powered = True
    teleop.expect("wrist_flex has restarted")
    bench.follower.wait_for_goals(20)
    assert bench.follower.torque() == [1, 1, 1, 0, 1, 1]
    Client(bench.config).clear()
    wait_until(lambda: all(bench.follower.torque()))
    assert wrist[reg.ACCELERATION] == 254
    assert teleop.stop() == 0


def test_a_power_cut_does_not_restart_the_arm(bench, raised):
    teleop = raised()
    with bench.rig.follower.lock:
        for servo in bench.follower.servos:
            servo.powered = False
    teleop.expect("No servo answers")
    with bench.rig.follower.lock:
        for servo in bench.follower.servos:
            servo.reboot()
            servo.powered = True
    teleop.expect("Mode: (idle|fault)")
    assert not any(bench.follower.torque())


def test_a_fault_holds_through_a_stop_and_is_the_exit_message(bench, raised):
    teleop = raised()
    bench.follower["shoulder_pan"].forced_status = 0x20
    teleop.expect("Mode: fault")
    assert teleop.stop() == 1
    assert "error: shoulder_pan has tripped its overload protection" in teleop.log
    assert bench.follower.torque() == [1] * 6, SAFETY


def test_a_servo_that_trips_while_a_tick_is_stalled_is_not_switched_on_again(bench, raised):
    teleop = raised()
    control, chain = teleop.child("control"), bench.follower.chain

    def freeze_in_a_read(request):
        if not any(request.writes()):
            chain.on_request = lambda _: None
            control.suspend()

    chain.on_request = freeze_in_a_read
    wait_until(lambda: control.status() == "stopped")
    time.sleep(0.2)
    inject(bench.rig, "elbow_flex trip")
    packets = listen(bench.follower)
    control.resume()
    wait_until(lambda: len(packets) > 20)
    assert not any(packet.powered[2] for packet in packets), SAFETY
    teleop.expect("Mode: fault")


def test_heat_parks_the_arm(bench, raised):
    teleop = raised()
    bench.follower["gripper"].motor.celsius = 68
    teleop.expect(r"(?s)gripper is hot.*Mode: parking.*Mode: idle")
    assert teleop.stop() == 1


def test_a_gripper_on_an_object_eases_off(bench, raised):
    raised()
    gripper = bench.follower["gripper"]
    gripper.motor.obstacle = (gripper.motor.shaft, 9999)
    bench.hold_leader(10, -55, 55, 40, 20, 0)
    wait_until(lambda: gripper[reg.LOAD] <= -400)
    wait_until(lambda: -250 < gripper[reg.LOAD] < -150)


def test_a_wrong_supply_ends_the_command_without_torque(bench):
    for servo in bench.follower.servos:
        servo.volts = 16
    teleop = bench.start("teleop")
    assert teleop.wait() == 1
    assert "voltage 16.0 V" in teleop.log
    assert not bench.follower.goals()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_dead_or_hung_control_process_is_replaced_and_the_arm_stays_up(bench, raised, number):
    teleop = raised()
    teleop.child("control").send_signal(number)
    teleop.expect("a new one will hold there")
    assert_holds_until_resumed(bench)
    assert teleop.stop() == 0
    assert bench.follower.positions() == pytest.approx(bench.lying, abs=10)


def test_without_the_main_process_the_arm_parks_and_nothing_is_left(camera_bench):
    shared_before = set(Path("/dev/shm").glob("*so101d*"))
    arm, lying = camera_bench.follower, camera_bench.follower.positions()
    run = camera_bench.run_policy("def policy(obs):\n    return [10, -70, 70, 50, 0, 30]")
    run.expect("Mode: active")
    assert len(run.children()) >= 4
    run.process.kill()
    wait_until(lambda: not run.children())
    assert (arm.torque(), arm.last_goals()) == ([0] * 6, lying)
    assert set(Path("/dev/shm").glob("*so101d*")) == shared_before


def test_a_camera_stops_only_a_policy_that_needs_it_and_comes_back(camera_bench):
    rig, run = camera_bench.rig, camera_bench.run_policy(LOOKING)
    client = Client(camera_bench.config)

    def age(name):
        return client.status()["cameras"][name]["frame_age_ms"]

    run.expect("Mode: active")
    rig.unplug_camera("side")
    wait_until(lambda: age("side") > 1200)
    assert client.status()["mode"] in ("active", "engaging")
    rig.plug_camera("side")
    run.expect("Camera side is back")
    rig.stalled_cameras.add("up")
    run.expect(r"(?s)needs the camera up, which is stale.*Mode: hold.*Camera up: it has stalled")
    rig.stalled_cameras.clear()
    wait_until(lambda: age("up") < 200)
    assert client.status()["mode"] == "hold"
    client.resume()
    run.child("cameras").kill()
    run.expect("its process was ended by signal 9")
    wait_until(lambda: max(age("up"), age("side")) < 200)


def test_one_dead_servo_does_not_strand_the_others_after_a_reconnection(bench, raised):
    teleop = raised()
    bench.rig.follower.unplug()
    teleop.expect("No contact with the follower")
    bench.follower.chain.faults.cut_after = 5
    bench.rig.follower.plug()
    teleop.expect(r"(?s)No contact.*The state of gripper is unknown.*Mode: hold")
    assert teleop.stop() == 1
    assert bench.follower.torque() == [0, 0, 0, 0, 0, 1]
    assert [servo[reg.GOAL_POSITION] for servo in bench.follower.servos[:5]] == bench.lying[:5]


def test_a_servo_that_was_absent_at_the_start_is_adopted_when_it_answers(bench, raised):
    raised().kill()
    bench.follower.chain.faults.cut_after = 4
    bench.start("serve").expect("IDs 5-6 silent")
    bench.follower.chain.faults.cut_after = None
    wait_until(lambda: len(bench.follower.goals()[-1]) == 6 and not Client(bench.config).status()["findings"])
    Client(bench.config).teleop()
    assert largest_step(bench.follower.goals()) <= ENGAGE_STEP, SAFETY


def test_an_unwell_leader_is_reported_and_a_blind_one_is_not_followed(bench, raised):
    teleop = raised()
    bench.leader["gripper"].volts = 12
    teleop.expect("The leader's gripper reports a wrong voltage")
    bench.leader["shoulder_pan"].forced_status = 0x02
    bench.hold_leader(*ELSEWHERE)
    teleop.expect(r"(?s)shoulder_pan reports an encoder fault.*Mode: hold")
    assert bench.rig.degrees()[0] == pytest.approx(10, abs=0.3)


def test_an_arm_unplugged_under_a_recorded_policy_ends_neither(bench):
    run = bench.run_policy("def policy(obs):\n    return obs.state", "--task", "Stay", "--record", "data")
    run.expect("Episode 0 is being recorded")
    bench.follower.wait_for_goals(5)
    bench.rig.follower.unplug()
    run.expect("No contact with the follower")
    bench.rig.follower.plug()
    run.expect("The follower answers again")
    Client(bench.config).resume()
    bench.follower.wait_for_goals(5)
    assert run.stop() == 0
    assert "Episode 0 is saved" in run.log
