"""Keeps one camera's process alive."""

import logging
import subprocess
from typing import Any

from so101d.cameras.starting import WARM_UP_SECONDS, patience_with, spawn_camera
from so101d.core.launch import CameraLaunch
from so101d.core.messages import FromCamera, Note
from so101d.core.settings import CameraSettings
from so101d.daemon.parts import Part, Worker, describe_exit
from so101d.ipc.ring import RingIndex
from so101d.monitoring.narrator import Narrator


class CameraHost(Part):
    def __init__(self, name: str, camera: CameraSettings, ring: int, narrator: Narrator) -> None:
        self._name, self._camera, self.ring, self._narrator = name, camera, ring, narrator
        self.index = RingIndex(ring)
        self._worker: Worker[FromCamera] = Worker(self._spawn, FromCamera)
        self._retrying_at = 0.0
        self._tried = False

    @property
    def ready(self) -> bool:
        """It has delivered a frame, or failed to."""
        return self._tried

    def watched(self) -> list[Any]:
        return [self._worker.channel]

    def poll(self, now: float) -> None:
        for message in self._worker.channel.receive():
            if isinstance(message, Note):
                self._narrator.say(message, limit=3)
            else:
                self._retrying_at, self._tried = now, True
        frame = self.index.newest()
        self._tried |= frame is not None
        opened_at = max(self._worker.started_at, self._retrying_at)
        streaming = frame is not None and frame.captured > opened_at
        patience = patience_with(self._camera)
        overdue_at = frame.captured + patience if frame and streaming else opened_at + WARM_UP_SECONDS
        if (status := self._worker.exit_status) is not None:
            self._restart(f"its process {describe_exit(status)}", now)
        elif self._worker.running and now > overdue_at:
            self._restart("it has stalled", now)
        self._worker.revive(now)

    def close(self) -> None:
        self._worker.close()

    def _restart(self, cause: str, now: float) -> None:
        text = f"Camera {self._name}: {cause}. Restarting it."
        self._narrator.say(Note(logging.WARNING, text, f"restarts of camera {self._name}"))
        self._worker.replace(now)
        self._tried = True

    def _spawn(self, main: int) -> subprocess.Popen[bytes]:
        return spawn_camera(CameraLaunch(self._name, self._camera, main, self.ring), nice=5)
