"""Holds the arm between a policy's trials, and starts the next unless something else has stopped it."""

import logging
from typing import TYPE_CHECKING

from so101d.core.messages import Tick
from so101d.core.state import DRIVEN, Mode
from so101d.recording.messages import Progress

if TYPE_CHECKING:
    from so101d.daemon.jobs import Jobs

log = logging.getLogger("so101d")


class Trials:
    def __init__(self, jobs: "Jobs") -> None:
        self._jobs = jobs
        self._rests = self._commands = 0
        self._waiting = self._disturbed = False

    def on_tick(self, tick: Tick) -> None:
        self._commands += len(tick.inputs.commands)
        # The one command of a reset is our own hold.
        self._disturbed |= self._commands > 1 or tick.state.mode not in (Mode.HOLD, *DRIVEN)
        self._disturbed |= tick.state.stopped_by is not None

    def follow(self, progress: Progress) -> None:
        mode = self._jobs.daemon.state.mode
        if progress.rests != self._rests:
            self._rests, self._commands = progress.rests, 0
            self._waiting, self._disturbed = True, mode not in DRIVEN
            self._jobs.await_trial()
            if mode in DRIVEN:
                self._jobs.obey("hold")
        if not self._waiting or progress.phase != "starting":
            return
        if self._disturbed:
            self._waiting = False
            if mode not in DRIVEN:
                log.warning("The arm was stopped, so the next trial waits: key c, or `so101d ctl resume`.")
        elif mode == Mode.HOLD and self._commands:
            self._waiting = False
            self._jobs.restart_policy()
