"""What is wrong with an episode so far, counted row by row so that a verdict is always at hand."""

from collections import Counter

from so101d.datasets.journal import Row, Setup

# A camera's clock drifts past the daemon's, so a healthy one still repeats a frame now and then.
_TOLERATED_REPEATED_FRAMES = 0.1
_TOLERATED_FAULTY_ROWS = 0.02
_TOLERATED_CLAMPED_ROWS = 0.25
_LONGEST_GAP_S = 0.25
_LEAST_TRAVEL = 2.0
# The sidecar's columns that a verdict depends on.
JUDGED = ("repeated", "after_pause", "clamps", "stale", "frame_repeated", "frame_lost", "policy_lost")
SALVAGED = "it was cut short and salvaged"


class Health:
    def __init__(self, setup: Setup) -> None:
        self.rows = 0
        self._setup = setup
        self._pauses = 0
        self._counts: Counter[str] = Counter()
        self._runs: dict[str, int] = {}
        self._longest: Counter[str] = Counter()
        self._tolerated: dict[str, float] = {}
        self._first: tuple[float, ...] = ()
        self._moved = False

    def add(self, row: Row) -> None:
        self.rows += 1
        self._pauses += row.after_pause
        self._first = self._first or row.state
        self._moved |= any(abs(a - b) > _LEAST_TRAVEL for a, b in zip(row.state, self._first, strict=True))
        gaps = {"the control loop missed its slot": _TOLERATED_FAULTY_ROWS} if row.repeated else {}
        gaps |= {f"{joint} gave no reading": _TOLERATED_FAULTY_ROWS for joint in row.stale}
        for camera, repeated in zip(self._setup.cameras, row.frame_repeated, strict=False):
            if repeated and not row.repeated:
                gaps[f"camera {camera} repeated its frame"] = _TOLERATED_REPEATED_FRAMES
        if row.policy_lost:
            gaps["the policy's process was being replaced"] = 0
        if any(row.frame_lost):
            gaps["the disk or the recorder was too slow for a frame"] = 0
        self._runs = {gap: self._runs.get(gap, 0) + 1 for gap in gaps}
        self._longest |= Counter(self._runs)
        if row.clamps:
            gaps["the limiter changed the goal"] = _TOLERATED_CLAMPED_ROWS
        self._tolerated |= gaps
        self._counts.update(gaps.keys())

    def problems(self) -> list[str]:
        """Reasons to record this episode again. With none, its verdict is good."""
        found = [
            f"{fault} in {count} of {self.rows} rows"
            for fault, count in self._counts.items()
            if count > self._tolerated[fault] * self.rows
            or self._longest[fault] > max(1, _LONGEST_GAP_S * self._setup.fps)
        ]
        if self._pauses:
            found.append("it was paused, so its motion may jump")
        if not self._moved:
            found.append("the arm did not move")
        return found


def verdict(problems: list[str]) -> str:
    return "doubtful: " + "; ".join(problems) if problems else "good"
