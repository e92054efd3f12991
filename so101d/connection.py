"""`so101d.connect`: a client that starts a daemon if none runs."""

import os
import tempfile
import time
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from so101d.client import Client
from so101d.core.errors import Error, error_with
from so101d.core.launch import Config, DaemonLaunch
from so101d.core.requests import Request
from so101d.files.config import load_config
from so101d.ipc.calls import attach, call
from so101d.ipc.child import spawn
from so101d.ipc.commands import AnyPath
from so101d.ipc.directory import owners

_START_SECONDS = 60.0
_ARM_SECONDS = 3.0
_POLL_SECONDS = 0.05


def connect(config: AnyPath | None = None) -> Client:
    """A client of the daemon that has the arm of `config`. Connecting moves nothing.

    If no daemon runs, it starts one, which parks the arm and ends when the client is closed.
    """
    return Connection(config)


class Connection(Client):
    """Without `leaders`, a daemon that it starts leaves their ports to another program."""

    def __init__(self, config: AnyPath | None, leaders: bool = True) -> None:
        super().__init__(config)
        self._started: _StartedDaemon | None = None
        if config is not None and not any(owners(self._port)):
            loaded = load_config(Path(config))
            self._started = _StartedDaemon(loaded if leaders else _without_leaders(loaded))
        self._attachment = attach(self._pin(), self._caller)
        try:
            self._await_arm()
        except BaseException:
            with suppress(Error):
                self.close()
            raise

    def close(self) -> None:
        if self._closed:
            return
        address = self._pin()
        super().close()
        with self._attachment:
            try:
                departure = call(address, Request("detach", caller=self._caller))
            except Error:
                # Somebody has ended it, and has seen how that went.
                return
            if departure == "ends":
                self._await_end(address)
            elif departure == "stopped":
                warnings.warn(
                    "The arm was stopped, so leaving does not park it now. After a hold, the daemon waits "
                    "for `so101d ctl park`. Otherwise it ends in a few seconds, and parks the arm if it can.",
                    stacklevel=3,
                )

    def _address(self) -> str:
        """A second daemon must not make a `hold` ambiguous."""
        return self._pinned if self._pinned and Path(self._pinned).exists() else super()._address()

    def _send(self, command: str, options: dict[str, Any] | None = None) -> None:
        super()._send(command, {**options, "scripted": True} if options and command == "record" else options)

    def _await_arm(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while (status := self.status())["mode"] == "disconnected":
            if status["ticks"] or status["findings"]:
                deadline = min(deadline, time.monotonic() + _ARM_SECONDS)
            if time.monotonic() > deadline:
                raise Error(status["refusals"].get("clear", status["activity"]))
            time.sleep(_POLL_SECONDS)

    def _await_end(self, address: str) -> None:
        try:
            with suppress(OSError):
                self._attachment.recv(1)
        except KeyboardInterrupt:
            # As in the daemon's own terminal, Ctrl-C halts the parking.
            with suppress(Error):
                call(address, Request("hold"))
            raise
        if self._started:
            self._started.conclude()


class _StartedDaemon:
    def __init__(self, config: Config) -> None:
        # Not our standard error: it may outlive us, and whoever reads our output would wait for it.
        descriptor, name = tempfile.mkstemp(".log", "so101d-")
        self._log = Path(name)
        self._process = spawn("so101d.daemon", DaemonLaunch(config, name), (), output=descriptor)
        os.close(descriptor)
        deadline = time.monotonic() + _START_SECONDS
        while not any(owners(config.settings.port)):
            if self._process.poll() is not None or time.monotonic() > deadline:
                self._process.terminate()
                self.conclude()
                raise Error("The daemon did not start. Run `so101d serve` to see why.")
            time.sleep(_POLL_SECONDS)

    def conclude(self) -> None:
        """Waits for its end, and raises if it failed."""
        if status := self._process.wait():
            *_, cause = ["The daemon has died.", *self._log.read_text(errors="replace").splitlines()]
            raise error_with(f"{cause} The daemon's log is {self._log}.", status)


def _without_leaders(config: Config) -> Config:
    return replace(config, arms=tuple(replace(arm, leader=None) for arm in config.arms))
