"""`supervise`, and what each event does. It keeps two rules.

A stop cancels everything that was asked before it, whenever that arrives, since each request is dated.
A refused command changes nothing: the job changes only once a tick shows that its command was obeyed.
"""

from copy import copy

from msgspec.structs import replace

from so101d.core.coordinator import new_stop
from so101d.core.errors import Error
from so101d.core.messages import Acted, Progress, Tick
from so101d.core.requests import Request, sentence
from so101d.core.state import DRIVEN, ENERGISING, Command, Mode, Source, Verb
from so101d.core.supervisor import model as m
from so101d.core.supervisor.model import FIRST, Job, Order, Part, PolicyPart, Stop, Supervision
from so101d.core.supervisor.orders import Orders
from so101d.core.supervisor.plans import part_for, plan, verb_of

_STOPPING = "The daemon is stopping."


def supervise(state: Supervision, event: m.Event, now: float) -> tuple[Supervision, list[m.Effect]]:
    turn = _Turn(s := copy(state), now)
    turn.take(event)
    turn.advance()
    if s.job is state.job and s.orders is state.orders:
        return s, turn.effects
    before, after = state.parts, s.parts
    closed = [m.Close(part) for part in before if part not in after]
    if closed:
        s.starts = {part.id: s.starts[part.id] for part in after if part.id in s.starts}
    if s.recording is None:
        s.progress = s.recorder_trouble = s.timer_at = None
    # Commands go first, so that closing a process cannot delay a stop.
    return s, [*turn.effects, *closed, *(m.Launch(part) for part in after if part not in before)]


class _Turn(Orders):
    def take(self, event: m.Event) -> None:
        s = self.s
        match event:
            case Tick():
                self._on_tick(event)
            case m.Start():
                self._start(event)
            case Request():
                self.admit(event, "caller")
            case m.Withdrawn():
                self.cancel(
                    lambda order: order.id == event.id and verb_of(order) in ENERGISING and not order.sent
                )
            case m.Finish():
                s.failure, s.over = s.failure or event.failure, True
                if not event.by_itself:
                    self._finish(event.verb)
            case m.Readiness():
                s.unready = event.unready
            case m.ScriptSeen():
                s.has_script = True
            case m.ControlLost():
                if s.arm.mode != Mode.DISCONNECTED:
                    self._interrupt(Stop("control_replaced", f"{event.cause}, and was replaced."), hold=False)
                s.tick = None
                for order in filter(verb_of, s.orders):
                    self.update(order, sent=False)
            case m.PolicyReady():
                s.starts = s.starts | {event.id: event.start}
            case m.PartEnded() if event.part in s.parts:
                self._end_part(event.part, event.error)
            case m.SavingFailed():
                s.ended = Stop("recording_failed", str(event.error))
                s.failure = s.failure or (event.error if s.over or s.finishing else None)
            case Progress():
                s.progress, s.recorder_trouble = event, None
            case m.RecorderLost():
                s.recorder_trouble = event.cause
                if event.died:
                    self._cancel_acts(
                        f"{event.cause} before it could do that. The episode is kept as it was."
                    )
                if event.died and s.job.recording and s.job.recording.subject == "policy":
                    s.job = replace(s.job, afresh=True)
                if s.job.recording and s.job.source == Source.POLICY:
                    self._interrupt(Stop("recorder_lost", f"{event.cause}, so nothing could be recorded."))
            case m.EpisodeEnded() if s.job.recording and s.job.recording.subject == "policy":
                self._rest_between_trials()
            case Acted():
                for order in (order for order in s.orders if order.id == event.id):
                    self.settle(order, Error(event.refusal) if event.refusal else None)

    def advance(self) -> None:
        s = self.s
        if s.timer_at is not None and s.progress and s.progress.phase == "starting":
            asked_at, s.timer_at = s.timer_at, None
            self.admit(Request("resume", asked_at), "daemon")
        if s.orders:
            self._end_recording_if_asked()
            self.send_what_can_go()
        if s.over:
            never_met = s.tick and s.arm.mode == Mode.DISCONNECTED and not s.arm.source
            if not s.held or s.arm.mode == Mode.IDLE or never_met:
                self._finish(Verb.FINISH)

    def _end_recording_if_asked(self) -> None:
        """That needs no answer from the recorder, which may be dead."""
        s = self.s
        for order in s.orders:
            if order.request.command == "end" and (recording := s.recording):
                self.settle(order, None)
                self._end_part(recording, None)
                s.held &= recording.id != FIRST

    def _start(self, event: m.Start) -> None:
        """Its parts join the job at once, so that after a stop they wait for `resume`."""
        s = self.s
        steps = [step for step in (("policy", event.policy), ("record", event.recording)) if step[1]]
        try:
            for command, options in steps or [("teleop", None)]:
                s.job = plan(s, Order(FIRST, Request(command, self.now), part=part_for(s, FIRST, options)))
            self.admit(Request("resume", self.now), "command line")
        except Error as error:
            s.job, s.failure, s.over = Job(), error, True

    def _on_tick(self, tick: Tick) -> None:
        s = self.s
        before, s.tick = s.arms, tick
        for order in s.orders:
            if order.id in tick.heard and order in s.orders:
                self.heard(order, tick)
        if cause := new_stop(before, tick.states):
            self._interrupt(Stop(cause.condition, cause.message), hold=False)
        elif s.job.source == Source.POLICY and s.driven and s.job.afresh != bool(tick.state.approach):
            s.job = replace(s.job, afresh=not s.job.afresh)
        if tick.state.finishing:
            self._finish(Verb.FINISH)
        elif s.finishing:
            # A new control process has not heard it.
            self.effects += [Command(s.finishing), *([Command(Verb.HOLD)] if s.held else [])]

    def _end_part(self, part: Part, error: Error | None) -> None:
        s = self.s
        if part not in (s.job.policy, s.job.recording):
            unused = Error("The recording was ended before the arm engaged.")
            self.cancel(lambda order: order.part == part, error or unused)
            return
        if part.id == FIRST:
            s.failure, s.over = s.failure or error, True
        kind, name = ("policy", part.choice) if isinstance(part, PolicyPart) else ("recording", part.order)
        s.ended = (
            Stop(f"{kind}_failed", str(error))
            if error
            else Stop(f"{kind}_ended", sentence(f"{name} has ended"))
        )
        if isinstance(part, PolicyPart):
            if s.job.source == Source.POLICY and error:
                self._interrupt(s.ended)
            elif s.job.source == Source.POLICY:
                # What was asked for next is still wanted.
                s.stop = s.ended
                if s.arm.mode in DRIVEN and not self.in_flight():
                    self.hold()
            s.job = Job(s.job.source if s.job.taken_over else None)
        else:
            self.cancel(lambda order: order.origin != "caller" and verb_of(order) == Verb.DRIVE)
            if s.job.source == Source.POLICY and (error or (s.stop and s.stop.cause == "reset")):
                self._interrupt(s.ended)
            s.job = replace(s.job, recording=None)
        self._cancel_acts(s.ended.message)

    def _rest_between_trials(self) -> None:
        s = self.s
        if s.driven:
            self.cancel(lambda order: verb_of(order) == Verb.DRIVE, Error("The trial ended first."))
            self.hold()
            s.stop, s.timer_at = Stop("reset", "The trial is over."), self.now
        s.job = replace(s.job, source=Source.POLICY, afresh=True)

    def _interrupt(self, stop: Stop, hold: bool = True) -> None:
        """A stop that nobody asked for. Without `hold`, the control process has stopped the arm itself."""
        s = self.s
        s.faulted_at, s.timer_at, s.stop, s.starter = self.now, None, stop, 0
        s.stoppers = s.stoppers if stop == s.ended else s.stoppers | {0}
        # Driving now would clear a cause that the operator has not seen.
        for order in [order for order in s.orders if verb_of(order) in ENERGISING]:
            self.fail(order, Error(f"The arm was stopped meanwhile: {stop.message}"), undone=not hold)
        if hold and s.arm.mode in DRIVEN and not s.finishing:
            self.hold()

    def _finish(self, verb: Verb) -> None:
        s = self.s
        if s.finishing is None:
            self.cancel(lambda order: verb_of(order) in (None, *ENERGISING), Error(_STOPPING), undone=True)
            # An earlier hold that a new control process has yet to hear must not halt the parking.
            for order in [order for order in s.orders if verb_of(order) == Verb.HOLD and not order.sent]:
                self.settle(order, None)
            s.finishing, s.held, s.timer_at, s.faulted_at = verb, False, None, self.now
            s.stop, s.job = Stop("finish", _STOPPING), replace(s.job, recording=None)
            self.effects.append(Command(verb))

    def _cancel_acts(self, cause: str) -> None:
        self.cancel(lambda order: order.sent and not verb_of(order), Error(cause))
