"""The live view in a terminal: joints, and where the tick's time goes."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text

from so101d.core.conditions import Severity
from so101d.core.joints import GRIPPER, JOINTS, clamp
from so101d.core.launch import Config
from so101d.core.messages import Tick
from so101d.core.state import Mode, State
from so101d.monitoring.figures import STAGES, Figures
from so101d.monitoring.status import frame_ages

_INDENT, _WIDTH = 16, 34
_ROW = "{:<16}{}{:>9}{:>9}{:>5}\n"
_STAGE_COLOURS = dict(zip(STAGES, ("red", "cyan", "magenta", "yellow", "green"), strict=True))
_MODE_COLOURS = {Mode.ACTIVE: "green", Mode.FAULT: "red", Mode.DISCONNECTED: "red"}


def render(config: Config, tick: Tick | None, figures: Figures, lines: Sequence[str]) -> RenderableType:
    if tick is None:
        return Text("Starting…")
    state = tick.state
    # Laying these out as a table would take more CPU time than the control loop does.
    gauges = [
        *_headline(state.mode, figures),
        *_joints(config, state),
        *_budget(tick, 1 / config.settings.rate_hz),
    ]
    ages = [
        f"{name} {age * 1e3:.0f} ms"
        for name, age in zip(config.settings.cameras, frame_ages(tick), strict=True)
        if age is not None
    ]
    findings = dict.fromkeys([*([state.fault] if state.fault else []), *state.findings])
    return Group(
        Segments(gauges),
        *([Text(f"frame age       {'   '.join(ages)}")] if ages else []),
        *(Text(each.message, "yellow" if each.severity < Severity.DISENGAGE else "red") for each in findings),
        *map(Text, lines),
    )


def _styled(text: str, style: str) -> Segment:
    return Segment(text, Style.parse(style))


def _headline(mode: Mode, figures: Figures) -> Iterator[Segment]:
    yield Segment.line()
    yield _styled(f" {mode.upper()} ", f"bold reverse {_MODE_COLOURS.get(mode, 'yellow')}")
    yield Segment(
        f"  {figures.rate_hz:.2f} Hz   overruns {figures.overruns}   policy misses {figures.policy_misses}"
        f"   stale readings {figures.stale_readings}\n"
    )


def _joints(config: Config, state: State) -> Iterator[Segment]:
    yield _styled(_ROW.format("joint", "● measured  │ goal".ljust(_WIDTH), "value", "goal", "°C"), "dim")
    units = config.settings.units
    for joint, (watch, goal) in enumerate(zip(state.watches, state.goals, strict=True)):
        if watch.last is None:
            continue
        entry, cells = config.follower.joints[joint], ["·"] * _WIDTH
        values = []
        for position, mark in ((goal, "│"), (watch.last.position, "●")):
            if position is None:
                values.append("off")
                continue
            cells[clamp(int((position - entry.range_min) / entry.span * _WIDTH), 0, _WIDTH - 1)] = mark
            sign = "°" if units == "degrees" and joint != GRIPPER else "%"
            values.append(f"{config.follower.to_value(joint, position, units):.1f}{sign}")
        yield Segment(_ROW.format(JOINTS[joint], "".join(cells), values[1], values[0], watch.last.celsius))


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
