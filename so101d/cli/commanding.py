"""`so101d ctl` and `so101d status`: talking to a running daemon."""

import inspect
import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from so101d.cli.options import JsonOption, SeedOption
from so101d.cli.recording import given, with_recording_flags
from so101d.core.errors import InputError

app = typer.Typer()

_WATCH_SECONDS = 0.5
Word = Literal[
    "hold",
    "stop",
    "resume",
    "park",
    "release",
    "clear",
    "teleop",
    "policy",
    "replay",
    "takeover",
    "handback",
    "record",
    "next",
    "redo",
    "success",
    "failure",
    "end",
]
DaemonOption = Annotated[
    Path | None,
    typer.Option("--config", "-c", metavar="CONFIG", help="The daemon's configuration, if several run."),
]


@app.command()
@with_recording_flags
def ctl(
    command: Annotated[Word, typer.Argument(metavar="COMMAND", case_sensitive=False)],
    target: Annotated[str | None, typer.Argument(metavar="[SPEC|DATASET]")] = None,
    config: DaemonOption = None,
    task: Annotated[str | None, typer.Option(metavar="TEXT", help="For policy and record.")] = None,
    seed: SeedOption = None,
    episode: Annotated[int | None, typer.Option(metavar="N", min=0, help="For replay.")] = None,
    **flags: Any,
) -> None:
    """Give a running daemon a command, and wait until it has taken effect.

    \b
    hold, stop        Stop moving, with torque on
    resume            Go on, with a ramp; this also clears a fault
    park              Move slowly to rest, then turn torque off
    release           Turn torque off at once: the arm drops
    clear             Clear a fault, and hold
    teleop            Follow the leader
    policy SPEC       Run a policy
    replay DATASET    Play an --episode
    takeover          Follow the leader instead of the policy
    handback          Let the policy go on
    record DATASET    Record the policy, or else the leader, with a --task
    next, redo        End this episode or reset; or record the episode again
    success, failure  Mark the episode
    end               End the recording

    Example: so101d ctl policy tape -c so101d.yaml
    """
    from so101d.client import Client

    options = given({"task": task, "seed": seed, "episode": episode, **flags})
    method = getattr(Client(config), "hold" if command == "stop" else command)
    parameters = dict(inspect.signature(method).parameters)
    noun = next((name for name in ("spec", "dataset") if parameters.pop(name, None)), None)
    if (noun is None) != (target is None):
        raise InputError(
            f"`{command}` needs a {noun.upper()}." if noun else f"`{command}` takes no argument."
        )
    for name in options.keys() - parameters.keys():
        raise InputError(f"`{command}` does not take --{name.replace('_', '-')}. Leave it out.")
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in options:
            raise InputError(f"`{command}` needs --{name}.")
    method(*[target] if noun else [], **options)


@app.command()
def status(
    config: DaemonOption = None,
    as_json: JsonOption = False,
    watch: Annotated[bool, typer.Option("--watch", help="Keep it up to date, until Ctrl-C.")] = False,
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
