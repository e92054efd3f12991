"""The life of a command: admitted, sent once nothing is in its way, and settled by a tick."""

from collections.abc import Callable

from msgspec.structs import replace

from so101d.core.errors import Error, InputError
from so101d.core.messages import Act, Tick
from so101d.core.requests import Request
from so101d.core.state import ENERGISING, Command, Source, Verb
from so101d.core.supervisor.model import (
    Effect,
    Job,
    Order,
    Origin,
    RecordingPart,
    Reply,
    Stop,
    Supervision,
)
from so101d.core.supervisor.plans import MOTIONS, RULES, awaited, feed_of, hindrance, part_for, plan, verb_of

# How long a command waits for what is in its way to go, as at power-up.
_PATIENCE_SECONDS = 2.0
_STOPS = {
    Verb.HOLD: "It was told to hold.",
    Verb.PARK: "It was told to park.",
    Verb.RELEASE: "It was told to turn its torque off.",
}
_OVERTAKEN = "A later command came before this one took effect."


class Orders:
    """Changes `s`, which is a copy made for one event, and collects the effects."""

    def __init__(self, s: Supervision, now: float) -> None:
        self.s, self.now = s, now
        self.effects: list[Effect] = []

    def admit(self, request: Request, origin: Origin) -> None:
        s = self.s
        s.last_id += 1
        order = Order(s.last_id, request, origin)
        try:
            if request.command not in RULES:
                raise InputError(f"There is no such command. There are: {', '.join(RULES)}.")
            verb = verb_of(order)
            void_until = max(s.stopped_at, s.faulted_at) if verb in ENERGISING else s.stopped_at
            if verb != Verb.HOLD and request.asked_at <= void_until:
                raise Error(
                    "The arm was stopped after this command was given, so it was cancelled. Send it again."
                )
            order = replace(order, part=part_for(s, order.id, request.options))
            plan(s, order)
        except Error as error:
            self.fail(order, error)
            return
        if verb == Verb.HOLD and origin == "caller":
            self._stop(order, verb)
        s.orders = (*s.orders, order)

    def hold(self) -> None:
        """On the daemon's own account, so it cancels nothing."""
        self.admit(Request("hold", self.now), "daemon")

    def send_what_can_go(self) -> None:
        tried = 0
        while order := next((each for each in self.s.orders if each.id > tried and not each.sent), None):
            tried = order.id
            try:
                self._try(order, plan(self.s, order))
            except Error as error:
                self.fail(order, error)

    def heard(self, order: Order, tick: Tick) -> None:
        """One that the control process did not obey is tried again."""
        verb, obeyed = verb_of(order), any(command.id == order.id for command in tick.inputs.commands)
        refused = tick.output.refused if verb in ENERGISING else None
        if not obeyed or refused or not (verb and self.s.reaches(verb)):
            self.update(order, sent=False)
        elif verb != Verb.DRIVE:
            self.settle(order, None)
        else:
            try:
                self._adopt(order, plan(self.s, order))
            except Error as error:
                self.fail(order, error)

    def cancel(
        self, which: Callable[[Order], object], error: Error | None = None, undone: bool = False
    ) -> None:
        for order in list(filter(which, self.s.orders)):
            self.settle(order, error or Error(_OVERTAKEN), undone)

    def fail(self, order: Order, error: Error, undone: bool = False) -> None:
        s = self.s
        self.settle(order, error, undone)
        if order.origin == "command line":
            s.failure, s.over = s.failure or error, True
        elif order.origin == "daemon" and s.stop and s.stop.cause == "reset":
            s.stop = Stop("trial_refused", f"The next trial could not start. {error}")

    def settle(self, order: Order, error: Error | None, undone: bool = False) -> None:
        """With `undone`, something else sees to it that a command which is on its way has no effect."""
        s = self.s
        s.orders = tuple(each for each in s.orders if each.id != order.id)
        if order.origin == "caller":
            self.effects.append(Reply(order.id, error))
        if error and order.sent and verb_of(order) == Verb.DRIVE and not undone:
            s.stop = s.stop or Stop("cancelled", str(error))
            self.hold()

    def update(self, order: Order, **changes: object) -> None:
        self.s.orders = tuple(
            replace(each, **changes) if each.id == order.id else each for each in self.s.orders
        )

    def _try(self, order: Order, job: Job) -> None:
        s, verb = self.s, verb_of(order)
        if order.overtaken:
            raise Error(_OVERTAKEN)
        if verb is None:
            self.update(order, sent=True)
            self.effects.append(Act(order.id, order.request.command))
        elif s.tick is None:
            return
        elif order.request.command in MOTIONS and s.driven and job == s.job and not self.in_flight():
            self.settle(order, None)
        elif cause := hindrance(s, verb, job):
            since = order.hindered_since or s.tick.time
            if s.tick.time - since > _PATIENCE_SECONDS:
                raise Error(cause)
            self.update(order, hindered_since=since)
        elif verb not in _STOPS and ((awaits := awaited(s, order, job)) or self.in_flight()):
            self.update(order, hindered_since=None, awaits=awaits)
        elif isinstance(order.part, RecordingPart) and s.driven:
            self._adopt(order, job)
        else:
            if verb in (Verb.PARK, Verb.RELEASE):
                self._stop(order, verb)
            command = self._drive(order, job) if verb == Verb.DRIVE else Command(verb)
            self.update(order, sent=True)
            self.effects.append(replace(command, id=order.id, seen_slot=s.tick.slot))

    def in_flight(self) -> bool:
        return any(order.sent and verb_of(order) for order in self.s.orders)

    def _drive(self, order: Order, job: Job) -> Command:
        s, policy = self.s, job.policy if job.source == Source.POLICY else None
        if order.only_loads:
            return Command(Verb.HOLD)
        if policy and policy.choice.dry_run and not s.dry_run:
            return Command(Verb.HOLD, feed=policy.feed)
        if s.driven and job == s.job:
            return Command(Verb.DRIVE, feed=feed_of(job))
        start = s.starts[policy.id] if policy and job.afresh else None
        return Command(Verb.DRIVE, job.source, start, policy.choice.speed if policy else 1.0, feed_of(job))

    def _adopt(self, order: Order, job: Job) -> None:
        """The one place in which a command changes the job. A recording that is starting takes any source."""
        s = self.s
        self.settle(order, None)
        if order.request.command not in ("resume", "record", *MOTIONS):
            earlier = [each for each in s.orders if each.id < order.id and verb_of(each) == Verb.DRIVE]
            self.cancel(lambda each: each in earlier and not isinstance(each.part, RecordingPart))
        s.job, s.stop, s.held, s.timer_at, s.ended = job, None, False, None, None
        s.starter, s.stoppers = order.request.caller, frozenset()
        if order.only_loads:
            s.stop = Stop("policy", "The policy is loaded.")

    def _stop(self, order: Order, verb: Verb) -> None:
        """Every hold is still to be confirmed, and the recorder answers for what it was told."""
        s = self.s
        for earlier in s.orders:
            if earlier.id < order.id and earlier.sent and verb_of(earlier) == Verb.RELEASE:
                self.update(earlier, overtaken=True)
            elif earlier.id < order.id and verb_of(earlier) not in (None, Verb.HOLD):
                self.settle(earlier, Error(_OVERTAKEN), undone=True)
        s.stopped_at, s.timer_at, s.held = self.now, None, verb == Verb.HOLD
        # Two are enough to tell that it was not one script alone.
        s.stoppers = s.stoppers | {order.request.caller} if len(s.stoppers) < 2 else s.stoppers
        # A hold does not hide the fault that had stopped the arm already.
        if not (s.held and s.stop and s.stop.cause not in ("reset", "park", "finish")):
            s.stop = Stop(order.request.command, _STOPS[verb])
