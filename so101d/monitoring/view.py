"""The live view in a terminal: joints, and where the tick's time goes."""

from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import Group, RenderableType
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text

from so101d.core.joints import clamp
from so101d.core.launch import Config
from so101d.core.messages import Tick
from so101d.core.state import Mode
from so101d.monitoring.figures import STAGES

_INDENT, _WIDTH = 20, 34
_ROW = "{:<20}{}{:>9}{:>9}{:>5}\n"
_STAGE_COLOURS = dict(zip(STAGES, ("red", "cyan", "magenta", "yellow", "green"), strict=True))
_MODE_COLOURS = {Mode.ACTIVE: "green", Mode.FAULT: "red", Mode.DISCONNECTED: "red"}


def render(config: Config, status: dict[str, Any], tick: Tick | None, lines: Sequence[str]) -> RenderableType:
    """`tick` gives only the bar of its stages."""
    # Laying these out as a table would take more CPU time than the control loop does.
    gauges = [
        *_headline(status),
        *_joints(config, status),
        *(_budget(tick, 1 / config.settings.rate_hz) if tick else ()),
    ]
    ages = [
        f"{name} {each['frame_age_ms']:.0f} ms" for name, each in status["cameras"].items() if each["live"]
    ]
    facts = {"frame age": "   ".join(ages), "waiting for": status["waiting_for"]}
    if (seconds := status["moves_in_s"]) is not None:
        facts["arm moves in"] = f"{seconds:.1f} s"
    if recording := status["recording"]:
        marked = f"; marked a {recording['outcome']}" if recording["outcome"] else ""
        facts["recording"], facts["verdict"] = recording["summary"], f"{recording['verdict'] or '-'}{marked}"
        facts["disk"] = f"{recording['free_bytes'] / 1e6:,.0f} MB free, {recording['backlog']} to encode"
    elif backlog := status["episodes_being_saved"]:
        facts["being saved"] = f"{backlog} episodes"
    findings = {each["message"]: each["severity"] for each in [status["fault"], *status["findings"]] if each}
    return Group(
        Segments(gauges),
        Text(status["activity"], "bold"),
        *(Text(name.ljust(_INDENT) + text) for name, text in facts.items() if text),
        *(Text(text, "yellow" if kind in ("warn", "refuse") else "red") for text, kind in findings.items()),
        *map(Text, lines),
    )


def _styled(text: str, style: str) -> Segment:
    return Segment(text, Style.parse(style))


def _headline(status: dict[str, Any]) -> Iterator[Segment]:
    yield Segment.line()
    yield _styled(
        f" {status['mode'].upper()} ", f"bold reverse {_MODE_COLOURS.get(status['mode'], 'yellow')}"
    )
    counts = (
        f"   {key.replace('_', ' ')} {status[key]}" for key in ("overruns", "policy_misses", "stale_readings")
    )
    yield Segment(f"  {status['rate_hz']:.2f} Hz{''.join(counts)}\n")


def _joints(config: Config, status: dict[str, Any]) -> Iterator[Segment]:
    yield _styled(_ROW.format("joint", "● measured  │ goal".ljust(_WIDTH), "value", "goal", "°C"), "dim")
    calibration, grippers = config.calibration, config.rig.grippers
    entries = calibration.joints
    for joint, (name, known) in enumerate(status["joints"].items()):
        entry, cells, values = entries[joint], ["·"] * _WIDTH, {}
        for key, mark in (("goal", "│"), ("position", "●")):
            values[key] = "unknown" if known["torque"] is None else "on" if known["torque"] else "off"
            if known[key] is not None:
                count = calibration.to_count(joint, known[key], status["units"])
                cells[clamp(int((count - entry.range_min) / entry.span * _WIDTH), 0, _WIDTH - 1)] = mark
                sign = "°" if status["units"] == "degrees" and joint not in grippers else "%"
                values[key] = f"{known[key]:.1f}{sign}"
        yield Segment(
            _ROW.format(name, "".join(cells), values["position"], values["goal"], known["celsius"] or "-")
        )


def _budget(tick: Tick, period: float) -> Iterator[Segment]:
    yield Segment("tick".ljust(_INDENT))
    filled, total = 0, 0.0
    for stage, colour in _STAGE_COLOURS.items():
        total += getattr(tick.stages, stage)
        if cells := min(round(total / period * _WIDTH), _WIDTH) - filled:
            filled += cells
            yield _styled("█" * cells, colour)
    yield _styled("░" * (_WIDTH - filled), "dim")
    yield Segment(f"  {total * 1e3:4.1f} of {period * 1e3:.1f} ms\n" + " " * _INDENT)
    for stage, colour in _STAGE_COLOURS.items():
        yield _styled(f"{stage} {getattr(tick.stages, stage) * 1e3:.1f}  ", colour)
    yield Segment.line()
