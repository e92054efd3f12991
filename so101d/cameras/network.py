"""A camera at an http://, https:// or rtsp:// address, through FFmpeg."""

import ssl
import threading
import time
from collections import deque
from contextlib import suppress
from typing import cast

import av

from so101d.cameras.capture import CameraError
from so101d.cameras.controls import unavailable_controls
from so101d.core.addresses import shown
from so101d.core.policy import Image
from so101d.core.settings import CameraSettings

_OPEN_SECONDS = 4.0
# Shorter than the daemon's patience, so that we connect again before it restarts this process.
_SILENCE_SECONDS = 1.0
_MAX_WAITING_PACKETS = 300
# FFmpeg would study the stream for five seconds, and lose parts of frames over UDP.
_OPTIONS = {"analyzeduration": "100000", "fpsprobesize": "0", "rtsp_flags": "prefer_tcp", "tls_verify": "1"}


class NetworkCapture:
    """A thread empties the socket, so that a slow computer skips frames and does not fall behind."""

    def __init__(self, camera: CameraSettings) -> None:
        self._address, self.fps = shown(camera.source), camera.fps
        self.ignored = unavailable_controls(camera)
        self.slow_advice = "Choose a smaller size on the camera, improve its network, or lower `fps`."
        trusted = ssl.get_default_verify_paths().cafile
        try:
            self._container = av.open(
                str(camera.source),
                container_options=_OPTIONS | ({"ca_file": trusted} if trusted else {}),
                timeout=(_OPEN_SECONDS, _SILENCE_SECONDS + 1 / camera.fps),
                metadata_errors="ignore",
            )
        except av.FFmpegError as error:
            secure = str(camera.source).startswith("https")
            raise CameraError(
                f"{self._address} does not open: {_cause(error)}. Check that the camera is streaming, and "
                f"the address and password in its `source`.{' Its certificate must be trusted.' * secure}"
            ) from None
        streams = self._container.streams.video
        if not streams or not streams[0].codec_context:
            self._container.close()
            raise CameraError(f"{self._address} sends no video that can be decoded. Choose MJPEG or H.264.")
        self.fourcc = streams[0].codec_context.name
        self._waiting: deque[tuple[av.Packet[av.VideoStream], float]] = deque(maxlen=_MAX_WAITING_PACKETS)
        self._news = threading.Condition()
        self._end = ""
        self._receiver = threading.Thread(target=self._receive, args=(streams[0],), daemon=True)
        self._receiver.start()

    def read(self) -> tuple[Image, float]:
        """Waits for a frame. Gives the newest in RGB, with the time when it arrived."""
        while True:
            with self._news:
                self._news.wait_for(lambda: self._waiting or self._end)
                packets = list(self._waiting)
                self._waiting.clear()
            if not packets:
                raise CameraError(
                    f"{self._address} delivers no frames: {self._end}. Check the camera and its network, "
                    "and that `source` is the address of a video stream, not of a page or a single picture."
                )
            newest = None
            for packet, arrived in packets:
                # A damaged packet is no reason to connect again.
                with suppress(av.FFmpegError):
                    for frame in packet.decode():
                        newest = frame, arrived
            if newest:
                return cast(Image, newest[0].to_ndarray(format="rgb24").copy()), newest[1]

    def close(self) -> None:
        self._end = "it is closed"
        self._receiver.join()
        self._container.close()

    def _receive(self, stream: av.VideoStream) -> None:
        end = "the stream has ended"
        try:
            for packet in self._container.demux(stream):
                if self._end or not packet.size:
                    break
                with self._news:
                    # Nothing before a key frame is needed, and in MJPEG each frame is one.
                    if packet.is_keyframe:
                        self._waiting.clear()
                    self._waiting.append((packet, time.monotonic()))
                    self._news.notify()
        except av.FFmpegError as error:
            end = _cause(error)
        finally:
            with self._news:
                self._end = end
                self._news.notify()


def _cause(error: av.FFmpegError) -> str:
    """The error's whole text would repeat the URL."""
    if isinstance(error, av.error.ExitError):
        return "no answer in time"
    return "it is not a video stream" if isinstance(error, av.InvalidDataError) else str(error.strerror)
