"""`so101d record`, and the flags that `run --record` shares with it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from so101d.cli.driving import drive
from so101d.cli.options import ConfigOption, DatasetArgument, HttpOption, TaskOption, UnitsOption
from so101d.core.errors import InputError

if TYPE_CHECKING:
    from so101d.core.requests import RecordingOrder

app = typer.Typer()

EpisodesOption = Annotated[
    int | None, typer.Option(metavar="N", help="Record this many more. Default: until q or Ctrl-C.")
]
EpisodeSecondsOption = Annotated[
    float | None, typer.Option(metavar="S", help="End an episode after this long. Default: 60.")
]
ResetSecondsOption = Annotated[
    float | None, typer.Option(metavar="S", help="The time to reset the scene, or to redo. Default: 10.")
]
CodecOption = Annotated[
    Literal["h264", "av1"] | None,
    typer.Option(case_sensitive=False, help="Default: the dataset's, or h264. LeRobot records av1."),
]


def order_for(dataset: Path | None, task: str, **flags: object) -> "RecordingOrder | None":
    import msgspec

    from so101d.core.requests import RecordingOrder

    given = {name: value for name, value in flags.items() if value is not None}
    if dataset is None:
        for name in given:
            raise InputError(f"--{name.replace('_', '-')} applies to a recording. Add --record DATASET.")
        return None
    if not task.strip():
        raise InputError('A recording needs a task. Add one, as in --task "Pick up the tape".')
    try:
        str(dataset.absolute()).encode()
        return msgspec.convert({"dataset": str(dataset.absolute()), "task": task, **given}, RecordingOrder)
    except UnicodeError:
        raise InputError("The dataset's path is not valid UTF-8. Give another.") from None
    except msgspec.ValidationError as error:
        expected, _, name = str(error).replace("`", "").partition(" - at $.")
        raise InputError(f"Bad value for --{name.replace('_', '-')}. {expected}.") from None


@app.command()
def record(
    dataset: DatasetArgument,
    config: ConfigOption,
    task: TaskOption,
    episodes: EpisodesOption = None,
    episode_seconds: EpisodeSecondsOption = None,
    reset_seconds: ResetSecondsOption = None,
    codec: CodecOption = None,
    units: UnitsOption = None,
    http: HttpOption = None,
) -> None:
    """Record demonstrations with the leader arm. It adds to DATASET if that exists.

    Keys: n or right arrow for next, r or left arrow to redo, s or f to mark a success or a failure,
    space to pause, c to continue, q to keep the episode and quit.

    Example: so101d record data/pick --task "Pick up the tape" --episodes 20 -c so101d.yaml
    """
    from so101d.daemon.starting import foreground
    from so101d.files.config import load_config

    order = order_for(
        dataset,
        task,
        episodes=episodes,
        episode_seconds=episode_seconds,
        reset_seconds=reset_seconds,
        codec=codec,
        units=units,
    )
    assert order
    drive(foreground("record", load_config(config), [order], http=http))
