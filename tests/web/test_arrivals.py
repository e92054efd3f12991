import asyncio

import pytest

from so101d.web.connections import Arrivals

QUICK, SLOW, STALL = 0.03, 0.2, 0.3


class Process:
    def __init__(self):
        self.now = 0.0
        self.arrivals = Arrivals(lambda: self.now)
        self.turns(*[QUICK] * 30)

    def turns(self, *gaps):
        for gap in gaps:
            self.now += gap
            self.arrivals.turn()

    def date_of_a_request(self):
        self.now += 0.001
        return asyncio.run(self.arrivals.earliest())


def test_a_request_is_dated_when_it_is_handled():
    process = Process()
    assert process.date_of_a_request() == process.now


@pytest.mark.parametrize("gap", [QUICK, SLOW, STALL])
def test_for_some_turns_after_a_stall_a_request_is_dated_before_it(gap):
    process = Process()
    before = process.now
    process.turns(1, *[gap] * 6)
    assert process.date_of_a_request() == before
    process.turns(*[SLOW] * 8)
    assert process.date_of_a_request() == process.now


def test_after_a_stall_a_request_lets_others_in_first():
    process, order = Process(), []
    process.now += 1

    async def command_then_stop():
        asyncio.get_running_loop().call_soon(order.append, "stop")
        await process.arrivals.earliest()
        order.append("command")

    asyncio.run(command_then_stop())
    assert order == ["stop", "command"]
