import numpy as np
import pytest

from so101d import Error
from so101d.export.accuracy import check_float32, check_int8, difference

ZEROS = np.zeros((2, 4, 12))


def changed(joint, by):
    chunks = ZEROS.copy()
    chunks[1, 3, joint] = by
    return chunks


def test_percent_becomes_degrees_and_grippers_count_apart():
    assert difference(changed(10, -2), ZEROS, "degrees").largest_deg == 2
    assert difference(changed(10, -2), ZEROS, "degrees").mean_deg == 2 / 80
    assert difference(changed(10, 2), ZEROS, "percent").largest_deg == 3.6
    found = difference(changed(5, 2), ZEROS, "percent")
    assert (found.largest_deg, found.gripper_largest_percent) == (0, 2)


def test_rows_past_the_end_of_an_episode_are_left_out():
    assert difference(changed(0, 9), [np.zeros((50, 12)), np.zeros((3, 12))], "degrees").largest_deg == 0


@pytest.mark.parametrize("chunks", [changed(0, 0.011), changed(11, -0.011), changed(5, np.nan), ZEROS[:, :3]])
def test_one_wrong_value_fails_float32(chunks):
    assert check_float32(changed(0, 0.009), ZEROS, "degrees").largest_deg == 0.009
    with pytest.raises(Error, match="no file was kept"):
        check_float32(chunks, ZEROS, "degrees")


def test_a_diverged_checkpoint_is_named():
    with pytest.raises(Error, match="checkpoint answers NaN"):
        check_float32(changed(0, np.nan), changed(0, np.nan), "degrees")


@pytest.mark.parametrize("chunks", [ZEROS + 2.1, changed(11, 40), changed(0, np.nan)])
def test_int8_is_judged_by_its_mean(chunks):
    assert check_int8(changed(0, 5), ZEROS, "degrees").largest_deg == 5
    with pytest.raises(Error, match="no file was kept"):
        check_int8(chunks, ZEROS, "degrees")
