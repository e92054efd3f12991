"""From a journal to an episode of the dataset, exactly once, whenever the process or the power fails.

The new files are staged in `N.draft` beside `N.journal` and synced. Renaming that folder to `N.ready`
decides the commit: from then on it is carried through, now or after a crash. The caller holds the lock.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import av

from so101d.core.errors import Error
from so101d.datasets.journal import WORK_FOLDER, journals, read_setup
from so101d.datasets.layout import INFO
from so101d.datasets.reading import read_info
from so101d.datasets.staging import Saved, stage
from so101d.files.disk import sync_folder

# Each kind of file refers only to earlier kinds, and LeRobot ignores what lies past info.json's totals.
_ORDER = ("videos/", "meta/so101d", "meta/tasks", "data/", "meta/episodes/", "meta/stats", INFO)


def commit(root: Path, journal: Path) -> Saved | None:
    """None if the journal holds no row."""
    draft = journal.with_suffix(".draft")
    with _saving(root):
        setup = read_setup(journal)
        if setup is None:
            journal.unlink()
            return None
        try:
            saved = stage(root, journal, setup, draft)
            sync_tree(draft)
            ready = draft.replace(journal.with_suffix(".ready"))
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        sync_folder(ready.parent)
        _publish(root, ready)
    return saved


def finish_commits(root: Path) -> int:
    """Carries through a commit that was decided, and undoes one that was not. Counts the former."""
    finished = 0
    with _saving(root):
        for draft in (root / WORK_FOLDER).glob("*.draft"):
            shutil.rmtree(draft)
        for ready in (root / WORK_FOLDER).glob("*.ready"):
            if _overtaken(root, ready):
                shutil.rmtree(ready.replace(ready.with_suffix(".draft")))
            else:
                _publish(root, ready)
                finished += 1
    return finished


def commit_all(root: Path) -> Iterator[Saved]:
    yield from filter(None, (commit(root, journal) for journal in journals(root)))
    with suppress(OSError):
        (root / WORK_FOLDER).rmdir()


def sync_tree(top: Path) -> None:
    for path in (*top.rglob("*"), top):
        if not path.is_symlink():
            # Opened for reading, a file syncs just as a folder does.
            sync_folder(path)


def _overtaken(root: Path, ready: Path) -> bool:
    """Whether another program added episodes after the crash, so that this one needs new numbers."""
    if not ((ready / INFO).exists() and (root / INFO).exists()):
        return False
    return read_info(root).total_episodes >= read_info(ready).total_episodes


def _publish(root: Path, ready: Path) -> None:
    names = [path.relative_to(ready).as_posix() for path in ready.rglob("*") if path.is_file()]
    for name in sorted(names, key=lambda name: [not name.startswith(kind) for kind in _ORDER]):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (ready / name).replace(root / name)
        for folder in Path(name).parents:
            sync_folder(root / folder)
    ready.with_suffix(".journal").unlink(missing_ok=True)
    sync_folder(ready.parent)
    shutil.rmtree(ready)
    sync_folder(ready.parent)


@contextmanager
def _saving(root: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, av.FFmpegError) as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or error
        raise Error(
            f"Cannot save an episode to {root}: {cause}. Its journal is kept. Check the free space and the "
            f"permissions, then run `so101d dataset recover {root}`."
        ) from error
