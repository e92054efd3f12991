import math
from decimal import Decimal
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest

from so101d import Action, Error, Observation, Spec
from so101d.policies.answers import BadAnswerError, ask, spec_of


@pytest.mark.parametrize("probability", [math.nan, -3, 1.01, math.inf])
def test_what_is_no_probability_is_a_bad_answer(probability):
    with pytest.raises(BadAnswerError, match="not one from 0 to 1"):
        ask(lambda obs: Action(obs.state, probability), Spec(), Observation(np.zeros(6)))


def test_an_observation_of_the_wrong_shape_is_refused():
    with pytest.raises(Error, match=r"state has shape \(5,\). Give six values"):
        Observation([0] * 5)
    with pytest.raises(Error, match=r"history has shape \(2, 5\)"):
        Observation([0] * 6, history=np.zeros((2, 5)))


MASKED = np.ma.masked_array(np.arange(6.0), [0, 0, 1, 0, 0, 0])


@pytest.mark.parametrize(
    "answer",
    [
        MASKED,
        [MASKED, MASKED],
        list(MASKED),
        Action(np.ma.vstack([MASKED] * 2)),
        Action([0] * 6, np.ma.masked_array(0.5, True)),
        np.ones(6) * 1j,
        [np.complex128(1j), 0, 0, 0, 0, 0],
        ["1"] * 6,
        np.array(["1"] * 6, dtype=object),
        bytearray(6),
        [True] * 6,
        [[np.True_] * 6],
        [np.ones(6, bool)],
        np.ones(6, bool),
        np.ones(6, "timedelta64[s]"),
        [None] * 6,
        [[0] * 6, [0] * 5],
    ],
)
def test_what_only_converts_to_numbers_is_a_bad_answer(answer):
    with pytest.raises(BadAnswerError):
        ask(lambda obs: answer, Spec(), Observation(np.zeros(6)))


@pytest.mark.parametrize(
    "answer",
    [
        range(6),
        [False, np.True_, 2, 3, 4, 5.0],
        np.ma.masked_array(np.arange(6)),
        list(np.arange(6, dtype=np.float32)),
        np.arange(6).astype(object),
        [Decimal(0), Fraction(1), np.array(2.0), 3, 4, 5],
    ],
)
def test_real_numbers_of_any_type_are_targets(answer):
    assert ask(lambda obs: answer, Spec(), Observation(np.zeros(6))).rows.tolist() == [[0, 1, 2, 3, 4, 5]]


@pytest.mark.parametrize("pose", [MASKED, [math.nan] * 6])
def test_a_start_pose_must_be_numbers_too(pose):
    with pytest.raises(Error, match="`spec` is wrong"):
        spec_of(SimpleNamespace(spec=Spec(start_pose=pose)))


@pytest.mark.parametrize(
    ("space", "answer", "rows"),
    [
        ("absolute", {"gripper.pos": np.float32(50)}, [[1, 2, 3, 4, 5, 50]]),
        ("delta", Action({"shoulder_pan": 10}), [[11, 2, 3, 4, 5, 6]]),
        ("absolute", {"gripper": np.array([7, 8])}, [[1, 2, 3, 4, 5, 7], [1, 2, 3, 4, 5, 8]]),
    ],
)
def test_a_policy_may_answer_a_dict_of_some_joints(space, answer, rows):
    seen = Observation([1, 2, 3, 4, 5, 6])
    assert ask(lambda obs: answer, Spec(action_space=space), seen).rows.tolist() == rows


def test_a_dict_with_an_unknown_joint_is_a_bad_answer():
    with pytest.raises(BadAnswerError, match=r"no joint 'gripper'\. The joints are left_shoulder_pan"):
        ask(lambda obs: {"gripper": 1}, Spec(), Observation(np.zeros(12)))
