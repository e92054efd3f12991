"""Held-out episodes, the baselines' errors on them, and the tables, JSON and plot that show those."""

import io
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from so101d.core.errors import InputError, needing_extra
from so101d.core.joints import Units
from so101d.core.rig import split as by_arm
from so101d.core.text import sentence_key
from so101d.datasets.ranges import as_text
from so101d.datasets.reader import Episode
from so101d.evaluation.scores import Score, score
from so101d.files.disk import write_atomically
from so101d.files.progress import progress
from so101d.kinds import built_in, fit, policy_of
from so101d.kinds.base import by_task, part_of, without_tasks

_KINDS = dict(built_in()).values()
BASELINES = {name: recipe for kind in _KINDS for name, recipe in kind.baselines.items()}
SWEPT = [name for kind in _KINDS for name in kind.swept]
SUBSETS = 3
# For each number of demonstrations, each policy's error on each random subset of so many.
Sweep = dict[int, dict[str, list[float]]]
HOLD_NOTE = "`hold` never moves, yet scores well: a low error on recordings is not success at the task."
LEAK_NOTE = (
    "LEAK: with shuffled frames, each held-out row's neighbours in time were fitted on. "
    "These errors say nothing about a new episode."
)


class Split(NamedTuple):
    fitted: list[Episode]
    held_out: list[Episode]


def split_episodes(episodes: list[Episode], holdout: int | None) -> Split:
    """The last episodes are held out: by default ten, or a fifth when there are under twenty.

    By default, each of several tasks gives its share, so that no task is only fitted or only held out.
    """
    if len(episodes) < 2:
        raise InputError("The dataset has one episode, so none can be held out. Record at least two.")
    if holdout is None:
        holdout = 10 if len(episodes) >= 20 else max(1, len(episodes) // 5)
        groups = [own for own in by_task(episodes).values() if len(own) > 1]
        shares = (min(max(holdout * len(own) // len(episodes), 1), len(own) - 1) for own in groups)
        if held := {each.index for own, share in zip(groups, shares, strict=True) for each in own[-share:]}:
            return Split(*([it for it in episodes if (it.index in held) == side] for side in (False, True)))
    if holdout >= len(episodes):
        raise InputError(
            f"--holdout {holdout} leaves none of the {len(episodes)} episodes to fit on. "
            f"Give at most {len(episodes) - 1}."
        )
    return Split(episodes[:-holdout], episodes[-holdout:])


def split_frames(split: Split) -> Split:
    """As many rows held out, but drawn from all over. Their neighbours in time stay behind: a leak."""
    episodes = split.fitted + split.held_out
    held = np.random.default_rng(0).permutation(count_rows(episodes)) < count_rows(split.held_out)
    masks = np.split(held, np.cumsum([len(episode.states) for episode in episodes])[:-1])

    def rows_where(wanted: bool) -> list[Episode]:
        return [
            part_of(it, mask == wanted) for it, mask in zip(episodes, masks, strict=True) if wanted in mask
        ]

    return Split(rows_where(False), rows_where(True))


def count_rows(episodes: list[Episode]) -> int:
    return sum(len(episode.states) for episode in episodes)


def score_baselines(
    split: Split, fps: float, names: Collection[str] = BASELINES, show_progress: bool = False
) -> list[Score]:
    known = {sentence_key(each.task) for each in split.fitted}
    # A task with no demonstration can be scored only by policies that take all tasks as one.
    shown = (
        split.fitted
        if all(sentence_key(it.task) in known for it in split.held_out)
        else without_tasks(split.fitted)
    )
    return [
        score(name, policy_of(fit(shown, None, fps, BASELINES[name]), as_baseline=True), split.held_out, fps)
        for name in (progress(names, "Scoring the baselines") if show_progress else names)
    ]


def sweep(split: Split, fps: float) -> Sweep:
    steps = (step * 10**power for power in range(7) for step in (1, 2, 5))
    available, errors = len(split.fitted), {}
    for size in progress([*(size for size in steps if size < available), available], "Sweeping"):
        rng = np.random.default_rng(size)
        draws = [tuple(sorted(rng.choice(available, size, replace=False))) for _ in range(SUBSETS)]
        subsets = {draw: Split([split.fitted[at] for at in draw], split.held_out) for draw in draws}
        scores = {draw: score_baselines(subset, fps, SWEPT) for draw, subset in subsets.items()}
        errors[size] = {name: [scores[draw][at].error for draw in draws] for at, name in enumerate(SWEPT)}
    return errors


@dataclass(frozen=True)
class Comparison:
    split: Split
    by_frames: bool
    units: Units | None
    scores: list[Score]
    sweep: Sweep
    remarks: Sequence[str] = ()

    def document(self) -> dict[str, Any]:
        return {
            "split": "frames" if self.by_frames else "episodes",
            "leak": self.by_frames or any(each.seen for each in self.scores),
            "units": self.units,
            "fitted_rows": count_rows(self.split.fitted),
            "held_out_rows": count_rows(self.split.held_out),
            "held_out_episodes": [episode.index for episode in self.split.held_out],
            "policies": [asdict(each) for each in self.scores],
            "sweep": [{"demonstrations": size, "errors": errors} for size, errors in self.sweep.items()],
            "notes": list(self._notes()),
        }

    def lines(self) -> Iterator[str]:
        fitted, held_out = self.split
        if self.by_frames:
            yield f"Fitted on {count_rows(fitted):,} shuffled rows; {count_rows(held_out):,} held out."
        else:
            yield (
                f"Fitted on episodes {_numbers(fitted)} ({count_rows(fitted):,} rows); "
                f"{_numbers(held_out)} held out ({count_rows(held_out):,} rows)."
            )
        units = self.units or "the dataset's own units"
        yield f"Mean absolute action error, in {units}:\n"
        # A table for each arm, to fit a terminal. `all` is over both.
        for joints in by_arm(list(self.scores[0].by_joint)):
            figures = (
                (it.name, (it.error, *map(it.by_joint.get, joints), it.ms_per_call)) for it in self.scores
            )
            rows = ([name, *(f"{value:.3f}" for value in values)] for name, values in figures)
            yield from _table(["policy", "all", *joints, "ms/call"], *rows)
            yield ""
        yield from self._notes()
        if self.sweep:
            yield f"\nBy number of demonstrations: the mean (least to most) over {SUBSETS} random subsets.\n"
            rows = ([str(size), *map(_spread, errors.values())] for size, errors in self.sweep.items())
            yield from _table(["demonstrations", *SWEPT], *rows)

    def _notes(self) -> Iterator[str]:
        calls = count_rows(self.split.held_out)
        for each in self.scores:
            if each.hits is not None:
                yield f"{each.name}: {each.hits:,} hits in {calls:,} calls; a miss gives the mean pose."
            if each.declined:
                yield f"{each.name}: declined {each.declined:,} of {calls:,} calls, scored as holding."
            if each.seen:
                yield (
                    f"LEAK: {each.name} was fitted on {each.seen} of the held-out episodes. "
                    f"For a fair figure, fit it with --episodes {_as_option(self.split.fitted)}."
                )
        yield from self.remarks
        yield HOLD_NOTE
        if self.by_frames:
            yield LEAK_NOTE


def _numbers(episodes: list[Episode]) -> str:
    return as_text(each.index for each in episodes)


def _as_option(episodes: list[Episode]) -> str:
    """`fit` refuses a lone number."""
    first, last = episodes[0].index, episodes[-1].index
    return f"{first}:{last + 1}" if last - first == len(episodes) - 1 else _numbers(episodes)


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


def plot_sweep(path: Path, points: Sweep) -> None:
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained")
    axes = figure.subplots()
    sizes = list(points)
    for name in SWEPT:
        errors = np.array([point[name] for point in points.values()])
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
