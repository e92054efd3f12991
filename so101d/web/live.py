"""What the dashboard draws, beyond the status: the rig's fixed facts, and the last minute of ticks."""

from collections import deque
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import Any

from msgspec import to_builtins

from so101d.core.calibration import Calibration
from so101d.core.kinematics import link_points
from so101d.core.launch import Config
from so101d.core.messages import Tick
from so101d.core.rules import rules_of
from so101d.core.state import Mode, State
from so101d.core.tunes import TUNES
from so101d.monitoring.figures import STAGES
from so101d.web.choices import existing_datasets, fitted_policies, local_folders
from so101d.web.fits import KINDS

_HISTORY_SECONDS = 60


def describe_rig(config: Config) -> dict[str, Any]:
    settings, workspace = config.settings, config.settings.workspace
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
        "local_folders": local_folders(settings.web),
        "fitted": list(fitted_policies(settings.web)),
        "kinds": KINDS,
        "tunes": TUNES,
        "arms": {
            name: {
                "base": to_builtins(station.base),
                "floor_mm": workspace and workspace.table_of(name).floor_mm,
            }
            for name, station in settings.stations.items()
        },
        "box": to_builtins(workspace and workspace.box),
    }


@dataclass
class _Second:
    worst_ms: float = 0
    overruns: int = 0
    policy_misses: int = 0
    bus_errors: int = 0
    policy_ms: list[float] = field(default_factory=list)
    picture_age_ms: list[float] = field(default_factory=list)

    def add(self, tick: Tick) -> None:
        self.worst_ms = max(self.worst_ms, round(tick.stages.total * 1e3, 2))
        self.overruns += tick.overrun > 0
        self.bus_errors += sum(tick.lost) + sum(tick.corrupt)
        if tick.policy:
            self.policy_misses += tick.policy.missed
            if tick.policy.seconds is not None:
                self.policy_ms.append(tick.policy.seconds * 1e3)
        if (age := tick.picture_age) is not None:
            self.picture_age_ms.append(age * 1e3)


class Recent:
    """`describe` runs in another thread than `add`, so it works on copies."""

    def __init__(self, config: Config) -> None:
        self._arms = config.arms
        self._ticks: deque[Tick] = deque(maxlen=round(config.settings.rate_hz) + 1)
        self._seconds: dict[int, _Second] = {}

    def add(self, tick: Tick) -> None:
        self._ticks.append(tick)
        if tick.state.mode != Mode.DISCONNECTED:
            self._seconds.setdefault(int(tick.time), _Second()).add(tick)
            if len(self._seconds) > _HISTORY_SECONDS:
                del self._seconds[next(iter(self._seconds))]

    def describe(self, now: float) -> dict[str, Any] | None:
        ticks, seconds = list(self._ticks), self._seconds.copy()
        if not ticks:
            return None
        minute = [seconds.get(int(now) - age) for age in reversed(range(_HISTORY_SECONDS))]
        span = ticks[-1].time - ticks[0].time
        poses = {
            arm.name: _poses(arm.follower, state)
            for arm, state in zip(self._arms, ticks[-1].states, strict=True)
        }
        return {
            "tick_age_ms": (now - ticks[-1].time) * 1e3,
            "rate_hz": (len(ticks) - 1) / span if span else 0,
            "stages_ms": {name: fmean(getattr(each.stages, name) for each in ticks) * 1e3 for name in STAGES},
            "worst_tick_ms": [each and each.worst_ms for each in minute],
            "last_minute": _summed([each for each in minute if each]),
            **(poses.get("") or {"arms": poses}),
        }


def _summed(seconds: list[_Second]) -> dict[str, Any]:
    def spread(name: str) -> dict[str, float] | None:
        times = [ms for each in seconds for ms in getattr(each, name)]
        return {"p50": median(times), "worst": max(times)} if times else None

    counts = ("overruns", "policy_misses", "bus_errors")
    return {
        **{name: sum(getattr(each, name) for each in seconds) for name in counts},
        **{name: spread(name) for name in ("policy_ms", "picture_age_ms")},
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
