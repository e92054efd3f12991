"""`so101d fit`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from so101d.cli.options import DatasetArgument, UnitsOption

app = typer.Typer()


@app.command()
def fit(
    dataset: DatasetArgument,
    kind: Annotated[Literal["nearest"], typer.Option(case_sensitive=False, help="The kind of policy.")],
    out: Annotated[Path, typer.Option(metavar="PATH", help="The file to write.")],
    units: UnitsOption = None,
    episodes: Annotated[
        str, typer.Option(metavar="A:B", help="Use episodes A to B-1 only.", show_default=False)
    ] = ":",
) -> None:
    """Build a policy from demonstrations.

    Example: so101d fit datasets/tape --kind nearest --units percent --out tape
    """
    from so101d.datasets.reading import dataset_units, read_episodes, read_info
    from so101d.learning.fitting import fit_to_file
    from so101d.learning.splits import episodes_in
    from so101d.policies.fitted.file import check_replaceable
    from so101d.policies.fitted.recipe import recipe_for

    check_replaceable(out)
    fps = read_info(dataset).fps
    everything = read_episodes(dataset)
    chosen = episodes_in(everything, episodes)
    known_units = dataset_units(dataset, everything, units)
    fit_to_file(out, chosen, known_units, fps, recipe_for(kind, fps))
    print(f"Wrote {out}: {kind}, from {len(chosen)} episodes, in {known_units} at {fps:g} Hz.")
