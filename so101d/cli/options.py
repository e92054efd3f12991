"""Options that several commands share."""

import math
from pathlib import Path
from typing import Annotated, Literal

import typer

from so101d.core.joints import Units


def positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("give a number above zero")
    return value


def _speed(value: float) -> float:
    if not 0.05 <= value <= 1:
        raise typer.BadParameter("give a fraction of full speed, from 0.05 to 1")
    return value


def _sentence(text: str) -> str:
    if len(text) > 1000 or any(0xD800 <= ord(character) <= 0xDFFF for character in text):
        raise typer.BadParameter("give up to 1,000 characters of valid UTF-8")
    return text


def dataset_to_read(text: str) -> Path:
    from so101d.files.hub import hub_name

    if not hub_name(str(text)):
        return Path(text)
    from so101d.datasets.location import dataset_path  # It loads pyarrow.

    return dataset_path(str(text))


def dataset_to_write(text: str) -> Path:
    from so101d.files.hub import folder_to_write

    return folder_to_write(str(text))


ConfigOption = Annotated[
    Path, typer.Option("--config", "-c", metavar="CONFIG", help="The YAML configuration.")
]
DatasetArgument = Annotated[
    Path,
    typer.Argument(metavar="DATASET", parser=dataset_to_read, help="A LeRobot dataset's folder or Hub ID."),
]
OwnDatasetArgument = Annotated[
    Path, typer.Argument(metavar="DATASET", parser=dataset_to_write, help="A LeRobot dataset's folder.")
]
DurationOption = Annotated[
    float | None,
    typer.Option("--duration", metavar="S", callback=positive, help="Stop this long after the arm engages."),
]
HttpOption = Annotated[
    str | None,
    typer.Option(
        "--http",
        metavar="HOST:PORT",
        help="Serve the dashboard and metrics. With only a port, only this computer can connect.",
    ),
]
JogOption = Annotated[
    Literal["tip", "joints"] | None,
    typer.Option("--jog", case_sensitive=False, help="What the keys or sticks move at first. Default: tip."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
QuietOption = Annotated[bool, typer.Option("--quiet", help="Play no sounds while recording.")]
SeedOption = Annotated[
    int | None,
    typer.Option(
        metavar="N", min=0, max=2**63 - 1, help="The random seed of a stochastic policy. Default: a new one."
    ),
]
SpeedOption = Annotated[
    float, typer.Option(metavar="X", callback=_speed, help="The fraction of full speed, from 0.05 to 1.")
]
TaskOption = Annotated[
    str, typer.Option(metavar="TEXT", callback=_sentence, help="A sentence that describes the task.")
]
WithOption = Annotated[
    Literal["leader", "keyboard", "gamepad"],
    typer.Option("--with", case_sensitive=False, help="What you drive the arm with, or take over with."),
]
UnitsOption = Annotated[
    Units | None,
    typer.Option("--units", case_sensitive=False, help="The units of a dataset that does not state them."),
]
ArmsOption = Annotated[
    int, typer.Option("--arms", min=1, max=2, metavar="N", help="How many followers: 1, or 2 for a pair.")
]
