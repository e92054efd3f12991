"""`so101d ctl` and `so101d status`: talking to a running daemon."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from so101d.cli import STARTED_AT
from so101d.cli.options import JsonOption, SeedOption
from so101d.cli.record import FLAGS, given, with_flags
from so101d.core.errors import InputError
from so101d.ipc import commands
from so101d.ipc.commands import ALIASES, Commands

app = typer.Typer()

_WATCH_SECONDS = 0.5
COMMANDS = {name: each for name, each in commands.COMMANDS.items() if name not in commands.MOTIONS}
Word: Any = Literal[(*COMMANDS, *ALIASES)]
DaemonOption = Annotated[
    Path | None,
    typer.Option("--config", "-c", metavar="CONFIG", help="The configuration, if several daemons run."),
]
_HELP = {
    "task": "A sentence that describes the task.",
    "speed": "The fraction of full speed, from 0.05 to 1.",
    "dry_run": "Run without moving the arm.",
    "paused": "Only load it, and hold until `resume` or `record`.",
    "driver": "Record this, and not what had the arm last. Nothing else may be driving.",
    "episode": "The episode, from 0.",
}


def _argument(command: str) -> str | None:
    return next((name for name, each in COMMANDS[command].items() if each.kind != each.KEYWORD_ONLY), None)


def _options() -> dict[str, Any]:
    """Every keyword of every command."""
    options, shared = {}, FLAGS | {"seed": SeedOption}
    for parameter in (each for some in COMMANDS.values() for each in some.values()):
        if parameter.kind == parameter.KEYWORD_ONLY and parameter.name not in shared:
            users = ", ".join(command for command, some in COMMANDS.items() if parameter.name in some)
            about = f"For {users}. {_HELP[parameter.name]}"
            option = typer.Option(f"--{parameter.name.replace('_', '-')}", help=about)
            options[parameter.name] = Annotated[parameter.annotation | None, option]
    return options | shared


def _help() -> str:
    rows = []
    for command in COMMANDS:
        usage = ", ".join([command, *(alias for alias in ALIASES if ALIASES[alias] == command)])
        summary = getattr(Commands, command).__doc__.splitlines()[0]
        rows.append(f"{usage} {(_argument(command) or '').upper()}".ljust(17) + summary)
    about = "Give a running daemon a command, and wait until it has taken effect."
    return "\n".join([about, "", "\b", *rows, "", "Example: so101d ctl policy tape -c so101d.yaml"])


def ctl(
    word: Annotated[Word, typer.Argument(metavar="COMMAND", case_sensitive=False, help="See above.")],
    target: Annotated[
        str | None, typer.Argument(metavar="[SPEC|DATASET]", help="What the command acts on.")
    ] = None,
    config: DaemonOption = None,
    **flags: Any,
) -> None:
    from so101d.client import Client

    command, options = ALIASES.get(word, word), given(flags)
    noun, parameters = _argument(command), COMMANDS[command]
    if (noun is None) != (target is None):
        raise InputError(f"`{word}` needs a {noun.upper()}." if noun else f"`{word}` takes no argument.")
    for name in options.keys() - parameters.keys():
        raise InputError(f"`{word}` does not take --{name.replace('_', '-')}. Leave it out.")
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in (noun, *options):
            raise InputError(f"`{word}` needs --{name}.")
    client = Client(config)
    client._asked_at = STARTED_AT
    getattr(client, command)(*[target] if noun else [], **options)


app.command(help=_help())(with_flags(ctl, _options()))


@app.command()
def status(
    config: DaemonOption = None,
    as_json: JsonOption = False,
    watch: Annotated[bool, typer.Option("--watch", help="Keep updating it until Ctrl-C.")] = False,
) -> None:
    """Show a running daemon's mode, timing, cameras and servos.

    Example: so101d status --watch
    """
    from rich.console import Console

    from so101d.client import Client
    from so101d.monitoring.status_text import as_text

    client = Client(config)
    with suppress(KeyboardInterrupt):
        while True:
            found = client.status()
            if watch and not as_json:
                Console().clear()
            print(json.dumps(found, indent=None if watch else 2) if as_json else as_text(found), flush=True)
            if not watch:
                return
            time.sleep(_WATCH_SECONDS)
