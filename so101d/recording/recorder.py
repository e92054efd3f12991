"""The recorder process: ticks in, journals out. Its main thread never waits for the disk."""

import logging
import select
from collections import deque
from pathlib import Path

import cv2

from so101d.core.errors import Error
from so101d.core.messages import Act, Acted, Failed, Note, Tick
from so101d.datasets.journal import damage_reports, journals, read_setup, retire
from so101d.ipc.channel import Channel
from so101d.recording.assignment import FromRecorder, Kept, RecorderLaunch
from so101d.recording.flow import Flow
from so101d.recording.spool import Spool, megabytes, reserve_bytes

_POLL_SECONDS = 0.1


class Recorder:
    def __init__(self, launch: RecorderLaunch) -> None:
        self._launch, self._root = launch, Path(launch.assignment.order.dataset)
        self._main: Channel[Act] = Channel(launch.main, Act)
        self._control: Channel[Tick] = Channel(launch.assignment.control, Tick)
        # What must not be dropped while the main process is behind. The spool's thread adds to it too.
        self._outbox: deque[FromRecorder] = deque()

    def run(self) -> None:
        cv2.setNumThreads(1)
        try:
            self._record()
        except OSError as error:
            self._outbox.append(
                Failed(
                    f"Cannot record to {self._root}: {error.strerror}. Check the free space and the disk, "
                    f"then run `so101d dataset recover {self._root}` to save what was recorded."
                )
            )
        except Error as error:
            self._outbox.append(Failed(str(error), error.exit_status))
        while not self._flush():
            select.select([], [], [], _POLL_SECONDS)

    def _record(self) -> None:
        launch = self._launch
        episodes = launch.episodes + self._adopt_strays()
        first, done = (episodes, None) if launch.first is None else (launch.first, episodes - launch.first)
        spool = Spool(self._root, lambda journal: self._outbox.append(Kept(journal.name)))
        flow = Flow(launch.assignment, spool, self._outbox.append, first, done)
        reserve = reserve_bytes(launch.assignment.setup)
        self._control.receive()
        while not spool.closed:
            for tick in self._control.receive():
                flow.on_tick(tick)
            for act in self._main.receive():
                self._outbox.append(Acted(act.id, flow.progress().refusal(act.command)))
                flow.act(act.command)
            if spool.free_bytes < reserve and flow.phase != "saving":
                flow.act("end")
                text = f"Only {megabytes(spool.free_bytes)} is free for {self._root}, so the recording ends."
                self._outbox.append(Failed(f"{text} Make room, and record again to add to it."))
            if self._flush():
                self._main.send(flow.progress())
            select.select([self._control.fileno(), self._main.fileno()], [], [], _POLL_SECONDS)
        if spool.failure:
            raise spool.failure

    def _adopt_strays(self) -> int:
        """Hands on the journals that a crash left, and counts them."""
        strays = [journal for journal in journals(self._root) if journal.name not in self._launch.queued]
        usable = [journal for journal in strays if read_setup(journal)]
        for journal in set(strays) - set(usable):
            retire(journal)
            self._outbox.extend(
                Note(logging.WARNING, text) for text in damage_reports(self._root, journal.stem)
            )
        if usable and self._launch.first is None:
            text = f"Episodes that an earlier recording left unsaved in {self._root}: {len(usable)}."
            self._outbox.append(Note(logging.WARNING, f"{text} They are added first; one may be cut short."))
        self._outbox.extend(Kept(journal.name) for journal in usable)
        return len(usable)

    def _flush(self) -> bool:
        while self._outbox and self._main.send(self._outbox[0]):
            self._outbox.popleft()
        return not self._outbox
