import math

import numpy as np
import pytest

from so101d.core.errors import InputError
from so101d.core.joints import JOINTS
from so101d.core.poses import rows_of

_ = None


@pytest.mark.parametrize(
    ("given", "rows"),
    [
        ((1, 2, 3, 4, 5, 6), [[1, 2, 3, 4, 5, 6]]),
        (np.ones((2, 6), np.float32), [[1] * 6] * 2),
        ({" Gripper.POS ": np.int64(3), "shoulder_pan": 1.5}, [[1.5, _, _, _, _, 3]]),
        ([{"gripper": 3}, {"shoulder_pan": 1}], [[_, _, _, _, _, 3], [1, _, _, _, _, 3]]),
        ({"gripper": range(2)}, [[_, _, _, _, _, 0], [_, _, _, _, _, 1]]),
        ({"gripper": 10**400}, [[_, _, _, _, _, 1e6]]),
    ],
)
def test_each_way_to_write_a_pose(given, rows):
    assert rows_of(given, JOINTS) == rows


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([0] * 5, "has 5 values. Give 6 numbers"),
        ([], "has 0 values"),
        ({}, "Give 6 numbers, or a dict"),
        ("home", "is 'home'"),
        ([0, 0, math.nan, 0, 0, 0], "elbow_flex is nan"),
        (np.ma.masked_array(np.zeros(6), [1, 0, 0, 0, 0, 0]), "shoulder_pan is NaN or None"),
        ({"gripper": True}, "gripper is True"),
        ({"gripper": "5"}, "gripper is '5'"),
        ({"elbow": 5}, "no joint 'elbow'"),
        ({"gripper": 1, "gripper.pos": 2}, "gripper twice"),
        ({"gripper": [1], "wrist_roll": [1, 2]}, "different lengths"),
        (np.zeros((1001, 6)), "at most 1000"),
        (np.zeros((1, 1, 1, 1, 6)), "nested too deeply"),
    ],
)
def test_what_is_no_pose_is_refused_with_its_cause(given, cause):
    with pytest.raises(InputError, match=cause):
        rows_of(given, JOINTS)
