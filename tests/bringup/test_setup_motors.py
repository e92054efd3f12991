import re
import time

import pytest

from so101d.bringup.bus_scan import Found, survey
from so101d.core.joints import JOINTS
from so101d.servos import registers as reg
from so101d.servos.bus import PATIENT_SECONDS
from so101d.sim import chain
from so101d.sim.motor import Motor
from so101d.sim.servo import Servo
from tests.bringup.hands import saved
from tests.rig import wait_until

IDENTITY = (reg.ID, reg.BAUD_RATE)


def new_servo(shaft=2048, **registers):
    return Servo({getattr(reg, name): value for name, value in registers.items()}, Motor(shaft))


class Operator:
    def __init__(self, bench, *arguments):
        self.tap, self._asked = bench.follower, 0
        self.program = bench.start("setup-motors", *arguments, terminal=True, config=False)

    def connect(self, joint, *servos, keys="\n"):
        """At the next prompt, which must be this joint's."""
        prompts = wait_until(lambda: re.findall(r"Connect the (\w+) servo", self.program.log)[self._asked :])
        assert prompts == [joint], self.program.log
        self._asked += 1
        self.tap.chain.servos = list(servos)
        self.program.type(keys)


def test_six_new_servos_get_their_ids_across_an_interruption(bench):
    servos = [new_servo(shaft) for shaft in range(500, 3500, 500)]
    servos[4] = new_servo(ID=77, BAUD_RATE=4, RESPONSE_LEVEL=0)
    bench.follower.chain.servos = []
    first = Operator(bench, "--port", bench.follower.wire.port)
    for joint in (5, 4, 3):
        first.connect(JOINTS[joint], servos[joint])
    first.connect("elbow_flex", servos[3], servos[4], keys="\x03")
    assert (first.program.wait(), "To resume" in first.program.log) == (1, True)

    second = Operator(bench, "-c", bench.config)
    second.connect("gripper", keys="s\n")
    for joint in (2, 1, 0):
        second.connect(JOINTS[joint], servos[joint])
    assert second.program.wait() == 0
    assert all(servo[reg.LOCK] and not servo[reg.TORQUE_ENABLE] for servo in servos)
    assert saved(servos, IDENTITY) == [(servo, 0) for servo in range(1, 7)]


def test_a_finished_arm_is_left_alone(bench):
    program = Operator(bench, "-c", bench.config).program
    assert (program.wait(), program.log.count("already has ID")) == (0, 6)
    assert not bench.follower.writes()


def test_a_slow_reply_is_not_taken_for_a_refused_id(bench):
    servo, pauses = new_servo(), [1.4 * PATIENT_SECONDS]

    def delay_the_first_proof(request):
        if request.instruction == chain.Instruction.READ and servo[reg.ID] == 6 and pauses:
            time.sleep(pauses.pop())

    bench.follower.chain.on_request = delay_the_first_proof
    operator = Operator(bench, "-c", bench.config, "--joint", "gripper")
    operator.connect("gripper", servo)
    assert operator.program.wait() == 0
    assert saved([servo], IDENTITY) == [(6, 0)]


def test_a_cable_left_in_the_last_servo_does_not_renumber_it(bench):
    gripper = new_servo(ID=6)
    bench.follower.chain.servos = [gripper]
    operator = Operator(bench, "-c", bench.config)
    operator.connect("wrist_roll", gripper)
    operator.connect("wrist_roll", keys="\x04")
    assert (operator.program.wait(), "which is gripper's" in operator.program.log) == (1, True)
    assert not bench.follower.writes()


def test_a_replacement_is_written_to_only_when_it_is_alone(bench):
    tap, spare = bench.follower, new_servo(ID=2)
    operator = Operator(bench, "-c", bench.config, "--joint", "gripper")
    operator.connect("gripper", *tap.servos[:5])
    operator.program.expect(r"More than one servo answers \(ID 1, 2, 3, 4, 5\)")
    operator.connect("gripper", new_servo(100), new_servo(3000))
    operator.program.expect(r"More than one servo answers \(ID 1\)")
    operator.connect("gripper")
    operator.program.expect("No servo answers. Check the power supply")
    operator.connect("gripper", spare)
    operator.program.expect("shoulder_lift's. Make it gripper")
    assert not tap.writes()
    operator.program.type("y\n")
    assert operator.program.wait() == 0
    assert saved([spare], IDENTITY) == [(6, 0)]


def test_a_collision_that_leaves_no_header_still_shows_as_duplicates(bench, monkeypatch):
    monkeypatch.setattr(chain, "_collide", lambda replies: bytes(len(replies[0])))
    bench.follower.chain.servos = [new_servo(), new_servo()]
    assert survey(str(bench.follower.wire.port)).servos == [Found(1, 1_000_000, None)]


@pytest.mark.parametrize("terminal", [False, True])
def test_it_needs_a_terminal_and_a_port(bench, terminal):
    program = bench.start("setup-motors", "--port", "absent", terminal=terminal, config=False)
    status, cause = (1, "no such port") if terminal else (2, "needs a terminal")
    assert (program.wait(), cause in program.log) == (status, True)
