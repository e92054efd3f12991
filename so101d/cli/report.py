"""`so101d report`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from so101d.core.errors import Error, InputError

app = typer.Typer()


@app.command()
def report(
    log: Annotated[Path, typer.Argument(metavar="LOG", help="A tick log's folder, or one .mcap file.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The page to write.")] = Path("report.html"),
    max_overruns: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Exit with status 1 if there are more.")
    ] = None,
    replay: Annotated[
        bool,
        typer.Option("--replay", help="Compute every goal again, and exit with status 1 if one differs."),
    ] = False,
) -> None:
    """Make an HTML page of a tick log: lateness, the worst ticks, their cause, and advice.

    Example: so101d report /var/log/so101d/left --max-overruns 0
    """
    from so101d.files.disk import write_atomically
    from so101d.ticklog.timing_report import Report

    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {out} does not end in .html. Name the page that is to be written.")
    found = Report(log, replay)
    for note in found.log.notes:
        print(f"warning: {note}", file=sys.stderr)
    write_atomically(out, found.page())
    print(*found.lines(), f"Wrote {out}", sep="\n")
    if max_overruns is not None and found.digest.overruns > max_overruns:
        raise Error(f"Overruns: {found.digest.overruns}, which is more than {max_overruns}. See {out}.")
    if found.replay and found.replay.different:
        raise Error("Replaying gives other goals. Use the release of so101d that wrote the log.")
