"""A dataset's MP4 files: written from a journal's pictures, and read back with one frame for each row."""

import ctypes
import os
import resource
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import av
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from so101d.core.policy import Image
from so101d.datasets import frames, stats
from so101d.datasets.journal import Codec
from so101d.datasets.reader import Dataset

PIXEL_FORMAT = "yuv420p"
# A key frame every second frame keeps training's random access quick. AV1 has LeRobot's own settings.
_GOP = 2
_ENCODERS: dict[Codec, tuple[str, int, int | str, dict[str, str]]] = {
    "h264": ("libx264", 25, "superfast", {"tune": "zerolatency"}),
    "av1": ("libsvtav1", 30, 12, {"svtav1-params": "lp=1"}),
}
SMALLEST_SIDE: dict[Codec, int] = {"h264": 16, "av1": 64}
_SAMPLED_WIDTH = 160
_CAPABILITY_VERSION_3, _CAP_SYS_NICE = 0x20080522, 23


def video_info(codec: Codec, size: tuple[int, int], fps: int) -> dict[str, Any]:
    """A video feature's `info`, with the keys of a stock recording."""
    _, quality, preset, _ = _ENCODERS[codec]
    return {
        "video.height": size[1],
        "video.width": size[0],
        "video.codec": codec,
        "video.pix_fmt": PIXEL_FORMAT,
        "video.fps": fps,
        "video.channels": 3,
        "has_audio": False,
        "video.g": _GOP,
        "video.crf": quality,
        "video.preset": preset,
        "video.fast_decode": 0,
        "video.video_backend": "pyav",
        "video.extra_options": {},
        "is_depth_map": False,
    }


class Histogram:
    """Of the levels in each channel of a sample of pictures."""

    def __init__(self) -> None:
        self._counts, self._pictures, self._to_rgb = np.zeros((3, 256), np.int64), 0, VideoReformatter()

    def add(self, frame: av.VideoFrame) -> None:
        step = max(1, frame.width // _SAMPLED_WIDTH)
        pixels = self._to_rgb.reformat(frame, format="rgb24").to_ndarray()[::step, ::step]
        self._counts += [np.bincount(pixels[..., channel].ravel(), minlength=256) for channel in range(3)]
        self._pictures += 1

    def stats(self) -> stats.Stats:
        return stats.of_pictures(self._counts, self._pictures)


def encode(
    pictures: Iterable[bytes | av.VideoFrame | None],
    rows: int,
    file: Path,
    codec: Codec,
    size: tuple[int, int],
    fps: int,
) -> stats.Stats:
    """Writes one frame for each picture, and the previous one again for None. Gives their statistics."""
    # SVT-AV1 prints its settings unless told otherwise.
    os.environ.setdefault("SVT_LOG", "1")
    encoder, quality, preset, options = _ENCODERS[codec]
    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.thread_count = 1
    to_video, histogram = VideoReformatter(), Histogram()
    frame = av.VideoFrame.from_ndarray(np.zeros((size[1], size[0], 3), np.uint8)).reformat(
        format=PIXEL_FORMAT
    )
    sampled = set(np.linspace(0, rows - 1, min(max(100, int(rows**0.75)), 10_000)).round().tolist())
    written = 0
    file.parent.mkdir(parents=True, exist_ok=True)
    with _without_realtime_rights(), av.open(str(file), "w") as container:
        options = options | {"g": str(_GOP), "crf": str(quality), "preset": str(preset)}
        stream = cast(av.VideoStream, container.add_stream(encoder, fps, options))
        stream.width, stream.height, stream.pix_fmt = *size, PIXEL_FORMAT
        stream.codec_context.thread_count = 1
        for index, picture in enumerate(pictures):
            if picture is not None:
                given = decoder.decode(av.Packet(picture))[0] if isinstance(picture, bytes) else picture
                is_full = given.color_range == ColorRange.JPEG or given.format.is_rgb
                frame = to_video.reformat(
                    given,
                    *size,
                    PIXEL_FORMAT,
                    src_color_range=ColorRange.JPEG if is_full else ColorRange.MPEG,
                    dst_color_range=ColorRange.MPEG,
                )
                # Decoded pictures may be marked as key frames, which the encoder would obey.
                frame.pict_type = av.video.frame.PictureType.NONE
            if index in sampled:
                histogram.add(frame)
            frame.pts, frame.time_base = index, 1 / stream.codec_context.framerate
            written += _mux(container, stream.encode(frame))
        written += _mux(container, stream.encode())
    if written != rows:
        raise OSError(0, f"the encoder gave {written} frames for {rows} rows")
    return histogram.stats()


def _mux(container: av.container.OutputContainer, packets: list[Any]) -> int:
    container.mux(packets)
    return len(packets)


def read_frames(root: Path, episode: int, camera: str) -> Iterator[Image]:
    """For a caller that needs one episode's pictures, and nothing else of the dataset."""
    return frames.pictures(Dataset(root), episode, camera)


@contextmanager
def _without_realtime_rights() -> Iterator[None]:
    """SVT-AV1 gives itself and its caller SCHED_FIFO 99 if it may, which would starve the control loop.

    Root has the right from a capability, and anyone else from a limit.
    """
    if sys.platform != "linux":
        yield
        return
    libc, limits = ctypes.CDLL(None), resource.getrlimit(resource.RLIMIT_RTPRIO)
    header, held = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3), (ctypes.c_uint32 * 6)()
    libc.capget(header, held)
    # The first word is the effective set.
    libc.capset(header, type(held)(held[0] & ~(1 << _CAP_SYS_NICE), *held[1:]))
    resource.setrlimit(resource.RLIMIT_RTPRIO, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_RTPRIO, limits)
        libc.capset(header, held)
