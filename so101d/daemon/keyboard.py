"""The keys at the operator's terminal."""

import math
import os
import re
import select
import termios
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from so101d.core.requests import Request
from so101d.core.state import Source
from so101d.core.supervisor.model import Supervision

_COMMANDS = {" ": "hold", "p": "hold", "c": "resume", "!": "release", "t": "takeover", "q": "quit"}
_WHILE_RECORDING = {"n": "next", "right": "next", "r": "redo", "left": "redo", "s": "success", "f": "failure"}
_HELP = {
    "hold": "space pause",
    "resume": "c continue",
    "takeover": "t take over or hand back",
    "next": "n or → next",
    "redo": "r or ← redo",
    "success": "s success",
    "failure": "f failure",
}
# A second press this soon is a bounce or a held key, and would skip the reset.
_BOUNCE_SECONDS = 0.4
# Longer than the usual pauses before a held key repeats.
_REPEAT_SECONDS = 0.7
_ARROWS = {"A": "up", "B": "down", "C": "right", "D": "left"}
# An escape sequence, or one plain key. The start of a sequence matches neither, and waits for its end.
_KEY = re.compile(r"\x1b[\[O][0-9;]*([^0-9;])|\x1b*([^\x1b\[O])|([\[O])")


class Keys:
    """Read from standard input itself, so they work over SSH and on Wayland."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._unread = ""
        self.is_open = True
        self._empty_at = time.monotonic()
        self._pressed: dict[str, float] = {}
        # The last key, when it went down, and when it last came.
        self._held = ("", 0.0, 0.0)

    def fileno(self) -> int:
        return self._descriptor

    def requests(self, s: Supervision, now: float, other: Callable[[str, float], None]) -> Iterator[Request]:
        """A key counts as pressed when none was last waiting, so a stop cancels those queued with it.

        `other` is given the keys that are no command.
        """
        asked_at, self._empty_at = self._empty_at, time.monotonic()
        for key in self._read() if self.is_open and select.select([self], [], [], 0)[0] else ():
            held, down_at, seen_at = self._held
            down_at = down_at if key == held and now - seen_at < _REPEAT_SECONDS else now
            self._held = key, down_at, now
            if command := _COMMANDS.get(key):
                # A key that has been down since before a stop must not undo it.
                if command not in ("resume", "takeover") or down_at >= min(
                    now, max(s.stopped_at, s.faulted_at)
                ):
                    yield Request(toggled(command, s), asked_at)
            elif s.job.recording and (command := _WHILE_RECORDING.get(key)):
                before, self._pressed[command] = self._pressed.get(command, -math.inf), now
                if now - before > _BOUNCE_SECONDS:
                    yield Request(command, asked_at)
            else:
                other(key, now)

    def _read(self) -> list[str]:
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


def toggled(command: str, s: Supervision) -> str:
    """One key or button both takes over and hands back."""
    return "handback" if command == "takeover" and s.job.source not in (None, Source.POLICY) else command


def has_terminal() -> bool:
    """Not in the background, where reading would suspend us."""
    with suppress(OSError):
        return os.tcgetpgrp(0) == os.getpgrp()
    return os.isatty(0)


@contextmanager
def keyboard() -> Iterator[Keys | None]:
    if not has_terminal():
        yield None
        return
    saved = termios.tcgetattr(0)
    tty.setcbreak(0, termios.TCSANOW)
    try:
        yield Keys(0)
    finally:
        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSANOW, saved)


def help_for(status: dict[str, Any]) -> list[str]:
    offered = [text for command, text in _HELP.items() if command in status["accepts"]]
    return ["   ".join([*offered, "q park and quit", "! torque off (the arm drops)"])]
