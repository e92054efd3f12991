"""Making a dataset ready for new episodes."""

from collections.abc import Callable
from pathlib import Path

from so101d.datasets.committing import finish_commits
from so101d.datasets.swapping import clear_leftovers, restore


def open_for_writing(root: Path, lock: Callable[[], object]) -> None:
    """Makes the folder, has it locked, and finishes whatever was interrupted. Raises OSError."""
    restore(root)
    root.mkdir(parents=True, exist_ok=True)
    lock()
    clear_leftovers(root)
    finish_commits(root)
