"""`so101d emulate` and `so101d demo`."""

import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from so101d.cli.options import ArmsOption, DurationOption, HttpOption, positive
from so101d.cli.record import start
from so101d.core.errors import InputError
from so101d.core.joints import Role

app = typer.Typer()

_PhysicsOption = Annotated[
    bool, typer.Option("--physics", help="Simulate the arm, a brick and a box. Needs the `sim` extra.")
]


@app.command()
def emulate(
    folder: Annotated[
        Path | None,
        typer.Option(
            "--dir", metavar="DIR", help="Where to put the ports and files. Default: a temporary folder."
        ),
    ] = None,
    follower_calibration: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="The follower's calibration. For a pair: left, then right."),
    ] = None,
    leader_calibration: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="The leader's calibration. For a pair: left, then right."),
    ] = None,
    duration: Annotated[
        float | None, typer.Option(metavar="S", callback=positive, help="Stop after this long.")
    ] = None,
    physics: _PhysicsOption = False,
    kit: Annotated[
        Literal["12v", "5v", "5v-weak"] | None,
        typer.Option(case_sensitive=False, help="The follower's kit. The standard one is 5v. Default: 12v."),
    ] = None,
    profile: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="Behave like the arm in this `selftest` result. For a pair: left, then right.",
        ),
    ] = None,
    new: Annotated[
        bool, typer.Option("--new", help="Start with new servos, to practise the first setup.")
    ] = False,
    followers: ArmsOption = 1,
) -> None:
    """Emulate a follower, a leader and two cameras, for any program to connect to.

    It prints a configuration that is ready to use.

    Example: so101d emulate --dir rig
    """
    from so101d.core.calibration import Calibration
    from so101d.files.calibration_file import load_calibration
    from so101d.files.profile import load_profile
    from so101d.sim import arms
    from so101d.sim.emulator import serve
    from so101d.sim.rig import Rig

    if kit and profile:
        raise InputError("--kit and --profile both say which arm to emulate. Give one of them.")
    if new and physics:
        raise InputError("--new and --physics cannot be used together. Give one of them.")
    pair = followers == 2
    if pair and physics:
        raise InputError("The scene of --physics cannot hold a pair. Leave out --physics or --arms 2.")
    profiles = [load_profile(file).arms for file in _for_each_side(profile, "--profile", followers)]
    left, right = (profiles[0], profiles[-1]) if profiles else ({}, {})

    def calibrations(role: Role, files: list[Path] | None, *defaults: Calibration) -> list[Calibration]:
        given = list(map(load_calibration, _for_each_side(files, f"--{role}-calibration", followers)))
        sides = zip((left, right), defaults, strict=True)
        return given or [side[role].calibration if role in side else usual for side, usual in sides]

    follower = calibrations("follower", follower_calibration, arms.FOLLOWER, arms.RIGHT_FOLLOWER)
    leader = calibrations("leader", leader_calibration, arms.LEADER, arms.RIGHT_LEADER)
    make_rig = partial(
        Rig,
        follower=follower[0],
        leader=leader[0],
        pair=pair,
        right_follower=follower[-1],
        right_leader=leader[-1],
        right_measured=right,
        physics=physics,
        build=arms.KITS[kit or "12v"],
        measured=left,
        new=new,
    )
    if physics:
        from so101d.sim.physics.world import Cameras

        # Here a lack of OpenGL gets its message. The cameras' own process could only die of it.
        Cameras().close()
    with ExitStack() as stack:
        folder = folder or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="so101d-")))
        serve(folder, make_rig, duration)


def _for_each_side(files: list[Path] | None, option: str, sides: int) -> list[Path]:
    if files and sides > 1 and len(files) != sides:
        raise InputError(f"For a pair, give {option} twice: left, then right.")
    return (files or [])[-sides:]


@app.command()
def demo(duration: DurationOption = 20, http: HttpOption = None, physics: _PhysicsOption = False) -> None:
    """Fit a policy to scripted demonstrations, and run it on an emulated arm with two cameras.

    It prints the address of its dashboard, which is on a free local port unless --http names one.

    Example: so101d demo --duration 10
    """
    from so101d.core.requests import PolicyChoice
    from so101d.sim.emulator import emulator_process

    kind, count = ("keypoints", 10) if physics else ("nearest", 20)
    with tempfile.TemporaryDirectory(prefix="so101d-") as name:
        policy = Path(name) / kind
        print(f"Fitting `{kind}` to {count} scripted demonstrations.", file=sys.stderr)
        _fit_demo(policy, count, physics)
        with emulator_process(Path(name), physics) as config:
            print("Running it on an emulated arm with two cameras.", file=sys.stderr)
            with config.open("a") as file:
                file.write(f"web: {{address: 0, policies: {{{kind}: {kind}}}}}\n")
            start("demo", config, PolicyChoice(str(policy)), duration=duration, http=http)


def _fit_demo(policy: Path, count: int, physics: bool) -> None:
    if physics:
        from so101d.rollout.keepers import fit_to_the_expert

        fit_to_the_expert(policy, count, "keypoints")
    else:
        from so101d.kinds import fit_to_file
        from so101d.sim.demonstrations import RATE_HZ, scripted_episodes

        fit_to_file(policy, scripted_episodes(count), "degrees", RATE_HZ)
