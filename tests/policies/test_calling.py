import math

import numpy as np
import pytest

from so101d import Action, Error, Observation, Spec
from so101d.policies.calling import BadAnswerError, ask


@pytest.mark.parametrize("probability", [math.nan, -3, 1.01, math.inf])
def test_what_is_no_probability_is_a_bad_answer(probability):
    with pytest.raises(BadAnswerError, match="not one from 0 to 1"):
        ask(lambda obs: Action(obs.state, probability), Spec(), Observation(np.zeros(6)))


def test_an_observation_of_the_wrong_shape_is_refused():
    with pytest.raises(Error, match=r"state has shape \(5,\). Give six values"):
        Observation([0] * 5)
    with pytest.raises(Error, match=r"history has shape \(2, 5\)"):
        Observation([0] * 6, history=np.zeros((2, 5)))
