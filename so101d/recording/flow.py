"""Episodes and the resets between them. Its only clock is the ticks."""

import logging
import math
from collections import Counter
from collections.abc import Callable
from datetime import datetime

from msgspec.structs import replace

from so101d.core.messages import LOST_CAMERA_SECONDS, Cue, CueName, Note, Phase, Progress, Tick
from so101d.core.state import DRIVEN, Mode, Source
from so101d.datasets.health import Health, verdict
from so101d.datasets.journal import Slot, TrialOutcome
from so101d.recording.assignment import Assignment
from so101d.recording.rows import Rows
from so101d.recording.spool import Spool

# A policy that outruns the ramp for ever, or never answers, must still run out of time.
_LONGEST_RAMP_SECONDS = 6
_COUNTDOWN_SECONDS = 3
_CUES_KEPT = 4
_STUB_SECONDS = 1


class Flow:
    """An episode stays open, to be marked or redone, until the next begins or the recording ends.

    `first` is the dataset's index of this recording's first episode. With `done`, it goes on after a crash.
    """

    def __init__(
        self, assignment: Assignment, spool: Spool, say: Callable[[Note], None], first: int, done: int | None
    ) -> None:
        self._order, self._setup = assignment.order, assignment.setup
        self._spool, self._say, self._rows = spool, say, Rows(assignment)
        self._trials = assignment.subject == "policy"
        self._episode_slots = max(round(self._order.episode_seconds * self._setup.fps), 1)
        self._reset_slots = round(self._order.reset_seconds * self._setup.fps)
        self._lead_in = 0
        if self._order.lead_in and done is None:
            self._lead_in = min(self._reset_slots, _COUNTDOWN_SECONDS * self._setup.fps)
        self._cues: tuple[Cue, ...] = ()
        # The seconds that were last counted down.
        self._counted = math.inf
        self.phase: Phase = "starting" if done is None else "resetting"
        self._first, self._kept, self._rests = first, done or 0, int(done is not None)
        self._health: Health | None = None
        self._outcome: TrialOutcome | None = None
        self._tally: Counter[TrialOutcome | None] = Counter()
        self._taken_over = False
        self._slots = 0
        self._previous: Tick | None = None
        # The policy's engagement in the last trial, which must not run on into the next.
        self._spent: int | None = -1 if done is None else None

    def progress(self) -> Progress:
        wanted = self._episode_slots if self._under_way else self._reset_slots * (self.phase == "resetting")
        tally = self._tally + Counter([self._result])
        return Progress(
            phase=self.phase,
            first=self._first,
            episode=self._episode,
            done=self._done,
            rests=self._rests,
            open=self._health is not None,
            seconds=self._slots / self._setup.fps,
            seconds_wanted=wanted / self._setup.fps,
            free_bytes=self._spool.free_bytes,
            verdict=verdict(self._health.problems()) if self._health else None,
            outcome=self._outcome,
            cues=self._cues,
            successes=tally["success"],
            failures=tally["failure"],
        )

    def on_tick(self, tick: Tick) -> None:
        state = tick.state
        slots = tick.slot - self._previous.slot if self._previous else 1
        if not self._under_way and self._previous and self._previous.state.engagement != state.engagement:
            self._rows.forget_choices()
        self._previous = tick
        if self._spent is None:
            self._spent = state.engagement
        if state.finishing:
            self.act("end")
        if self._under_way and state.mode not in DRIVEN:
            self.phase = "paused"
        while self.phase == "recording" and slots > 1:
            self._add(self._rows.repeat())
            slots -= 1
        # The first trial may begin in a take-over. Between trials, the leader only resets the scene.
        next_trial = state.engagement > self._spent and (state.source == Source.POLICY or self._spent < 0)
        if self.phase == "resetting":
            # A policy's arm holds throughout. Otherwise a hold is the operator asking for more time.
            self._slots += slots if self._trials or state.mode in DRIVEN else 0
            if self._slots > self._reset_slots or (self._trials and next_trial):
                self._end_reset()
            elif not self._has_all and (self._trials or state.mode in DRIVEN):
                self._count_down(self._reset_slots - self._slots)
        in_sight = all(frame and tick.time - frame.captured < LOST_CAMERA_SECONDS for frame in tick.frames)
        if self.phase == "starting" and state.wants_targets and in_sight and (next_trial or not self._trials):
            self._slots += 1
            if state.mode == Mode.ACTIVE or self._slots > _LONGEST_RAMP_SECONDS * self._setup.fps:
                if self._lead_in:
                    self._count_down(self._lead_in)
                    self._lead_in -= 1
                else:
                    self._begin(tick)
        if self._under_way and state.mode in DRIVEN:
            after_pause, self.phase = self.phase == "paused", "recording"
            self._taken_over |= self._trials and state.source != Source.POLICY
            self._add(self._rows.take(tick, after_pause, with_pictures=not self._spool.full))
        else:
            self._rows.note_choices(tick)

    def act(self, word: str) -> None:
        """A word that does not apply does nothing."""
        match word:
            case "next" if self._under_way:
                self._finish()
                self._rest()
            case "next" if self.phase == "resetting":
                self._end_reset()
            case "redo" if self._health:
                if self._under_way:
                    self._spool.finish()
                    self._rest()
                self._tell("is discarded, to be recorded again.")
                self._spool.discard()
                self._cue("redo")
                self._health, self._outcome, self._slots = None, None, 0
            case "success" | "failure" if self._health:
                self._outcome = "success" if word == "success" else "failure"
                self._spool.mark(self._outcome)
                self._tell(f"is marked a {word}.")
            case "end" if self.phase != "saving":
                if self._is_stub:
                    self._spool.finish()
                    self._tell("had only just begun, and is not kept.")
                    self._spool.discard()
                    self._health = None
                elif self._under_way:
                    self._finish()
                self._keep()
                self._spool.close()
                self.phase, self._slots = "saving", 0
                if self._kept:
                    self._cue("finished")

    @property
    def _under_way(self) -> bool:
        return self.phase in ("recording", "paused")

    @property
    def _is_stub(self) -> bool:
        """The reset ran out just before the operator ended the recording."""
        short = self._slots < _STUB_SECONDS * self._setup.fps < self._episode_slots / 2
        return self._under_way and self._rests > 0 and short and not self._outcome

    @property
    def _result(self) -> TrialOutcome | None:
        return "failure" if self._outcome and self._taken_over else self._outcome

    @property
    def _episode(self) -> int:
        return self._first + self._kept

    @property
    def _done(self) -> int:
        return self._kept + (self._health is not None and not self._under_way)

    @property
    def _has_all(self) -> bool:
        return self._order.episodes is not None and self._done >= self._order.episodes

    def _count_down(self, slots: int) -> None:
        seconds = math.ceil(slots / self._setup.fps)
        if 0 < seconds <= _COUNTDOWN_SECONDS and seconds != self._counted:
            self._cue("countdown")
            self._counted = seconds
            # A trial's countdown is that until the arm moves, which the main process gives.
            if not self._trials:
                self._say(Note(logging.INFO, f"Recording in {seconds} s."))

    def _cue(self, name: CueName) -> None:
        now = self._previous.time if self._previous else 0.0
        cue = Cue(name, max(now, self._cues[-1].at + 1e-3) if self._cues else now)
        self._cues, self._counted = (*self._cues, cue)[-_CUES_KEPT:], math.inf

    def _begin(self, tick: Tick) -> None:
        self._keep()
        started = datetime.now().astimezone().isoformat(timespec="seconds")
        seed = tick.policy.seed if tick.policy and self._trials else None
        self._spool.begin(replace(self._setup, started=started, seed=seed))
        self._rows.begin(tick.time)
        self.phase, self._health, self._slots = "recording", Health(self._setup), 0
        self._taken_over = False
        self._tell("is being recorded.")
        self._cue("start")

    def _add(self, slot: Slot) -> None:
        assert self._health
        self._spool.add(slot)
        self._health.add(slot.row)
        self._slots += 1
        if self._slots == self._episode_slots:
            self.act("next")

    def _finish(self) -> None:
        assert self._health
        self._spool.finish()
        problems = self._health.problems()
        level = logging.WARNING if problems else logging.INFO
        self._tell(f"has ended, with {self._health.rows} rows. Verdict: {verdict(problems)}.", level)
        self._cue("end")
        if problems:
            self._cue("doubtful")

    def _rest(self) -> None:
        assert self._previous
        self.phase, self._slots, self._spent = "resetting", 0, self._previous.state.engagement
        self._rests += 1

    def _end_reset(self) -> None:
        self.phase, self._slots = "starting", 0
        if self._has_all:
            self.act("end")

    def _keep(self) -> None:
        if self._health:
            self._spool.keep()
            self._tally[self._result] += 1
            self._health, self._outcome = None, None
            self._kept += 1

    def _tell(self, news: str, level: int = logging.INFO) -> None:
        self._say(Note(level, f"Episode {self._episode} {news}"))
