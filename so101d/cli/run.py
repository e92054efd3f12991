"""`so101d run`, `teleop`, `replay` and `serve`: the daemon, with different first commands."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from so101d.cli.options import (
    ConfigOption,
    DatasetArgument,
    DurationOption,
    HttpOption,
    JogOption,
    QuietOption,
    SeedOption,
    SpeedOption,
    TaskOption,
    UnitsOption,
    WithOption,
    dataset_to_write,
)
from so101d.cli.record import given, order_for, start, with_flags
from so101d.core.errors import Error, InputError

app = typer.Typer()

_SPECS = "A fitted policy, file.py:name, module:name, an .onnx file, a LeRobot checkpoint, a Hub ID or ws://."


@app.command()
@with_flags
def run(
    config: ConfigOption,
    policy: Annotated[str, typer.Option(metavar="SPEC", help=_SPECS)],
    task: TaskOption = "",
    duration: DurationOption = None,
    speed: SpeedOption = 1.0,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Run without writing to the servos.")] = False,
    seed: SeedOption = None,
    http: HttpOption = None,
    record: Annotated[
        Path | None,
        typer.Option(metavar="DATASET", parser=dataset_to_write, help="Record the trials in this dataset."),
    ] = None,
    device: WithOption = "leader",
    jog: JogOption = None,
    quiet: QuietOption = False,
    **flags: Any,
) -> None:
    """Let a policy drive the arm.

    Example: so101d run -c so101d.yaml --policy tape --duration 30
    """
    from so101d.core.requests import PolicyChoice

    if record is None:
        for name in given(flags):
            raise InputError(f"--{name.replace('_', '-')} applies to a recording. Add --record DATASET.")
    choice = PolicyChoice(policy, task, speed=speed, dry_run=dry_run).seeded(seed)
    order = order_for(record, task, flags) if record else None
    start(
        "run",
        config,
        choice,
        order,
        duration=duration,
        dry_run=dry_run,
        http=http,
        device=device,
        jog=jog,
        quiet=quiet,
    )


@app.command()
def teleop(
    config: ConfigOption,
    duration: DurationOption = None,
    http: HttpOption = None,
    device: WithOption = "leader",
    jog: JogOption = None,
) -> None:
    """Drive the follower with the leader arm, the keyboard or a gamepad.

    Example: so101d teleop -c so101d.yaml
    """

    start("teleop", config, duration=duration, http=http, device=device, jog=jog)


@app.command()
def replay(
    dataset: DatasetArgument,
    config: ConfigOption,
    episode: Annotated[int, typer.Option(metavar="N", min=0, max=2**31, help="The episode, from 0.")],
    units: UnitsOption = None,
    speed: SpeedOption = 1.0,
    http: HttpOption = None,
) -> None:
    """Play a recorded episode on the arm, through the limiter.

    Example: so101d replay data/pick --episode 0 -c so101d.yaml
    """
    from so101d.core.requests import PolicyChoice

    choice = PolicyChoice(str(dataset), speed=speed, episode=episode, units=units)
    start("replay", config, choice, http=http)


@app.command()
def serve(
    config: ConfigOption,
    http: HttpOption = None,
    log_json: Annotated[bool, typer.Option("--log-json", help="Log one JSON object per line.")] = False,
    device: WithOption = "leader",
    jog: JogOption = None,
    quiet: QuietOption = False,
) -> None:
    """Connect to the arm, and wait for commands from `so101d ctl`. Nothing moves at the start.

    Example: so101d serve -c so101d.yaml --http 8101
    """
    from so101d.daemon.assemble import run_daemon
    from so101d.daemon.text_log import LineFormatter
    from so101d.files.config import load_config

    try:
        run_daemon(
            "serve",
            load_config(config),
            None,
            http=http,
            log_json=log_json,
            device=device,
            jog=jog,
            quiet=quiet,
        )
    except Error as error:
        print(LineFormatter(log_json).failure(str(error)), file=sys.stderr)
        raise typer.Exit(error.exit_status) from None
