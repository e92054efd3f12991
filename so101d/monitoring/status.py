"""A daemon's status, as `status --json` and the client give it. Keys are added, and never change."""

from typing import Any

from so101d.core.conditions import Finding
from so101d.core.joints import JOINTS
from so101d.core.launch import Config
from so101d.core.messages import Tick
from so101d.core.requests import PolicyChoice
from so101d.core.state import State
from so101d.monitoring.figures import Durations, Figures


def describe(
    config: Config, tick: Tick | None, figures: Figures, policy: PolicyChoice | None
) -> dict[str, Any]:
    state = tick.state if tick else State()
    ages = frame_ages(tick) if tick else [None] * len(config.settings.cameras)
    return {
        "mode": state.mode.value,
        "source": state.source and state.source.value,
        "policy": policy and {"spec": policy.spec, "task": policy.task, "episode": policy.episode},
        "fault": state.fault and _finding(state.fault),
        "findings": [_finding(each) for each in state.findings],
        "units": config.settings.units,
        "target_rate_hz": config.settings.rate_hz,
        "rate_hz": figures.rate_hz,
        "ticks": figures.ticks,
        "overruns": figures.overruns,
        "skipped_slots": figures.skipped_slots,
        "policy_misses": figures.policy_misses,
        "stale_readings": figures.stale_readings,
        "limited_ticks": figures.limited_ticks,
        "realtime": figures.privileges.realtime,
        "locked_memory": figures.privileges.locked_memory,
        "stages_ms": {name: _spread(each) for name, each in figures.stages.items()},
        "tick_ms": _spread(figures.whole),
        "policy_ms": _spread(figures.policy) if figures.policy.count else None,
        "cameras": {
            name: {"frame_age_ms": None if age is None else age * 1e3}
            for name, age in zip(config.settings.cameras, ages, strict=True)
        },
        "joints": {name: _joint(config, state, figures, joint) for joint, name in enumerate(JOINTS)},
    }


def frame_ages(tick: Tick) -> list[float | None]:
    return [tick.age_of(frame) for frame in tick.frames]


def _finding(finding: Finding) -> dict[str, str]:
    return {
        "condition": finding.condition.value,
        "severity": finding.severity.name.lower(),
        "message": finding.message,
    }


def _spread(durations: Durations) -> dict[str, float]:
    shares = {"p50": 0.5, "p99": 0.99, "worst": 1}
    return {name: durations.quantile(share) * 1e3 for name, share in shares.items()}


def _joint(config: Config, state: State, figures: Figures, joint: int) -> dict[str, Any]:
    reading, goal = state.watches[joint].last, state.goals[joint]

    def value(position: int) -> float:
        return config.follower.to_value(joint, position, config.settings.units)

    return {
        "position": reading and value(reading.position),
        "goal": None if goal is None else value(goal),
        "torque": reading and reading.torque,
        "load_percent": reading and reading.load / 10,
        "volts": reading and reading.decivolts / 10,
        "celsius": reading and reading.celsius,
        "lost_replies": figures.lost[joint],
        "corrupt_replies": figures.corrupt[joint],
    }
