"""`so101d calibration`: commands on calibration files."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from so101d.cli.options import ConfigOption
from so101d.core.joints import COUNTS_PER_DEGREE, JOINTS

if TYPE_CHECKING:
    from so101d.core.calibration import Calibration

app = typer.Typer(
    help="Check a calibration file, or write it into an arm.\n\n"
    "Example: so101d calibration check follower.json",
    no_args_is_help=True,
)

ArmOption = Annotated[
    Literal["follower", "leader", "left_follower", "left_leader", "right_follower", "right_leader"],
    typer.Option(
        "--arm",
        case_sensitive=False,
        metavar="ARM",
        help="follower or leader. In a pair, with its side: left_follower, right_leader.",
    ),
]


@app.command()
def check(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A calibration in LeRobot's JSON.")],
) -> None:
    """Check that a calibration file is valid. It needs no arm.

    Example: so101d calibration check calibration/follower.json
    """
    from so101d.files.calibration_file import load_calibration

    print_calibration(load_calibration(file))
    print(f"{file} is accepted.")


@app.command()
def apply(config: ConfigOption, arm: ArmOption = "follower") -> None:
    """Save the offsets and limits of an arm's calibration file in its servos.

    Example: so101d calibration apply --arm follower -c so101d.yaml
    """
    from so101d.bringup.configured_arm import configured_arm
    from so101d.bringup.eeprom import apply_file
    from so101d.files.config import load_settings

    chosen = configured_arm(load_settings(config), arm)
    apply_file(chosen)
    print(f"The {arm}'s servos now hold {chosen.file}.")


def print_calibration(calibration: "Calibration") -> None:
    for warning in calibration.warnings():
        print(f"warning: {warning}", file=sys.stderr)
    print(f"{'joint':<14}{'id':>4}{'offset':>8}{'min':>6}{'max':>6}{'degrees':>9}")
    for name, joint in zip(JOINTS, calibration.joints, strict=True):
        print(
            f"{name:<14}{joint.id:>4}{joint.homing_offset:>8}{joint.range_min:>6}{joint.range_max:>6}"
            f"{joint.span / COUNTS_PER_DEGREE:>9.1f}"
        )
