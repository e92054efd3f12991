"""What `fit` says of a `keypoints` policy, and its picture of what the policy looks for."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from so101d.core.policy import Floats, Image
from so101d.files.disk import write_atomically
from so101d.kinds.base import Episodes, Footage
from so101d.kinds.keypoints.grasps import Demonstration, demonstrations_of
from so101d.kinds.keypoints.model import Model
from so101d.kinds.keypoints.paths import hover_row
from so101d.kinds.keypoints.poses import point_at
from so101d.kinds.keypoints.tracker import Belief, Tracker
from so101d.kinds.keypoints.view import shrunk

# With a larger error than this, the jaws often miss a small object.
_GOOD_MM = 6
_MOST_LEFT_OUT = 0.3
_COLUMNS, _TILE_WIDTH = 4, 400
_COLOURS = ((0, 255, 0), (255, 0, 255))


def report(
    model: Model,
    tracker: Tracker,
    episodes: Episodes,
    footage: Footage,
    scale: Floats,
    fps: float,
    stem: Path,
) -> Iterator[str]:
    findings, worst = model.findings, 0.0
    for name, mounted in model.cameras.items():
        yield f"Camera {name} is {'on the wrist' if mounted.camera.on_wrist else 'fixed'}."
    for name in findings.unused_cameras:
        yield f"Camera {name} is not used: nothing in its pictures predicts the grasp."
    for at, (belief, errors) in enumerate(zip(tracker.beliefs, findings.errors, strict=True)):
        x, y = belief.site.places.real, belief.site.places.imag
        limit = f" It declines more than {belief.site.margin:.0f} mm outside them." if errors else ""
        yield (
            f"{belief.name.capitalize()}: the demonstrations cover x {x.min():.0f} to {x.max():.0f} mm and "
            f"y {y.min():.0f} to {y.max():.0f} mm.{limit}"
        )
        medians = {name: float(np.median(list(own.values()))) for name, own in errors.items()}
        for name, own in errors.items():
            yield (
                f"  Camera {name} finds it in {len(own)} episodes, with a leave-one-out error of "
                f"{medians[name]:.1f} mm (median) and {max(own.values()):.1f} mm at most."
            )
        if not errors:
            yield "  No camera finds it, so the hand always goes to the middle of that area. Do not move it."
        worst = max(worst, min(medians.values(), default=0) * (at % 2 == 0))
    if findings.retried:
        yield f"Episodes with a second try, which is not copied: {', '.join(map(str, findings.retried))}."
    for number, reason in findings.left_out.items():
        yield f"Episode {number} disagrees with the rest and is left out: {reason}."
    if spare := len(episodes) - len(findings.episodes) - len(findings.left_out):
        yield f"{spare} more episodes were not needed. It uses those whose places are furthest apart."
    if worst > _GOOD_MM:
        yield (
            f"It may often miss: the error is over {_GOOD_MM} mm. Record more demonstrations and grasp in "
            "the same way in each, or move a camera nearer."
        )
    elif len(findings.left_out) > _MOST_LEFT_OUT * len(episodes):
        yield (
            f"It may often fail: {len(findings.left_out)} of {len(episodes)} episodes disagree with the "
            "rest. Watch them with `so101d dataset view`, and record them again."
        )
    else:
        yield "It should work on objects that leave the jaws more room than that error."
    used = {each.index: (each.states * scale, each.actions * scale) for each in episodes}
    shown = [each for each in demonstrations_of(used, fps) if each.number in findings.episodes][:_COLUMNS]
    path = Path(f"{stem}.png")
    write_atomically(
        path, cv2.imencode(".png", _sheet(model, tracker, shown, footage)[..., ::-1])[1].tobytes()
    )
    yield f"Check {path}: objects are outlined in green and goals in magenta. Thin lines show their areas."


def _sheet(model: Model, tracker: Tracker, shown: list[Demonstration], footage: Footage) -> Image:
    """A row for each fixed camera at the start, and for each wrist camera above each landmark."""
    rows = []
    for name, mounted in model.cameras.items():
        seen = [(at, each) for at, each in enumerate(tracker.beliefs) if name in each.step.landmarks]
        for group in [[each] for each in seen] if mounted.camera.on_wrist else [seen]:
            tiles = []
            for each in shown:
                row = (
                    hover_row(each.poses[: each.events[group[0][0]].arrival + 1])
                    if mounted.camera.on_wrist
                    else 0
                )
                picture = next(iter(footage.pictures(each.number, name, [row])))
                tiles.append(_tile(model, tracker, name, picture, each.states[row], group))
                cv2.putText(tiles[-1], f"{name}, episode {each.number}", (6, 18), 0, 0.5, (255, 255, 255))
            rows.append(np.hstack(tiles))
    width = max(row.shape[1] for row in rows)
    return np.vstack([np.pad(row, ((0, 0), (0, width - row.shape[1]), (0, 0))) for row in rows])


def _tile(
    model: Model,
    tracker: Tracker,
    name: str,
    picture: Image,
    joints: Floats,
    beliefs: list[tuple[int, Belief]],
) -> Image:
    tracker.forget()
    view, camera = tracker.view(name, picture, joints), model.cameras[name].camera
    tile = view.picture.copy()
    for at, belief in beliefs:
        for sighting in tracker.find(belief, name, view):
            cv2.polylines(
                tile, [sighting.hull.round().astype(np.int32)], True, _COLOURS[at % 2], 2, cv2.LINE_AA
            )
        if not camera.on_wrist:
            corners = point_at(belief.site.hull[:, 0] @ (1, 1j), belief.site.height(belief.site.middle))
            area = view.uncentred(camera.pixels(corners, view.hand)).clip(-1e4, 1e4).astype(np.int32)
            cv2.polylines(tile, [area], True, _COLOURS[at % 2], 1, cv2.LINE_AA)
    return shrunk(tile, _TILE_WIDTH).copy()
