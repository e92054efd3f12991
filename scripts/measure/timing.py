"""What the timing scripts share: a bare loop as the machine's floor, and figures from the wire."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from so101d.ipc.realtime import CONTROL_PRIORITY, take_priority
from so101d.sim.chain import Instruction

PERIOD = 1 / 30


@contextmanager
def bare_loop():
    """Gives a dict that afterwards holds the ticks and overruns of a loop that does nothing."""
    result = {}
    process = subprocess.Popen([sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    try:
        yield result
    finally:
        result.update(json.loads(process.communicate()[0]))


def exchanges(tap, since):
    """For each tick, the times of its first read request and of its goal write."""
    ticks, asked = [], None
    for request in list(tap.requests):
        if request.time >= since and request.instruction == Instruction.SYNC_READ:
            asked = asked or request.time
        elif asked and any(address == 42 for _, address, _ in request.writes()):
            ticks.append((asked, request.time))
            asked = None
    return np.array(ticks)


def slots_without_goal(ticks):
    slots = np.round((ticks[:, 0] - ticks[0, 0]) / PERIOD - 0.2)
    return int(slots[-1] + 1 - len(set(slots)))


def _tick_until_input_ends():
    import select

    take_priority(CONTROL_PRIORITY)
    origin, slot, ticks, overruns, skipped = time.monotonic(), 1, 0, 0, 0
    while not select.select([sys.stdin], [], [], 0)[0]:
        time.sleep(max(origin + slot * PERIOD - time.monotonic(), 0))
        reached = max(int((time.monotonic() - origin) / PERIOD), slot)
        ticks, overruns, skipped = ticks + 1, overruns + (reached > slot), skipped + reached - slot
        slot = reached + 1
    print(json.dumps({"ticks": ticks, "overruns": overruns, "skipped": skipped}))


if __name__ == "__main__":
    _tick_until_input_ends()
