"""What a camera's process starts with, and how long to wait for it. Its parent needs no OpenCV."""

from so101d.core.addresses import revealed
from so101d.core.launch import CameraLaunch
from so101d.core.settings import CameraSettings
from so101d.ipc.ring import create_ring

WARM_UP_SECONDS = 10.0
_STALL_SECONDS = 1.5
_LARGEST_UNSTATED = 1920 * 1080


def ring_for(camera: CameraSettings) -> int:
    pixels = camera.width * camera.height if camera.width and camera.height else _LARGEST_UNSTATED
    return create_ring(3 * pixels)


def launch_for(name: str, camera: CameraSettings, ring: int, main: int) -> tuple[CameraLaunch, list[int]]:
    """Its first message, and the descriptors that it inherits besides its channel `main`."""
    return CameraLaunch(name, revealed(camera), main, ring), [ring]


def patience_with(camera: CameraSettings) -> float:
    """The age of its newest frame at which it has stalled."""
    return _STALL_SECONDS + 1 / camera.fps
