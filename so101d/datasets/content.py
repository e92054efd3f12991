"""Signs that a readable episode is still a poor demonstration. Each comes with its remedy."""

from collections.abc import Iterable, Iterator

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from so101d.core.joints import COUNTS_PER_DEGREE, GRIPPER, JOINTS
from so101d.core.plausibility import convention_of

Values = NDArray[np.float32]
# The problem, its remedy, and its kind.
Sign = tuple[str, str, str]

_IDLE_S = 5.0
_BLIND_S = 1.0
_LONGEST_LAG_S = 0.3
MOST_RADIANS = 2 * np.pi
# In degrees or percent, which are of a size. Real arms sag by up to 3.
STILL = 1.0
_OFFSET = 5.0
_MOVED = 10.0
_JUMP = 150.0
# In a second. A servo manages about 300.
_FASTEST = 1000.0
# In grey levels of a thumbnail.
_BLACK = 10
_UNCHANGED = 2


def in_rough_degrees(poses: Values) -> Values:
    """At the size of degrees and percent, so that one threshold tells motion in any units."""
    if convention_of(poses) == "counts":
        return poses / np.float32(COUNTS_PER_DEGREE)
    scaled = poses.copy().reshape(-1, len(JOINTS))
    angles, gripper = scaled[:, :GRIPPER], scaled[:, GRIPPER]
    if in_radians := np.abs(angles).max() <= MOST_RADIANS:
        angles *= 180 / np.pi
    # Whatever the arm is in, its gripper may be in percent, in radians, or from 0 to 1.
    largest = np.abs(gripper).max()
    if (in_radians and largest <= MOST_RADIANS) or (largest <= 1 and np.ptp(gripper) >= 0.5):
        gripper *= 180 / np.pi
    return scaled.reshape(poses.shape)


def motion_findings(states: Values, actions: Values, names: list[str], fps: float) -> Iterator[Sign]:
    start, end = max(_steady_runs(actions, STILL), key=lambda run: run[1] - run[0])
    if end - start >= _IDLE_S * fps:
        yield (
            f"the arm is idle from {start / fps:.1f} s to {end / fps:.1f} s",
            "A policy learns to wait there. `so101d dataset trim` cuts an idle start and end.",
            "idle",
        )
    for column, values in (("state", states), ("action", actions)):
        steps = np.abs(np.diff(values, axis=0))
        # A gripper may be told just open or closed.
        steps[:, [("gripper" in name) for name in names]] = 0
        if steps.size and steps.max() > max(_JUMP, _FASTEST / fps):
            row, joint = np.unravel_index(steps.argmax(), steps.shape)
            yield (
                f"the {column} of {names[joint]} jumps by {steps.max():.0f} in row {row + 1}",
                "No arm moves that fast. Drop the episode; if the joint wrapped round, recalibrate it.",
                "jump",
            )
            break


def offset_findings(states: Values, actions: Values, names: list[str], fps: float) -> Iterator[Sign]:
    # An arm trails its goal, so only an offset that no delay explains is a standing one.
    lags = range(min(len(states), round(_LONGEST_LAG_S * fps) + 1))
    offsets = np.array([np.median(actions[: len(actions) - lag] - states[lag:], axis=0) for lag in lags])
    for name, by_lag in zip(names, offsets.T, strict=True):
        # A gripper that holds something stays short of its goal.
        if np.abs(by_lag).min() > _OFFSET and "gripper" not in name:
            yield (
                f"the action of {name} stands {by_lag[0]:+.1f} from its state",
                "Look for a blocked or weak joint, and recalibrate both arms, before recording more.",
                f"offset {name}",
            )


def picture_findings(frames: Iterable[av.VideoFrame], camera: str, states: Values, fps: float) -> list[Sign]:
    shrink = VideoReformatter()
    thumbnails = np.array(
        [shrink.reformat(frame, 32, 24, "gray", interpolation="AREA").to_ndarray() for frame in frames],
        np.int16,
    ).reshape(-1, 32 * 24)
    black = np.percentile(thumbnails, 99, axis=1) < _BLACK
    if black.sum() >= min(_BLIND_S * fps, len(black)):
        fault = f"camera {camera} is black in {black.sum()} of {len(black)} frames"
        return [
            (fault, "Drop the episode, and check the lens cap, the light and the cable.", f"black {camera}")
        ]
    for start, end in _steady_runs(thumbnails, _UNCHANGED):
        if end - start >= _BLIND_S * fps and np.ptp(states[start:end], axis=0).max(initial=0) > _MOVED:
            fault = (
                f"camera {camera} is frozen from {start / fps:.1f} s to {end / fps:.1f} s while the arm moves"
            )
            remedy = "If the arm was in its view, drop the episode, and give each camera its own USB port."
            return [(fault, remedy, f"frozen {camera}")]
    return []


def _steady_runs(rows: Values | NDArray[np.int16], tolerance: float) -> Iterator[tuple[int, int]]:
    """Splits the rows wherever one has strayed from the first of its run."""
    start = 0
    for index, row in enumerate(rows):
        if np.abs(row - rows[start]).max() > tolerance:
            yield start, index
            start = index
    yield start, len(rows)
