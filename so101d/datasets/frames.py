"""The frames of a LeRobot dataset of any version, one for each row."""

from collections.abc import Iterator
from pathlib import Path
from typing import cast

import av

from so101d.core.errors import InputError
from so101d.core.policy import Image
from so101d.datasets.layout import CAMERA_PREFIX, COPY_AGAIN, Clip, list_entries, reading
from so101d.datasets.reading import read_info

# LeRobot refuses a frame that is further than this from its row's time.
TOLERANCE_S = 1e-4


def read_frames(root: Path, episode: int, camera: str) -> Iterator[Image]:
    """RGB pictures of shape (height, width, 3), decoded as they are asked for."""
    info = read_info(root)
    entry = next((entry for entry in list_entries(root, info) if entry.index == episode), None)
    if entry is None:
        raise InputError(f"{root} has no episode {episode}. Choose from 0 to {info.total_episodes - 1}.")
    if CAMERA_PREFIX + camera not in entry.clips:
        raise InputError(f"{root} has no video from a camera `{camera}`. `so101d dataset info` lists them.")
    for frame in decode_clip(entry.clips[CAMERA_PREFIX + camera], entry.length, info.fps):
        yield cast(Image, frame.to_ndarray(format="rgb24"))


def decode_clip(clip: Clip, length: int, fps: float) -> Iterator[av.VideoFrame]:
    """Exactly `length` frames, each at its row's time, or an `InputError`."""
    row = 0
    with reading(clip.file):
        try:
            with av.open(str(clip.file), format="mp4") as container:
                stream = container.streams.video[0]
                container.seek(int(clip.start_s * av.time_base))
                for frame in container.decode(stream):
                    late_s = frame.time - (clip.start_s + row / fps)
                    if row == length or late_s > TOLERANCE_S:
                        break
                    if late_s >= -TOLERANCE_S:
                        yield frame
                        row += 1
        except (av.FFmpegError, IndexError) as error:
            raise ValueError(getattr(error, "strerror", "it holds no video")) from None
    if row < length:
        raise InputError(
            f"{clip.file} has frames for {row} of the episode's {length} rows: none is at "
            f"{clip.start_s + row / fps:.4f} s. {COPY_AGAIN}"
        )
