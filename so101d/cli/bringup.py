"""`so101d init`, `doctor`, `setup-motors`, `calibrate`, `workspace` and `selftest`."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from so101d.cli.calibration import ArmOption, print_calibration
from so101d.cli.options import ArmsOption, ConfigOption, JsonOption
from so101d.core.errors import Error, InputError
from so101d.core.joints import JOINTS

app = typer.Typer()


def _joint(name: str | None) -> str | None:
    if name is not None and (name := name.strip().lower()) not in JOINTS:
        raise typer.BadParameter(f"give one of {', '.join(JOINTS)}")
    return name


JointOption = Annotated[
    str | None, typer.Option("--joint", metavar="JOINT", callback=_joint, help="Only this joint.")
]
_PairPort = Annotated[str | None, typer.Option(metavar="PORT", help="That arm's port, in a pair.")]
OptionalConfig = Annotated[
    Path | None, typer.Option("--config", "-c", metavar="CONFIG", help="The YAML configuration.")
]


@app.command()
def init(
    config: Annotated[
        Path, typer.Option("--config", "-c", metavar="CONFIG", dir_okay=False, help="The file to write.")
    ] = Path("so101d.yaml"),
    ports: Annotated[
        list[str] | None, typer.Option("--port", metavar="PORT", help="Any arm's port. Repeat for more.")
    ] = None,
    follower: Annotated[str | None, typer.Option(metavar="PORT", help="The follower's port.")] = None,
    leader: Annotated[str | None, typer.Option(metavar="PORT", help="The leader's port.")] = None,
    cameras: Annotated[
        list[str] | None, typer.Option("--camera", metavar="[NAME=]SOURCE", help="A camera. Repeat for more.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file without asking.")] = False,
    followers: ArmsOption = 1,
    left_follower: _PairPort = None,
    left_leader: _PairPort = None,
    right_follower: _PairPort = None,
    right_leader: _PairPort = None,
) -> None:
    """Find the arms, their calibration and the cameras, and write a configuration.

    Given a port, it uses only the ports and cameras that you name.

    Example: so101d init
    """
    from so101d.bringup.config_wizard import initialise
    from so101d.bringup.configured_arm import ArmName
    from so101d.core.rig import ONE_ARM, TWO_ARMS

    given = {
        ArmName("", "follower"): follower,
        ArmName("", "leader"): leader,
        ArmName("left", "follower"): left_follower,
        ArmName("left", "leader"): left_leader,
        ArmName("right", "follower"): right_follower,
        ArmName("right", "leader"): right_leader,
    }
    named = {name: port for name, port in given.items() if port}
    rig = TWO_ARMS if followers == 2 or any(name.side for name in named) else ONE_ARM
    if any(name.side not in rig.arms for name in named):
        raise InputError(
            "--follower and --leader are for one arm. For a pair, give the side too, as in --left-follower."
        )
    steps = initialise(config, ports or [], named, cameras or [], force, rig)
    print(f"Wrote {config}. Next:")
    for step in steps:
        print(f"  so101d {step} -c {shlex.quote(str(config))}")
    print(f"To keep the hand off the table, also run `so101d workspace -c {shlex.quote(str(config))}`.")


@app.command()
def doctor(config: OptionalConfig = None, as_json: JsonOption = False) -> None:
    """Check the servos, cameras and privileges, and say how to fix what is wrong.

    It writes to no servo. Without a configuration it checks every port and camera that it finds.

    Example: so101d doctor -c so101d.yaml
    """
    import msgspec

    from so101d.bringup.doctor import examine

    report = examine(config)
    print(msgspec.json.format(msgspec.json.encode(report)).decode() if as_json else report.text())
    raise typer.Exit(0 if report.ok else 1)


@app.command()
def setup_motors(
    port: Annotated[
        str | None,
        typer.Option("--port", metavar="PORT", help="The serial port. Default: the arm's, or the only one."),
    ] = None,
    config: OptionalConfig = None,
    arm: ArmOption = "follower",
    joint: JointOption = None,
) -> None:
    """Give each servo its ID, one servo at a time.

    Example: so101d setup-motors --port /dev/ttyACM0 --joint gripper
    """
    from so101d.bringup.configured_arm import DEFAULT_IDS, configured_arm
    from so101d.bringup.devices import find_ports
    from so101d.bringup.setup_motors import number_servos
    from so101d.files.config import load_settings

    known = configured_arm(load_settings(config), arm) if config else None
    ports = [port] if port else [known.port] if known else find_ports()
    if not ports:
        raise Error("There is no USB serial port. Plug the adapter in, or name it with --port.")
    if len(ports) > 1:
        raise InputError(f"There are several ports. Give --port one of {', '.join(ports)}.")
    done = number_servos(ports[0], known.ids if known else DEFAULT_IDS, joint)
    print(f"IDs are set for: {', '.join(done) or 'no joint'}.")
    if done:
        then = f"calibrate --arm {arm} --joint {joint} -c CONFIG" if joint else "init"
        print(f"Chain the servos together, then run `so101d {then}`.")


@app.command()
def calibrate(config: ConfigOption, arm: ArmOption = "follower", joint: JointOption = None) -> None:
    """Calibrate an arm by moving its joints by hand, and record the follower's rest pose.

    Example: so101d calibrate --arm leader -c so101d.yaml
    """
    from so101d.bringup.calibrate import calibrate_by_hand
    from so101d.bringup.configured_arm import configured_arm
    from so101d.files.config import load_settings

    chosen = configured_arm(load_settings(config), arm)
    print_calibration(calibrate_by_hand(config, chosen, joint))
    print(f"The {arm}'s calibration is in its servos and in {chosen.file}.")


@app.command()
def workspace(
    config: ConfigOption,
    side: Annotated[
        Literal["left", "right"] | None,
        typer.Option(case_sensitive=False, help="Only this arm of a pair. Default: one after the other."),
    ] = None,
) -> None:
    """Find the table from six touches with the limp follower, and keep the arm above it from now on.

    It writes `workspace` into the configuration, and writes to no servo.

    Example: so101d workspace -c so101d.yaml
    """
    from so101d.bringup.table_touches import find_table

    for name, (table, worst, uncorrected) in find_table(config, side).items():
        offsets = ", ".join(
            f"{joint} {each:+.1f}" for joint, each in zip(JOINTS[1:4], table.offsets_deg, strict=True)
        )
        print(f"The floor{name and f' of the {name} arm'} is at {table.floor_mm:.1f} mm.")
        print(f"  Corrections, in degrees: {offsets}")
        print(f"  The touches agree within {worst:.1f} mm, and within {uncorrected:.1f} mm without them.")
    print(f"Saved in {config}. Run this again if you calibrate, or move the arm to another table.")


@app.command()
def selftest(
    config: ConfigOption,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            dir_okay=False,
            help="Where to write the results. Default: so101d-selftest.json. A pair gets two files.",
        ),
    ] = None,
    yes: Annotated[
        bool, typer.Option("--yes", help="Move without asking, and leave out the steps that need a person.")
    ] = False,
    side: Annotated[
        Literal["left", "right"] | None,
        typer.Option(case_sensitive=False, help="Only this side of a pair. Default: one after the other."),
    ] = None,
) -> None:
    """Move the follower one joint at a time, slowly, and measure how it behaves.

    It says what will move and asks first. Its file has no personal details, so it is safe to share.

    Example: so101d selftest -c so101d.yaml
    """
    from so101d.files.config import load_config
    from so101d.selftest.session import run

    raise typer.Exit(0 if run(load_config(config), out, yes, side) else 1)
