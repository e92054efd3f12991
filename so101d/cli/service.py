"""`so101d service install`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from so101d.core.errors import Error

app = typer.Typer(
    help="Run so101d under systemd.\n\nExample: so101d service install --dry-run", no_args_is_help=True
)

_NEXT = """Installed. For an arm or a pair called NAME, put its configuration in
/etc/so101d/NAME/so101d.yaml, with its calibration files, and run:
  sudo systemctl enable --now so101d@NAME"""


@app.command()
def install(
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the files and the commands, and change nothing.")
    ] = False,
    root: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Only write the files, under this folder, as for a disk image."),
    ] = None,
) -> None:
    """Install the systemd unit, the udev rules and the user so101d. It starts nothing.

    Example: sudo /opt/so101d/bin/so101d service install
    """
    from so101d.daemon import systemd_install

    for_this_machine = not dry_run and root is None
    if for_this_machine and not Path("/run/systemd/system").is_dir():
        raise Error("This machine does not run systemd. Start `so101d serve` in another way.")
    if for_this_machine and os.geteuid() != 0:
        raise Error("Installing the service needs root. Run it with sudo, or see its steps with --dry-run.")
    if obstacle := systemd_install.out_of_reach():
        if for_this_machine:
            raise Error(obstacle)
        print(f"warning: {obstacle}", file=sys.stderr)
    for step in systemd_install.install(root, dry_run):
        print(step, flush=True)
    if for_this_machine:
        print(_NEXT)
