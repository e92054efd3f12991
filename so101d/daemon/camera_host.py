"""Keeps one camera's process alive."""

import logging
from functools import partial
from typing import Any

from so101d.cameras.camera_launch import WARM_UP_SECONDS, launch_for, patience_with
from so101d.core.conditions import Condition, Finding
from so101d.core.messages import LOST_CAMERA_SECONDS, FromCamera, Note, Opening, Tick
from so101d.daemon.host import Context, Host
from so101d.daemon.processes import CAMERA, Worker
from so101d.ipc.ring import RingIndex


class CameraHost(Host):
    """It is ready once it has delivered a frame, or failed to."""

    def __init__(self, context: Context, name: str) -> None:
        self.name, self._narrator, ring = name, context.narrator, context.rings[name]
        self._camera = camera = context.config.settings.cameras[name]
        self.index, self.unready = RingIndex(ring), f"the camera {name}"
        self._worker: Worker[FromCamera] = Worker(
            CAMERA,
            partial(launch_for, name, camera, ring),
            FromCamera,
        )

    def watched(self) -> list[Any]:
        return [self._worker.channel]

    def poll(self, now: float) -> None:
        worker = self._worker
        for message in worker.receive(now):
            if isinstance(message, Note):
                self._narrator.say(message, limit=3)
            else:
                worker.alive(now, WARM_UP_SECONDS)
                if not isinstance(message, Opening):
                    self.unready = None
        if (frame := self.index.newest()) and frame.captured > worker.alive_at:
            worker.alive(frame.captured, patience_with(self._camera))
            self.unready = None
        if cause := worker.failure(now):
            cause = "it has stalled" if cause == "hangs" else f"its process {cause}"
            text = f"Camera {self.name}: {cause}. Restarting it."
            self._narrator.say(Note(logging.WARNING, text, f"restarts of camera {self.name}"))
            self.unready = None

    def on_tick(self, tick: Tick) -> None:
        frame, woken = (
            self.index.newest(),
            any(each.condition == Condition.SUSPENDED for each in tick.state.findings),
        )
        live = self.unready or woken or (frame and tick.time - frame.captured < LOST_CAMERA_SECONDS)
        self.findings = () if live else (Finding(Condition.CAMERA_LOST, detail=self.name),)

    def close(self) -> None:
        self._worker.close()
