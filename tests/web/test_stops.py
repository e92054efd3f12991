import asyncio

import pytest

from so101d.web.stops import Stops

TICK = 1 / 30


class Process:
    def __init__(self):
        self.now = 0.0
        self.stops = Stops(30, lambda: self.now)
        self.ticks(*[TICK] * 30)

    def ticks(self, *gaps, with_stop=False):
        for gap in gaps:
            self.now += gap
            self.stops.note_ticks(with_stop)

    def refuses_a_command(self):
        self.now += 0.001
        return self.stops.came_since(asyncio.run(self.stops.arrival()))


def test_a_command_may_follow_a_stop_at_once():
    process = Process()
    process.stops.note_stop()
    assert not process.refuses_a_command()


@pytest.mark.parametrize("gaps", [(), (TICK,) * 5, (0.3,), (0.2,) * 5, (0.3, TICK) * 10])
def test_a_stop_that_waited_through_a_stall_outranks_commands_until_they_are_all_in(gaps):
    process = Process()
    process.ticks(1, with_stop=True)
    process.ticks(*gaps)
    assert process.refuses_a_command()
    process.ticks(*[TICK] * 10)
    assert not process.refuses_a_command()


def test_a_stop_from_before_the_stall_outranks_nothing():
    process = Process()
    process.stops.note_stop()
    process.ticks(1)
    assert not process.refuses_a_command()
