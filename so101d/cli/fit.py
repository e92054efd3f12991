"""`so101d fit` and `so101d eval`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from so101d.cli.options import DatasetArgument, JsonOption, UnitsOption, dataset_to_read
from so101d.core.errors import InputError

app = typer.Typer()


def _option(description: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=description, case_sensitive=False, show_default=False, **more)


class _ListingKinds(TyperCommand):
    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        """Only this page of help loads the kinds, so the others stay quick."""
        from so101d.kinds import described, kind_names

        with formatter.section("Kinds, with their options and the defaults at 30 Hz"):
            formatter.write_dl([(name, described(name)) for name in kind_names().values()])


@app.command(cls=_ListingKinds)
def fit(
    context: typer.Context,
    dataset: DatasetArgument,
    kind: Annotated[str, _option("The kind of policy. See below.", "--kind", metavar="KIND")],
    out: Annotated[Path, _option("The file to write.", metavar="PATH")],
    units: UnitsOption = None,
    episodes: Annotated[
        str, _option("Use only these episodes. Write 0,2-4 or 0,2:5 for 0, 2, 3 and 4.", metavar="EPISODES")
    ] = ":",
    takeovers: Annotated[
        list[Path] | None,
        _option(
            "Also learn from the take-overs in these trials. Repeat for more.",
            metavar="TRIALS",
            parser=dataset_to_read,
        ),
    ] = None,
    cameras: Annotated[
        list[str] | None,
        _option("Use only these cameras, as in up,wrist. Default: all but depth.", metavar="NAMES"),
    ] = None,
    keep_failures: Annotated[
        bool, _option("Also use episodes marked as failures.", "--keep-failures")
    ] = False,
    ignore_tasks: Annotated[
        bool, _option("Treat all episodes as one task, whatever their sentences.", "--ignore-tasks")
    ] = False,
    horizon: Annotated[int | None, _option("The length of an action chunk.", metavar="TICKS")] = None,
    history: Annotated[
        int | None, _option("How many past ticks the policy sees, or 0.", metavar="TICKS")
    ] = None,
    action_space: Annotated[
        Literal["absolute", "delta"] | None, _option("Learn poses, or offsets from the present pose.")
    ] = None,
    keep_idle: Annotated[bool | None, _option("Keep the rows in which nothing moves.", "--keep-idle")] = None,
    scaled: Annotated[bool | None, _option("Normalise each joint's values.", "--scaled")] = None,
    neighbours: Annotated[
        int | None, _option("How many neighbours to use.", "--neighbours", "-k", metavar="K")
    ] = None,
    select: Annotated[
        Literal["greedy", "epsilon-greedy", "softmax"] | None, _option("How to choose among the neighbours.")
    ] = None,
    epsilon: Annotated[float | None, _option("The chance of a random choice.", metavar="E")] = None,
    temperature: Annotated[
        float | None, _option("The softmax temperature, as a distance.", metavar="T")
    ] = None,
    seed: Annotated[int | None, _option("The seed of the training.", metavar="N")] = None,
    option: Annotated[
        list[str] | None, _option("Any other option of the kind. Repeat for more.", metavar="NAME=VALUE")
    ] = None,
) -> None:
    """Build a policy from demonstrations.

    Example: so101d fit datasets/tape --kind nearest --units percent --out tape
    """
    from so101d import kinds
    from so101d.datasets.reader import Dataset
    from so101d.kinds.fit_job import FitJob
    from so101d.kinds.policy_file import SHARED_OPTIONS, check_replaceable, write_fitted

    names = kinds.kind_names()
    if not (name := names.get(kind.lower())):
        raise InputError(f"There is no --kind {kind}. Install its package, or use: {', '.join(names)}.")
    if takeovers and not kinds.kind_named(name).takes_takeovers:
        able = " or ".join(key for key, each in kinds.built_in() if each.takes_takeovers)
        raise InputError(
            f"--kind {name} takes no --takeovers: it needs whole demonstrations, and a take-over begins "
            f"midway. Use --kind {able}, or record whole demonstrations of the cases that fail."
        )
    if cameras and not kinds.kind_named(name).needs_footage:
        raise InputError(f"--kind {name} uses no camera. Leave out --cameras.")
    check_replaceable(out)
    source = Dataset(dataset, show_progress=True)
    given = {each: context.params[each] for each in SHARED_OPTIONS}
    for key, equals, value in (each.partition("=") for each in option or ()):
        if not equals:
            raise InputError(f"--option {key} has no value. Give NAME=VALUE.")
        given[key.strip().replace("-", "_")] = value.strip()
    job = FitJob(
        source, kinds.recipe_for(name, source.fps, **given), units, episodes, keep_failures, ignore_tasks
    )
    job.add_takeovers(takeovers or [])
    job.add_cameras(cameras or [])
    for remark in job.remarks:
        print(remark, file=sys.stderr)
    write_fitted(out, fitted := job.fit())
    for line in job.report(fitted, out):
        print(line)


@app.command("eval")
def evaluate(
    dataset: DatasetArgument,
    policy: Annotated[
        list[str] | None, _option("Also score this policy. Repeat for more.", metavar="SPEC")
    ] = None,
    holdout: Annotated[
        int | None,
        _option(
            "Hold out the last N episodes. Default: 10, or a fifth if there are fewer than 20.",
            metavar="N",
            min=1,
        ),
    ] = None,
    split: Annotated[
        Literal["episodes", "frames"], _option("`frames` holds out shuffled rows, to show data leakage.")
    ] = "episodes",
    sweep: Annotated[
        bool, _option("Also show how the error depends on the number of demonstrations.", "--sweep")
    ] = False,
    plot: Annotated[Path | None, _option("The sweep's plot. Default: sweep.png.", metavar="FILE")] = None,
    units: UnitsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare policies by their error on held-out episodes.

    Example: so101d eval datasets/tape --policy tape
    """
    from so101d.datasets.reader import Dataset
    from so101d.evaluation import comparison
    from so101d.evaluation.scores import score_given

    if split == "frames" and (policy or sweep):
        raise InputError("--policy and --sweep need whole episodes. Leave them out, or --split frames.")
    if plot and not sweep:
        raise InputError("--plot names the plot of a sweep. Add --sweep.")
    plot = plot or Path("sweep.png")
    if sweep:
        comparison.check_plottable(plot)
    source = Dataset(dataset, show_progress=True)
    fps, episodes = source.fps, source.episodes()
    units = source.units(units) if units else source.stored_units
    remarks = [*source.remarks(), *([". ".join(doubt)] if (doubt := source.doubt()) else [])]
    parts = comparison.split_episodes(episodes, holdout)
    if split == "frames":
        parts = comparison.split_frames(parts)
    given = [score_given(each, dataset, parts.held_out, units) for each in policy or ()]
    scores = comparison.score_baselines(parts, fps, show_progress=True)
    points = comparison.sweep(parts, fps) if sweep else {}
    report = comparison.Comparison(parts, split == "frames", units, scores + given, points, remarks)
    print(json.dumps(report.document(), indent=2) if as_json else "\n".join(report.lines()), flush=True)
    if sweep:
        comparison.plot_sweep(plot, points)
        print(f"Wrote {plot}.", file=sys.stderr)
