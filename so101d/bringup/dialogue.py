"""Talking with the person at the arm. A signal takes effect only while we wait, never amid a write."""

import os
import select
import signal
import sys
import termios
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from so101d.core.errors import Error, InputError

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_POLL_SECONDS = 0.005
_REDRAW_SECONDS = 0.1


class AbortedError(Error):
    pass


def say(text: str) -> None:
    # The terminal may have hung up.
    with suppress(OSError):
        print(text, file=sys.stderr, flush=True)


class Dialogue:
    def __init__(self) -> None:
        self.has_terminal = os.isatty(0)
        self._signalled = False
        self._interrupts = 0

    def __enter__(self) -> "Dialogue":
        self._terminals = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]
        self._handlers = {number: signal.signal(number, self._on_signal) for number in _SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        for descriptor in self._terminals:
            if not os.isatty(descriptor):
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)

    def require_terminal(self, purpose: str, remedy: str = "Run it in one, or over `ssh -t`.") -> None:
        if not self.has_terminal:
            raise InputError(f"{purpose} needs a terminal. {remedy}")

    def ask(self, question: str, meanwhile: Callable[[], object] | None = None) -> str:
        """`meanwhile` is called again and again until the answer comes, and does the waiting."""
        self._pose(question)
        while (line := self._line(0 if meanwhile else _REDRAW_SECONDS)) is None:
            if meanwhile:
                meanwhile()
        return line

    def confirm(self, question: str) -> bool:
        """No, where there is nobody to ask."""
        return self.has_terminal and self.ask(f"{question} [y/N]").lower() in ("y", "yes")

    def watch(self, instruction: str, poll: Callable[[], None], view: Callable[[], list[str]]) -> None:
        """Polls, and keeps the view's lines up to date, until Enter."""
        self._pose(instruction)
        height, drawn_at = 0, 0.0
        while self._line(_POLL_SECONDS) is None:
            poll()
            if time.monotonic() - drawn_at > _REDRAW_SECONDS and os.isatty(2):
                lines = view()
                say("\x1b[F" * height + "\n".join(f"{line}\x1b[K" for line in lines))
                height, drawn_at = len(lines), time.monotonic()

    def pause(self) -> None:
        """A moment in which the person may give up."""
        time.sleep(_POLL_SECONDS)
        self.check()

    def check(self) -> None:
        if self._signalled:
            raise AbortedError("Stopped.")

    @contextmanager
    def stop_key(self) -> Iterator[Callable[[], bool]]:
        """Gives a test for whether space, `p` or a new Ctrl-C has been pressed. It needs no Enter."""
        interrupts, saved = self._interrupts, None
        with suppress(termios.error, OSError):
            # A background job that touches the terminal is suspended.
            if os.tcgetpgrp(0) == os.getpgrp():
                saved = termios.tcgetattr(0)
                tty.setcbreak(0, termios.TCSANOW)

        def pressed() -> bool:
            typed = b""
            with suppress(OSError):
                typed = os.read(0, 4096) if saved and select.select([0], [], [], 0)[0] else b""
            return self._interrupts > interrupts or b" " in typed or b"p" in typed

        try:
            yield pressed
        finally:
            with suppress(termios.error):
                if saved:
                    termios.tcsetattr(0, termios.TCSANOW, saved)

    def _pose(self, text: str) -> None:
        # An Enter pressed twice must not answer a question that nobody has read.
        with suppress(termios.error):
            termios.tcflush(0, termios.TCIFLUSH)
        say(f"\n{text}")

    def _line(self, seconds: float) -> str | None:
        typed = None
        if not self._signalled and select.select([0], [], [], seconds)[0]:
            typed = b""
            with suppress(OSError):
                typed = os.read(0, 4096)
        if self._signalled or typed == b"":
            raise AbortedError("Stopped.")
        return None if typed is None else typed.decode(errors="replace").strip()

    def _on_signal(self, number: int, _: object) -> None:
        self._signalled = True
        self._interrupts += number == signal.SIGINT
