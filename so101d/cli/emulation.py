"""`so101d emulate` and `so101d demo`."""

import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from so101d.cli.driving import drive
from so101d.cli.options import DurationOption, HttpOption, positive

app = typer.Typer()


@app.command()
def emulate(
    folder: Annotated[
        Path | None,
        typer.Option("--dir", help="Where to put the ports and files. Default: a temporary folder."),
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
    with ExitStack() as stack:
        folder = folder or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="so101d-")))
        serve(folder, follower, leader, duration)


@app.command()
def demo(duration: DurationOption = 20, http: HttpOption = None) -> None:
    """Fit a policy to scripted demonstrations, and run it on an emulated arm with two cameras.

    It prints the address of its dashboard, which is on a free loopback port unless --http names one.

    Example: so101d demo --duration 10
    """
    from so101d.core.requests import PolicyChoice
    from so101d.daemon.starting import foreground
    from so101d.files.config import load_config
    from so101d.learning.fitting import fit_to_file
    from so101d.sim.demonstrations import RATE_HZ, scripted_episodes
    from so101d.sim.serving import emulator_process

    with tempfile.TemporaryDirectory(prefix="so101d-") as name, emulator_process(Path(name)) as config:
        episodes, policy = scripted_episodes(20), Path(name) / "nearest"
        print(f"Fitting `nearest` to {len(episodes)} scripted demonstrations.", file=sys.stderr)
        fit_to_file(policy, episodes, "degrees", RATE_HZ)
        print("Running it on an emulated arm with two cameras.", file=sys.stderr)
        with config.open("a") as file:
            file.write("web: {address: 0, policies: {nearest: nearest}}\n")
        drive(foreground("demo", load_config(config), [PolicyChoice(str(policy))], duration, http=http))
