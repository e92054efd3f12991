"""`so101d calibration`: commands on calibration files."""

import sys
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Check calibration files.", no_args_is_help=True)


@app.command()
def check(file: Annotated[Path, typer.Argument(help="A calibration in LeRobot's JSON.")]) -> None:
    """Accept or refuse a calibration file, without touching an arm.

    Example: so101d calibration check calibration/follower.json
    """
    from so101d.core.joints import JOINTS, TICKS_PER_DEGREE
    from so101d.files.calibration import load_calibration

    calibration = load_calibration(file)
    for warning in calibration.warnings():
        print(f"warning: {warning}", file=sys.stderr)
    print(f"{'joint':<14}{'id':>4}{'offset':>8}{'min':>6}{'max':>6}{'degrees':>9}")
    for name, joint in zip(JOINTS, calibration.joints, strict=True):
        print(
            f"{name:<14}{joint.id:>4}{joint.homing_offset:>8}{joint.range_min:>6}{joint.range_max:>6}"
            f"{joint.span / TICKS_PER_DEGREE:>9.1f}"
        )
    print(f"{file} is accepted.")
