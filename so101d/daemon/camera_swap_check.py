"""Notices cameras that have traded places, before the arm engages."""

import logging
from collections.abc import Sequence
from pathlib import Path

from so101d.daemon.host import Context, Host
from so101d.files.references import SETTLED_FRAME, load_reference, swaps, thumbnail
from so101d.ipc.ring import Ring

log = logging.getLogger("so101d")

_PATIENCE_SECONDS = 2.0


class CameraSwapCheck(Host):
    def __init__(self, context: Context, cameras: Sequence[Host]) -> None:
        self._settings, self._cameras = context.config.settings.cameras, cameras
        self._references = {
            name: reference
            for name, camera in self._settings.items()
            if (reference := load_reference(Path(camera.reference)))
        }
        comparable = self._references if len(self._references) > 1 else {}
        self._awaited = {name: Ring(context.rings[name]) for name in comparable}
        self._seen: dict[str, bytes] = {}
        self._started_at: float | None = None
        self.unready = "the first pictures" if self._awaited else None

    def poll(self, now: float) -> None:
        """A camera that comes late is compared when it comes."""
        for name, ring in list(self._awaited.items()):
            frame = ring.newest()
            if frame and frame.number >= SETTLED_FRAME and (picture := ring.copy(frame.number)):
                del self._awaited[name]
                seen = thumbnail(*picture, self._settings[name].rotation)
                for other, theirs in self._seen.items():
                    for message in swaps({other: theirs, name: seen}, self._references):
                        log.warning("%s", message)
                self._seen[name] = seen
        if not any(camera.unready for camera in self._cameras):
            self._started_at = self._started_at or now
            if not self._awaited or now - self._started_at > _PATIENCE_SECONDS:
                self.unready = None
