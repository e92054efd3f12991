"""A policy behind the daemon's runner and feed, on a virtual clock, with an arm that lags a little."""

import functools
import os
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from numpy.lib.stride_tricks import sliding_window_view

from so101d import Decline, Spec
from so101d.control.controller import Moment
from so101d.control.policy_feed import PolicyFeed
from so101d.core.launch import ArmConfig, Config
from so101d.core.requests import PolicyChoice
from so101d.core.schedule import Grid
from so101d.core.settings import FollowerSettings, Settings
from so101d.datasets.episodes import read_episodes
from so101d.ipc.ring import Ring, create_ring
from so101d.policies.runner import Runner
from so101d.sim.arms import FOLLOWER

GRID = Grid(0.0, 1 / 30)
_FOLLOWING = 0.3


def config_for(arms):
    names = ("",) if arms == 1 else ("left", "right")
    return Config(
        Settings(FollowerSettings("port", "file")), tuple(ArmConfig(each, FOLLOWER) for each in names)
    )


class Link:
    """Each answer takes `latency(number of the call)` ticks."""

    def __init__(self, runner, latency):
        self.runner, self.latency, self.now = runner, latency, 0.0
        self.asked_at, self._coming, self._due = [], None, 0.0

    def send(self, sample):
        self.runner.remember(sample)
        if self._coming is None and self.runner.is_asked:
            seconds = self.latency(len(self.asked_at)) * GRID.period
            self.asked_at.append(sample.slot)
            try:
                chunk = self.runner.answer()
            except Decline:
                chunk = self.runner.no_answer()
            self._coming, self._due = replace(chunk, seconds=seconds), self.now + seconds - 1e-9
        return True

    def wait(self, until):
        self.now = until
        return self._coming is not None and self._due <= until

    def receive(self):
        if not self.wait(self.now):
            return []
        chunk, self._coming = self._coming, None
        return [chunk]


@dataclass
class Run:
    """One row for each tick, in the policy's units. A target is NaN where there was none."""

    targets: np.ndarray
    states: np.ndarray
    missed: np.ndarray
    asked_at: list
    findings: list


def play(
    policy,
    ticks,
    latency=0,
    start=(0,) * 6,
    speed=1.0,
    engagement=lambda tick: 1,
    images=lambda tick: {},
    task="",
):
    config = config_for(len(start) // 6)
    calibration, units = config.calibration, getattr(policy, "spec", Spec()).units or "degrees"
    descriptors = {name: create_ring(frame.nbytes) for name, frame in images(0).items()}
    rings = {name: Ring(each) for name, each in descriptors.items()}
    runner = Runner(policy, PolicyChoice("it", speed=speed, task=task), config, descriptors)
    for each in descriptors.values():
        os.close(each)
    link = Link(runner, latency if callable(latency) else lambda call: latency)
    feed = PolicyFeed(link, GRID, list(rings))
    position = goal = np.array(calibration.to_counts(start, units))
    targets, states, missed, findings = [], [], [], []
    for tick in range(ticks):
        link.now, counts = GRID.start(tick), tuple(round(each) for each in position)
        for name, frame in images(tick).items():
            rings[name].put(frame.tobytes(), frame.shape[1], frame.shape[0], link.now)
        frames = tuple(ring.newest() for ring in rings.values())
        moment = Moment(tick, link.now, engagement(tick), counts, frames, (None,) * len(start))
        target, use = feed.target(moment)
        findings += feed.findings(moment, asked=True)
        goal = goal if target is None else np.array(target)
        position = position + _FOLLOWING * (goal - position)
        targets.append(target or [np.nan] * len(start))
        states.append(calibration.to_values(counts, units))
        missed.append(use.missed)
    # `to_values` would clamp them.
    zero, one = (np.array(calibration.to_counts([value] * len(start), units)) for value in (0, 1))
    return Run(
        (np.array(targets) - zero) / (one - zero), np.array(states), np.array(missed), link.asked_at, findings
    )


class StandIn:
    """Behaves as ACT does: it answers the median next 100 actions of the 50 nearest demonstrated states."""

    def __init__(self, dataset):
        episodes = read_episodes(dataset)
        self.starts = [each.states[0] for each in episodes]
        self._states = np.concatenate([each.states[:-99] for each in episodes])
        self._chunks = np.concatenate([sliding_window_view(each.actions, 100, axis=0) for each in episodes])
        self._chunk = functools.cache(self._find_chunk)

    def __call__(self, obs):
        return self._chunk(tuple(obs.state))

    def _find_chunk(self, state):
        nearest = np.argpartition(((self._states - np.float32(state)) ** 2).sum(axis=1), 50)[:50]
        return np.median(self._chunks[nearest], axis=0).T

    def departures(self, latency, runs=50, ticks=300, **playback):
        """How many runs, each from a demonstration's first pose, get far from it."""
        self.spec = Spec(units="percent", **playback)
        runs = (play(self, ticks, latency, start).states for start in self.starts[:runs])
        return sum(np.abs(states - states[0])[:, :5].max() > 30 for states in runs)
