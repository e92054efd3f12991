import logging
import re

import pytest
from msgspec.structs import replace

from so101d.core.conditions import Condition, Finding
from so101d.core.messages import Choice, PolicyUse, Stages, Tick
from so101d.core.protection import Watch
from so101d.core.readings import Reading
from so101d.core.schedule import Grid
from so101d.core.state import Inputs, Mode, Output, State
from so101d.monitoring.figures import Durations, Figures
from so101d.monitoring.narrator import Narrator

GRID = Grid(0.0, 1 / 30)
READINGS = (Reading(2000, decivolts=120),) * 6
ON_TIME = {"wake": 0.0001, "read": 0.003, "policy": 0.02, "step": 0.0001, "write": 0.0001}


def tick(slot, readings=READINGS, policy=None, **slow):
    stages = ON_TIME | slow
    overrun = max(sum(stages.values()) - GRID.period, 0)
    state = State(Mode.ACTIVE, watches=tuple(Watch(each) for each in READINGS))
    inputs = Inputs(readings=readings, target=(2000,) * 6)
    return Tick(slot, GRID.start(slot), Stages(**stages), overrun, inputs, state, Output(), (), policy)


@pytest.fixture
def told(caplog):
    def tell(ticks):
        narrator = Narrator(GRID)
        with caplog.at_level(logging.WARNING, "so101d"):
            for each in ticks:
                narrator.tell(each)
            narrator.flush(everything=True)
        return [record.message for record in caplog.records if record.levelno >= logging.WARNING]

    return tell


@pytest.mark.parametrize("unread_ticks", [0, 2])
def test_the_return_of_the_follower_is_told_once(caplog, unread_ticks):
    lost = State(findings=(Finding(Condition.FOLLOWER_LOST),))
    states = [State(Mode.HOLD), lost, *[State()] * unread_ticks, State(Mode.HOLD), State(Mode.HOLD)]
    narrator = Narrator(GRID)
    with caplog.at_level(logging.INFO, "so101d"):
        for slot, state in enumerate(states):
            narrator.tell(replace(tick(slot), state=state))
    assert caplog.text.count("The follower answers again") == 1


def test_in_a_pair_the_end_of_a_trouble_names_its_arm(caplog):
    left, right = (Finding(Condition.HOT, (1,), "68 °C", arm) for arm in ("left", "right"))
    narrator = Narrator(GRID)
    with caplog.at_level(logging.INFO, "so101d"):
        for slot, findings in enumerate([(left, right), (left,), (left,)]):
            narrator.tell(replace(tick(slot), state=State(Mode.IDLE, findings=findings)))
    assert [each for each in caplog.messages if "cooled" in each] == ["Right arm: The servos have cooled."]


@pytest.mark.parametrize("stage", ["wake", "step", "write"])
def test_an_overrun_names_its_tick_its_lateness_and_the_stage_at_fault(told, stage):
    assert told([tick(6), tick(7, **{stage: 0.015})]) == [
        f"overrun: tick 7 ended 4.9 ms late; stage {stage} took 15.0 ms"
    ]


def test_a_slow_adapter_is_not_blamed_for_another_stage(told):
    slow = replace(tick(7, write=0.012), stages=Stages(0, 0.022, 0.001, 0, 0.012))
    assert "stage write" in told([tick(6), slow])[0]


def test_a_flood_of_overruns_is_summarised_and_all_are_accounted_for(told):
    lines = told([tick(slot, read=0.03) for slot in range(600)])
    assert len(lines) < 20
    assert sum(1 if line.startswith("overrun") else int(line.split()[0]) for line in lines) == 600


def test_going_nowhere_is_reported_once(told):
    lines = told([tick(slot, policy=PolicyUse(False, 0, 0.001, (), None)) for slot in range(600)])
    assert [line.split(":")[0] for line in lines] == ["No progress"]


def test_each_choice_is_logged_once_and_a_flood_shares_lines(caplog):
    chances, narrator = [step / 1000 for step in range(1, 801)], Narrator(GRID)
    with caplog.at_level(logging.INFO, "so101d"):
        for slot in range(400):
            choices = tuple(Choice(chance, "3") for chance in chances[2 * slot : 2 * slot + 2])
            narrator.tell(tick(2 * slot, policy=PolicyUse(False, 0, 0.001, choices, "3")))
            narrator.tell(tick(2 * slot + 1, policy=PolicyUse(False, 0, None, (), "3")))
        narrator.flush(everything=True)
    lines = [line for line in caplog.messages if "cho" in line]
    assert [float(each) for each in re.findall(r"0\.\d+", " ".join(lines))] == chances
    assert len(lines) < 30


def test_overruns_policy_misses_and_stale_readings_are_counted_apart():
    figures, missed = Figures(), PolicyUse(True, 0, None, (), None)
    for each in [
        tick(0, read=0.03),
        tick(2, policy=missed),
        tick(3, policy=missed),
        tick(4, readings=(None, None, None, *READINGS[3:])),
    ]:
        figures.add(each)
    for line in ["loop overruns: 1 (slots skipped: 1)", "policy misses: 2", "stale readings: 3", "22.50 Hz"]:
        assert line in figures.summary()


def test_quantiles_are_within_two_percent():
    durations = Durations()
    for value in range(1, 1001):
        durations.add(value / 1e5)
    assert [durations.quantile(share) for share in (0.5, 0.99, 1)] == pytest.approx(
        [0.005, 0.0099, 0.01], rel=0.02
    )
