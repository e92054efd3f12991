"""Targets from the policy process, which is never waited for beyond the tick's cut-off."""

import select
import time

from so101d.core.chunks import Plan
from so101d.core.conditions import Condition, Finding
from so101d.core.joints import Pose
from so101d.core.messages import NO_ANSWER, Choice, Chunk, Frames, PolicyUse, Sample
from so101d.core.schedule import Grid
from so101d.ipc.channel import Channel

# The arm holds on frames older than the first, and disengages on those older than the second.
_HESITATE_SECONDS = 0.25
_STALE_SECONDS = 1.0


class PolicyFeed:
    def __init__(self, channel: Channel[Chunk], grid: Grid, cameras: list[str]) -> None:
        self._channel, self._grid, self._cameras = channel, grid, cameras
        self._plan = Plan(1 / grid.period)
        self._engagement = self._first_slot = -1
        self._choices: list[Choice] = []
        self.forget()

    def forget(self) -> None:
        self._plan.clear()
        self._last = NO_ANSWER
        self._asked_since: int | None = None
        self._missed = self._too_late = False

    def findings(self, frames: Frames, now: float) -> list[Finding]:
        stale = self._old_cameras(frames, now - _STALE_SECONDS)
        found = [Finding(Condition.CAMERA_STALE, detail=", ".join(stale))] if stale else []
        if self._too_late:
            found.append(Finding(Condition.POLICY_LATE, detail=f"{self._last.seconds * 1000:.0f} ms"))
        return found

    def target(
        self, slot: int, engagement: int, positions: Pose, frames: Frames
    ) -> tuple[tuple[float, ...] | None, PolicyUse]:
        if engagement != self._engagement:
            self._engagement, self._first_slot = engagement, slot
            self._plan.clear()
            self._missed = self._too_late = False
        before, self._choices = self._last, []
        self._collect(slot)
        if self._old_cameras(frames, time.monotonic() - _HESITATE_SECONDS):
            self._plan.clear()
        else:
            self._channel.send(Sample(slot, engagement, slot - self._first_slot, positions, frames))
            self._asked_since = slot if self._asked_since is None else self._asked_since
            self._await_answer(slot)
        self._missed = not self._plan.covers(slot)
        waited = 0 if self._asked_since is None else slot - self._asked_since
        last, row = self._last, self._plan.row(slot)
        seconds = None if last is before else last.seconds
        source, seed = (last.source, last.seed) if last.engagement == engagement else (None, None)
        use = PolicyUse(self._missed, waited * self._grid.period, seconds, tuple(self._choices), source, seed)
        return None if row is None else tuple(row), use

    def _await_answer(self, slot: int) -> None:
        # Waiting for a policy that is known to be slow would only delay the write.
        prompt = (
            self._last.slot == slot - 1 and self._last.seconds < self._grid.cutoff - self._grid.read_budget
        )
        if self._missed and not prompt:
            return
        cutoff = self._grid.start(slot) + self._grid.cutoff
        while (
            not self._plan.covers(slot)
            and self._last.slot != slot
            and (left := cutoff - time.monotonic()) > 0
        ):
            select.select([self._channel], [], [], left)
            self._collect(slot)

    def _collect(self, slot: int) -> None:
        for chunk in self._channel.receive():
            self._asked_since = None
            if chunk.engagement != self._engagement or not self._first_slot <= chunk.slot <= slot:
                continue
            self._last = chunk
            self._choices += chunk.choices
            if chunk.rows:
                self._plan.merge(chunk.slot, chunk.rows, slot)
            else:
                self._plan.clear()
            self._too_late = bool(chunk.rows) and self._plan.row(slot) is None

    def _old_cameras(self, frames: Frames, moment: float) -> list[str]:
        return [
            name
            for camera, (name, frame) in enumerate(zip(self._cameras, frames, strict=True))
            if camera in self._last.cameras and (frame is None or frame.captured < moment)
        ]
