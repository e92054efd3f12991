"""What the main process, the recorder and the saver tell each other. Journals go by their file names."""

import signal

from msgspec import Struct

from so101d.core.messages import Acted, Failed, Note, Progress, Subject
from so101d.core.requests import RecordingOrder
from so101d.core.schedule import Grid
from so101d.datasets.journal import Codec, Setup
from so101d.ipc.child import Launch, die_with_parent, read_launch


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


class Kept(Struct, frozen=True, tag=True):
    """Recorder to main, and main to saver: this journal is to become an episode."""

    journal: str


class Admitted(Struct, frozen=True, tag=True):
    """Saver to main: the folder is locked, and can take the recording."""

    codec: Codec
    episodes: int


class Committed(Struct, frozen=True, tag=True):
    """Saver to main: it is ready for the next journal."""


FromRecorder = Note | Progress | Acted | Kept | Failed
FromSaver = Note | Admitted | Committed | Failed


def take_launch(kind: type[Launch]) -> Launch:
    """How the recorder and the saver begin."""
    die_with_parent()
    # A service manager may signal every process at once, and these still have an episode to keep.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    return read_launch(kind)
