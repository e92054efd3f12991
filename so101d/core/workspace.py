"""Whether the workspace guard would let a whole move through, asked before the move starts."""

from collections.abc import Sequence

from so101d.core import guard
from so101d.core.body import PARTS, body_at
from so101d.core.boundaries import BASE, BOX, FLOOR, OTHER_ARM, depths, gaps
from so101d.core.joints import Pose
from so101d.core.launch import Config
from so101d.core.rules import Rules, rules_of

Path = Sequence[Sequence[float]]
_WHERE = {
    FLOOR: "below the floor",
    BOX: "outside the box",
    BASE: "into the arm's own base",
    OTHER_ARM: "into the space of the other arm",
}
# The guard takes up this much without leaving the path by more than the arm's own error.
_TOLERANCE_MM = 3.0
# A move that starts this far in, as at rest, may end as far in. The guard then lifts the arm clear.
_LIFTED_MM = 12.0


def check_path(config: Config, poses: Path, homes: Sequence[Pose | None] = ()) -> str | None:
    """Why the guard would change a move, or None.

    `poses` are the whole rig's, in counts and close together, beginning where it is. `homes` has, for each
    arm without a configured rest pose, the pose in which it lay before torque came on.
    """
    paths = list(zip(*map(config.rig.split, poses), strict=True))
    rules = rules_of(config)
    # An arm that moves comes first, so that the reason does not blame one that stands.
    for at in sorted(range(len(paths)), key=lambda at: paths[at][0] == paths[at][-1]):
        home = rules[at].rest or (homes[at] if homes else None)
        if reason := _check(rules[at], paths[at], paths[1 - at] if len(paths) > 1 else None, home):
            return reason
    return None


def _check(rules: Rules, path: Path, neighbour: Path | None, home: Pose | None) -> str | None:
    if (boundaries := rules.workspace) is None:
        return None
    # A move may leave a forbidden place, and may end at rest, however deep those lie.
    excused = depths(boundaries, path[0], neighbour[0] if neighbour else None)
    at_end = {boundary: max(depth, -_LIFTED_MM) for boundary, depth in excused.items()}
    if home and guard.is_near(rules, path[-1], home):
        for boundary, depth in depths(boundaries, home).items():
            excused[boundary] = at_end[boundary] = min(excused[boundary], depth)
    worst = (-_TOLERANCE_MM, 0, 0)
    for row, pose in enumerate(path):
        found = gaps(boundaries, body_at(boundaries.mount, pose), neighbour[row] if neighbour else None)
        for gap, boundary, ball, _, _ in found:
            if gap < (excused if row + 1 < len(path) else at_end)[boundary] - _TOLERANCE_MM:
                worst = min(worst, (gap, boundary, ball))
    depth, boundary, ball = worst
    if not boundary:
        return None
    part = f"{rules.arm} {PARTS[ball]}".strip()
    return f"It would take the {part} {-depth:.0f} mm {_WHERE[boundary]}, which the workspace forbids."
