"""Fitting `vision`: from demonstrations and their pictures to its arrays."""

import sys
from itertools import pairwise

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from so101d.core.errors import InputError
from so101d.core.policy import Floats, Image
from so101d.files.progress import progress
from so101d.kinds.base import Episodes, Footage, moving_rows, part_of, start_pose
from so101d.kinds.policy_file import Fitted
from so101d.kinds.retrieval import metric, table
from so101d.kinds.vision import time_warp
from so101d.kinds.vision.background import HEIGHT, WIDTH, learn_view, levelled, shrink
from so101d.kinds.vision.blobs import GROUPS, PLACE, Layouts, find_things, last_untouched, sightings
from so101d.kinds.vision.scene_check import familiarity_limit, thumbnail

MIN_EPISODES = 3
# Of each camera. They bound the memory of a fit and the time of a call.
_MAX_PICTURES = 1500
_PICTURE_EVERY_S = 0.25


class _Camera:
    """What one camera saw. `thumbnails` and `blobs` are by demonstration, and then by picture."""

    def __init__(self, films: list[list[Image]]) -> None:
        self.view = view = learn_view(films)
        self.things = find_things([view.blobs(levelled(film[0], view.background)) for film in films])
        self.thumbnails, self.blobs = [], []
        for film in films:
            pictures = [levelled(each, view.background) for each in film]
            self.thumbnails.append(np.array([thumbnail(each) for each in pictures]))
            self.blobs.append(sightings(self.things, [view.blobs(each) for each in pictures]))


def train(draft: Fitted, episodes: Episodes, footage: Footage) -> Fitted:
    fps = draft.rate_hz
    moving = [(each, rows) for each in episodes if len(rows := moving_rows(each, fps))]
    _require_enough(len(moving), "the arm moves")
    # Pauses stay in: this policy goes by the clock, and a grasp needs them.
    spans = [range(rows[0], rows[-1] + 1) for _, rows in moving]
    used = [part_of(each, span) for (each, _), span in zip(moving, spans, strict=True)]
    stride = max(round(_PICTURE_EVERY_S * fps), 1 + sum(map(len, spans)) // _MAX_PICTURES)
    cameras = []
    for name in footage.cameras:
        films = [
            [shrink(each) for each in footage.pictures(episode.index, name, span[::stride])]
            for episode, span in progress(list(zip(used, spans, strict=True)), f"Watching {name}")
        ]
        cameras.append(_Camera(films))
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
            "with the most similar pictures, without correction.",
            file=sys.stderr,
        )
    arrays |= table(used) | metric(used, draft.recipe.scaled)
    return replace(draft, start_pose=start_pose(used)).with_arrays(arrays)


def _require_enough(count: int, condition: str) -> None:
    if count < MIN_EPISODES:
        raise InputError(
            f"--kind vision needs {MIN_EPISODES} episodes in which {condition}, and has {count}. Record more."
        )


def _findings(camera: _Camera, size: tuple[int, int]) -> str:
    """In the camera's own pixels."""
    found = []
    for starts in np.stack([each[0] for each in camera.blobs], axis=1):
        seen = starts[~np.isnan(starts[:, 0]), PLACE] * size / (WIDTH, HEIGHT)
        if len(seen):
            x, y = (f"{axis.min():.0f} to {axis.max():.0f}" for axis in seen.T)
            found.append(f"an object at x {x}, y {y} pixels, in {len(seen)} of {len(starts)} starts")
    return "; ".join(found) or "no object"


def _motion(episodes: Episodes, blobs: list[Floats], stride: int) -> dict[str, ArrayLike]:
    phases, actions = time_warp.align(episodes)
    untouched = [each[stride * last_untouched(seen)] for each, seen in zip(phases, blobs, strict=True)]
    rounded = np.concatenate(phases).round()
    arrays: dict[str, ArrayLike] = {"phases": rounded, "untouched_until": np.median(untouched)}
    starts = np.array([seen[0] for seen in blobs])
    if things := starts.shape[1]:
        groups = (GROUPS + (GROUPS.max() + 1) * np.arange(things)[:, None]).ravel()
        slopes = time_warp.slopes(Layouts(starts).terms, groups, actions)
        arrays |= {"starts": starts, "slopes": slopes[: int(rounded.max()) + 1]}
    return arrays


def _scenes(cameras: list[_Camera], kept: list[int]) -> dict[str, ArrayLike]:
    thumbnails = [np.concatenate([camera.thumbnails[at] for at in kept]) for camera in cameras]
    owners = np.repeat(kept, [len(cameras[0].thumbnails[at]) for at in kept])
    return {
        "backgrounds": [camera.view.background for camera in cameras],
        "tolerances": [camera.view.tolerance for camera in cameras],
        "colours": [camera.view.colours for camera in cameras],
        "thumbnails": thumbnails,
        "thumbnail_limits": [familiarity_limit(each, owners) for each in thumbnails],
    }
