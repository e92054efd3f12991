"""The video of an edited dataset. Files are kept whole or cut at key frames, and seldom encoded."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

import av
import numpy as np

from so101d.core.errors import InputError
from so101d.datasets import frames, stats, video
from so101d.datasets.file_io import COPY_AGAIN, FileError, reading
from so101d.datasets.journal import Codec
from so101d.datasets.layout import Entry
from so101d.datasets.plan import Part, Plan, Source
from so101d.datasets.reader import TOLERANCE_S

Place = dict[str, int]
# LeRobot samples at least 100 pictures of an episode. Fewer do for the quantiles, which training ignores.
_SAMPLES, _FEW_SAMPLES = 100, 5


class Clips:
    """One camera. `new_file` names the next file, and `carry` links or copies one."""

    def __init__(
        self,
        plan: Plan,
        key: str,
        new_file: Callable[[], tuple[Path, Place]],
        carry: Callable[[Path, Path], None],
    ) -> None:
        self._plan, self._key, self._new_file, self._carry = plan, key, new_file, carry
        self._fps = plan.parts[0].source.dataset.fps
        # By source: the rows that each file loses.
        self._lost: dict[Source, Counter[Path]] = {}
        for source in plan.sources:
            lost = self._lost[source] = Counter()
            for entry in source.dataset.listing if key not in source.encoded else ():
                lost[entry.clips[source.keys[key]].file] += entry.length
        for part in plan.parts:
            if self._can_copy(part):
                self._lost[part.source][self._span(part)[0]] -= len(part.rows)
        self._whole: dict[tuple[Source, Path], Place] = {}
        # The last cut: the parts that it serves, its place, and the source's frame that is its first.
        self._cut: tuple[range, Place, int] = (range(0), {}, 0)

    def add(self, number: int, verify: bool) -> tuple[dict[str, Any], stats.Stats | None]:
        """The episode's metadata for this camera, and its statistics if it had to be encoded."""
        part, measured = self._plan.parts[number], None
        if not self._can_copy(part):
            (file, place), start = self._new_file(), 0
            codec, size = self._encoding(part)
            pictures = _frames(part, part.source.keys[self._key])
            measured = video.encode(pictures, len(part.rows), file, codec, size, round(self._fps))
        else:
            place, start = self._copied(number, verify)
        times = {"from_timestamp": start / self._fps, "to_timestamp": (start + len(part.rows)) / self._fps}
        return {f"videos/{self._key}/{name}": value for name, value in (place | times).items()}, measured

    def _numbers(self, part: Part) -> Sequence[int]:
        dataset = part.source.dataset
        numbers = frames.frame_numbers(dataset, part.entry, dataset.camera(part.source.keys[self._key]))
        return numbers[part.rows.start : part.rows.stop]

    def _can_copy(self, part: Part) -> bool:
        """The new rows follow each other, so their frames must too."""
        return self._key not in part.source.encoded and len(frames.runs(self._numbers(part))) == 1

    def _encoding(self, part: Part) -> tuple[Any, tuple[int, int]]:
        if self._key in part.source.encoded:
            feature = self._plan.features[self._key]
            return feature["info"]["video.codec"], (feature["shape"][1], feature["shape"][0])
        dataset, key = part.source.dataset, part.source.keys[self._key]
        codec, _, size = probe(part.source, key, part.entry)
        if codec not in get_args(Codec) or dataset.camera(key).depth:
            raise InputError(
                f"Rows are missing inside episode {part.entry.index} of {dataset.root}, and so101d cannot "
                f"encode its {codec} video again to match. Use `so101d dataset convert` with --codec or "
                "--drop-camera, or drop the episode."
            )
        return codec, size

    def _span(self, part: Part) -> tuple[Path, int, int]:
        clip = part.entry.clips[part.source.keys[self._key]]
        first = round(clip.start_s * self._fps) + next(iter(self._numbers(part)), 0)
        return clip.file, first, first + len(part.rows)

    def _copied(self, number: int, verify: bool) -> tuple[Place, int]:
        part = self._plan.parts[number]
        file, first, stop = self._span(part)
        if number in self._cut[0]:
            return self._cut[1], first - self._cut[2]
        dataset, partial = part.source.dataset, self._lost[part.source][file] > 0
        camera = dataset.camera(part.source.keys[self._key])
        if (part.source, file) not in self._whole:
            target, place = self._new_file()
            if partial:
                served, end = self._run(number)
                with frames.opened(dataset, part.entry, camera) as container:
                    copy = _Cut(container, first, end, self._fps)
                origin = copy.write(target)
                if origin is not None:
                    self._cut = served, place, origin
                    return place, first - origin
                target.unlink(missing_ok=True)
            with reading(file):
                file.open("rb").close()
            self._carry(file, target)
            self._whole[part.source, file] = place
        if verify or partial:
            with frames.opened(dataset, part.entry, camera) as container:
                stream = container.streams.video[0]
                count, rate = stream.frames or stop, float(stream.average_rate or self._fps)
            if count < stop or abs(rate / self._fps - 1) > 0.01:
                problem = f"has {count} frames at {rate:g} Hz, and its rows need {stop} at {self._fps:g} Hz"
                raise FileError(file, problem, COPY_AGAIN, "frames")
        return self._whole[part.source, file], first

    def _run(self, number: int) -> tuple[range, int]:
        """The parts from this one on that follow each other in one file, and the frame after their last."""
        parts, last = self._plan.parts, number
        file, _, stop = self._span(parts[number])
        while last + 1 < len(parts) and parts[last + 1].source is parts[number].source:
            following = self._span(parts[last + 1])
            if following[:2] != (file, stop) or not self._can_copy(parts[last + 1]):
                break
            last, stop = last + 1, following[2]
        return range(number, last + 1), stop


class _Cut:
    """The packets from the key frame at or before `first` up to the one at or after `stop`."""

    def __init__(self, container: Any, first: int, stop: int, fps: float) -> None:
        self._container, self._stream = container, container.streams.video[0]
        self._first, self._stop, self._fps = first, stop, fps
        container.seek(round(first / fps / self._stream.time_base), stream=self._stream)

    def write(self, target: Path) -> int | None:
        """The number of the copy's first frame. None if the copy does not have all of its frames in place."""
        step = float(self._stream.time_base) * self._fps
        origin, count, highest = None, 0, -1
        with av.open(str(target), "w", format="mp4") as output:
            copy = output.add_stream_from_template(self._stream, opaque=True)
            copy.time_base = self._stream.time_base
            for packet in self._container.demux(self._stream):
                if packet.pts is None or packet.dts is None:
                    break
                number = round(packet.pts * step)
                if packet.is_keyframe and number >= self._stop:
                    break
                origin = packet.pts if origin is None else origin
                # A frame that is shown before its key frame depends on an earlier one.
                if packet.pts < origin or abs(packet.pts * step - number) > TOLERANCE_S * self._fps:
                    return None
                count, highest = count + 1, max(highest, number)
                packet.pts, packet.dts, packet.stream = packet.pts - origin, packet.dts - origin, copy
                output.mux(packet)
        first = round((origin or 0) * step)
        return first if first <= self._first and self._stop <= highest + 1 == first + count else None


def _frames(part: Part, key: str) -> Iterator[av.VideoFrame]:
    return frames.frames(part.source.dataset, part.entry.index, key, part.rows)


def picture_stats(part: Part, key: str, stored: stats.Stats) -> stats.Stats:
    """Those of the source's episode, which are estimates too. What they lack is measured."""
    if stored.keys() >= {*stats.NAMES}:
        return stored
    dataset, camera = part.source.dataset, part.source.dataset.camera(key)
    enough = stored.keys() >= {"min", "max", "mean", "std", "count"}
    rows = set(np.linspace(0, len(part.rows) - 1, _FEW_SAMPLES if enough else _SAMPLES).round().tolist())

    def sampled() -> Iterator[av.VideoFrame]:
        if camera.in_rows or not enough:
            yield from (frame for row, frame in enumerate(_frames(part, key)) if row in rows)
            return
        for row in map(int, sorted(rows)):
            yield from frames.frames(dataset, part.entry.index, key, part.rows[row : row + 1])

    histogram = video.Histogram()
    for frame in sampled():
        histogram.add(frame)
    return histogram.stats() | (stored if enough else {})


def is_all_in(codec: Codec, source: Source, key: str) -> bool:
    """One dataset's files may differ."""
    if source.dataset.camera(key).in_rows:
        return False
    by_file = {entry.clips[key].file: entry for entry in source.entries}
    return all(probe(source, key, entry)[0] == codec for entry in by_file.values())


def probe(
    source: Source, key: str, entry: Entry | None = None
) -> tuple[str | None, str | None, tuple[int, int]]:
    """The codec, pixel format and size that a camera really has. Pictures in the rows have no codec."""
    dataset, entry = source.dataset, entry or source.entries[0]
    if (camera := dataset.camera(key)).in_rows:
        frame = next(frames.frames(dataset, entry.index, key))
        return None, None, (frame.width, frame.height)
    with frames.opened(dataset, entry, camera) as container:
        context = container.streams.video[0].codec_context
        found = context.codec.canonical_name, context.pix_fmt, (context.width, context.height)
    dataset.release()
    return found
