"""The operator's terminal: keys in, logs and the live view out. A stuck one never holds up the daemon."""

import logging
import os
import queue
import re
import sys
import termios
import threading
import tty
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from so101d.daemon.log_lines import LineFormatter

if TYPE_CHECKING:
    from rich.console import RenderableType

_BACKLOG_LINES = 1000
_FLUSH_SECONDS = 2.0
_REDRAW_SECONDS = 0.2
_ARROWS = {"A": "up", "B": "down", "C": "right", "D": "left"}
# An escape sequence, or one plain key. The start of a sequence matches neither, and waits for its end.
_KEY = re.compile(r"\x1b[\[O][0-9;]*([^0-9;])|\x1b*([^\x1b\[O])|([\[O])")


class Keys:
    """Read from standard input itself, so they work over SSH and on Wayland."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._unread = ""
        self.is_open = True

    def fileno(self) -> int:
        return self._descriptor

    def read(self) -> list[str]:
        """Letters in lower case, and arrows by name."""
        data = b""
        with suppress(OSError):
            data = os.read(self._descriptor, 256)
        self.is_open = bool(data)
        self._unread = self._unread[-16:] + data.decode(errors="ignore")
        keys = []
        while match := _KEY.match(self._unread):
            keys.append(_ARROWS.get(match[1], "") if match[1] else (match[2] or match[3]).lower())
            self._unread = self._unread[match.end() :]
        return keys


@contextmanager
def keyboard() -> Iterator[Keys | None]:
    """None without a terminal, or in the background, where reading would suspend us."""
    try:
        saved = termios.tcgetattr(0)
    except termios.error:
        saved = None
    with suppress(OSError):
        saved = saved if os.tcgetpgrp(0) == os.getpgrp() else None
    if saved is None:
        yield None
        return
    tty.setcbreak(0, termios.TCSANOW)
    try:
        yield Keys(0)
    finally:
        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSANOW, saved)


class _Backlog(logging.Handler):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self.lines: queue.Queue[str | None] = queue.Queue(_BACKLOG_LINES)
        self.setFormatter(LineFormatter(as_json))

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(queue.Full):
            self.lines.put_nowait(self.format(record))


@contextmanager
def display(view: "Callable[[], RenderableType]", as_json: bool) -> Iterator[None]:
    """Logs go to standard error, above the live view if that is a terminal."""
    backlog, log = _Backlog(as_json), logging.getLogger("so101d")
    log.setLevel(logging.INFO)
    log.addHandler(backlog)
    thread = threading.Thread(target=_show, args=(backlog.lines, None if as_json else view), daemon=True)
    thread.start()
    try:
        yield
    finally:
        log.removeHandler(backlog)
        with suppress(queue.Full):
            backlog.lines.put_nowait(None)
        thread.join(_FLUSH_SECONDS)


def _show(lines: "queue.Queue[str | None]", view: "Callable[[], RenderableType] | None") -> None:
    with suppress(OSError), ExitStack() as stack:
        if view is None or not sys.stderr.isatty():
            for text in iter(lines.get, None):
                print(text, file=sys.stderr, flush=True)
            return
        from rich.console import Console
        from rich.live import Live

        console = Console(stderr=True, highlight=False, markup=False, emoji=False)
        live = stack.enter_context(
            Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)
        )
        while True:
            with suppress(queue.Empty):
                if (line := lines.get(timeout=_REDRAW_SECONDS)) is None:
                    return
                console.print(line, soft_wrap=True)
            live.update(view(), refresh=True)
