"""The log on standard error. A reader that is stuck, or a write that fails, costs only lines."""

import json
import logging
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import RenderableType

_PRIORITIES = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}
_BACKLOG = 1000
_BLOCK_BYTES = 16 * 1024
_FLUSH_SECONDS = 2.0
_REDRAW_SECONDS = 0.2


class LineFormatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        self.as_json, self._journal = as_json, _goes_to_journal()
        bare = as_json or self._journal
        super().__init__("%(message)s" if bare else "%(asctime)s %(levelname)-7s %(message)s", "%H:%M:%S")

    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record)
        if self.as_json:
            moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
            text = json.dumps({"time": moment, "level": record.levelname.lower(), "message": text})
        if not self._journal:
            return text
        # journald makes an entry of each line.
        return "\n".join(f"<{_PRIORITIES.get(record.levelno, 7)}>{line}" for line in text.splitlines())

    def failure(self, message: str) -> str:
        """The line that says why the daemon ended."""
        if not (self.as_json or self._journal):
            return f"error: {message}"
        return self.format(logging.LogRecord("so101d", logging.ERROR, "", 0, message, None, None))


def _goes_to_journal() -> bool:
    """The variable alone does not tell: a terminal that systemd started inherits it too."""
    stream = os.fstat(2)
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"


class TextLog(logging.Handler):
    """What a policy prints to the descriptor `output` is passed on between the lines."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self.setFormatter(LineFormatter(as_json))
        self.lost_lines = self.lost_output_bytes = 0
        self._as_json, self._told = as_json, (0, 0)
        self._backlog: queue.Queue[str | bytes | None] = queue.Queue(_BACKLOG)
        printed, self.output = os.pipe()
        threading.Thread(target=self._take_output, args=(printed,), daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self._backlog.put_nowait(self.format(record) + "\n")
        except queue.Full:
            self.lost_lines += 1

    @contextmanager
    def shown(self, view: "Callable[[], RenderableType]") -> Iterator[None]:
        """Above the live view, if standard error is a terminal."""
        log = logging.getLogger("so101d")
        log.setLevel(logging.INFO)
        log.addHandler(self)
        thread = threading.Thread(target=self._show, args=(view,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            log.removeHandler(self)
            with suppress(queue.Full):
                self._backlog.put_nowait(None)
            thread.join(_FLUSH_SECONDS)

    def _take_output(self, printed: int) -> None:
        while block := os.read(printed, _BLOCK_BYTES):
            # The other half is kept for our own lines.
            if self._backlog.qsize() < _BACKLOG // 2:
                self._backlog.put(block)
            else:
                self.lost_output_bytes += len(block)

    def _show(self, view: "Callable[[], RenderableType]") -> None:
        with suppress(OSError), ExitStack() as stack:
            write, live = _write_plainly, None
            if not self._as_json and sys.stderr.isatty():
                from rich.console import Console
                from rich.live import Live

                console = Console(stderr=True, highlight=False, markup=False, emoji=False)
                live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)
                stack.enter_context(live)
                write = lambda text: console.print(text.removesuffix("\n"), soft_wrap=True)  # noqa: E731
            while True:
                with suppress(queue.Empty):
                    if (item := self._backlog.get(timeout=_REDRAW_SECONDS if live else None)) is None:
                        return
                    self._write(item, write)
                if live and self._backlog.empty():
                    with suppress(OSError):
                        live.update(view(), refresh=True)

    def _write(self, item: str | bytes, write: Callable[[str], None]) -> None:
        try:
            write(item if isinstance(item, str) else item.decode(errors="replace"))
        except OSError:
            self.lost_lines += isinstance(item, str)
            self.lost_output_bytes += isinstance(item, bytes) * len(item)
            return
        if (lost := (self.lost_lines, self.lost_output_bytes)) != self._told and self._backlog.empty():
            self._told = lost
            text = "The log has lost %d lines so far, and %d bytes that a policy printed."
            logging.getLogger("so101d").warning(text, *lost)


def _write_plainly(text: str) -> None:
    """Past Python's buffer, which would keep what has failed, and whose lock a stuck reader would hold."""
    data = text.encode(sys.stderr.encoding, "backslashreplace")
    while data:
        data = data[os.write(2, data) :]
