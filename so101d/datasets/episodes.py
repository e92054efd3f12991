"""Short forms of the reader, for a caller that needs one thing from a dataset."""

from pathlib import Path

from so101d.core.joints import Units
from so101d.datasets.reader import Dataset, Episode, beyond_percent

__all__ = ["Episode", "beyond_percent", "check_values", "dataset_units", "read_episodes"]


def read_episodes(root: Path) -> list[Episode]:
    return Dataset(root).episodes()


def check_values(root: Path, episodes: list[Episode]) -> None:
    Dataset(root).check_values(episodes)


def dataset_units(root: Path, episodes: list[Episode], given: Units | None) -> Units:
    return Dataset(root).units(given, episodes)
