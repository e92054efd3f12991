"""`so101d run` and `so101d teleop`."""

import os
import secrets
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from so101d.cli.options import ConfigOption, DurationOption

if TYPE_CHECKING:
    from so101d.daemon.daemon import Daemon

app = typer.Typer()


def _speed(value: float) -> float:
    if not 0.05 <= value <= 1:
        raise typer.BadParameter("give a share of full speed, from 0.05 to 1")
    return value


@app.command()
def run(
    config: ConfigOption,
    policy: Annotated[
        str,
        typer.Option(
            metavar="SPEC",
            help="A fitted policy's path, file.py:name, module:name, an .onnx file, a LeRobot checkpoint or ws://.",
        ),
    ],
    task: Annotated[str, typer.Option(metavar="TEXT", help="The sentence that the policy is given.")] = "",
    duration: DurationOption = None,
    speed: Annotated[float, typer.Option(callback=_speed, help="Slow the policy down, as in 0.3.")] = 1.0,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Do everything but write to the servos.")
    ] = False,
    seed: Annotated[
        int | None, typer.Option(min=0, max=2**63 - 1, help="For a stochastic policy. Default: a new one.")
    ] = None,
) -> None:
    """Let a policy drive the arm.

    Example: so101d run -c so101d.yaml --policy tape --duration 30
    """
    from so101d.core.launch import PolicyChoice
    from so101d.daemon.jobs import policy_run
    from so101d.files.config import load_config

    choice = PolicyChoice(policy, task, secrets.randbits(32) if seed is None else seed, speed)
    drive(policy_run(load_config(config), choice, duration, dry_run=dry_run))


@app.command()
def teleop(config: ConfigOption, duration: DurationOption = None) -> None:
    """Let the leader arm drive the follower.

    Example: so101d teleop -c so101d.yaml
    """
    from so101d.daemon.jobs import teleoperation
    from so101d.files.config import load_config

    drive(teleoperation(load_config(config), duration))


def drive(daemon: "Daemon") -> None:
    """Runs it to its end, and prints the timing summary if the arm was engaged."""
    try:
        daemon.run()
    finally:
        if daemon.control.tick and daemon.control.tick.state.source:
            try:
                print(daemon.figures.summary(), flush=True)
            except OSError:
                # The terminal has hung up, which must not turn a clean stop into a failure.
                for stream in (sys.stdout, sys.stderr):
                    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
