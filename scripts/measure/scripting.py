"""How soon a script's target reaches the wire, and how soon the arm holds without one: python scripting.py"""

import random
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np

import so101d
from tests.rig import Bench

SENDS, SILENCES = 300, 20
PAN = 1


def sends(arm, bench):
    """For each: how long the call took, and how many goal writes went out after it without its target."""
    for number in range(SENDS):
        pan = 0.5 + number % 2
        time.sleep(random.uniform(0, 1 / 30))
        called = time.monotonic()
        arm.send({"shoulder_pan": pan})
        returned = time.monotonic()
        time.sleep(0.11)
        goals = [(at, row[PAN]) for at, row in bench.follower.timed_goals() if at > called and PAN in row]
        wanted = round(bench.rig.calibration.to_count(0, pan, "degrees"))
        arrival = next((at for at, goal in goals if goal == wanted), np.inf)
        # A tick takes its commands as it begins, so one that has begun to read is no longer the next.
        ticks = [each.time for each in bench.follower.requests if not each.writes()]
        yield returned - called, arrival - called, sum(returned < at < arrival for at in ticks)
        bench.follower.requests.clear()


def silences(arm, bench):
    for number in range(SILENCES):
        called = time.monotonic()
        arm.send({"shoulder_pan": 90 * (-1) ** number})
        time.sleep(0.8)
        goals = [(at, row[PAN]) for at, row in bench.follower.timed_goals() if PAN in row]
        yield max(at for (_, before), (at, after) in pairwise(goals) if before != after) - called


with (
    tempfile.TemporaryDirectory() as folder,
    Bench(Path(folder), cameras=()) as bench,
    so101d.connect(bench.config) as arm,
):
    arm.move_to([0, -30, 40, 50, 0, 20])
    calls, delays, ticks = np.array(list(sends(arm, bench))).T
    print(f"send returns in {np.median(calls) * 1e3:.1f} ms (median of {SENDS})")
    print(f"call to wire: {np.median(delays) * 1e3:.0f} ms median, {delays.max() * 1e3:.0f} ms at most")
    print(f"on the wire in the next tick: {np.mean(ticks <= 1):.1%}")
    print(
        f"last change of a goal after the last send: {max(silences(arm, bench)):.2f} s at most, of {SILENCES}"
    )
