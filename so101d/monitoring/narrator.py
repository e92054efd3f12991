"""Tells the log what happens in the ticks, without ever flooding it."""

import logging
import math
from dataclasses import dataclass, field

from so101d.core.conditions import Condition, Finding, Severity, about
from so101d.core.joints import COUNTS_PER_DEGREE, Pose
from so101d.core.messages import Choice, Cue, Note, PolicyUse, Tick
from so101d.core.rig import qualified
from so101d.core.schedule import Grid
from so101d.core.state import DRIVEN, Mode, Source, State
from so101d.monitoring.figures import stage_at_fault

log = logging.getLogger("so101d")

_WINDOW_SECONDS = 5.0
_LINES_PER_WINDOW = 10
# `nearest` chooses twice a second by default, and each choice gets its line. More share one.
_CHOICES_PER_WINDOW = 20
_CHOICES = "choices of the policy"
_BY_DETAIL = {each for each in Condition if each.startswith("policy") and each != Condition.POLICY_LATE}
_BY_DETAIL |= {Condition.CAMERA_LOST, Condition.UNSAVED_EPISODES}
_COUNTDOWN_SECONDS = 3
_ABSENT_SECONDS = 2.0
_NOWHERE_SECONDS = 4.0
_NOWHERE_COUNTS = 2 * COUNTS_PER_DEGREE


@dataclass
class _Window:
    opened: float
    shown: int = 0
    held_back: int = 0
    last: Note | None = None
    gists: list[str] = field(default_factory=list)


class Narrator:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        # The latest ones of a recording. They outlast it, so that its last are heard too.
        self.cues: tuple[Cue, ...] = ()
        self._windows: dict[str, _Window] = {}
        self._state = State()
        self._findings = _by_identity(())
        self._now = 0.0
        self._activity, self._countdown = "", math.inf
        self._met_arm = False
        self._caught_up_in: int | None = None
        self._source: str | None = None
        self._moved: tuple[float, Pose] | None = None

    def say(self, note: Note, limit: int = 1, gist: str = "") -> None:
        """At most `limit` lines on a topic in five seconds. The rest share one, with each `gist`."""
        window = (
            self._windows.setdefault(note.topic, _Window(self._now)) if note.topic else _Window(self._now)
        )
        if window.shown < limit:
            window.shown += 1
            log.log(note.level, "%s", note.text)
        else:
            window.held_back, window.last = window.held_back + 1, note
            window.gists += [gist] if gist else []

    def flush(self, everything: bool = False) -> None:
        for topic, window in list(self._windows.items()):
            if everything or self._now - window.opened >= _WINDOW_SECONDS:
                del self._windows[topic]
                if window.last:
                    rest = (
                        f": {', '.join(window.gists)}" if window.gists else f"; the last: {window.last.text}"
                    )
                    log.log(window.last.level, "%d more %s%s", window.held_back, topic, rest)
                    self._windows[topic] = _Window(self._now, shown=window.shown)

    def forget_policy(self) -> None:
        """A new policy's first errors are not held back by the last one's."""
        self._windows = {topic: each for topic, each in self._windows.items() if "policy" not in topic}

    def tell_activity(self, activity: str, countdown: float | None) -> None:
        if activity != self._activity and self._met_arm:
            self._activity = activity
            self.say(Note(logging.INFO, activity, "changes of activity"), 4 * _LINES_PER_WINDOW)
        before, self._countdown = self._countdown, math.inf if countdown is None else math.ceil(countdown)
        if 0 < self._countdown < before and (self._countdown <= _COUNTDOWN_SECONDS or before == math.inf):
            log.warning("The arm will move in %d s.", self._countdown)

    def tell(self, tick: Tick) -> None:
        self._now, state = tick.time, tick.state
        self.flush()
        # An arm takes a moment to answer at the start, and that is no news.
        self._met_arm |= state.mode != Mode.DISCONNECTED or tick.time - self._grid.origin > _ABSENT_SECONDS
        if not self._met_arm:
            return
        if tick.overrun and state.mode != Mode.DISCONNECTED:
            stage = stage_at_fault(tick.stages, self._grid)
            text = (
                f"overrun: tick {tick.slot} ended {tick.overrun * 1e3:.1f} ms late; "
                f"stage {stage} took {getattr(tick.stages, stage) * 1e3:.1f} ms"
            )
            self.say(Note(logging.WARNING, text, "overruns"), _LINES_PER_WINDOW)
        if state.findings or self._findings:
            self._tell_findings(state)
        # Ramping again after each gap in the targets is routine, and said only the first time.
        routine = state.mode in DRIVEN and state.engagement == self._caught_up_in
        if state.mode == Mode.ACTIVE:
            self._caught_up_in = state.engagement
        if state.mode != self._state.mode and not routine:
            self.say(Note(logging.INFO, f"Mode: {state.mode}", "changes of mode"), _LINES_PER_WINDOW)
        if tick.policy:
            self._tell_choices(tick.policy)
        self._tell_progress(tick)
        self._state = state

    def _tell_findings(self, state: State) -> None:
        before, after = self._findings, _by_identity(state.findings)
        # The finding goes when the follower is identified, which can be some ticks before it is read.
        if state.mode == Mode.DISCONNECTED:
            after |= {key: each for key, each in before.items() if each.condition == Condition.FOLLOWER_LOST}
        self._findings = after
        for key in after.keys() - before.keys():
            finding = after[key]
            level = logging.WARNING if finding.severity < Severity.DISENGAGE else logging.ERROR
            waiting = " Waiting for it." if finding.condition == Condition.FOLLOWER_LOST else ""
            self.say(
                Note(
                    level,
                    finding.message + waiting,
                    f"reports of {qualified(finding.arm, finding.condition)}",
                ),
                2,
            )
        present = {(each.condition, each.arm) for each in after.values()}
        for condition, arm in sorted({(each.condition, each.arm) for each in before.values()} - present):
            # The leader's absence shows only while it drives, or is asked to.
            cleared = condition != Condition.LEADER_LOST or state.source == Source.LEADER
            if cleared and condition in _ALL_CLEAR and state.mode != Mode.DISCONNECTED:
                text = about(arm, _ALL_CLEAR[condition])
                self.say(Note(logging.INFO, text, f"ends of {qualified(arm, condition)}"), 2)

    def _tell_choices(self, use: PolicyUse) -> None:
        choices = [choice for choice in use.choices if choice.probability < 1]
        # Going on with the same demonstration, for certain, is no choice.
        if use.source not in (None, choices[-1].source if choices else self._source):
            choices.append(Choice(1.0, use.source))
        self._source = use.source
        for choice in choices:
            chance, source = f"{choice.probability:.3g}", choice.source
            following = "" if source is None else f"following demonstration {source}, "
            note = Note(logging.INFO, f"Policy: {following}chosen with probability {chance}", _CHOICES)
            self.say(note, _CHOICES_PER_WINDOW, chance if source is None else f"{chance} ({source})")

    def _tell_progress(self, tick: Tick) -> None:
        if tick.policy is None or tick.inputs.target is None:
            self._moved = None
            return
        pose = tick.state.positions
        if not self._moved or any(
            abs(a - b) > _NOWHERE_COUNTS for a, b in zip(pose, self._moved[1], strict=True)
        ):
            self._moved = (tick.time, pose)
        elif tick.time - self._moved[0] > _NOWHERE_SECONDS:
            log.warning(
                "No progress: the policy has stayed in one place for %.0f s. It may be stuck on a still part "
                "of its demonstrations.",
                _NOWHERE_SECONDS,
            )
            self._moved = (float("inf"), pose)


_ALL_CLEAR = {
    Condition.FOLLOWER_LOST: "The follower answers again.",
    Condition.LEADER_LOST: "The leader answers again.",
    Condition.SILENT: "Every servo answers again.",
    Condition.VOLTAGE: "The voltage is back in range.",
    Condition.HOT: "The servos have cooled.",
}


def _by_identity(findings: tuple[Finding, ...]) -> dict[tuple[Condition, object], Finding]:
    """A temperature or a delay that changes is not news. Another cause or another camera is."""
    return {
        (each.condition, each.detail if each.condition in _BY_DETAIL else (each.arm, each.joints)): each
        for each in findings
    }
