"""`supervise`, and its two rules.

A stop cancels everything that was asked before it, whenever that arrives, since each request is dated.
A refused command changes nothing: the job changes only once a tick shows that its command was obeyed.
"""

from collections.abc import Callable
from copy import copy

from msgspec.structs import replace

from so101d.core.errors import Error, InputError
from so101d.core.messages import Act, Acted, Progress, Tick
from so101d.core.modes import new_stop
from so101d.core.requests import Request, sentence
from so101d.core.state import DRIVEN, ENERGISING, Command, Mode, Source, Verb
from so101d.core.supervisor import model as m
from so101d.core.supervisor.model import FIRST, Job, Order, PolicyPart, RecordingPart, Stop, Supervision
from so101d.core.supervisor.plans import RULES, awaited, feed_of, hindrance, part_for, plan

# How long a command waits for what is in its way to go, as at power-up.
PATIENCE_SECONDS = 2.0
_STOPS = {
    Verb.HOLD: "It was told to hold.",
    Verb.PARK: "It was told to park.",
    Verb.RELEASE: "It was told to turn its torque off.",
}
_LOST = "{} before it could do that. The episode is kept as it was."
_OVERTAKEN = "A later command came before this one took effect."


def supervise(state: Supervision, event: m.Event, now: float) -> tuple[Supervision, list[m.Effect]]:
    turn = _Turn(copy(state), now)
    turn.take(event)
    turn.advance()
    before, after = state.parts, turn.s.parts
    closed = [m.Close(part) for part in before if part not in after]
    launched = [m.Launch(part) for part in after if part not in before]
    if closed:
        turn.forget_closed_parts()
    # Commands go first, so that closing a process cannot delay a stop.
    return turn.s, [*turn.effects, *closed, *launched]


def _verb(order: Order) -> Verb | None:
    return RULES[order.request.command].verb


class _Turn:
    def __init__(self, s: Supervision, now: float) -> None:
        self.s, self.now = s, now
        self.effects: list[m.Effect] = []

    def take(self, event: m.Event) -> None:
        s = self.s
        match event:
            case Tick():
                self._on_tick(event)
            case m.Start():
                self._start(event)
            case m.Asked():
                self._admit(event.request)
            case m.Withdrawn():
                self._cancel(
                    lambda order: order.id == event.id and _verb(order) in ENERGISING and not order.sent
                )
            case m.Finish():
                s.failure, s.over = s.failure or event.failure, True
                if not event.by_itself:
                    self._finish(event.verb)
            case m.Readiness():
                s.unready = event.unready
            case m.ControlLost():
                if s.arm.mode != Mode.DISCONNECTED:
                    self._interrupt(Stop("control_replaced", f"{event.cause}, and was replaced."), hold=False)
                s.tick, s.orders = None, tuple(replace(o, sent=o.sent and not _verb(o)) for o in s.orders)
            case m.PolicyReady():
                s.starts = s.starts | {event.id: event.start}
            case m.PartEnded():
                self._on_part_ended(event)
            case m.SavingFailed():
                s.ended = Stop("recording_failed", str(event.error))
                s.failure = s.failure or (event.error if s.over or s.finishing else None)
            case Progress():
                s.progress, s.recorder_trouble = event, None
            case m.RecorderLost():
                if event.died:
                    self._cancel(
                        lambda order: order.sent and not _verb(order), Error(_LOST.format(event.cause))
                    )
                s.recorder_trouble = event.cause
                if s.job.recording and s.job.policy:
                    self._interrupt(Stop("recorder_lost", f"{event.cause}, so nothing could be recorded."))
            case m.EpisodeEnded() if s.job.recording and s.job.recording.subject == "policy":
                self._rest_between_trials()
            case Acted():
                for order in (order for order in s.orders if order.id == event.id):
                    self._settle(order, Error(event.refusal) if event.refusal else None)

    def advance(self) -> None:
        s = self.s
        if s.timer_at is not None and s.progress and s.progress.phase == "starting":
            asked_at, s.timer_at = s.timer_at, None
            self._admit(Request("resume", asked_at), "daemon")
        tried = FIRST
        while order := next((each for each in s.orders if each.id > tried and not each.sent), None):
            tried = order.id
            try:
                if order.overtaken:
                    raise Error(_OVERTAKEN)
                self._try(order, plan(s, order))
            except Error as error:
                self._fail(order, error)
        if s.over and not (s.held and s.arm.mode not in (Mode.IDLE, Mode.DISCONNECTED)):
            self._finish(Verb.FINISH)

    def forget_closed_parts(self) -> None:
        s = self.s
        s.starts = {p.id: s.starts[p.id] for p in s.parts if isinstance(p, PolicyPart) and p.id in s.starts}
        if s.recording is None:
            s.progress = s.recorder_trouble = s.timer_at = None

    def _start(self, event: m.Start) -> None:
        """Its parts join the job at once, so that after a stop they wait for `resume`."""
        s = self.s
        steps = [step for step in (("policy", event.policy), ("record", event.recording)) if step[1]]
        try:
            for command, options in steps or [("teleop", None)]:
                s.job = plan(s, Order(FIRST, Request(command, self.now), part=part_for(s, FIRST, options)))
            self._admit(Request("resume", self.now), "command line")
        except Error as error:
            s.job, s.failure, s.over = Job(), error, True

    def _admit(self, request: Request, origin: m.Origin = "caller") -> None:
        s = self.s
        s.last_id += 1
        order = Order(s.last_id, request, origin)
        try:
            if request.command not in RULES:
                raise InputError(f"There is no such command. There are: {', '.join(RULES)}.")
            verb = _verb(order)
            void_until = max(s.stopped_at, s.faulted_at) if verb in ENERGISING else s.stopped_at
            if verb != Verb.HOLD and request.asked_at <= void_until:
                raise Error("The arm was stopped after this command was given, so it is void. Send it again.")
            order = replace(order, part=part_for(s, order.id, request.options))
            job = plan(s, order)
            if isinstance(order.part, PolicyPart) and s.loading:
                # It would take the place of the one that is loading, so it must not be refused later.
                if cause := hindrance(s, verb, job):
                    raise Error(cause)
                self._cancel(lambda earlier: isinstance(earlier.part, PolicyPart))
        except Error as error:
            self._fail(order, error)
            return
        if verb == Verb.HOLD and origin == "caller":
            self._stop(order)
        s.orders = (*s.orders, order)

    def _try(self, order: Order, job: Job) -> None:
        s, verb = self.s, _verb(order)
        if verb is None:
            self._tell_recorder(order, job)
        elif s.tick is None:
            return
        elif cause := hindrance(s, verb, job):
            since = order.hindered_since or s.tick.time
            if s.tick.time - since > PATIENCE_SECONDS:
                raise Error(cause)
            self._update(order, hindered_since=since)
        elif verb in _STOPS:
            if verb != Verb.HOLD:
                self._stop(order)
            self._send(order, Command(verb))
        elif (awaits := awaited(s, order, job)) or any(each.sent and _verb(each) for each in s.orders):
            self._update(order, hindered_since=None, awaits=awaits)
        elif isinstance(order.part, RecordingPart) and s.driven:
            self._obeyed(order, job)
        else:
            self._send(order, self._drive(job) if verb == Verb.DRIVE else Command(verb))

    def _drive(self, job: Job) -> Command:
        s, policy = self.s, job.policy if job.source == Source.POLICY else None
        if policy and policy.choice.dry_run and not s.dry_run:
            return Command(Verb.HOLD, feed=policy.feed)
        if s.driven and job == s.job:
            return Command(Verb.DRIVE, feed=feed_of(job))
        start = s.starts[policy.id] if policy and job.afresh else None
        return Command(Verb.DRIVE, job.source, start, policy.choice.speed if policy else 1.0, feed_of(job))

    def _tell_recorder(self, order: Order, job: Job) -> None:
        if job.recording:
            self._update(order, sent=True)
            self.effects.append(Act(order.id, order.request.command))
            return
        assert self.s.recording
        asked_for_by_command_line = self.s.recording.id == FIRST
        self._settle(order, None)
        self._on_part_ended(m.PartEnded(self.s.recording))
        if asked_for_by_command_line:
            self._finish(Verb.FINISH)

    def _send(self, order: Order, command: Command) -> None:
        assert self.s.tick
        self._update(order, sent=True)
        self.effects.append(replace(command, id=order.id, seen_slot=self.s.tick.slot))

    def _on_tick(self, tick: Tick) -> None:
        s = self.s
        before, s.tick = s.arm, tick
        obeyed = {command.id for command in tick.inputs.commands}
        for order in s.orders:
            if order.id in tick.heard and order in s.orders:
                self._on_heard(order, order.id in obeyed, tick)
        if cause := new_stop(before, tick.state):
            self._interrupt(Stop(cause.condition, cause.message), hold=False)
        elif s.driven and s.job.source == Source.POLICY:
            s.job = replace(s.job, afresh=tick.state.approach is not None)
        if tick.state.finishing:
            self._finish(Verb.FINISH)
        elif s.finishing:
            # A new control process has not heard it.
            self.effects += [Command(s.finishing), *([Command(Verb.HOLD)] if s.held else [])]

    def _on_heard(self, order: Order, obeyed: bool, tick: Tick) -> None:
        verb = _verb(order)
        refused = tick.output.refused if verb in ENERGISING else None
        if not obeyed or refused or (verb != Verb.HOLD and tick.state.mode == Mode.DISCONNECTED):
            self._update(order, sent=False)
        elif verb != Verb.DRIVE:
            self._settle(order, None)
        else:
            try:
                self._obeyed(order, plan(self.s, order))
            except Error as error:
                self._fail(order, error)

    def _obeyed(self, order: Order, job: Job) -> None:
        s = self.s
        self._settle(order, None)
        if (job.source, job.policy) != (s.job.source, s.job.policy):
            self._cancel(lambda each: each.id < order.id and _verb(each) == Verb.DRIVE and not _records(each))
        s.job, s.stop, s.held, s.timer_at, s.ended = job, None, False, None, None

    def _on_part_ended(self, event: m.PartEnded) -> None:
        s, part, error = self.s, event.part, event.error
        if part not in s.parts:
            return
        if part not in (s.job.policy, s.job.recording):
            unused = Error("The recording was ended before the arm engaged.")
            self._cancel(lambda order: order.part == part, error or unused)
            return
        if part.id == FIRST:
            s.failure, s.over = s.failure or error, True
        kind, name = ("policy", part.choice) if isinstance(part, PolicyPart) else ("recording", part.order)
        s.ended = Stop(
            f"{kind}_{'failed' if error else 'ended'}", str(error or sentence(f"{name} has ended"))
        )
        if isinstance(part, PolicyPart):
            if s.job.source == Source.POLICY:
                self._interrupt(s.ended)
            s.job = Job(Source.LEADER if s.job.source == Source.LEADER else None)
        else:
            self._cancel(lambda order: order.origin != "caller" and _verb(order) == Verb.DRIVE)
            if s.job.policy and (error or (s.stop and s.stop.cause == "reset")):
                self._interrupt(s.ended)
            s.job = replace(s.job, recording=None)
        self._cancel(lambda order: order.sent and not _verb(order), Error(s.ended.message))

    def _rest_between_trials(self) -> None:
        s = self.s
        if s.driven:
            self._cancel(lambda order: _verb(order) == Verb.DRIVE, Error("The trial ended first."))
            self._admit(Request("hold", self.now), "daemon")
            s.stop, s.timer_at = Stop("reset", "It holds between two trials."), self.now
        s.job = replace(s.job, source=Source.POLICY, afresh=True)

    def _stop(self, order: Order) -> None:
        s, verb = self.s, _verb(order)
        assert verb
        for earlier in (
            each for each in s.orders if each.id < order.id and _verb(each) not in (None, Verb.HOLD)
        ):
            if earlier.sent and _verb(earlier) == Verb.RELEASE:
                self._update(earlier, overtaken=True)
            else:
                self._settle(earlier, Error(_OVERTAKEN), stopping=True)
        s.stopped_at, s.timer_at, s.held = self.now, None, verb == Verb.HOLD
        # A hold does not hide the fault that had stopped the arm already.
        if not (s.held and s.stop and s.stop.cause not in ("reset", "park", "finish")):
            s.stop = Stop(order.request.command, _STOPS[verb])

    def _interrupt(self, stop: Stop, hold: bool = True) -> None:
        """A stop that nobody asked for. Without `hold`, the control process has stopped the arm itself."""
        s = self.s
        error = Error(f"The arm was stopped meanwhile: {stop.message}")
        s.faulted_at, s.timer_at, s.stop = self.now, None, stop
        # Driving now would clear a cause that the operator has not seen.
        for order in [order for order in s.orders if _verb(order) in ENERGISING]:
            self._fail(order, error, stopping=not hold)
        if hold and s.arm.mode in DRIVEN and not s.finishing:
            self._admit(Request("hold", self.now), "daemon")

    def _finish(self, verb: Verb) -> None:
        s = self.s
        if s.finishing is None:
            self._cancel(
                lambda order: _verb(order) in ENERGISING, Error("The daemon is stopping."), stopping=True
            )
            # An earlier hold that a new control process has yet to hear must not halt the parking.
            for order in [order for order in s.orders if _verb(order) == Verb.HOLD and not order.sent]:
                self._settle(order, None)
            s.finishing, s.held, s.timer_at, s.faulted_at = verb, False, None, self.now
            s.stop = Stop("finish", "The daemon is stopping.")
            s.job = replace(s.job, recording=None)
            self._cancel(lambda order: not _verb(order), Error("The daemon is stopping."))
            self.effects.append(Command(verb))

    def _cancel(
        self, which: Callable[[Order], bool], error: Error | None = None, stopping: bool = False
    ) -> None:
        for order in [order for order in self.s.orders if which(order)]:
            self._settle(order, error or Error(_OVERTAKEN), stopping)

    def _fail(self, order: Order, error: Error, stopping: bool = False) -> None:
        s = self.s
        self._settle(order, error, stopping)
        if order.origin == "command line":
            s.failure, s.over = s.failure or error, True
        elif order.origin == "daemon" and s.stop and s.stop.cause == "reset":
            s.stop = Stop("trial_refused", f"The next trial could not start. {error}")

    def _settle(self, order: Order, error: Error | None, stopping: bool = False) -> None:
        s = self.s
        s.orders = tuple(each for each in s.orders if each.id != order.id)
        if order.origin == "caller":
            self.effects.append(m.Reply(order.id, error))
        if error and order.sent and _verb(order) == Verb.DRIVE and not stopping:
            # The control process may still obey it, and must not be left doing so.
            s.stop = s.stop or Stop("cancelled", str(error))
            self._admit(Request("hold", self.now), "daemon")

    def _update(self, order: Order, **changes: object) -> None:
        self.s.orders = tuple(replace(o, **changes) if o.id == order.id else o for o in self.s.orders)


def _records(order: Order) -> bool:
    return isinstance(order.part, RecordingPart)
