"""The `so101d dataset` commands that share datasets on the Hugging Face Hub."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from so101d.cli.dataset_edits import print_written
from so101d.cli.dataset_options import episodes_option, new_folder, option
from so101d.cli.options import DatasetArgument
from so101d.core.text import printable

if TYPE_CHECKING:
    from so101d.datasets.plan import Plan
    from so101d.datasets.reader import Dataset

app = typer.Typer()


def _only(episodes: list[str]) -> "Callable[[Dataset], Plan]":
    from so101d.datasets.editing import selected
    from so101d.datasets.plan import Plan, source_of

    return lambda opened: Plan.of(source := source_of(opened, selected(opened, episodes)), source.parts())


@app.command()
def push(
    dataset: DatasetArgument,
    repo: Annotated[str, typer.Argument(metavar="OWNER/NAME", help="Its ID on the Hub.")],
    public: Annotated[bool, typer.Option("--public", help="Let everyone see it. Default: private.")] = False,
    licence: Annotated[
        str | None, option("ID", "For the dataset card, such as apache-2.0.", "--license")
    ] = None,
    episodes: Annotated[list[str] | None, episodes_option("The episodes to upload. Default: all.")] = None,
) -> None:
    """Upload a dataset to the Hugging Face Hub, with a card and the tag that LeRobot needs.

    Example: so101d dataset push data/pick me/pick
    """
    from tempfile import TemporaryDirectory

    from so101d.datasets import sharing
    from so101d.datasets.editing import edit

    sharing.repository(repo)
    with TemporaryDirectory(prefix="so101d-") as scratch:
        if episodes:
            edit(dataset, dataset := Path(scratch, "dataset"), _only(episodes))
        address = sharing.push(dataset, repo, public, licence)
    print(f"Uploaded to {printable(address)}, which is {'public' if public else 'private'}.")


@app.command()
def pull(
    repo: Annotated[
        str,
        typer.Argument(metavar="OWNER/NAME", help="Its ID on the Hub. Add @REVISION for an older version."),
    ],
    out: Annotated[
        Path | None, option("NEW", "The folder for it. Default: NAME.", "--out", parser=new_folder)
    ] = None,
    episodes: Annotated[list[str] | None, episodes_option("The episodes to keep. Default: all.")] = None,
) -> None:
    """Download a dataset from the Hugging Face Hub into a folder of your own.

    Example: so101d dataset pull lerobot/svla_so101_pickplace --out data/pickplace
    """
    from so101d.datasets import sharing
    from so101d.datasets.editing import check_new, edit

    name = sharing.repository(repo)
    check_new(out := out or Path(name.repo.partition("/")[2]))
    cached = sharing.download(name)
    if episodes:
        print_written(out, edit(cached, out, _only(episodes)))
    else:
        sharing.copy(cached, out)
        print(f"Wrote {printable(out)}.")
