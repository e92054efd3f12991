"""`so101d fit` and `so101d eval`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from so101d.cli.options import DatasetArgument, JsonOption, UnitsOption
from so101d.core.errors import InputError

app = typer.Typer()


def _option(description: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=description, metavar=metavar, case_sensitive=False, show_default=False)


@app.command()
def fit(
    dataset: DatasetArgument,
    kind: Annotated[
        Literal["nearest", "vision", "mlp", "lookup", "mean", "hold"], _option("The kind of policy.")
    ],
    out: Annotated[Path, _option("The file to write.", metavar="PATH")],
    units: UnitsOption = None,
    episodes: Annotated[str, _option("Use only these: 0,2:5 is 0, 2, 3 and 4.", metavar="EPISODES")] = ":",
    takeovers: Annotated[
        list[Path] | None,
        _option(
            "nearest, mlp: add what the operator drove in these trials. Repeat for more.", metavar="TRIALS"
        ),
    ] = None,
    horizon: Annotated[
        int | None, _option("nearest, vision, mlp: rows in a chunk. Default: 0.5 s.", metavar="TICKS")
    ] = None,
    history: Annotated[
        int | None,
        _option("nearest, mlp: how far to look back, or 0. Default: 0.3 s, 0.9 s.", metavar="TICKS"),
    ] = None,
    action_space: Annotated[
        Literal["absolute", "delta"] | None,
        _option("nearest, mlp: learn poses, or offsets from the present pose. Default: absolute, delta."),
    ] = None,
    keep_idle: Annotated[
        bool | None, _option("nearest, mlp: keep the rows in which nothing moves.", "--keep-idle")
    ] = None,
    scaled: Annotated[bool | None, _option("nearest: divide each joint by its spread.", "--scaled")] = None,
    neighbours: Annotated[
        int | None,
        _option(
            "nearest: average K neighbours or, with --select, choose among K (default 5). "
            "vision: choose among K.",
            "--neighbours",
            "-k",
            metavar="K",
        ),
    ] = None,
    select: Annotated[
        Literal["greedy", "epsilon-greedy", "softmax"] | None,
        _option("nearest, vision: how to choose a demonstration. Default: greedy."),
    ] = None,
    epsilon: Annotated[
        float | None, _option("The chance of a random choice. Default: 0.1.", metavar="E")
    ] = None,
    temperature: Annotated[
        float | None, _option("For softmax, as a distance. Default: 1.", metavar="T")
    ] = None,
    seed: Annotated[int | None, _option("mlp: the seed of its training. Default: 0.", metavar="N")] = None,
) -> None:
    """Build a policy from demonstrations.

    Example: so101d fit datasets/tape --kind nearest --units percent --out tape
    """
    from so101d.datasets.reading import dataset_units, read_episodes, read_info
    from so101d.evaluation.splits import episodes_in
    from so101d.kinds import base as fitting
    from so101d.kinds.policy_file import check_replaceable, write_fitted
    from so101d.kinds.recipe import recipe_for
    from so101d.kinds.takeovers import as_demonstrations, read_takeovers
    from so101d.kinds.vision.train import dataset_footage

    if takeovers and kind not in ("nearest", "mlp"):
        raise InputError(
            f"--kind {kind} takes no --takeovers: it needs whole demonstrations, and a take-over begins "
            "midway. Use --kind nearest or mlp, or record whole demonstrations of the cases that fail."
        )
    check_replaceable(out)
    fps = read_info(dataset).fps
    recipe = recipe_for(
        kind,
        fps,
        horizon=horizon,
        history=history,
        action_space=action_space,
        keep_idle=keep_idle,
        scaled=scaled,
        neighbours=neighbours,
        select=select,
        epsilon=epsilon,
        temperature=temperature,
        seed=seed,
    )
    everything = read_episodes(dataset)
    chosen = episodes_in(everything, episodes)
    known_units = dataset_units(dataset, everything, units)
    taken = [each for root in takeovers or () for each in read_takeovers(root, known_units, fps)]
    corrections = as_demonstrations(taken, chosen, fps, len(everything)) if taken else []
    for takeover, correction in zip(taken, corrections, strict=True):
        print(f"Demonstration {correction.index} is the take-over in {takeover.place}.", file=sys.stderr)
    footage = dataset_footage(dataset) if kind == "vision" else None
    write_fitted(out, fitting.fit(chosen, known_units, fps, recipe, footage, corrections))
    added = f" Take-overs: {len(taken)}." if taken else ""
    print(f"Wrote {out}: {kind} in {known_units} at {fps:g} Hz. Episodes used: {len(chosen)}.{added}")


@app.command("eval")
def evaluate(
    dataset: DatasetArgument,
    policy: Annotated[
        list[str] | None, _option("Also score this policy. Repeat for more.", metavar="SPEC")
    ] = None,
    holdout: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Hold out the last N episodes. Default: 10, or a fifth of under 20."
        ),
    ] = None,
    split: Annotated[
        Literal["episodes", "frames"], _option("`frames` holds out shuffled rows, to show how that leaks.")
    ] = "episodes",
    sweep: Annotated[bool, _option("Add error against the number of demonstrations.", "--sweep")] = False,
    plot: Annotated[Path | None, _option("The sweep's plot. Default: sweep.png.", metavar="FILE")] = None,
    units: UnitsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare policies by their error on held-out episodes.

    Example: so101d eval datasets/tape --policy tape
    """
    from so101d.datasets.reading import dataset_units, read_episodes, read_info, stored_units
    from so101d.evaluation.baselines import score_baselines, sweep_point, sweep_sizes
    from so101d.evaluation.comparison import Report, check_plottable, plot_sweep
    from so101d.evaluation.splits import split_episodes, split_frames
    from so101d.files.progress import progress

    if split == "frames" and (policy or sweep):
        raise InputError("--policy and --sweep need whole episodes. Leave them out, or --split frames.")
    if plot and not sweep:
        raise InputError("--plot names the plot of a sweep. Add --sweep.")
    plot = plot or Path("sweep.png")
    if sweep:
        check_plottable(plot)
    fps, episodes = read_info(dataset).fps, read_episodes(dataset)
    units = dataset_units(dataset, episodes, units) if units else stored_units(dataset)
    parts = split_episodes(episodes, holdout)
    if split == "frames":
        parts = split_frames(parts)
    report = Report(parts, split == "frames", units)
    if policy:
        from so101d.evaluation.given import score_given

        report.scores = [score_given(each, dataset, parts.held_out, units) for each in policy]
    report.scores[:0] = score_baselines(parts, fps)
    if sweep:
        report.sweep = [
            sweep_point(parts, fps, size) for size in progress(sweep_sizes(len(parts.fitted)), "Sweeping")
        ]
    print(json.dumps(report.document(), indent=2) if as_json else "\n".join(report.lines()), flush=True)
    if sweep:
        plot_sweep(plot, report.sweep)
        print(f"Wrote {plot}.", file=sys.stderr)
