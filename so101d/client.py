"""Private, but for `so101d.Client`: commanding and watching a running daemon from Python."""

import dataclasses
import os
import random
import select
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

from so101d.core.errors import Error, InputError
from so101d.core.requests import Request
from so101d.ipc.calls import Subscription, call
from so101d.ipc.commands import MOTIONS, AnyPath, Commands
from so101d.ipc.directory import owners

if TYPE_CHECKING:
    from so101d.core.policy import Observation
    from so101d.ipc.watcher import Watcher


class Client(Commands):
    """A client of the running daemon for `config`. Without `config`, of the only daemon on this computer.

    A command returns once it has taken effect, and raises `so101d.Error` if it cannot.
    """

    # `ctl` sets it, since its command was given before this process had started.
    _asked_at: float | None = None

    def __init__(self, config: AnyPath | None = None) -> None:
        self._port = None
        self._caller = random.SystemRandom().getrandbits(62) + 1
        self._pinned: str | None = None
        self._watcher: Watcher | None = None
        self._closed = False
        if config is not None:
            from so101d.files.config import load_settings

            try:
                self._port = load_settings(Path(config)).port
            except InputError as error:
                raise InputError(f"{error}\nIf only one daemon runs, it can be reached without -c.") from None

    def status(self) -> dict[str, Any]:
        """The daemon's state, with the keys of `so101d status --json`."""
        return cast(dict[str, Any], call(self._address(), Request("status")))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """If `so101d.connect` started the daemon, its last client parks the arm, and waits for that."""
        self._closed = True
        if self._watcher:
            self._watcher.close()
            self._watcher = None

    def observe(self) -> "Observation":
        """The newest joint values and images. No tick is given twice, so a loop runs at the daemon's rate."""
        watcher = self._watch()
        return watcher.observe(after=watcher.seen_at)

    def observations(self) -> Iterator["Observation"]:
        """Yields the newest observation, at most once per tick, until the daemon ends. `time` starts at 0."""
        from so101d.ipc.observer import Observer

        with closing(Subscription(self._address())) as feed:
            observer, first = Observer(feed.config.calibration, feed.config.settings.units, feed.rings), None
            ending = feed.connection.fileno()
            while ending not in select.select([feed.ticks.fileno(), ending], [], [])[0]:
                for tick in feed.ticks.receive()[-1:]:
                    if tick.state.positions:
                        first = first or tick.time
                        seen = observer.observe(tick.state.positions, tick.frames)
                        yield dataclasses.replace(seen, time=tick.time - first)

    def _send(self, command: str, options: dict[str, Any] | None = None) -> None:
        request = Request(command, self._asked_at or time.monotonic(), options, self._caller)
        call(self._pin() if command in MOTIONS else self._address(), request)

    def _watch(self) -> "Watcher":
        from so101d.ipc.watcher import Watcher

        self._watcher = self._watcher or Watcher(self._pin())
        return self._watcher

    def _pin(self) -> str:
        """A new daemon knows of no stop, so a loop that keeps sending must not find its way to one."""
        if self._closed:
            raise Error("This client has been closed. Connect again.")
        self._pinned = self._pinned or self._address()
        return self._pinned

    def _folder(self, dataset: AnyPath) -> str:
        from so101d.files.hub import folder_to_write

        return str(folder_to_write(os.fspath(dataset)).absolute())

    def _address(self) -> str:
        found = list(owners(self._port))
        if not found:
            where = f"has the arm on {self._port}" if self._port else "is running"
            raise Error(
                f"No daemon {where}. Start one with `so101d serve`; to reach the service, join its group."
            )
        if len(found) > 1 and self._port is None:
            listed = ", ".join(f"{each} on {each.port}" for each in found)
            raise InputError(f"Several daemons are running: {listed}. Name one by its configuration (-c).")
        return found[0].socket
