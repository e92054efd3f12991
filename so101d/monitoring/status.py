"""A daemon's status, as `status --json` and the client give it. Keys are added, and never change."""

from collections.abc import Sequence
from typing import Any

import msgspec

from so101d.core import boundaries
from so101d.core.addresses import shown_spec
from so101d.core.conditions import Condition, Finding
from so101d.core.joints import JOINTS
from so101d.core.launch import Config
from so101d.core.messages import LOST_CAMERA_SECONDS, Progress, Tick
from so101d.core.motion import unknown_joints
from so101d.core.state import State
from so101d.core.supervisor import activity
from so101d.core.supervisor.model import PolicyPart, Supervision
from so101d.monitoring.figures import Durations, Figures
from so101d.monitoring.ranges import Ranges

_STALE_SECONDS = 1.0


def describe(
    config: Config,
    s: Supervision,
    findings: Sequence[Finding],
    figures: Figures,
    ranges: Ranges,
    backlog: int,
    now: float,
) -> dict[str, Any]:
    """`findings` are the main process's own."""
    tick, state = s.tick, s.arm
    ticking = tick is not None and now - tick.time < _STALE_SECONDS + 1 / config.settings.rate_hz
    if not ticking and figures.ticks:
        findings = [Finding(Condition.NO_TICKS), *findings]
    if s.recorder_trouble:
        findings = [
            *findings,
            Finding(
                Condition.RECORDING_FAILED, detail=f"{s.recorder_trouble}, so nothing is being recorded."
            ),
        ]
    if s.ended and s.ended.cause == "recording_failed":
        findings = [*findings, Finding(Condition.RECORDING_FAILED, detail=s.ended.message)]
    known = s.arms if ticking else [State()] * len(config.arms)
    ages = frame_ages(tick) if tick else [None] * len(config.settings.cameras)
    doing = msgspec.to_builtins(activity.describe(s))
    return {
        "stamp": now,
        "mode": state.mode.value,
        "source": state.source and state.source.value,
        **doing,
        "policy": _policy(s, s.loading or s.job.policy),
        "targets": ranges.by_joint() if doing["dry_run"] else None,
        "recording": _recording(s, backlog),
        "episodes_being_saved": backlog,
        "fault": state.fault and _finding(state.fault),
        "findings": [_finding(each) for each in dict.fromkeys([*state.findings, *findings])],
        "units": config.settings.units,
        "target_rate_hz": config.settings.rate_hz,
        "rate_hz": figures.rate_hz,
        "ticks": figures.ticks,
        "overruns": figures.overruns,
        "skipped_slots": figures.skipped_slots,
        "policy_misses": figures.policy_misses,
        "stale_readings": figures.stale_readings,
        "limited_ticks": figures.limited_ticks,
        "workspace": config.settings.workspace
        and {
            "limiting": boundaries.named(tick.output.limited) if tick and ticking else [],
            "limited_ticks": dict(figures.guarded_ticks),
        },
        "realtime": figures.privileges.realtime,
        "locked_memory": figures.privileges.locked_memory,
        "short_slice": figures.privileges.short_slice,
        "stages_ms": {name: _spread(each) for name, each in figures.stages.items()},
        "tick_ms": _spread(figures.whole),
        "policy_ms": _spread(figures.policy) if figures.policy.count else None,
        "picture_age_ms": _spread(figures.picture_age) if figures.picture_age.count else None,
        "cameras": {
            name: {"frame_age_ms": age and age * 1e3, "live": age is not None and age < LOST_CAMERA_SECONDS}
            for name, age in zip(config.settings.cameras, ages, strict=True)
        },
        "joints": {name: _joint(config, known, figures, at) for at, name in enumerate(config.rig.joints)},
        **({"arms": _arms(config, known)} if len(known) > 1 else {}),
    }


def frame_ages(tick: Tick) -> list[float | None]:
    return [tick.age_of(frame) for frame in tick.frames]


def _policy(s: Supervision, part: PolicyPart | None) -> dict[str, Any] | None:
    if part is None:
        return None
    choice = part.choice
    facts = {"task": choice.task, "episode": choice.episode, "speed": choice.speed}
    return {"spec": shown_spec(choice.spec), **facts, "loading": part.id not in s.starts}


def _recording(s: Supervision, backlog: int) -> dict[str, Any] | None:
    if s.recording is None:
        return None
    progress, order = s.progress or Progress(), s.recording.order
    timer = f" {progress.seconds:.1f} of {progress.seconds_wanted:g} s" if progress.seconds_wanted else ""
    done = f"{progress.done} of {order.episodes}" if order.episodes else progress.done
    shown = (
        "phase",
        "episode",
        "seconds",
        "seconds_wanted",
        "free_bytes",
        "verdict",
        "outcome",
        "successes",
        "failures",
    )
    return {
        "summary": f"episode {progress.episode}, {progress.phase}{timer}, {done} done",
        "dataset": order.dataset,
        "task": order.task,
        "episodes_done": progress.done,
        "episodes_wanted": order.episodes,
        "backlog": backlog,
        **{key: getattr(progress, key) for key in shown},
    }


def _finding(finding: Finding) -> dict[str, str]:
    return {
        "condition": finding.condition.value,
        "severity": finding.severity.name.lower(),
        "message": finding.message,
        **({"arm": finding.arm} if finding.arm else {}),
    }


def _arms(config: Config, states: Sequence[State]) -> dict[str, Any]:
    return {
        name: {"mode": state.mode.value, "fault": state.fault and _finding(state.fault)}
        for name, state in zip(config.rig.arms, states, strict=True)
    }


def _spread(durations: Durations) -> dict[str, float]:
    shares = {"p50": 0.5, "p99": 0.99, "worst": 1}
    return {name: durations.quantile(share) * 1e3 for name, share in shares.items()}


def _joint(config: Config, states: Sequence[State], figures: Figures, at: int) -> dict[str, Any]:
    arm, joint = divmod(at, len(JOINTS))
    state = states[arm]
    unknown = joint in unknown_joints(state)
    reading, goal = (None, None) if unknown else (state.watches[joint].last, state.goals[joint])

    def value(position: int) -> float:
        return config.arms[arm].follower.to_value(joint, position, config.settings.units)

    return {
        "position": reading and value(reading.position),
        "goal": None if goal is None else value(goal),
        "torque": reading and reading.torque,
        "load_percent": reading and reading.load / 10,
        "volts": reading and reading.decivolts / 10,
        "celsius": reading and reading.celsius,
        "lost_replies": figures.lost[at],
        "corrupt_replies": figures.corrupt[at],
    }
