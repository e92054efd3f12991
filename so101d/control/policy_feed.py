"""Targets from a policy, which is never waited for beyond the tick's cut-off."""

from typing import Protocol

from so101d.control.controller import Moment, Target
from so101d.core.chunks import Pacing, Plan
from so101d.core.conditions import Condition, Finding
from so101d.core.messages import NO_ANSWER, Choice, Chunk, ChunkRequest, PolicyUse, Sample
from so101d.core.schedule import Grid

# The arm holds on frames older than the first, and disengages on those older than the second.
_HESITATE_SECONDS = 0.25
_STALE_SECONDS = 1.0
_HUNG_SECONDS = 1.0


class PolicyLink(Protocol):
    """The way to a policy: a channel to its process, or in `rollout` a plain call."""

    def send(self, message: Sample) -> bool: ...

    def receive(self) -> list[Chunk]: ...

    def wait(self, until: float) -> bool:
        """Whether something has come by then."""


class PolicyFeed:
    def __init__(self, link: PolicyLink, grid: Grid, cameras: list[str]) -> None:
        self._link, self._grid, self._cameras = link, grid, cameras
        self._engagement = self._first_slot = -1
        self._choices: list[Choice] = []
        self.forget(0, absent=False)

    def forget(self, slot: int, absent: bool) -> None:
        """The policy has gone. Its last answer may still be on the way, and must not drive."""
        grid = self._grid
        self._plan = Plan(1 / grid.period)
        self._pacing = Pacing(self._plan, instant=(grid.cutoff - grid.read_budget) / 2 / grid.period)
        self._last, self._valid_from, self._absent = NO_ANSWER, slot, absent
        # The chunk whose rows are being played, and the slot in which the last one takes over.
        self._playing, self._takeover = NO_ANSWER, slot
        self._requested: int | None = None
        self._asked_since: int | None = None
        self._trouble: Finding | None = None
        self._missed = False

    def findings(self, moment: Moment, asked: bool) -> list[Finding]:
        stale = self._last.cameras and self._old_cameras(moment, _STALE_SECONDS)
        found = [Finding(Condition.CAMERA_STALE, detail=", ".join(stale))] if stale else []
        return [*found, self._trouble] if asked and self._trouble else found

    def target(self, moment: Moment) -> tuple[Target | None, PolicyUse]:
        slot, engagement = moment.slot, moment.engagement
        if engagement != self._engagement:
            self._engagement, self._first_slot, self._valid_from = engagement, slot, slot
            self._start_afresh()
            self._missed, self._trouble, self._asked_since = False, None, None
        before, self._choices, elapsed = self._last, [], slot - self._first_slot
        troubles = self._collect(slot)
        if self._old_cameras(moment, _HESITATE_SECONDS):
            self._start_afresh()
        else:
            seen = moment.positions, moment.frames, moment.goals
            self._link.send(Sample(slot, engagement, elapsed, *seen, self._request(slot)))
            troubles += self._await_answer(slot)
        self._missed = not self._plan.covers(slot)
        waited = 0 if self._asked_since is None else (slot - self._asked_since) * self._grid.period
        last, row = self._last, self._plan.row(slot)
        if troubles:
            # One failure among good answers is still told, for this tick.
            self._trouble = next(filter(None, reversed(troubles)), None)
        elif row is None and waited > _HUNG_SECONDS and not self._absent:
            self._trouble = Finding(Condition.POLICY_HUNG, detail="It may only be slow.")
        seconds = None if last is before else last.seconds
        source, seed = (last.source, last.seed) if last.engagement == engagement else (None, None)
        if slot >= self._takeover:
            self._playing = last
        choices, captured = tuple(self._choices), None if row is None else self._playing.captured
        use = PolicyUse(self._missed, waited, seconds, choices, source, seed, self._absent, captured)
        return None if row is None else tuple(row), use

    def _start_afresh(self) -> None:
        self._pacing.clear()
        self._requested = None

    def _request(self, slot: int) -> ChunkRequest | None:
        if not self._pacing.wants_chunk(slot):
            return None
        self._requested = slot if self._requested is None else self._requested
        self._asked_since = slot if self._asked_since is None else self._asked_since
        return ChunkRequest(self._requested, self._pacing.played(slot), self._pacing.delay(slot))

    def _await_answer(self, slot: int) -> list[Finding | None]:
        # Waiting for a policy that is known to be slow would only delay the write.
        prompt = (
            self._last.slot == slot - 1 and self._last.seconds < self._grid.cutoff - self._grid.read_budget
        )
        troubles, cutoff = [], self._grid.start(slot) + self._grid.cutoff
        while self._last.slot != slot and (
            self._pacing.awaits_instant_chunk(slot)
            or ((prompt or not self._missed) and not self._plan.covers(slot))
        ):
            if not self._link.wait(cutoff):
                break
            troubles += self._collect(slot)
        return troubles

    def _collect(self, slot: int) -> list[Finding | None]:
        """Gives what was wrong with each answer that came."""
        troubles = []
        for chunk in self._link.receive():
            self._asked_since = None
            if chunk.engagement != self._engagement or not self._valid_from <= chunk.slot <= slot:
                continue
            # Its request was withdrawn, so nothing says which of its rows are still ahead.
            if chunk.steps and (self._requested is None or chunk.slot < self._requested):
                continue
            self._last, self._requested, self._takeover = chunk, None, slot
            self._choices += chunk.choices
            if not chunk.rows:
                self._pacing.clear()
            elif chunk.steps:
                latency = chunk.seconds / self._grid.period
                self._takeover = self._pacing.take(chunk.slot, chunk.rows, chunk.steps, slot, latency)
            else:
                self._plan.merge(chunk.slot, chunk.rows, slot)
            late = chunk.rows and self._plan.row(slot) is None
            troubles.append(
                Finding(Condition.POLICY_LATE, (), f"{chunk.seconds * 1e3:.0f} ms") if late else chunk.trouble
            )
        return troubles

    def _old_cameras(self, moment: Moment, seconds: float) -> list[str]:
        return [
            name
            for camera, (name, frame) in enumerate(zip(self._cameras, moment.frames, strict=True))
            if camera in self._last.cameras and (frame is None or frame.captured < moment.now - seconds)
        ]
