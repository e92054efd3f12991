"""What the main process, the recorder and the saver tell each other. Journals go by their file names."""

from typing import Literal

from msgspec import Struct

from so101d.core.messages import Failed, Note
from so101d.core.requests import RecordingOrder, RecordingWord
from so101d.core.schedule import Grid
from so101d.datasets.journal import Codec, Setup, TrialOutcome

Phase = Literal["starting", "recording", "paused", "resetting", "saving"]
# What is being recorded. Only a policy's episodes are trials, with a hold and a restart between them.
Subject = Literal["leader", "policy", "replay"]


class Assignment(Struct, frozen=True):
    order: RecordingOrder
    setup: Setup
    subject: Subject
    grid: Grid
    rings: dict[str, int]
    control: int


class RecorderLaunch(Struct, frozen=True):
    """The dataset will have `episodes` once the `queued` journals are saved.

    A recorder that replaces a dead one is given the `first` episode of the recording.
    """

    assignment: Assignment
    main: int
    episodes: int
    queued: list[str]
    first: int | None


class SaverLaunch(Struct, frozen=True):
    """`lock` is the socket pair that keeps the folder's lock."""

    order: RecordingOrder
    setup: Setup
    main: int
    lock: tuple[int, int]


class Act(Struct, frozen=True, tag=True):
    """Main to recorder."""

    word: RecordingWord


class Progress(Struct, frozen=True, tag=True):
    """Recorder to main, at every tick. `rests` counts the times that an episode gave way to a reset.

    `open` says that there is an episode which can still be marked or redone, and `done` includes it once
    it has ended.
    """

    phase: Phase = "starting"
    first: int = 0
    episode: int = 0
    done: int = 0
    rests: int = 0
    open: bool = False
    seconds: float = 0.0
    seconds_wanted: float = 0.0
    free_bytes: int = 0
    verdict: str | None = None
    outcome: TrialOutcome | None = None


class Kept(Struct, frozen=True, tag=True):
    """Recorder to main, and main to saver: this journal is to become an episode."""

    journal: str


class Admitted(Struct, frozen=True, tag=True):
    """Saver to main: the folder is locked, and can take the recording."""

    codec: Codec
    episodes: int


class Committed(Struct, frozen=True, tag=True):
    """Saver to main: it is ready for the next journal."""


FromRecorder = Note | Progress | Kept | Failed
FromSaver = Note | Admitted | Committed | Failed
