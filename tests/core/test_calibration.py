import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from so101d.core.calibration import MIN_SPAN, Calibration
from so101d.core.joints import GRIPPER, JOINTS, WRIST_ROLL
from so101d.sim.arms import FOLLOWER


def changed(joint, **changes):
    return Calibration(
        tuple(replace(e, **changes) if j == joint else e for j, e in enumerate(FOLLOWER.joints))
    )


def as_float32(value):
    return struct.unpack("f", struct.pack("f", value))[0]


@given(st.data(), st.sampled_from([0, GRIPPER]), st.sampled_from(["degrees", "percent"]), st.integers(0, 1))
def test_ticks_survive_the_trip_through_a_stored_value(data, joint, units, drive_mode):
    low = data.draw(st.integers(0, 4095 - MIN_SPAN))
    high = data.draw(st.integers(low + MIN_SPAN, 4095))
    calibration = changed(joint, range_min=low, range_max=high, drive_mode=drive_mode)
    for tick in range(low, high + 1):
        value = as_float32(calibration.to_value(joint, tick, units))
        assert round(calibration.to_count(joint, value, units)) == tick


def test_zero_is_the_middle_of_the_range_and_only_percent_is_inverted_or_clamped():
    calibration = changed(0, range_min=1000, range_max=2000, drive_mode=1)
    assert [calibration.to_value(0, tick, "percent") for tick in (900, 1500, 2000)] == [100, 0, -100]
    degrees = [calibration.to_value(0, tick, "degrees") for tick in (900, 1500)]
    assert degrees == pytest.approx([-600 * 360 / 4095, 0])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"range_min": 3000, "range_max": 1000}, "inverted"),
        ({"range_min": 2000, "range_max": 2299}, "implausibly small"),
        ({"range_min": 2000, "range_max": 2000}, "never moved"),
        ({"range_min": 0, "range_max": 4095}, "wrapped"),
        ({"range_min": -1}, "outside the encoder"),
        ({"range_max": 32938}, "sign bit"),
        ({"homing_offset": 2048}, "11 bits"),
        ({"homing_offset": -2048}, "11 bits"),
        ({"drive_mode": 2}, "neither"),
        ({"id": 254}, "outside"),
        ({"id": 1}, "also that of shoulder_pan"),
    ],
)
def test_a_fault_names_its_joint_and_cause(changes, cause):
    (fault,) = changed(2, **changes).faults()
    assert fault.startswith(f"{JOINTS[2]}: ")
    assert cause in fault


def test_the_edges_are_accepted():
    assert not list(changed(2, homing_offset=-2047, range_min=0, range_max=MIN_SPAN).faults())
    assert not list(changed(WRIST_ROLL, homing_offset=2047, range_min=0, range_max=4095).faults())
