"""A host looks after one thing for the main process, such as a child process or a socket."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from so101d.core.conditions import Finding
from so101d.core.launch import Config
from so101d.core.messages import Tick
from so101d.core.schedule import Grid
from so101d.core.supervisor.model import Event
from so101d.monitoring.narrator import Narrator


@dataclass(frozen=True)
class Context:
    """What the hosts share. `report` tells the supervisor of an event."""

    config: Config
    grid: Grid
    rings: dict[str, int]
    narrator: Narrator
    report: Callable[[Event], None]
    # For `status`: what the latest recording has come to. It outlasts the recording's hosts.
    last_recording: dict[str, Any] = field(default_factory=dict)


class Host:
    """The daemon calls these from its one thread, so none may block. An `Error` parks the arm and ends it."""

    # What the arm must wait for before it engages, as in "the cameras".
    unready: str | None = None
    # While no host awaits ticks, they are taken a few at a time, which saves most of this process's CPU.
    awaits_ticks = False
    # What is wrong now. They join each tick's own.
    findings: Sequence[Finding] = ()

    def watched(self) -> list[Any]:
        """What `select` should wake the daemon for."""
        return []

    def poll(self, now: float) -> None:
        pass

    def on_tick(self, tick: Tick) -> None:
        pass

    def on_key(self, key: str, now: float) -> None:
        """One that is no command."""

    def status(self) -> dict[str, Any]:
        return {}

    def hints(self) -> list[str]:
        """Lines for the live view."""
        return []

    def close(self) -> None:
        """Called when it is removed, or once the arm is at rest. Only then may it block, and raise."""
