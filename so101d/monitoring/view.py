"""The live view in a terminal: joints, and where the tick's time goes."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from so101d.core.conditions import Severity
from so101d.core.joints import GRIPPER, JOINTS
from so101d.core.launch import Config
from so101d.core.messages import Tick
from so101d.core.state import Mode
from so101d.monitoring.figures import STAGES, Figures
from so101d.monitoring.status import frame_ages

_WIDTH = 34
_STAGE_COLOURS = dict(zip(STAGES, ("red", "cyan", "magenta", "yellow", "green"), strict=True))
_MODE_COLOURS = {Mode.ACTIVE: "green", Mode.FAULT: "red", Mode.DISCONNECTED: "red"}


def render(config: Config, tick: Tick | None, figures: Figures, lines: Sequence[str]) -> RenderableType:
    if tick is None:
        return Text("Starting…")
    state = tick.state
    headline = Text.assemble(
        (f" {state.mode.upper()} ", f"bold reverse {_MODE_COLOURS.get(state.mode, 'yellow')}"),
        f"  {figures.rate_hz:.2f} Hz   overruns {figures.overruns}   policy misses {figures.policy_misses}"
        f"   stale readings {figures.stale_readings}",
    )
    ages = [
        f"{name} {age * 1e3:.0f} ms"
        for name, age in zip(config.settings.cameras, frame_ages(tick), strict=True)
        if age is not None
    ]
    findings = dict.fromkeys([*([state.fault] if state.fault else []), *state.findings])
    return Group(
        Text(),
        headline,
        _joints(config, tick),
        _budget(tick, 1 / config.settings.rate_hz),
        *([Text(f"frame age       {'   '.join(ages)}")] if ages else []),
        *(Text(each.message, "yellow" if each.severity < Severity.DISENGAGE else "red") for each in findings),
        *map(Text, lines),
    )


def _joints(config: Config, tick: Tick) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("joint", min_width=14)
    table.add_column("● measured  │ goal")
    for title in ("value", "goal", "°C"):
        table.add_column(title, justify="right", min_width=3 if title == "°C" else 7)
    units = config.settings.units
    for joint, (watch, goal) in enumerate(zip(tick.state.watches, tick.state.goals, strict=True)):
        if watch.last is None:
            continue
        entry, cells = config.follower.joints[joint], ["·"] * _WIDTH
        values = []
        for position, mark in ((goal, "│"), (watch.last.position, "●")):
            if position is None:
                values.append("off")
                continue
            cells[min(max(int((position - entry.range_min) / entry.span * _WIDTH), 0), _WIDTH - 1)] = mark
            sign = "°" if units == "degrees" and joint != GRIPPER else "%"
            values.append(f"{config.follower.to_value(joint, position, units):.1f}{sign}")
        table.add_row(JOINTS[joint], "".join(cells), values[1], values[0], str(watch.last.celsius))
    return table


def _budget(tick: Tick, period: float) -> Text:
    bar, legend, total = Text(), Text(" " * 16), 0.0
    for stage, colour in _STAGE_COLOURS.items():
        seconds = getattr(tick.stages, stage)
        total += seconds
        bar.append("█" * (min(round(total / period * _WIDTH), _WIDTH) - len(bar)), colour)
        legend.append(f"{stage} {seconds * 1e3:.1f}  ", colour)
    rest = ("░" * (_WIDTH - len(bar)), "dim")
    return Text.assemble(
        "tick            ", bar, rest, f"  {total * 1e3:4.1f} of {period * 1e3:.1f} ms\n", legend
    )
