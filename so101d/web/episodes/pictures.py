"""Some rows' pictures as JPEG. The reader decodes them, so any browser shows the frame that training gets."""

from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from so101d.core.errors import InputError
from so101d.datasets.frames import frames
from so101d.datasets.reader import Dataset
from so101d.web.episodes.jobs import Pictures
from so101d.web.episodes.views import shown_cameras

_FORMAT = "yuvj420p"
_QUALITY = {"qmin": "5", "qmax": "5", "huffman": "default"}


def block(dataset: Dataset, job: Pictures) -> dict[str, Any]:
    """A camera that fails gives the pictures up to there, and the cause."""
    length = dataset.entry(job.episode).length
    if not (rows := range(job.row, length, job.step)[: job.count]):
        raise InputError(f"Episode {job.episode} has {length} rows, so there is no row {job.row}.")
    cameras = []
    for name, camera in shown_cameras(dataset).items():
        encoder, jpegs, problem = _Encoder(job.width), [], None
        try:
            for frame in frames(dataset, job.episode, name, rows):
                jpegs.append(encoder.encode(_stretched(frame) if camera.depth else frame))
        except InputError as error:
            problem = str(error).replace(f"{dataset.root}/", "")
        cameras.append({"jpegs": jpegs, "problem": problem})
    return {"rows": list(rows), "cameras": cameras}


class _Encoder:
    def __init__(self, longest_side: int) -> None:
        self._longest_side, self._converter, self._count = longest_side, VideoReformatter(), 0
        self._codec = av.CodecContext.create("mjpeg", "w")
        self._codec.pix_fmt, self._codec.time_base = _FORMAT, Fraction(1, 30)
        self._codec.options, self._codec.thread_count = dict(_QUALITY), 1

    def encode(self, frame: av.VideoFrame) -> bytes:
        codec, sides = self._codec, (frame.width, frame.height)
        if not codec.is_open:
            scale = min(self._longest_side / max(sides), 1)
            codec.width, codec.height = (max(round(side * scale), 2) for side in sides)
        is_full = frame.color_range == ColorRange.JPEG or frame.format.is_rgb
        picture = self._converter.reformat(
            frame,
            codec.width,
            codec.height,
            _FORMAT,
            dst_colorspace=Colorspace.ITU601,
            src_color_range=ColorRange.JPEG if is_full else ColorRange.MPEG,
            dst_color_range=ColorRange.JPEG,
        )
        self._count += 1
        picture.pts, picture.time_base = self._count, Fraction(1, 30)
        return bytes(codec.encode(picture)[0])


def _stretched(frame: av.VideoFrame) -> av.VideoFrame:
    """Depth uses a small part of its range, and would look black."""
    values = frame.to_ndarray(format="gray16le").astype(np.float32)
    levels = ((values - values.min()) * 255 / max(float(np.ptp(values)), 1)).astype(np.uint8)
    return av.VideoFrame.from_ndarray(np.dstack([levels] * 3))
