"""From a journal to an episode of the dataset, exactly once, whenever the process or the power fails.

The new files are staged in `N.draft` beside `N.journal` and synced. Renaming that folder to `N.ready`
decides the commit: from then on it is carried through, now or after a crash. The caller holds the lock.
"""

import errno
import filecmp
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import av

from so101d.core.errors import Error, InputError
from so101d.datasets import file_io, layout, sidecar
from so101d.datasets.draft import Saved, stage
from so101d.datasets.journal import WORK_FOLDER, journals, read_setup, retire
from so101d.datasets.layout import INFO, SIDECAR, STATS, TASKS, Entry, read_info
from so101d.files.disk import sync_folder

# Each kind of file refers only to earlier kinds, and LeRobot ignores what lies past info.json's totals.
_ORDER = ("videos/", "meta/so101d", "meta/tasks", "data/", "meta/episodes/", "meta/stats", INFO)


def commit(root: Path, journal: Path) -> Saved | None:
    """None if the journal holds no row."""
    draft = journal.with_suffix(".draft")
    with _saving(root):
        setup = read_setup(journal)
        if setup is None:
            retire(journal)
            return None
        try:
            saved = stage(root, journal, setup, draft)
            sync_tree(draft)
            ready = draft.replace(journal.with_suffix(".ready"))
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        sync_folder(ready.parent)
        if not _finish(root, ready):
            raise OSError(errno.EIO, "its files do not read back")
    return saved


def finish_commits(root: Path) -> int:
    """Carries through a commit that was decided, and undoes one that was not. Counts the former."""
    finished = 0
    with _saving(root):
        for draft in (root / WORK_FOLDER).glob("*.draft"):
            shutil.rmtree(draft)
        for ready in (root / WORK_FOLDER).glob("*.ready"):
            if _overtaken(root, ready):
                _abandon(ready)
            else:
                finished += _finish(root, ready)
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
    if not (ready / INFO).exists():
        return False
    if not (root / INFO).exists():
        # A first episode replaces nothing, so a file in its place is that of a dataset that lost info.json.
        pairs = ((file, root / file.relative_to(ready)) for file in ready.rglob("*") if file.is_file())
        taken = (theirs.exists() and not filecmp.cmp(ours, theirs, shallow=False) for ours, theirs in pairs)
        return read_info(ready).total_episodes == 1 and any(taken)
    return read_info(root).total_episodes >= read_info(ready).total_episodes


def _finish(root: Path, ready: Path) -> bool:
    """False if a file of the episode is gone or damaged. Its journal then stays, to be saved afresh."""
    if ready.with_suffix(".journal").exists():
        listing, entry = _find_entry(root, ready)
        if not (entry and _intact(root, ready, entry)):
            if (ready / INFO).exists():
                _withdraw(root, ready, listing, entry)
            _abandon(ready)
            return False
    _publish(root, ready)
    return True


def _find_entry(root: Path, ready: Path) -> tuple[Path, Entry] | tuple[None, None]:
    """The episode being saved, and the file that lists it."""
    info = read_info(ready if (ready / INFO).exists() else root)
    if listing := layout.last_episode_file(ready) or layout.last_episode_file(root):
        with suppress(InputError):
            for entry in layout.entries_in(root, info, listing):
                if entry.index == info.total_episodes - 1:
                    return listing, entry
    return None, None


def _intact(root: Path, ready: Path, entry: Entry) -> bool:
    def found(file: Path) -> Path:
        return staged if (staged := ready / file.relative_to(root)).exists() else file

    try:
        counts = [file_io.count_rows(found(entry.data))]
        for clip in entry.clips.values():
            with av.open(str(found(clip.file)), format="mp4") as container:
                counts.append(sum(packet.size > 0 for packet in container.demux(video=0)))
        if (ready / INFO).exists():
            counts.append(file_io.count_rows(found(sidecar.rows_file(root, entry.index))))
            file_io.read_json(found(sidecar.notes_file(root, entry.index)))
    except (InputError, av.FFmpegError, IndexError):
        return False
    return min(counts) >= entry.length


def _withdraw(root: Path, ready: Path, listing: Path | None, entry: Entry | None) -> None:
    """Removes what is already in place of an episode that info.json does not count yet."""
    # Without stats.json, the next commit pools the statistics from the episodes.
    placed = [] if (ready / STATS).exists() else [root / STATS]
    episode = read_info(ready).total_episodes - 1
    own = [sidecar.notes_file(root, episode), sidecar.rows_file(root, episode)]
    own += [] if episode or (root / INFO).exists() else [root / TASKS, root / SIDECAR]
    if listing and entry:
        own += [entry.data, *(clip.file for clip in entry.clips.values())]
        placed += [] if listing.is_relative_to(ready) else [listing]
    placed += [file for file in own if not (ready / file.relative_to(root)).exists()]
    for file in filter(Path.exists, placed):
        file.unlink()
        sync_folder(file.parent)


def _abandon(ready: Path) -> None:
    shutil.rmtree(ready.replace(ready.with_suffix(".draft")))


def _move(source: Path, target: Path) -> None:
    try:
        source.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        # The target's folder is a link to another disk.
        copy = shutil.copyfile(source, target.with_name(f".{target.name}.draft"))
        sync_folder(copy)
        copy.replace(target)
        sync_folder(target.parent)
        source.unlink()


def _publish(root: Path, ready: Path) -> None:
    names = [path.relative_to(ready).as_posix() for path in ready.rglob("*") if path.is_file()]
    for name in sorted(names, key=lambda name: [not name.startswith(kind) for kind in _ORDER]):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        _move(ready / name, root / name)
        for folder in Path(name).parents:
            sync_folder(root / folder)
    if (journal := ready.with_suffix(".journal")).exists():
        retire(journal)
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
