"""The real loop on a virtual clock, with a stand-in for the tick's work."""

from itertools import pairwise
from types import SimpleNamespace

import pytest

from so101d.control import loop
from so101d.core.schedule import Grid
from so101d.core.state import Mode

GRID = Grid(1000.0, 1 / 30)


@pytest.fixture
def run(monkeypatch):
    def run(work, count, oversleep=lambda slot: 0.0002):
        clock, ticks = SimpleNamespace(now=GRID.origin + 0.01), []

        def sleep(seconds):
            clock.now += seconds + oversleep(GRID.slot_at(clock.now) + 1)

        def tick(planned, slot):
            ticks.append((slot, clock.now))
            clock.now += work(slot)
            return SimpleNamespace(
                slot=slot,
                overrun=max(clock.now - GRID.start(planned + 1), 0),
                state=SimpleNamespace(mode=Mode.ACTIVE),
                output=SimpleNamespace(done=len(ticks) == count),
            )

        monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=sleep))
        subject = loop.Loop.__new__(loop.Loop)
        subject._grid, subject._tick = GRID, tick
        subject._arms = SimpleNamespace(connect=lambda: None)
        subject._publish = subject._use_slack = lambda _: None
        subject.run()
        return ticks

    return run


@pytest.mark.slow
def test_an_hour_does_not_drift(run):
    slot, moment = run(lambda slot: 0.003 + slot % 7 * 0.004, 108_000)[-1]
    assert slot == 108_000
    assert moment == pytest.approx(GRID.origin + 3600, abs=0.0003)


def test_slots_missed_in_a_long_tick_are_skipped_without_a_burst(run):
    ticks = run(lambda slot: 0.11 if slot == 3 else 0.003, 6)
    assert [slot for slot, _ in ticks] == [1, 2, 3, 7, 8, 9]


@pytest.mark.parametrize("stall", [0.035, 0.05, 0.064, 0.1, 0.5])
def test_a_late_wake_up_makes_no_burst(run, stall):
    ticks = run(lambda _: 0.003, 8, lambda slot: stall if slot == 3 else 0.0002)
    assert min(later - earlier for (_, earlier), (_, later) in pairwise(ticks)) > GRID.period / 2
    assert ticks[-1][1] == pytest.approx(GRID.start(ticks[-1][0]), abs=0.0003)
