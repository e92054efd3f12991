"""What `so101d eval` shows: tables, JSON and the sweep's plot."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from so101d.core.errors import InputError, needing_extra
from so101d.core.joints import JOINTS, Units
from so101d.evaluation.baselines import SUBSETS, SWEPT, SweepPoint
from so101d.evaluation.scores import Score
from so101d.evaluation.splits import Split, count_rows
from so101d.files.disk import write_atomically

HOLD_NOTE = "`hold` never moves, yet scores well: a low error on recordings is not success at the task."
LEAK_NOTE = (
    "LEAK: with shuffled frames, each held-out row's neighbours in time were fitted on. "
    "These errors say nothing about a new episode."
)


class Report:
    def __init__(self, split: Split, by_frames: bool, units: Units | None) -> None:
        self._split, self._by_frames, self._units = split, by_frames, units
        self.scores: list[Score] = []
        self.sweep: list[SweepPoint] = []

    def document(self) -> dict[str, Any]:
        return {
            "split": "frames" if self._by_frames else "episodes",
            "leak": self._by_frames or any(score.seen for score in self.scores),
            "units": self._units,
            "fitted_rows": count_rows(self._split.fitted),
            "held_out_rows": count_rows(self._split.held_out),
            "held_out_episodes": [episode.index for episode in self._split.held_out],
            "policies": [asdict(score) for score in self.scores],
            "sweep": [asdict(point) for point in self.sweep],
            "notes": list(self._notes()),
        }

    def lines(self) -> Iterator[str]:
        fitted, held_out = self._split
        if self._by_frames:
            yield f"Fitted on {count_rows(fitted):,} shuffled rows; {count_rows(held_out):,} held out."
        else:
            yield (
                f"Fitted on episodes {fitted[0].index}-{fitted[-1].index} ({count_rows(fitted):,} rows); "
                f"{held_out[0].index}-{held_out[-1].index} held out ({count_rows(held_out):,} rows)."
            )
        units = self._units or "the dataset's own units"
        yield f"Mean absolute action error, in {units}:\n"
        rows = (
            [
                each.name,
                *(f"{value:.3f}" for value in (each.error, *each.by_joint.values(), each.ms_per_call)),
            ]
            for each in self.scores
        )
        yield from _table(["policy", "all", *JOINTS, "ms/call"], *rows)
        yield ""
        yield from self._notes()
        if self.sweep:
            yield f"\nBy number of demonstrations: the mean (least to most) over {SUBSETS} random subsets.\n"
            rows = ([str(point.demonstrations), *map(_spread, point.errors.values())] for point in self.sweep)
            yield from _table(["demonstrations", *SWEPT], *rows)

    def _notes(self) -> Iterator[str]:
        calls = count_rows(self._split.held_out)
        for score in self.scores:
            if score.hits is not None:
                yield f"{score.name}: {score.hits:,} hits in {calls:,} calls; a miss gives the mean pose."
            if score.declined:
                yield f"{score.name}: declined {score.declined:,} of {calls:,} calls, scored as holding."
            if score.seen:
                yield (
                    f"LEAK: {score.name} was fitted on {score.seen} of the held-out episodes. "
                    f"For a fair figure, fit it with --episodes 0:{self._split.held_out[0].index}."
                )
        yield HOLD_NOTE
        if self._by_frames:
            yield LEAK_NOTE


def _spread(errors: list[float]) -> str:
    return f"{np.mean(errors):.3f} ({min(errors):.2f} to {max(errors):.2f})"


def _table(*rows: Sequence[str]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])


def check_plottable(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"Cannot draw {path}. Give --plot a name that ends in .png, .svg or .pdf.")
    with needing_extra("fit", "--sweep"):
        import matplotlib  # noqa: F401


def plot_sweep(path: Path, sweep: list[SweepPoint]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained")
    axes = figure.subplots()
    sizes = [point.demonstrations for point in sweep]
    for name in SWEPT:
        errors = np.array([point.errors[name] for point in sweep])
        axes.plot(sizes, errors.mean(axis=1), marker="o", label=name)
        axes.fill_between(sizes, errors.min(axis=1), errors.max(axis=1), alpha=0.2)
    axes.set(xscale="log", xlabel="Demonstrations", ylabel="Held-out mean absolute action error", ylim=0)
    axes.set_title(f"Mean and range over {SUBSETS} random subsets")
    axes.set_xticks(sizes, map(str, sizes))
    axes.minorticks_off()
    axes.legend()
    picture = io.BytesIO()
    figure.savefig(picture, format=path.suffix[1:].lower(), dpi=150)
    write_atomically(path, picture.getvalue())
