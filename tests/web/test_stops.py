import asyncio

import pytest

from so101d.web.stops import Stops

QUICK, SLOW, STALL = 0.03, 0.2, 0.3


class Process:
    def __init__(self):
        self.now = 0.0
        self.stops = Stops(lambda: self.now)
        self.turns(*[QUICK] * 30)

    def turns(self, *gaps):
        for gap in gaps:
            self.now += gap
            self.stops.turn()

    def refuses_a_command(self):
        self.now += 0.001
        return self.stops.came_since(asyncio.run(self.stops.arrival()))


@pytest.mark.parametrize("note", [Stops.note_request, Stops.note_tick])
def test_a_command_may_follow_a_stop_at_once(note):
    process = Process()
    note(process.stops)
    assert not process.refuses_a_command()


@pytest.mark.parametrize("note", [Stops.note_request, Stops.note_tick])
@pytest.mark.parametrize("gap", [QUICK, SLOW, STALL])
def test_a_stop_that_waited_through_a_stall_outranks_commands_for_some_turns(note, gap):
    process = Process()
    process.now += 1
    note(process.stops)
    process.turns(*[gap] * 6)
    assert process.refuses_a_command()
    process.turns(*[gap] * 4)
    assert not process.refuses_a_command()


def test_after_a_stall_a_command_lets_a_stop_in_first():
    process = Process()
    process.now += 1

    async def command_then_stop():
        asyncio.get_running_loop().call_soon(process.stops.note_request)
        return process.stops.came_since(await process.stops.arrival())

    assert asyncio.run(command_then_stop())


def test_a_stop_from_before_the_stall_outranks_nothing():
    process = Process()
    process.stops.note_request()
    process.turns(STALL)
    assert not process.refuses_a_command()
