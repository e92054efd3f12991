"""The `so101d` command. Its modules import what a command needs only when it runs, to start quickly."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from so101d.cli import (
    bringup,
    calibration,
    ctl,
    datasets,
    emulate,
    export,
    fit,
    improve,
    record,
    report,
    rollout,
    run,
    serve_policy,
    service,
)
from so101d.core.errors import Error, InputError
from so101d.core.text import printable

app = typer.Typer(
    help="A real-time control daemon for the SO-101 robot arm.\n\nExample: so101d demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (emulate, bringup, run, record, ctl, fit, rollout, improve, export, serve_policy, report):
    app.add_typer(module.app)
app.add_typer(calibration.app, name="calibration")
app.add_typer(datasets.app, name="dataset")
app.add_typer(service.app, name="service")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"so101d {version('so101d')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def _require_working_folder() -> None:
    try:
        Path.cwd()
    except FileNotFoundError:
        raise InputError(
            'The working folder was deleted or replaced. Enter it again with `cd "$PWD"`, or go to another.'
        ) from None


def _run() -> None:
    # `ctl` may still try, since nothing may stand in the way of stopping the arm.
    if sys.argv[1:2] != ["ctl"]:
        _require_working_folder()
    try:
        app(prog_name="so101d")
    except (Error, FileNotFoundError):
        if sys.argv[1:2] == ["ctl"]:
            _require_working_folder()
        raise


def main() -> None:
    try:
        _run()
    except Error as error:
        print("error:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        sys.exit(error.exit_status)
