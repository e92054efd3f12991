"""A camera's picture for each row of an episode, from its video or from the rows themselves."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any, cast

import av
from av.video.reformatter import VideoReformatter

from so101d.core.policy import Image
from so101d.core.text import printable
from so101d.datasets import file_io, layout
from so101d.datasets.features import Camera
from so101d.datasets.file_io import COPY_AGAIN, FileError
from so101d.datasets.layout import Clip, Entry
from so101d.datasets.reader import TOLERANCE_S, Dataset

_LIMITS = {"max_pixels": str(8192 * 8192)}
_PICTURE_CODECS = {
    b"\x89P": "png",
    b"\xff\xd8": "mjpeg",
    b"II": "tiff",
    b"MM": "tiff",
    b"BM": "bmp",
    b"RI": "webp",
}


def pictures(dataset: Dataset, episode: int, camera: str) -> Iterator[Image]:
    """RGB, of shape (height, width, 3), decoded as they are asked for."""
    converter = VideoReformatter()
    for frame in frames(dataset, episode, camera):
        yield cast(Image, converter.reformat(frame, format="rgb24").to_ndarray())


def frames(dataset: Dataset, episode: int, camera: str, rows: range | None = None) -> Iterator[av.VideoFrame]:
    """Exactly one for each row, or for each of `rows`, or a `FileError`."""
    entry, found = dataset.entry(episode), dataset.camera(camera)
    rows = range(entry.length) if rows is None else rows
    if found.in_rows:
        yield from _in_rows(dataset, entry, found, rows)
        return
    numbers = frame_numbers(dataset, entry, found)[rows.start : rows.stop : rows.step]
    with opened(dataset, entry, found) as container:
        for run in runs(numbers):
            yield from decode(container, entry.clips[found.key], entry.length, dataset.fps, run)


def frame_numbers(dataset: Dataset, entry: Entry, camera: Camera) -> Sequence[int]:
    """Each row's frame in the episode's clip. As in LeRobot it is at the row's timestamp, if there is one."""
    numbers, clip = dataset.timed_frames(entry), entry.clips[camera.key]
    if isinstance(numbers, range):
        return numbers
    if clip.end_s is None:
        with opened(dataset, entry, camera) as container:
            count = container.streams.video[0].frames
    else:
        count = round((clip.end_s - clip.start_s) * dataset.fps)
    # Otherwise the video was cut with the rows, or the timestamps run on from another episode.
    return numbers if max(numbers) < count else range(entry.length)


def runs(numbers: Sequence[int]) -> list[range]:
    """The stretches that can be decoded without a seek."""
    if isinstance(numbers, range):
        return [numbers]
    breaks = [at for at in range(1, len(numbers)) if numbers[at] != numbers[at - 1] + 1]
    return [range(numbers[a], numbers[b - 1] + 1) for a, b in pairwise([0, *breaks, len(numbers)]) if a < b]


@contextmanager
def opened(dataset: Dataset, entry: Entry, camera: Camera) -> Iterator[Any]:
    """The episode's video. It stays open for the next episode, but two readers never share it."""
    file = entry.clips[camera.key].file
    path, container = dataset.open_videos.pop(camera.key, (None, None))
    with _decoding(file):
        if path != file:
            container = av.open(str(file.absolute()), format="mp4", metadata_errors="ignore")
            container.streams.video[0].codec_context.options = dict(_LIMITS)
        try:
            yield container
        finally:
            dataset.open_videos[camera.key] = (file, container)


def decode(
    container: Any, clip: Clip, length: int, fps: float, rows: range | None = None
) -> Iterator[av.VideoFrame]:
    """Exactly `length` frames, or those of `rows`, each at its row's time."""
    rows = range(length) if rows is None else rows
    row, stop = rows.start, rows[-1] + 1 if rows else rows.start
    for frame in _decoded_from(container, clip.start_s + row / fps):
        late_s = frame.time - (clip.start_s + row / fps)
        if row == stop or late_s > TOLERANCE_S:
            break
        if late_s >= -TOLERANCE_S:
            if row in rows:
                yield frame
            row += 1
    if row < stop:
        due = clip.start_s + row / fps
        problem = f"has frames for {row} of the episode's {length} rows: none is at {due:.4f} s"
        raise FileError(clip.file, problem, COPY_AGAIN, "frames")


def _decoded_from(container: Any, start_s: float) -> Iterator[av.VideoFrame]:
    """In HEVC a frame may be stored after the next key frame, so that a seek to it lands too late."""
    for earlier_s in (0, 0.5, start_s):
        container.seek(int(max(start_s - earlier_s, 0) * av.time_base))
        decoded = container.decode(container.streams.video[0])
        if (first := next(decoded, None)) and first.time <= start_s + TOLERANCE_S:
            yield first
            yield from decoded
            return


@contextmanager
def _decoding(file: Path) -> Iterator[None]:
    with file_io.reading(file):
        try:
            yield
        except (av.FFmpegError, IndexError, AttributeError) as error:
            raise ValueError(getattr(error, "strerror", "it holds no video")) from None


def _in_rows(dataset: Dataset, entry: Entry, camera: Camera, wanted: range) -> Iterator[av.VideoFrame]:
    rows, key = dataset.rows(entry.index, (camera.key,)), printable(camera.key)
    if camera.key not in rows.column_names:
        raise FileError(entry.data, f"lacks the column `{key}`", COPY_AGAIN, "columns")
    cells = rows[camera.key]
    for row in wanted:
        try:
            frame = _picture(dataset.root, cells[row].as_py())
        except (av.FFmpegError, LookupError, TypeError, ValueError, OSError):
            problem = f"has no readable picture in row {row} of `{key}` in episode {entry.index}"
            raise FileError(entry.data, problem, COPY_AGAIN, "frames") from None
        yield frame


def picture_file(root: Path, cell: Any) -> bytes:
    """A cell holds the bytes of a picture's file, or the path of one in the dataset."""
    content: bytes | None = cell if isinstance(cell, bytes) else cell["bytes"]
    if content is None:
        if not layout.stays_inside(cell["path"]):
            raise ValueError("the path leaves the dataset")
        content = file_io.read_bytes(root / cell["path"])
    return content


def _picture(root: Path, cell: Any) -> av.VideoFrame:
    content = picture_file(root, cell)
    decoder = cast(av.VideoCodecContext, av.CodecContext.create(_PICTURE_CODECS[content[:2]], "r"))
    decoder.options, decoder.thread_count = dict(_LIMITS), 1
    return decoder.decode(av.Packet(content))[0]
