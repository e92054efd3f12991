"""Fitting `vision`: from demonstrations and their pictures to its arrays."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from so101d.core.errors import InputError
from so101d.core.policy import Floats, Image
from so101d.datasets.frames import decode_clip
from so101d.datasets.layout import CAMERA_PREFIX, list_entries, video_keys
from so101d.datasets.reading import Episode, read_info
from so101d.files.progress import progress
from so101d.kinds.idle import moving_rows
from so101d.kinds.vision import MOVED_PIXELS, SAME_LOOKS
from so101d.kinds.vision import background as spotting
from so101d.kinds.vision import blobs as sight
from so101d.kinds.vision import time_warp as aligning
from so101d.kinds.vision.blobs import LOOKS, PLACE
from so101d.kinds.vision.layouts import GROUPS, Layouts

MIN_EPISODES = 3
# Of each camera. They bound the memory of a fit and the time of a call.
_MAX_PICTURES = 1500
_PICTURE_EVERY_S = 0.25


@dataclass(frozen=True)
class Footage:
    """`cameras` maps names to (width, height). `pictures` takes an episode's number, a camera and rows."""

    cameras: dict[str, tuple[int, int]]
    pictures: Callable[[int, str, Sequence[int]], Iterable[Image]]


def dataset_footage(root: Path) -> Footage:
    info = read_info(root)
    entries = {entry.index: entry for entry in list_entries(root, info)}
    if not (keys := {key.removeprefix(CAMERA_PREFIX): key for key in video_keys(info)}):
        raise InputError(f"{root} has no video. Record with a camera, or use --kind nearest or mlp.")

    def pictures(episode: int, camera: str, rows: Sequence[int]) -> Iterable[Image]:
        entry = entries[episode]
        for row, frame in enumerate(decode_clip(entry.clips[keys[camera]], rows[-1] + 1, info.fps)):
            if row in rows:
                yield cast(Image, frame.to_ndarray(format="rgb24"))

    # Datasets order a picture's shape in different ways, so a frame is asked.
    shapes = {camera: next(iter(pictures(min(entries), camera, [0]))).shape for camera in keys}
    return Footage({camera: (width, height) for camera, (height, width, _) in shapes.items()}, pictures)


@dataclass(frozen=True)
class _Camera:
    """What one camera saw. `thumbnails` and `blobs` are by demonstration, and then by picture."""

    view: sight.View
    things: Floats
    thumbnails: list[sight.Pixels]
    blobs: list[Floats]


def train(
    episodes: list[Episode], fps: float, footage: Footage
) -> tuple[list[Episode], dict[str, ArrayLike]]:
    """The demonstrations to keep, without the waiting at their ends, and the arrays about them."""
    moving = [(each, rows) for each in episodes if len(rows := moving_rows(each, fps))]
    _require_enough(len(moving), "the arm moves")
    # Pauses stay in: this policy goes by the clock, and a grasp needs them.
    spans = [range(rows[0], rows[-1] + 1) for _, rows in moving]
    used = [
        Episode(each.index, each.states[span], each.actions[span])
        for (each, _), span in zip(moving, spans, strict=True)
    ]
    stride = max(round(_PICTURE_EVERY_S * fps), 1 + sum(map(len, spans)) // _MAX_PICTURES)
    cameras = []
    for name in footage.cameras:
        films = [
            [sight.shrink(each) for each in footage.pictures(episode.index, name, span[::stride])]
            for episode, span in progress(list(zip(used, spans, strict=True)), f"Watching {name}")
        ]
        cameras.append(_study(films))
        print(f"Camera {name}: {_findings(cameras[-1], footage.cameras[name])}.", file=sys.stderr)
    blobs = [np.concatenate(each, axis=1) for each in zip(*(camera.blobs for camera in cameras), strict=True)]
    kept = [at for at, each in enumerate(blobs) if not np.isnan(each[0]).any()]
    _require_enough(len(kept), "the objects are in plain view at the start")
    if left_out := [str(episode.index) for at, episode in enumerate(used) if at not in kept]:
        print(f"Left out, as an object is hidden at the start: {', '.join(left_out)}.", file=sys.stderr)
    used, blobs = [used[at] for at in kept], [blobs[at] for at in kept]
    arrays = _motion(used, blobs, stride) | _scenes(cameras, kept)
    firsts = np.cumsum([0, *(len(each.states) for each in used)])
    arrays["thumbnail_places"] = np.concatenate([np.arange(*ends, stride) for ends in pairwise(firsts)])
    if things := [(at, *looks) for at, camera in enumerate(cameras) for looks in camera.things]:
        arrays["things"] = things
        print(
            "Check that these are the task's objects: a moving camera, as on the wrist, finds false ones.",
            file=sys.stderr,
        )
    else:
        print(
            "No object was seen to start in different places, so the policy will follow the demonstration "
            "with the likest pictures, as it is.",
            file=sys.stderr,
        )
    return used, arrays


def _require_enough(count: int, condition: str) -> None:
    if count < MIN_EPISODES:
        raise InputError(
            f"--kind vision needs {MIN_EPISODES} episodes in which {condition}, and has {count}. Record more."
        )


def _study(films: list[list[Image]]) -> _Camera:
    view = spotting.learn_view(films)
    things = spotting.find_things([view.blobs(sight.levelled(film[0], view.background)) for film in films])
    thumbnails, blobs = [], []
    for film in films:
        pictures = [sight.levelled(each, view.background) for each in film]
        thumbnails.append(np.array([sight.thumbnail(each) for each in pictures]))
        blobs.append(spotting.sightings(things, [view.blobs(each) for each in pictures]))
    return _Camera(view, things, thumbnails, blobs)


def _findings(camera: _Camera, size: tuple[int, int]) -> str:
    """In the camera's own pixels."""
    found = []
    for starts in np.stack([each[0] for each in camera.blobs], axis=1):
        seen = starts[~np.isnan(starts[:, 0]), PLACE] * size / (sight.WIDTH, sight.HEIGHT)
        if not len(seen):
            continue
        (left, top), (right, bottom) = seen.min(axis=0), seen.max(axis=0)
        found.append(
            f"an object at x {left:.0f} to {right:.0f}, y {top:.0f} to {bottom:.0f} pixels, "
            f"in {len(seen)} of {len(starts)} starts"
        )
    return "; ".join(found) or "no object"


def _motion(episodes: list[Episode], blobs: list[Floats], stride: int) -> dict[str, ArrayLike]:
    phases, actions = aligning.align(episodes)
    untouched = [each[stride * _last_untouched(seen)] for each, seen in zip(phases, blobs, strict=True)]
    rounded = np.concatenate(phases).round()
    arrays: dict[str, ArrayLike] = {"phases": rounded, "untouched_until": np.median(untouched)}
    starts = np.array([seen[0] for seen in blobs])
    if things := starts.shape[1]:
        groups = (GROUPS + (GROUPS.max() + 1) * np.arange(things)[:, None]).ravel()
        slopes = aligning.slopes(Layouts(starts).terms, groups, actions)
        arrays |= {"starts": starts, "slopes": slopes[: int(rounded.max()) + 1]}
    return arrays


def _last_untouched(blobs: Floats) -> int:
    """The last picture of a demonstration up to which every thing is in plain view, where it began."""
    unmoved = np.linalg.norm((blobs - blobs[0])[..., PLACE], axis=2) <= MOVED_PIXELS
    plain = sight.unlike(blobs, blobs[0, :, LOOKS]) < SAME_LOOKS
    return int(np.cumprod((unmoved & plain).all(axis=1)).sum()) - 1


def _scenes(cameras: list[_Camera], kept: list[int]) -> dict[str, ArrayLike]:
    thumbnails = [np.concatenate([camera.thumbnails[at] for at in kept]) for camera in cameras]
    owners = np.repeat(kept, [len(cameras[0].thumbnails[at]) for at in kept])
    return {
        "backgrounds": [camera.view.background for camera in cameras],
        "tolerances": [camera.view.tolerance for camera in cameras],
        "colours": [camera.view.colours for camera in cameras],
        "thumbnails": thumbnails,
        "thumbnail_limits": [spotting.familiarity_limit(each, owners) for each in thumbnails],
    }
