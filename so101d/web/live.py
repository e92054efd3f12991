"""What the dashboard draws, beyond the status: the rig's fixed facts, and the last minute of ticks."""

import time
from collections import deque
from statistics import fmean
from typing import Any

from so101d.core.calibration import Calibration
from so101d.core.kinematics import link_points
from so101d.core.launch import Config
from so101d.core.messages import Tick
from so101d.core.rules import rules_of
from so101d.core.state import Mode, State
from so101d.monitoring.figures import STAGES
from so101d.web.choices import existing_datasets

_HISTORY_SECONDS = 60


def describe_rig(config: Config) -> dict[str, Any]:
    settings = config.settings
    rules = rules_of(config)
    counts = ([end for each in rules for end in each.low], [end for each in rules for end in each.high])
    ends = (config.calibration.to_values(pose, settings.units) for pose in counts)
    return {
        "limits": {name: sorted(pair) for name, *pair in zip(config.rig.joints, *ends, strict=True)},
        "warm_celsius": settings.limits.warm_c,
        "hot_celsius": settings.limits.hot_c,
        "leader": config.has_leader,
        "cameras": list(settings.cameras),
        "policies": list(settings.web.policies),
        "dataset_folders": list(settings.web.datasets),
        "datasets": existing_datasets(settings.web),
    }


class Recent:
    """`describe` runs in another thread than `add`, so it works on copies."""

    def __init__(self, config: Config) -> None:
        self._arms = config.arms
        self._ticks: deque[Tick] = deque(maxlen=round(config.settings.rate_hz) + 1)
        self._worst: dict[int, float] = {}

    def add(self, tick: Tick) -> None:
        self._ticks.append(tick)
        if tick.state.mode != Mode.DISCONNECTED:
            second = int(tick.time)
            self._worst[second] = max(self._worst.get(second, 0), round(tick.stages.total * 1e3, 2))
            if len(self._worst) > _HISTORY_SECONDS:
                del self._worst[next(iter(self._worst))]

    def describe(self) -> dict[str, Any] | None:
        ticks, worst, now = list(self._ticks), self._worst.copy(), time.monotonic()
        if not ticks:
            return None
        span = ticks[-1].time - ticks[0].time
        poses = {
            arm.name: _poses(arm.follower, state)
            for arm, state in zip(self._arms, ticks[-1].states, strict=True)
        }
        return {
            "tick_age_ms": (now - ticks[-1].time) * 1e3,
            "rate_hz": (len(ticks) - 1) / span if span else 0,
            "stages_ms": {name: fmean(getattr(each.stages, name) for each in ticks) * 1e3 for name in STAGES},
            "worst_tick_ms": [worst.get(int(now) - age) for age in reversed(range(_HISTORY_SECONDS))],
            **(poses.get("") or {"arms": poses}),
        }


def _poses(calibration: Calibration, state: State) -> dict[str, Any]:
    goals = [at if goal is None else goal for at, goal in zip(state.positions, state.goals, strict=False)]
    pose, goal = (calibration.to_values(each, "degrees") for each in (state.positions, goals))
    return {
        "pose_degrees": pose or None,
        "goal_degrees": goal or None,
        "pose_points": link_points(pose) if pose else None,
        "goal_points": link_points(goal) if goal else None,
    }
