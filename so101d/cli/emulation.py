"""`so101d emulate` and `so101d demo`."""

import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from so101d.cli.options import DurationOption, HttpOption, positive
from so101d.cli.record import start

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
        Path | None, typer.Option(metavar="FILE", help="Emulate a follower with this calibration.")
    ] = None,
    leader_calibration: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Emulate a leader with this calibration.")
    ] = None,
    duration: Annotated[
        float | None, typer.Option(metavar="S", callback=positive, help="Stop after this long.")
    ] = None,
    physics: _PhysicsOption = False,
) -> None:
    """Emulate two arms and two cameras, for any program to connect to.

    What it prints is a ready configuration.

    Example: so101d emulate --dir rig
    """
    from so101d.files.calibration import load_calibration
    from so101d.sim import arms
    from so101d.sim.serving import serve

    follower = load_calibration(follower_calibration) if follower_calibration else arms.FOLLOWER
    leader = load_calibration(leader_calibration) if leader_calibration else arms.LEADER
    if physics:
        from so101d.sim.physics.filming import Cameras

        # Here a lack of OpenGL gets its message. The cameras' own process could only die of it.
        Cameras().close()
    with ExitStack() as stack:
        folder = folder or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="so101d-")))
        serve(folder, follower, leader, duration, physics)


@app.command()
def demo(duration: DurationOption = 20, http: HttpOption = None, physics: _PhysicsOption = False) -> None:
    """Fit a policy to scripted demonstrations, and run it on an emulated arm with two cameras.

    It prints the address of its dashboard, which is on a free loopback port unless --http names one.

    Example: so101d demo --duration 10
    """
    from so101d.core.requests import PolicyChoice
    from so101d.sim.serving import emulator_process

    kind, count = ("vision", 10) if physics else ("nearest", 20)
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
        from so101d.rollout.demo_policy import fit_to_the_expert

        fit_to_the_expert(policy, count)
    else:
        from so101d.kinds import fit_to_file
        from so101d.sim.demonstrations import RATE_HZ, scripted_episodes

        fit_to_file(policy, scripted_episodes(count), "degrees", RATE_HZ)
