"""Putting a dataset in order after a crash."""

from collections.abc import Iterator
from pathlib import Path

from so101d.datasets.appending import check_whole
from so101d.datasets.committing import commit_all, finish_commits
from so101d.datasets.journal import WORK_FOLDER, damage_reports, journals
from so101d.datasets.layout import INFO
from so101d.datasets.locking import locked
from so101d.datasets.reading import holds_saved_files, read_info
from so101d.datasets.swapping import clear_leftovers, restore


def recover(root: Path) -> Iterator[str]:
    """Yields a line for each episode that it saves, and for each journal that is damaged."""
    root = root.resolve()
    restore(root)
    with locked(root):
        clear_leftovers(root)
        if not (root / WORK_FOLDER).exists():
            read_info(root)
        yield from _recover_locked(root)


def _recover_locked(root: Path) -> Iterator[str]:
    if finish_commits(root):
        yield f"Episode {read_info(root).total_episodes - 1}: its interrupted save is complete."
    if (root / INFO).exists() or holds_saved_files(root):
        info = read_info(root)
        if journals(root):
            check_whole(root, info)
    for saved in commit_all(root):
        how = "salvaged from an unfinished recording" if saved.salvaged else "saved from its journal"
        yield f"Episode {saved.episode}: {saved.rows} rows {how}."
    yield from damage_reports(root)
