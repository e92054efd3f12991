"""Starting a camera's process, and how long to wait for its frames."""

import subprocess

from msgspec.structs import replace

from so101d.core.addresses import revealed
from so101d.core.launch import CameraLaunch
from so101d.core.settings import CameraSettings
from so101d.ipc.child import spawn
from so101d.ipc.ring import create_ring

WARM_UP_SECONDS = 10.0
_STALL_SECONDS = 1.5
_LARGEST_UNSTATED = 1920 * 1080


def ring_for(camera: CameraSettings) -> int:
    pixels = camera.width * camera.height if camera.width and camera.height else _LARGEST_UNSTATED
    return create_ring(3 * pixels)


def spawn_camera(launch: CameraLaunch, nice: int = 0) -> subprocess.Popen[bytes]:
    whole = replace(launch, camera=revealed(launch.camera))
    return spawn("so101d.cameras", whole, [launch.main, launch.ring], nice)


def patience_with(camera: CameraSettings) -> float:
    """The age of its newest frame at which it has stalled."""
    return _STALL_SECONDS + 1 / camera.fps
