import pytest

from so101d.bringup.sweep import Sweep, centred, full_turn, shifted
from so101d.core.calibration import JointCalibration
from so101d.core.joints import TURN
from so101d.servos import registers as reg
from so101d.sim.motor import Motor
from so101d.sim.servo import Servo

NEW = JointCalibration(1, 0, 85, 0, 4095)


def swept(samples):
    sweep = Sweep()
    for sample in samples:
        sweep.add(sample)
    return sweep


def test_every_starting_position_gives_a_centred_range_that_the_servo_confirms():
    travel = [0] * 5 + [-200] * 3 + [500, 1200, 1900] + [2300] * 5
    servo, offsets = Servo(motor=Motor()), set()
    for start in range(TURN):
        sweep = swept((start + step - NEW.homing_offset) % TURN for step in travel)
        entry = centred(NEW, sweep.low, sweep.high)
        servo.write(reg.HOMING_OFFSET.address, reg.HOMING_OFFSET.encode(entry.homing_offset))
        ends = []
        for step in (-200, 2300):
            servo.motor.shaft = start + step
            ends.append(reg.POSITION.decode(servo.read(reg.POSITION.address, 2), reg.POSITION.address))
        assert ends == [entry.range_min, entry.range_max]
        assert entry.span == 2500
        assert abs(entry.middle - 2047) <= 1
        assert shifted(sweep.position, NEW, entry) == entry.range_max
        offsets.add(entry.homing_offset)
    assert offsets == set(range(-2047, 2048))


def test_the_offset_that_the_register_cannot_hold_costs_one_tick():
    zeroed = JointCalibration(1, 0, 0, 0, 4095)
    assert centred(zeroed, 3095, 5095) == JointCalibration(1, 0, -2047, 1046, 3046)
    assert full_turn(zeroed, 4095) == JointCalibration(1, 0, -2047, 0, 4095)


@pytest.mark.parametrize("glitch", [[0], [2048], [1452], [1300], [4095, 4095], [-32767, 700]])
def test_bad_samples_anywhere_in_a_sweep_across_the_seam_change_nothing(glitch):
    samples = [3500] * 7 + [tick % TURN for tick in range(3500, 5296, 150)] + [1200] * 7
    for at in range(len(samples)):
        sweep = swept(samples[:at] + glitch + samples[at:])
        assert (sweep.low, sweep.high) == (3500, 5296), at


def test_readings_beyond_one_turn_are_followed():
    sweep = swept([4368] * 5 + list(range(4368, -170, -300)) + [-170] * 5)
    assert (sweep.low, sweep.high) == (-170, 4368)
