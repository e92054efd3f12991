from types import SimpleNamespace

import pytest

from so101d.core.messages import PolicyUse, Stages, Tick
from so101d.core.state import Inputs, Mode, Output, State
from so101d.sim.arms import FOLLOWER
from so101d.web.live import Recent


def test_the_last_minute_forgets_and_has_the_time_that_the_policy_took():
    arms = [SimpleNamespace(name="", follower=FOLLOWER)]
    recent = Recent(SimpleNamespace(arms=arms, settings=SimpleNamespace(rate_hz=30)))
    slow = PolicyUse(True, 0, 0.6, (), None, captured=99.25)
    stages, state = Stages(0, 0, 0.00009, 0, 0), State(Mode.ACTIVE)
    recent.add(Tick(0, 100, stages, 0.01, Inputs(), state, Output(), (), slow, lost=(0, 2)))
    counts = {"overruns": 1, "policy_misses": 1, "bus_errors": 2}
    age = pytest.approx({"p50": 750.09, "worst": 750.09})
    times = {"policy_ms": {"p50": 600, "worst": 600}, "picture_age_ms": age}
    assert recent.describe(159)["last_minute"] == counts | times
    assert recent.describe(160)["last_minute"] == dict.fromkeys(counts, 0) | dict.fromkeys(times)
