import pytest

from so101d.core.errors import Error
from so101d.servos import registers as reg
from so101d.servos.identity import read_memories
from so101d.servos.servo_setup import configure_follower
from so101d.sim.arms import FOLLOWER


def configure(bus):
    configure_follower(bus, FOLLOWER, read_memories(bus, FOLLOWER.ids, 2))


def test_what_another_program_left_is_mended_for_good(bench, bus):
    left = {reg.OPERATING_MODE: 1, reg.P_GAIN: 80, reg.I_GAIN: 9, reg.PHASE: 0x1C, reg.UNLOADING: 0}
    for register, value in (left | {reg.MAX_POSITION: 0, reg.MAX_TEMPERATURE: 100}).items():
        bench.follower["gripper"][register] = value
    configure(bus)
    gripper = bench.follower["gripper"]
    assert (gripper[reg.TORQUE_LIMIT], gripper[reg.ACCELERATION], gripper[reg.LOCK]) == (500, 254, 1)
    gripper.reboot()
    assert [gripper[register] for register in left] == [0, 16, 0, 0x0C, 44]
    limits = (
        reg.MAX_TORQUE,
        reg.PROTECTION_CURRENT,
        reg.OVERLOAD_TORQUE,
        reg.MAX_POSITION,
        reg.MAX_TEMPERATURE,
    )
    assert [gripper[register] for register in limits] == [500, 250, 25, 3480, 70]
    assert not any(bench.follower.torque())


def test_a_former_gripper_does_not_trip_as_a_shoulder(bench, bus):
    left = {reg.OVERLOAD_TORQUE: 25, reg.PROTECTION_CURRENT: 250, reg.MAX_TORQUE: 500, reg.PROTECTION_TIME: 1}
    for register, value in left.items():
        bench.follower["shoulder_lift"][register] = value
    configure(bus)
    assert [bench.follower["shoulder_lift"][register] for register in left] == [80, 310, 1000, 200]


def test_eeprom_is_written_only_where_it_differs(bench, bus):
    configure(bus)
    for servo in bench.follower.servos:
        servo.reboot()
        servo.eeprom_writes = 0
    bench.follower["elbow_flex"][reg.P_GAIN] = 32
    configure(bus)
    assert [servo.eeprom_writes for servo in bench.follower.servos] == [0, 0, 1, 0, 0, 0]


def test_a_servo_that_is_holding_goes_on_holding(bench, bus):
    bus.write(2, reg.GOAL_POSITION, 960)
    configure(bus)
    assert bench.follower.torque() == [0, 1, 0, 0, 0, 0]
    assert (2, reg.TORQUE_ENABLE.address, b"\0") not in bench.follower.writes()


def test_servos_that_share_an_id_are_named_as_duplicates(bench, bus):
    bench.follower["shoulder_lift"][reg.ID] = 1
    with pytest.raises(Error, match="duplicate IDs"):
        read_memories(bus, FOLLOWER.ids, 0.3)
