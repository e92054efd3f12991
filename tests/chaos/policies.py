"""Policies that pass their trial call, and then misbehave."""

import math
import random
import time

import so101d


def _pose(seconds):
    swing = math.sin(2 * seconds)
    return [40 * swing, -40 + 30 * swing, 40 - 30 * swing, 30 + 20 * swing, 60 * swing, 40 + 30 * swing]


def _misbehaves(obs):
    return obs.time % 1 > 0.6


def _is_calm(obs):
    """Asking for the present pose ends the ramp, so that what follows meets the full speed."""
    return obs.time % 2 < 0.2


def wild(obs):
    reach = random.choice([90, 400, 1e30])
    return obs.state if _is_calm(obs) else [random.uniform(-reach, reach) for _ in range(6)]


def extreme(obs):
    """Long enough at each end for the joints to get there."""
    return obs.state if _is_calm(obs) else [1000 if obs.time % 2 < 1 else -1000] * 6


def slow(obs):
    time.sleep(random.choice([0.02, 0.1, 0.7]))
    return _pose(obs.time)


def raising(obs):
    if _misbehaves(obs):
        raise random.choice([ValueError("on purpose"), so101d.Decline("on purpose")])
    return _pose(obs.time)


def nan(obs):
    return [random.choice([math.nan, math.inf, 0]) for _ in range(6)] if _misbehaves(obs) else _pose(obs.time)


def chunked(obs):
    time.sleep(0.2)
    return [_pose(obs.time + row / 30) for row in range(300)]


chunked.spec = so101d.Spec(cameras=["up"], start_pose=_pose(0))
