"""The saver process: it takes the dataset's lock, and turns journals into episodes at low priority."""

import logging
import os
import select
import shutil
import signal
from pathlib import Path

# Arrow's own allocator keeps what a long episode has freed. It is chosen when pyarrow is imported.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")

from so101d.core.errors import Error, InputError
from so101d.core.messages import Failed, Note
from so101d.datasets.commit import commit
from so101d.datasets.journal import WORK_FOLDER, damage_reports
from so101d.datasets.layout import INFO, read_info
from so101d.datasets.schema import admit
from so101d.datasets.transaction import lock_into, open_for_writing
from so101d.ipc.channel import Channel
from so101d.recording.assignment import Admitted, Committed, Kept, SaverLaunch, take_launch
from so101d.recording.spool import megabytes, reserve_bytes

_NICENESS = 15


def serve(launch: SaverLaunch) -> None:
    """Never returns: the main process ends this one, and would replace one that ended by itself."""
    root, main = Path(launch.order.dataset), Channel[Kept](launch.main, Kept)
    try:
        main.send(_open(root, launch))
        _report_damage(root, "*", main)
        # Not before, since the arm waits for the checks.
        os.nice(_NICENESS)
        while select.select([main], [], []):
            for kept in main.receive():
                _save(root, root / WORK_FOLDER / kept.journal, main)
    except Error as error:
        main.send(Failed(str(error), error.exit_status))
    signal.pause()


def _open(root: Path, launch: SaverLaunch) -> Admitted:
    try:
        open_for_writing(root, lambda: lock_into(root, *launch.lock))
        codec = admit(root, launch.setup, launch.order.codec, launch.order.units)
        free, needed = shutil.disk_usage(root).free, 2 * reserve_bytes(launch.setup)
    except OSError as error:
        raise InputError(
            f"Cannot record to {root}: {error.strerror}. Give a folder that you may write to."
        ) from None
    if free < needed:
        raise Error(
            f"Only {megabytes(free)} is free for {root}, and recording needs {megabytes(needed)}. Make room."
        )
    return Admitted(codec, read_info(root).total_episodes if (root / INFO).exists() else 0)


def _save(root: Path, journal: Path, main: Channel[Kept]) -> None:
    # A saver that died may have got as far as deciding this commit.
    if journal.exists() and (saved := commit(root, journal)):
        how = "salvaged from an unfinished recording" if saved.salvaged else "saved"
        main.send(Note(logging.INFO, f"Episode {saved.episode} is {how}: {saved.rows} rows in {root}."))
    _report_damage(root, journal.stem, main)
    main.send(Committed())


def _report_damage(root: Path, stem: str, main: Channel[Kept]) -> None:
    for report in damage_reports(root, stem):
        main.send(Note(logging.WARNING, report))


if __name__ == "__main__":
    serve(take_launch(SaverLaunch))
