"""Cutting the start and the end off episodes."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from so101d.core.errors import InputError
from so101d.datasets.content import STILL, in_rough_degrees
from so101d.datasets.editing import selected
from so101d.datasets.plan import Part, Plan, source_of
from so101d.datasets.reader import Dataset

MARGIN_S = 0.2
_SPAN = re.compile(r"\s*(-?[\d.]{1,12})?\s*:\s*(-?[\d.]{1,12})?\s*", re.ASCII)
Span = tuple[float | None, float | None]


def parse_span(text: str, option: str) -> Span:
    try:
        if match := _SPAN.fullmatch(text):
            start, stop = (
                None if end is None else (int if option == "--rows" else float)(end) for end in match.groups()
            )
            return start, stop
    except ValueError:
        pass
    raise InputError(f"{option} takes the range to keep, as FROM:TO. Examples: 2:9, 2: and :-1.")


def trim_plan(
    dataset: Dataset, episodes: Sequence[str], seconds: Span | None, rows: Span | None, margin_s: float
) -> tuple[Plan, list[int]]:
    """Also gives the episodes in which the arm never moves, which stay whole."""
    source = source_of(dataset, dataset.entries)
    wanted, parts, idle = {entry.index for entry in selected(dataset, episodes)}, source.parts(), []
    span, per_unit = (rows, 1.0) if rows else (seconds, dataset.fps)
    for at, part in enumerate(dataset.progress(parts, "Reading")):
        if part.entry.index not in wanted:
            continue
        if span:
            kept = part.rows[slice(*(None if end is None else round(end * per_unit) for end in span))]
            if not kept:
                raise InputError(
                    f"That would leave nothing of episode {part.entry.index}, which has "
                    f"{len(part.rows)} rows ({len(part.rows) / dataset.fps:.1f} s). "
                    "Choose other episodes with --episodes, or drop it."
                )
        elif not (kept := _moving(part, round(margin_s * dataset.fps))):
            idle.append(part.entry.index)
        parts[at] = replace(part, rows=kept or part.rows)
    return Plan.of(source, parts), idle


def _moving(part: Part, margin: int) -> range:
    """From the last row at the first pose to the first row at the last pose, of the goals and the arm."""
    dataset = part.source.dataset
    both = dataset.motion(part.entry, part.table(dataset.joints.keys))
    poses = np.hstack([each if dataset.stored_units else in_rough_degrees(each) for each in both])
    after, before = (np.flatnonzero(np.abs(poses - poses[end]).max(axis=1) > STILL) for end in (0, -1))
    if not (len(after) and len(before)):
        return range(0)
    first, last = sorted((int(after[0]) - 1, int(before[-1]) + 1))
    return part.rows[max(first - margin, 0) : last + margin + 1]
