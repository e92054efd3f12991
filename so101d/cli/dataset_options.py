"""Options that several `so101d dataset` commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from so101d.cli.options import dataset_to_write
from so101d.core.errors import InputError


def option(metavar: str | None, description: str, *names: str, **more: Any) -> Any:
    return typer.Option(
        *names, metavar=metavar, help=description, show_default=False, case_sensitive=False, **more
    )


def episodes_option(description: str) -> Any:
    return option(
        "EPISODES", f"{description} Write 0,2-4 or 0,2:5 for 0, 2, 3 and 4.", "--episode", "--episodes"
    )


def new_folder(text: str) -> Path:
    from so101d.files.hub import refuse_cache

    return refuse_cache(str(text))


def own(dataset: str) -> Path:
    from so101d.files.hub import hub_name

    root, name = dataset_to_write(dataset), hub_name(dataset)
    if name and not name.may_be_a_typo and not root.exists():
        raise InputError(
            f"There is no folder {dataset}. Check the path. If it is a Hub ID, make your own copy with "
            f"`so101d dataset pull {dataset}`, since the Hub's cache is never changed."
        )
    return root


Edited = Annotated[str, typer.Argument(metavar="DATASET", help="A LeRobot dataset's folder or Hub ID.")]
