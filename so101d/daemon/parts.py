"""What the daemon is made of, beside the control process."""

import signal
import socket
import subprocess
import time
from collections.abc import Callable
from typing import Any, Generic

from so101d.core.messages import Tick
from so101d.ipc.channel import Channel, Incoming, socket_pair
from so101d.ipc.child import kill

_FIRST_DELAY_SECONDS = 0.1
_HEALTHY_SECONDS = 10.0


class Part:
    """The daemon calls these from its one thread, so none may block. An `Error` parks the arm and ends it."""

    @property
    def ready(self) -> bool:
        """The arm does not engage until every part is."""
        return True

    @property
    def awaits_ticks(self) -> bool:
        """While no part does, ticks are taken a few at a time, which saves most of this process's CPU."""
        return False

    def watched(self) -> list[Any]:
        """What `select` should wake the daemon for."""
        return []

    def poll(self, now: float) -> None:
        pass

    def on_tick(self, tick: Tick) -> None:
        pass

    def on_key(self, key: str) -> None:
        pass

    def lines(self) -> list[str]:
        """For the live view. Called from another thread."""
        return []

    def key_help(self) -> list[str]:
        """For the live view, when there is a keyboard."""
        return []

    def close(self) -> None:
        """Called when it is removed, or once the arm is at rest. Only then may it block, and raise."""


class Worker(Generic[Incoming]):
    """A child process and its channel. `start` is given the child's end of it."""

    def __init__(
        self, start: Callable[[int], subprocess.Popen[bytes]], incoming: Any, longest_delay: float = 1.0
    ) -> None:
        self._ends: tuple[socket.socket, socket.socket] = socket_pair()
        self._start, self._longest_delay = start, longest_delay
        self._delay = _FIRST_DELAY_SECONDS
        self._restart_at: float | None = None
        self.channel: Channel[Incoming] = Channel(self._ends[0], incoming)
        self._spawn()

    @property
    def exit_status(self) -> int | None:
        """Not None once it has ended, until it is replaced."""
        return self.process.poll() if self._restart_at is None else None

    @property
    def running(self) -> bool:
        return self._restart_at is None

    def replace(self, now: float) -> None:
        """Ends it at once. `revive` starts another, later each time that they keep failing."""
        kill(self.process)
        if now - self.started_at > _HEALTHY_SECONDS:
            self._delay = _FIRST_DELAY_SECONDS
        self._restart_at = now + self._delay
        self._delay = min(self._delay * 2, self._longest_delay)

    def revive(self, now: float) -> None:
        if self._restart_at is not None and now >= self._restart_at:
            # What was meant for the dead one, or came from it, must not be taken for the new one's.
            self.channel.receive()
            Channel(self._ends[1], Any).receive()
            self._spawn()

    def close(self) -> None:
        if self.running:
            kill(self.process)
        for end in self._ends:
            end.close()

    def _spawn(self) -> None:
        self.process = self._start(self._ends[1].fileno())
        self.started_at, self._restart_at = time.monotonic(), None


def describe_exit(status: int) -> str:
    return f"exited with status {status}" if status >= 0 else f"died of {signal.strsignal(-status)}"
