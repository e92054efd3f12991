"""`so101d rollout`."""

import json
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing, redirect_stdout
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from so101d.cli.options import JsonOption, TaskOption, dataset_to_write
from so101d.core.errors import InputError

app = typer.Typer()


def _seconds(least: float, most: float) -> Callable[[float], float]:
    def check(seconds: float) -> float:
        if not least <= seconds <= most:
            raise typer.BadParameter(f"give seconds, from {least} to {most}")
        return seconds

    return check


@app.command()
def rollout(
    policy: Annotated[
        str,
        typer.Option(
            metavar="SPEC", help="What `run` takes, or a scripted demonstrator: `expert`, `clumsy-expert`."
        ),
    ],
    trials: Annotated[int, typer.Option(metavar="N", min=1, max=100_000, help="How many trials.")] = 20,
    seed: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=0,
            max=2**32 - 1,
            help="Each seed gives other scenes. Default: 0 to record a demonstrator, and otherwise 1.",
        ),
    ] = None,
    episode_seconds: Annotated[
        float, typer.Option(metavar="S", callback=_seconds(1, 600), help="A trial's time limit.")
    ] = 15,
    delay: Annotated[
        float,
        typer.Option(metavar="S", callback=_seconds(0, 5), help="The simulated time that each answer takes."),
    ] = 0,
    scene: Annotated[
        str,
        typer.Option(
            metavar="NAMES",
            show_default=False,
            help="Add any of shadows, texture, clutter, moving-goal and wrist-camera, with commas, or all.",
        ),
    ] = "",
    task: TaskOption = "Put the brick in the box.",
    record: Annotated[
        Path | None,
        typer.Option(
            metavar="DATASET", parser=dataset_to_write, help="Add the trials to this dataset, with outcomes."
        ),
    ] = None,
    no_cameras: Annotated[
        bool,
        typer.Option("--no-cameras", help="Record no pictures. It is quicker, and enough for `improve`."),
    ] = False,
    video: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save a video of the trials as a new .mp4.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Measure how often a policy puts a brick in a box, in a physics simulation.

    Example: so101d rollout --policy expert --trials 10 --record demos
    """
    from so101d.files.progress import progress
    from so101d.rollout.keepers import dataset_keeper, recorded_seeds, video_keeper
    from so101d.rollout.simulation import Scoreboard, Simulation, new_scenes
    from so101d.sim.physics.expert import SCRIPTED
    from so101d.sim.physics.variations import variations_in
    from so101d.sim.physics.world import Cameras

    if no_cameras and not record:
        raise InputError("--no-cameras says what to record. Add --record DATASET, or leave it out.")
    if seed is None:
        seed = 0 if record and policy.strip() in SCRIPTED else 1
    scoreboard, variations = Scoreboard(), variations_in(scene)
    # What a policy prints must not end up in our results.
    with redirect_stdout(sys.stderr), closing(Cameras(variations)) as cameras, ExitStack() as stack:
        simulation = Simulation(policy, cameras, delay, episode_seconds, task)
        wanted = [dataset_keeper(record, policy, cameras, not no_cameras, task)] if record else []
        wanted += [video_keeper(video, cameras)] if video else []
        keepers = [stack.enter_context(each) for each in wanted]
        numbers = list(islice(new_scenes(seed, recorded_seeds(record) if record else ()), trials))
        if skipped := numbers[-1] + 1 - trials:
            print(f"Scenes skipped, as {record} holds them already: {skipped}.")
        for number in progress(numbers, "Simulating"):
            trial = simulation.trial(seed, number, whole=bool(keepers))
            scoreboard.add(trial)
            for keep in keepers:
                keep(trial)
    print(json.dumps(scoreboard.document(), indent=2) if as_json else "\n".join(scoreboard.lines()))
