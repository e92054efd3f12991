"""Hands each tick to a thread that writes the log. When the disk cannot keep up, the log loses ticks."""

import logging
import os
import queue
import threading
import time
from contextlib import suppress
from pathlib import Path

import platformdirs

from so101d.core.launch import Config
from so101d.core.messages import Privileges, Tick
from so101d.core.rules import rules_of
from so101d.core.settings import Settings
from so101d.ticklog import records as stored
from so101d.ticklog.records import by_name
from so101d.ticklog.writer import LogWriter, QueuedTick

log = logging.getLogger("so101d")

_BACKLOG_SECONDS = 10.0
_FLUSH_SECONDS = 1.0
_POLL_SECONDS = 0.1
_RETRY_SECONDS = 5.0
_CLOSE_SECONDS = 3.0


def log_folder(settings: Settings, default: str = "") -> Path:
    named = settings.tick_log.folder or os.environ.get("LOGS_DIRECTORY", "").partition(":")[0] or default
    return Path(named or platformdirs.user_state_path("so101d") / "ticks" / Path(settings.port).name)


class TickLog:
    def __init__(self, config: Config, command: str) -> None:
        settings = config.settings
        self._command, self._port, self._folder = command, settings.port, log_folder(settings)
        self._rules = rules_of(config)
        max_bytes = settings.tick_log.max_mb * 10**6
        self._writer = LogWriter(self._folder, max_bytes, self._rules, list(settings.cameras))
        self._backlog: queue.Queue[QueuedTick] = queue.Queue(self._rules[0].ticks(_BACKLOG_SECONDS))
        self._run: stored.Run | None = None
        self._dropped = 0
        self._failing = False
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_writing, daemon=True)
        self._thread.start()

    def on_tick(self, tick: Tick, pid: int, granted: Privileges) -> None:
        """`pid` and `granted` are those of the control process that made the tick."""
        if self._run is None:
            log.info("The tick log is in %s", self._folder)
        if self._run is None or self._run.control_pid != pid:
            rules = by_name(self._rules, tuple[stored.Rules, ...])
            self._run = stored.Run(
                self._command, self._port, pid, granted.realtime, granted.locked_memory, *rules
            )
        try:
            self._backlog.put_nowait(QueuedTick(self._run, tick, self._dropped))
            self._dropped = 0
        except queue.Full:
            self._dropped += 1
            self._warn("the disk does not keep up")

    def close(self) -> None:
        self._closing.set()
        self._thread.join(_CLOSE_SECONDS)

    def _keep_writing(self) -> None:
        while True:
            last_try = self._closing.is_set()
            try:
                self._write()
                return
            # Not only the disk: a tick that cannot be encoded must not end the log either.
            except Exception as error:
                self._writer.abandon()
                self._warn(getattr(error, "strerror", None) or str(error))
            if last_try:
                return
            self._closing.wait(_RETRY_SECONDS)

    def _write(self) -> None:
        flushed_at = time.monotonic()
        while not (self._closing.is_set() and self._backlog.empty()):
            with suppress(queue.Empty):
                self._writer.add(self._backlog.get(timeout=_POLL_SECONDS))
            if time.monotonic() - flushed_at >= _FLUSH_SECONDS:
                self._writer.flush()
                flushed_at = time.monotonic()
                if self._failing and not self._dropped:
                    self._failing = False
                    log.info("The tick log is being written again.")
        self._writer.finish()

    def _warn(self, cause: str) -> None:
        if not self._failing:
            self._failing = True
            log.warning(
                "Cannot write the tick log in %s: %s. The arm is not affected. Check the disk, or set "
                "`tick_log.folder`.",
                self._folder,
                cause,
            )
