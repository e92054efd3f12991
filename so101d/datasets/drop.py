"""Removing episodes. The later ones are renumbered, since LeRobot finds everything by position."""

from collections.abc import Iterable
from pathlib import Path

from so101d.datasets.editing import edit
from so101d.datasets.plan import Plan, source_of
from so101d.datasets.reader import Dataset


def drop(root: Path, episodes: Iterable[int | str], out: Path | None = None) -> int:
    """Returns how many episodes are left. A dropped episode's files may be missing or damaged."""
    return len(edit(root, out, unchanged, given_up=[str(each) for each in episodes]).parts)


def unchanged(dataset: Dataset) -> Plan:
    source = source_of(dataset, dataset.entries)
    return Plan.of(source, source.parts())
