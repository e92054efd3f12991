"""`so101d dataset`: looking after recordings."""

import dataclasses
import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from so101d.cli.options import DatasetArgument, JsonOption

app = typer.Typer(
    help="Look after recordings.\n\nExample: so101d dataset info data/pick", no_args_is_help=True
)


@app.command()
def info(dataset: DatasetArgument, as_json: JsonOption = False) -> None:
    """Show a dataset's rate, units, cameras and episodes.

    Example: so101d dataset info data/pick
    """
    from so101d.datasets.summary import as_lines, summarize

    summary = summarize(dataset)
    print(json.dumps(summary, indent=2) if as_json else "\n".join(as_lines(summary)))


@app.command()
def check(dataset: DatasetArgument, as_json: JsonOption = False) -> None:
    """Read every row and frame of a v2 or v3 dataset, and say what is wrong. Exits 1 on errors.

    Example: so101d dataset check data/pick
    """
    from so101d.datasets.check import check as find_defects

    findings = []
    for finding in find_defects(dataset):
        findings.append(finding)
        if not as_json:
            where = "" if finding.episode is None else f"episode {finding.episode}: "
            print(f"{finding.severity}: {where}{finding.problem}. {finding.remedy}", flush=True)
    errors = sum(finding.severity == "error" for finding in findings)
    if as_json:
        print(json.dumps({"findings": [dataclasses.asdict(finding) for finding in findings]}, indent=2))
    else:
        print(f"{dataset}: {errors} errors, {len(findings) - errors} warnings.")
    raise typer.Exit(1 if errors else 0)


def _episodes_option(description: str) -> Any:
    return typer.Option(metavar="EPISODES", help=description, show_default=False)


@app.command()
def label(
    dataset: DatasetArgument,
    success: Annotated[
        list[str] | None, _episodes_option("Episodes that succeeded: 0,2:5 is 0, 2, 3 and 4.")
    ] = None,
    failure: Annotated[list[str] | None, _episodes_option("Episodes that failed.")] = None,
    clear: Annotated[list[str] | None, _episodes_option("Episodes to leave without an outcome.")] = None,
) -> None:
    """Set or correct the outcomes of episodes, in anyone's dataset, and list them.

    Example: so101d dataset label data/pick --success 0,2:5 --failure 1
    """
    from so101d.datasets import labels
    from so101d.datasets.episodes import as_text

    if success or failure or clear:
        labels.label(dataset, {"success": success or [], "failure": failure or [], None: clear or []})
    outcomes = labels.read_outcomes(dataset)
    print(f"{'outcome':<9}{'count':>6}  episodes")
    for kind in ("success", "failure", None):
        episodes = [episode for episode, outcome in outcomes.items() if outcome == kind]
        print(f"{kind or 'none':<9}{len(episodes):>6}  {as_text(episodes)}".rstrip())


@app.command()
def recover(dataset: DatasetArgument) -> None:
    """Save the episodes that a crash, a power cut or a full disk left in the journal.

    Example: so101d dataset recover data/pick
    """
    from so101d.datasets import transaction

    line = None
    for line in transaction.recover(dataset):
        print(line, flush=True)
    if line is None:
        print(f"{dataset} has nothing to recover.")


@app.command()
def drop(
    dataset: DatasetArgument,
    episode: Annotated[
        list[int],
        typer.Option("--episode", metavar="N", min=0, help="An episode to remove. Repeat for more."),
    ],
) -> None:
    """Remove episodes for good, and renumber the later ones.

    Example: so101d dataset drop data/pick --episode 3 --episode 7
    """
    from so101d.datasets.drop import drop as drop_episodes

    root = dataset.resolve()
    inside = Path.cwd().is_relative_to(root)
    left = drop_episodes(root, episode)
    print(f"Dropped {', '.join(map(str, sorted(set(episode))))}. Episodes left: {left}, numbered from 0.")
    if inside:
        print(f"The folder was replaced, so enter it again: cd {root}", file=sys.stderr)
