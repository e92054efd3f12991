"""A daemon's status, for a person."""

from typing import Any

from so101d.core.messages import Privileges

_JOINT_COLUMNS = {
    "position": ("position", ".1f"),
    "goal": ("goal", ".1f"),
    "load %": ("load_percent", ".0f"),
    "volts": ("volts", ".1f"),
    "°C": ("celsius", "d"),
    "lost": ("lost_replies", "d"),
    "corrupt": ("corrupt_replies", "d"),
}


def as_text(status: dict[str, Any]) -> str:
    findings = [*filter(None, [status["fault"]]), *status["findings"]]
    facts = {
        "daemon": f"so101d {status['command']}, process {status['pid']}",
        "mode": status["mode"] + (f", source {status['source']}" if status["source"] else ""),
        "activity": status["activity"],
        "waiting for": status["waiting_for"],
        "moves in": status["moves_in_s"] is not None and f"{status['moves_in_s']:.1f} s",
        "accepts": ", ".join(status["accepts"]),
        "policy": status["policy"] and status["policy"]["spec"],
        "recording": status["recording"] and status["recording"]["summary"],
        "being saved": status["episodes_being_saved"],
        "rate": f"{status['rate_hz']:.2f} Hz of {status['target_rate_hz']:g}, {status['ticks']} ticks",
        "overruns": f"{status['overruns']} (slots skipped: {status['skipped_slots']})",
        "misses": f"{status['policy_misses']} by the policy, {status['stale_readings']} stale readings",
        "workspace": status.get("workspace") and _workspace(status["workspace"]),
        "granted": Privileges(status["realtime"], status["locked_memory"], status.get("short_slice", False)),
        "frame age": ", ".join(
            f"{name} {'none' if (age := camera['frame_age_ms']) is None else f'{age:.0f} ms'}"
            for name, camera in status["cameras"].items()
        ),
    }
    width = max(map(len, status["joints"])) + 1
    times = {**status["stages_ms"], "whole tick": status["tick_ms"], "policy call": status["policy_ms"]}
    times["picture age"] = status.get("picture_age_ms")
    return "\n".join(
        [
            *(f"{name:<14}{text}" for name, text in facts.items() if text),
            *dict.fromkeys(f"{each['severity']:<14}{each['message']}" for each in findings),
            "",
            _row("stage (ms)", ["p50", "p99", "worst"]),
            *(_row(name, [f"{ms:.2f}" for ms in each.values()]) for name, each in times.items() if each),
            "",
            _row("joint", list(_JOINT_COLUMNS), width),
            *(_row(name, _joint_cells(joint), width) for name, joint in status["joints"].items()),
            *(["", *targets_as_text(status["targets"], status["units"])] if status["dry_run"] else []),
        ]
    )


def targets_as_text(targets: dict[str, dict[str, list[float]]], units: str) -> list[str]:
    if not targets:
        return ["Targets: the policy gave none"]
    width = max(map(len, targets))
    lines = [
        f"Targets, in {units} (the gripper from 0 to 100)",
        f"{'requested':>{width + 22}}{'allowed':>20}",
    ]
    for name, spans in targets.items():
        (low, high), (least, most) = spans.values()
        cells = "".join(f" {f'{start:z.1f} to {end:z.1f}':>19}" for start, end in spans.values())
        lines.append(f"  {name:<{width}}{cells}{'  OUTSIDE' if low < least or high > most else ''}")
    return lines


def _workspace(guard: dict[str, Any]) -> str:
    now = f"limiting ({', '.join(guard['limiting'])})" if guard["limiting"] else "clear"
    counts = ", ".join(f"{name} {ticks}" for name, ticks in guard["limited_ticks"].items() if ticks)
    return f"{now}; limited ticks: {counts or 'none'}"


def _joint_cells(joint: dict[str, Any]) -> list[str]:
    return ["-" if joint[key] is None else format(joint[key], form) for key, form in _JOINT_COLUMNS.values()]


def _row(name: str, cells: list[str], width: int = 14) -> str:
    return name.ljust(width) + "".join(f"{cell:>9}" for cell in cells)
