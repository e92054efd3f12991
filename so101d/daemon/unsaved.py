"""Remembers the datasets that this arm records to, so that the next daemon can name unsaved episodes."""

import os
import zlib
from contextlib import suppress
from pathlib import Path

import platformdirs

from so101d.core.conditions import Condition, Finding
from so101d.daemon.host import Host
from so101d.datasets.journal import journals

_LOOK_SECONDS = 2.0


class Unsaved(Host):
    """The memory is a folder of links. `in_use` holds the datasets that this daemon is writing."""

    def __init__(self, port: str) -> None:
        self._folder = platformdirs.user_state_path("so101d") / "datasets" / _name(port)
        self.in_use: set[Path] = set()
        self._links: dict[Path, Path] = {}
        self._due = 0.0
        with suppress(OSError):
            self._links = {link.readlink(): link for link in self._folder.iterdir()}

    def remember(self, root: Path) -> None:
        self.in_use.add(root)
        self._links[root], self._due = self._folder / _name(str(root)), 0.0
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            self._links[root].symlink_to(root)

    def poll(self, now: float) -> None:
        if now < self._due:
            return
        self._due, left = now + _LOOK_SECONDS, []
        for root in self._links.keys() - self.in_use:
            with suppress(OSError):
                if journals(root):
                    left.append(Finding(Condition.UNSAVED_EPISODES, detail=str(root)))
                else:
                    self._links.pop(root).unlink()
        self.findings = left

    def close(self) -> None:
        self.poll(self._due)


def _name(path: str) -> str:
    return f"{zlib.crc32(os.fsencode(path)):08x}"
