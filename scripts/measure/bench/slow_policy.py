"""A policy that computes for 100 ms, and answers with half a second of a slow wave."""

import math
import time

ROWS = 15


def chunk(seconds):
    done = time.monotonic() + 0.1
    while time.monotonic() < done:
        pass
    return [[20 * math.sin(seconds + row / 30), 0, 0, 0, 0, 30] for row in range(ROWS)]


def policy(observation):
    return chunk(observation.time)
