"""Options that several commands share."""

import math
from pathlib import Path
from typing import Annotated

import typer

from so101d.core.joints import Units


def positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("give a number above zero")
    return value


ConfigOption = Annotated[
    Path, typer.Option("--config", "-c", metavar="CONFIG", help="The YAML configuration.")
]
DatasetArgument = Annotated[Path, typer.Argument(metavar="DATASET", help="A LeRobot dataset's folder.")]
DurationOption = Annotated[
    float | None,
    typer.Option("--duration", metavar="S", callback=positive, help="Stop this long after the arm engages."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
UnitsOption = Annotated[
    Units | None,
    typer.Option("--units", case_sensitive=False, help="The units of a dataset that does not state them."),
]
