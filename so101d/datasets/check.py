"""Everything that would stop LeRobot from reading a dataset, or spoil training on it."""

from collections.abc import Iterator
from pathlib import Path

from so101d.datasets import layout
from so101d.datasets.defects import Defect, merged, unreadable
from so101d.datasets.episode_checks import EpisodeChecker
from so101d.datasets.file_io import FileError
from so101d.datasets.journal import WORK_FOLDER, damage_reports, half_saved, journals
from so101d.datasets.metadata_checks import MetadataChecker
from so101d.datasets.reader import Dataset


def check(root: Path, show_progress: bool = False) -> Iterator[Defect]:
    """One defect for each cause."""
    recover = "Unless a recording is running, run `so101d dataset recover`."
    if half_saved(root):
        # Its files would pass for strays, and acting on that would harm it.
        yield Defect("error", None, "an episode is half saved, so nothing else was checked", recover)
        return
    for report in damage_reports(root):
        yield Defect("warning", None, report, "Record that episode again, and then delete the file.")
    if unsaved := len(journals(root)):
        yield Defect("warning", None, f"{WORK_FOLDER}/ holds unsaved episodes: {unsaved}", recover)
        if not layout.is_started(root):
            return
    dataset = Dataset(root, show_progress)
    metadata = MetadataChecker(dataset)
    defects = list(metadata.before_episodes())
    episodes = EpisodeChecker(dataset, metadata.in_sequence)
    for entry in dataset.progress(metadata.entries, "Checking"):
        defects += episodes.defects(entry)
    defects += metadata.after_episodes(episodes.tally)
    try:
        layout.stored_units(root)
    except FileError as error:
        defects.append(unreadable(error))
    yield from merged(defects, len(metadata.entries))
