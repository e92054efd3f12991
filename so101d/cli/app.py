"""The `so101d` command. Its modules import what a command needs only when it runs, to start quickly."""

import sys

import typer

from so101d.cli import (
    bringup,
    calibration,
    commanding,
    datasets,
    emulation,
    learning,
    motion,
    recording,
    reporting,
    rollout,
    service,
    serving,
)
from so101d.core.errors import Error

app = typer.Typer(
    help="A real-time control daemon for the SO-101 robot arm. Start with `so101d demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(emulation.app)
app.add_typer(bringup.app)
app.add_typer(motion.app)
app.add_typer(recording.app)
app.add_typer(commanding.app)
app.add_typer(learning.app)
app.add_typer(rollout.app)
app.add_typer(serving.app)
app.add_typer(reporting.app)
app.add_typer(calibration.app, name="calibration")
app.add_typer(datasets.app, name="dataset")
app.add_typer(service.app, name="service")


def main() -> None:
    try:
        app(prog_name="so101d")
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
