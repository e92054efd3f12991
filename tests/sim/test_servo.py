import json

import pytest

from so101d.core.readings import Status
from so101d.servos import registers as reg
from so101d.sim.chain import Chain, frame
from so101d.sim.motor import Motor
from so101d.sim.servo import Servo


def write(servo, register, value):
    servo.write(register.address, register.encode(value))


def present(servo):
    return reg.POSITION.decode(servo.read(0, 71))


def answers(chain, request):
    return [reply.hex(" ") for _, reply in chain.receive(bytes.fromhex(request), 0)]


def test_a_new_servo_has_the_registers_of_a_real_one(shared):
    real = bytes.fromhex(json.loads((shared / "bus/registers_0_to_70.json").read_text())["11"])
    servo = Servo({reg.ID: 11}, Motor(reg.POSITION.decode(real) + 85, celsius=37))
    servo.volts = 11.1
    assert servo.read(0, 71) == real


def test_it_answers_as_the_protocol_manual_does():
    chain = Chain([Servo({reg.HOMING_OFFSET: 0}, Motor(1304))])
    assert answers(chain, "ff ff 01 02 01 fb") == ["ff ff 01 02 00 fc"]
    assert answers(chain, "ff ff 01 04 02 38 02 be") == ["ff ff 01 04 00 18 05 dd"]
    assert answers(chain, "ff ff 01 02 01 fa") == []
    assert answers(chain, "ff ff 01 09 04 2a 00 08 00 00 e8 03 d4") == ["ff ff 01 02 00 fc"]
    assert chain.servos[0][reg.GOAL_POSITION] == 0
    assert answers(chain, "ff ff fe 02 05 fa") == []
    assert chain.servos[0][reg.GOAL_POSITION] == 2048


def test_replies_take_their_wire_time():
    chain = Chain([Servo({reg.ID: servo}) for servo in range(1, 7)])
    replies = chain.receive(frame(0xFE, 0x82, bytes([56, 2, 1, 2, 3, 4, 5, 6])), 5.0)
    assert replies[-1][0] - 5.0 == pytest.approx((14 + 6 * (8 + 3)) * 10e-6)


def test_the_homing_offset_shifts_the_reading():
    assert present(Servo({reg.HOMING_OFFSET: 904}, Motor(628))) == 3820


@pytest.mark.parametrize(("lock", "saved"), [(1, 32), (0, 16)])
def test_lock_governs_only_what_is_saved(lock, saved):
    servo = Servo()
    write(servo, reg.LOCK, lock)
    write(servo, reg.P_GAIN, 16)
    assert servo[reg.P_GAIN] == 16
    servo.reboot()
    assert servo[reg.P_GAIN] == saved


def test_a_goal_turns_torque_on_and_is_followed_with_lag_and_a_speed_limit():
    servo = Servo({reg.HOMING_OFFSET: 0}, Motor(1000))
    chain = Chain([servo])
    write(servo, reg.GOAL_POSITION, 3000)
    chain.advance(0.3)
    assert servo[reg.TORQUE_ENABLE] == 1
    assert 1700 < present(servo) < 1000 + 0.3 * 3400
    chain.advance(1.5)
    assert present(servo) == 3000


def test_torque_alone_sends_it_to_its_old_goal():
    servo = Servo({reg.HOMING_OFFSET: 0}, Motor(1000))
    write(servo, reg.TORQUE_ENABLE, 1)
    Chain([servo]).advance(1)
    assert present(servo) == 0


def test_a_limp_joint_falls():
    servo = Servo({reg.HOMING_OFFSET: 0}, Motor(2000, falls_to=900))
    Chain([servo]).advance(1)
    assert present(servo) == 900


def test_a_stall_trips_and_heats():
    servo = Servo({reg.PROTECTION_CURRENT: 500}, Motor(2000, obstacle=(0, 2000)))
    write(servo, reg.GOAL_POSITION, 3000)
    Chain([servo]).advance(3)
    assert (servo.status, servo[reg.TORQUE_ENABLE]) == (Status.OVERLOAD, 1)
    assert servo.motor.celsius > 26


def test_an_overload_ends_only_under_the_protective_torque():
    servo = Servo({reg.HOMING_OFFSET: 0, reg.PROTECTION_CURRENT: 500}, Motor(2000, obstacle=(0, 2000)))
    chain = Chain([servo])
    for now, goal, status in [(3, 3000, Status.OVERLOAD), (4, 2050, Status.OVERLOAD), (5, 2010, 0)]:
        write(servo, reg.GOAL_POSITION, goal)
        chain.advance(now)
        assert servo.status == status


def test_a_cut_chain_silences_what_lies_beyond():
    chain = Chain([Servo({reg.ID: servo}) for servo in range(1, 7)])
    chain.faults.cut_after = 3
    replies = chain.receive(frame(0xFE, 0x82, bytes([56, 2, 1, 2, 3, 4, 5, 6])), 0)
    assert [reply[2] for _, reply in replies] == [1, 2, 3]
