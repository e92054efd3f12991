"""Notices cameras that have traded places, before the arm engages."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from so101d.daemon.parts import Part
from so101d.files.references import SETTLED_FRAME, load_reference, swaps, thumbnail
from so101d.ipc.ring import Ring

if TYPE_CHECKING:
    from so101d.daemon.daemon import Daemon

log = logging.getLogger("so101d")

_PATIENCE_SECONDS = 2.0


class Viewpoints(Part):
    def __init__(self, daemon: "Daemon") -> None:
        self._daemon = daemon
        self._references = {
            name: reference
            for name, camera in daemon.config.settings.cameras.items()
            if (reference := load_reference(Path(camera.reference)))
        }
        comparable = self._references if len(self._references) > 1 else {}
        self._awaited = {name: Ring(daemon.rings[name]) for name in comparable}
        self._seen: dict[str, bytes] = {}
        self._started_at: float | None = None
        self._gave_up = False

    @property
    def ready(self) -> bool:
        return self._gave_up or not self._awaited

    def poll(self, now: float) -> None:
        """A camera that comes late is compared when it comes."""
        for name, ring in list(self._awaited.items()):
            frame = ring.newest()
            if frame and frame.number >= SETTLED_FRAME and (picture := ring.copy(frame.number)):
                del self._awaited[name]
                seen = thumbnail(*picture, self._daemon.config.settings.cameras[name].rotation)
                for other, theirs in self._seen.items():
                    for message in swaps({other: theirs, name: seen}, self._references):
                        log.warning("%s", message)
                self._seen[name] = seen
        if all(camera.ready for camera in self._daemon.cameras):
            self._started_at = self._started_at or now
            self._gave_up = now - self._started_at > _PATIENCE_SECONDS
