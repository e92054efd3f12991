"""`so101d dataset info` and `so101d dataset check`."""

import dataclasses
import json

import typer

from so101d.cli.options import DatasetArgument, JsonOption

app = typer.Typer()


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
