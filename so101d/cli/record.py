"""`so101d record`, and the flags that `run --record` and `ctl record` share with it."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from so101d.cli.options import (
    ConfigOption,
    HttpOption,
    JogOption,
    OwnDatasetArgument,
    QuietOption,
    TaskOption,
    UnitsOption,
    WithOption,
)
from so101d.core.errors import InputError

if TYPE_CHECKING:
    from so101d.core.requests import PolicyChoice, RecordingOrder

app = typer.Typer()


def _bounded(option: typer.CallbackParam, value: float | None) -> float | None:
    """The bounds are the order's own."""
    if value is not None:
        import msgspec

        from so101d.core.requests import RecordingOrder
        from so101d.core.validation import in_words

        try:
            msgspec.convert({"dataset": "-", "task": "", option.name: value}, RecordingOrder)
        except msgspec.ValidationError as error:
            raise typer.BadParameter(in_words(error).replace(f"`{option.name}`", "it")) from None
    return value


def _number(kind: type, metavar: str, description: str) -> Any:
    return Annotated[kind | None, typer.Option(metavar=metavar, callback=_bounded, help=description)]


FLAGS = {
    "episodes": _number(int, "N", "Record this many more episodes. Default: until you end it."),
    "episode_seconds": _number(float, "S", "End an episode after this long. Default: 60."),
    "reset_seconds": _number(float, "S", "The time to reset the scene, or to redo. Default: 10."),
    "codec": Annotated[
        Literal["h264", "av1"] | None,
        typer.Option(
            case_sensitive=False,
            help="The video codec. Default: the dataset's, or h264. LeRobot records av1.",
        ),
    ],
    "units": UnitsOption,
}


def with_flags(command: Callable[..., None], flags: Mapping[str, Any] = FLAGS) -> Callable[..., None]:
    """Declares to Typer the options that arrive in the command's `**flags`. One that is not given is None."""
    *own, _ = inspect.signature(command).parameters.values()
    shared = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in flags.items()
    ]
    command.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    return command


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def order_for(dataset: Path, task: str, flags: dict[str, Any]) -> "RecordingOrder":
    from so101d.core.requests import RecordingOrder

    if not task.strip():
        raise InputError('A recording needs a task. Add one, as in --task "Pick up the tape".')
    try:
        str(dataset.absolute()).encode()
    except UnicodeError:
        raise InputError("The dataset's path is not valid UTF-8. Give another.") from None
    return RecordingOrder(str(dataset.absolute()), task, **given(flags))


def start(
    name: str,
    config: Path,
    policy: "PolicyChoice | None" = None,
    order: "RecordingOrder | None" = None,
    **options: Any,
) -> None:
    """Runs a daemon with this job to its end."""
    from so101d.core.supervisor.model import Start
    from so101d.daemon.assemble import run_daemon
    from so101d.files.config import load_config
    from so101d.files.hub import local_policy

    loaded = load_config(config)
    if policy and policy.episode is None:
        # Here the download has a terminal for its progress bar.
        local_policy(policy.spec)
    run_daemon(name, loaded, Start(policy, order), **options)


@app.command()
@with_flags
def record(
    dataset: OwnDatasetArgument,
    config: ConfigOption,
    task: TaskOption,
    http: HttpOption = None,
    device: WithOption = "leader",
    jog: JogOption = None,
    quiet: QuietOption = False,
    **flags: Any,
) -> None:
    """Record demonstrations with the leader arm, the keyboard or a gamepad.

    It adds to DATASET if that exists. It counts down to each episode, and sounds mark its start and end.

    Keys: n or right arrow for next, r or left arrow to redo, s or f to mark a success or a failure,
    space to pause, c to continue, q to keep the episode and quit.

    Example: so101d record data/pick --task "Pick up the tape" --episodes 20 -c so101d.yaml
    """
    order = order_for(dataset, task, flags | {"lead_in": True})
    start("record", config, None, order, http=http, device=device, jog=jog, quiet=quiet)
