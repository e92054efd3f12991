"""`so101d dataset info` and `so101d dataset check`."""

import json

import typer

from so101d.cli.options import DatasetArgument, JsonOption
from so101d.core.text import counted, printable

app = typer.Typer()


@app.command()
def info(dataset: DatasetArgument, as_json: JsonOption = False) -> None:
    """Show a dataset's rate, units, cameras and episodes, and each policy's successes.

    Example: so101d dataset info data/pick
    """
    from so101d.datasets.summary import as_lines, summarize

    summary = summarize(dataset, show_progress=True)
    print(json.dumps(summary, indent=2) if as_json else "\n".join(as_lines(summary)))


@app.command()
def check(dataset: DatasetArgument, as_json: JsonOption = False) -> None:
    """Read every row and frame of a v2 or v3 dataset, and say what is wrong. Exits 1 on errors.

    Example: so101d dataset check data/pick
    """
    from so101d.datasets.check import check as find_defects

    findings = list(find_defects(dataset, show_progress=True))
    errors = sum(finding.severity == "error" for finding in findings)
    if as_json:
        keys = ("severity", "episode", "episodes", "problem", "remedy")
        print(
            json.dumps({"findings": [{key: getattr(it, key) for key in keys} for it in findings]}, indent=2)
        )
    else:
        total = f"{counted(errors, 'error')}, {counted(len(findings) - errors, 'warning')}"
        print(*findings, f"{printable(dataset)}: {total}.", sep="\n")
    raise typer.Exit(1 if errors else 0)
