"""The one way from a tick to an observation, so that training sees what inference sees."""

from collections.abc import Container, Mapping

import numpy as np

from so101d.core.joints import Pose, Units
from so101d.core.messages import Frames
from so101d.core.policy import Image, Observation
from so101d.core.rig import RigCalibration
from so101d.ipc.ring import Ring


class Observer:
    def __init__(self, calibration: RigCalibration, units: Units, rings: Mapping[str, int]) -> None:
        self._calibration, self._units = calibration, units
        self._rings = {name: Ring(descriptor) for name, descriptor in rings.items()}

    def observe(self, positions: Pose, frames: Frames, cameras: Container[str] | None = None) -> Observation:
        """The images are copies. A camera is left out if its frame never came or has been overwritten."""
        images: dict[str, Image] = {}
        for (name, ring), frame in zip(self._rings.items(), frames, strict=True):
            if frame and (cameras is None or name in cameras) and (copied := ring.copy(frame.number)):
                pixels, width, height = copied
                images[name] = np.frombuffer(pixels, np.uint8).reshape(height, width, 3)
        return Observation(np.array(self._calibration.to_values(positions, self._units)), images)
