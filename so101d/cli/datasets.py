"""`so101d dataset`: looking after recordings."""

import os
from typing import Annotated, Any

import typer

from so101d.cli import dataset_edits, dataset_hub, dataset_reports, dataset_view
from so101d.cli.dataset_options import Edited, own
from so101d.cli.options import OwnDatasetArgument, dataset_to_read

app = typer.Typer(
    help="Inspect, edit and share datasets.\n\nExample: so101d dataset info data/pick", no_args_is_help=True
)
app.add_typer(dataset_reports.app)
app.add_typer(dataset_view.app)
app.add_typer(dataset_edits.app)
app.add_typer(dataset_hub.app)


@app.callback()
def _keep_memory_low() -> None:
    # Arrow's own allocator holds on to what it has freed.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def _episodes_option(description: str) -> Any:
    return typer.Option(metavar="EPISODES", help=description, show_default=False)


@app.command()
def label(
    dataset: Edited,
    success: Annotated[
        list[str] | None, _episodes_option("Episodes that succeeded: 0,2-4 is 0, 2, 3 and 4.")
    ] = None,
    failure: Annotated[list[str] | None, _episodes_option("Episodes that failed.")] = None,
    clear: Annotated[list[str] | None, _episodes_option("Episodes whose outcome is removed.")] = None,
) -> None:
    """Set or correct the outcomes of episodes, in any LeRobot dataset, and list them.

    Example: so101d dataset label data/pick --success 0,2-4 --failure 1
    """
    from so101d.datasets import labels
    from so101d.datasets.ranges import as_text

    root = own(dataset) if success or failure or clear else dataset_to_read(dataset)
    if success or failure or clear:
        labels.label(root, {"success": success or [], "failure": failure or [], None: clear or []})
    outcomes = labels.read_outcomes(root)
    print(f"{'outcome':<9}{'count':>6}  episodes")
    for kind in ("success", "failure", None):
        episodes = [episode for episode, outcome in outcomes.items() if outcome == kind]
        print(f"{kind or 'none':<9}{len(episodes):>6}  {as_text(episodes)}".rstrip())


@app.command()
def recover(dataset: OwnDatasetArgument) -> None:
    """Save the episodes that a crash, a power cut or a full disk left in the journal.

    Example: so101d dataset recover data/pick
    """
    from so101d.datasets import transaction

    line = None
    for line in transaction.recover(dataset):
        print(line, flush=True)
    if line is None:
        print(f"{dataset} has nothing to recover.")
