"""A real ring, and a camera on a virtual clock whose frames arrive with some scatter."""

import os
import random
from itertools import pairwise
from types import SimpleNamespace

import pytest

from so101d.control.frame_picker import FramePicker
from so101d.ipc import ring as ring_module
from so101d.ipc.ring import Ring, create_ring

PERIOD, SCATTER, DECODING, TICKS = 1 / 30, 0.0015, 0.02, 300


@pytest.fixture
def film(monkeypatch):
    """Gives the number of each tick's frame, and how long the newest frame had been there if it was left."""
    descriptor = create_ring(3)
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(ring_module, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def film(fps, phase):
        ring, scatter = Ring(descriptor), random.Random(0)
        picker, numbers, left_for, shot = FramePicker(ring, PERIOD), [], [], 0
        due = phase
        for now in (tick * PERIOD for tick in range(3, TICKS)):
            while due <= now:
                clock.now = due
                ring.put(memoryview(bytes(3)), 1, 1, shot / fps + phase - DECODING)
                shot += 1
                due = shot / fps + phase + scatter.uniform(-SCATTER, SCATTER)
            numbers.append(picker.pick(now).number)
            if numbers[-1] != ring.newest().number:
                left_for.append(now - clock.now)
        return numbers, left_for

    yield film
    os.close(descriptor)


def irregular(numbers):
    return sum(later - earlier != 1 for earlier, later in pairwise(numbers))


@pytest.mark.parametrize("phase_ms", [-6, -5, -4, -3, -2, -1, 0, 1, 2, 15])
def test_a_camera_at_our_rate_gives_each_tick_the_next_frame_whatever_its_phase(film, phase_ms):
    numbers, left_for = film(30, phase_ms / 1000)
    assert irregular(numbers) <= 1
    assert max(left_for, default=0) < 0.004


@pytest.mark.parametrize("fps", [29.97, 30.03])
def test_a_camera_that_drifts_past_the_tick_costs_one_frame(film, fps):
    numbers, _ = film(fps, -0.007 if fps < 30 else 0.002)
    assert irregular(numbers) == 1


@pytest.mark.parametrize("fps", [15, 60])
def test_a_camera_at_another_rate_gives_its_newest_frame(film, fps):
    _, left_for = film(fps, 0)
    assert left_for == []
