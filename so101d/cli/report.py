"""`so101d report`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from so101d.core.errors import Error, InputError

app = typer.Typer()


@app.command()
def report(
    log: Annotated[
        Path | None, typer.Argument(metavar="LOG", help="A tick log's folder, or one .mcap file.")
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option("--config", "-c", metavar="CONFIG", help="Without LOG, read this arm's log."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The page to write.")] = Path("report.html"),
    max_overruns: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Exit with status 1 if there are more overruns.")
    ] = None,
    replay: Annotated[
        bool,
        typer.Option("--replay", help="Compute every goal again, and exit with status 1 if one differs."),
    ] = False,
) -> None:
    """Make an HTML page of a tick log: each run's rate, gaps, worst ticks and findings, with advice.

    Example: so101d report /var/log/so101d/left --max-overruns 0
    """
    from so101d.files.config import load_settings
    from so101d.files.disk import write_atomically
    from so101d.ticklog.tick_log import log_folder
    from so101d.ticklog.timing_report import TimingReport

    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {out} does not end in .html. Name the page that is to be written.")
    if config and not log:
        # Only the service itself is told its folder by systemd.
        service = config.resolve().parent
        logs = f"/var/log/so101d/{service.name}" if service.parent == Path("/etc/so101d") else ""
        log = log_folder(load_settings(config), logs)
    if not log:
        raise InputError("No tick log is named. Give its folder as LOG, or the arm's `-c CONFIG`.")
    found = TimingReport(log, replay)
    for note in found.log.notes:
        print(f"warning: {note}", file=sys.stderr)
    write_atomically(out, found.page())
    print(*found.lines(), f"Wrote {out}", sep="\n")
    if max_overruns is not None and found.overruns > max_overruns:
        raise Error(f"Overruns: {found.overruns}, which is more than {max_overruns}. See {out}.")
    if found.replay and found.replay.different:
        raise Error("Replaying gives other goals. Use the release of so101d that wrote the log.")
