"""Carries out a script's `move_to`, `move_tip` and `send`, once the supervisor lets the script drive."""

from collections.abc import Callable
from dataclasses import dataclass

from so101d.core.effort import HOLDING_ERROR, short_of_block
from so101d.core.errors import Error
from so101d.core.joints import HEAVY_JOINTS, JOINTS
from so101d.core.messages import Tick
from so101d.core.mover import Mover
from so101d.core.moves import Planner
from so101d.core.poses import PartialRow, rows_of
from so101d.core.requests import Request, Targets
from so101d.core.rules import rules_of
from so101d.core.sent import Sent
from so101d.core.state import Source
from so101d.core.supervisor.model import Order, ScriptSeen, Withdrawn
from so101d.core.supervisor.plans import plan
from so101d.daemon.daemon import Daemon, Replier
from so101d.daemon.host import Host


@dataclass(eq=False)
class _Call:
    request: Request
    reply: Replier
    withdrawn: bool = False


class ScriptHost(Host):
    def __init__(self, daemon: Daemon) -> None:
        self._daemon, self._config = daemon, daemon.config
        self._rules = rules_of(self._config)
        self._planner = Planner(self._config)
        self._moving: tuple[_Call, Mover] | None = None

    def take(self, request: Request, reply: Replier) -> Callable[[], None]:
        """Gives what to call when the caller has gone, which ends its move."""
        daemon, call = self._daemon, _Call(request, reply)
        daemon.report(ScriptSeen())
        try:
            # A stop is the first thing to tell, whatever else is wrong.
            plan(daemon.supervision, Order(0, request))
            start = self._prepare(call)
        except Error as error:
            reply(error)
            return lambda: None

        def admitted(error: Error | None) -> None:
            try:
                if error:
                    raise error
                if not call.withdrawn:
                    start()
            except Error as error:
                reply(error)

        asked = daemon.ask(request, admitted)

        def withdraw() -> None:
            call.withdrawn = True
            daemon.report(Withdrawn(asked))
            if self._moving and self._moving[0] is call:
                self._fail(Error("The script that asked for the move has disconnected."))

        return withdraw

    def on_tick(self, tick: Tick) -> None:
        if self._moving is None:
            return
        s, (call, mover) = self._daemon.supervision, self._moving
        try:
            if not s.driven or s.job.source != Source.SCRIPT or tick.state.engagement != mover.engagement:
                cause = s.stop.message if s.stop else "Another command has taken the arm."
                raise Error(f"The move was stopped. {cause}")
            sent = mover.next_rows(tick)
        except Error as error:
            self._fail(error)
            return
        if sent:
            self._daemon.control.send(sent)
        else:
            self._moving = None
            call.reply(None)

    def _prepare(self, call: _Call) -> Callable[[], None]:
        """Raises if it cannot be done, before anything has changed. Gives what starts it."""
        wish = call.request.options
        if isinstance(wish, Targets):
            rows = [self._in_counts(row) for row in rows_of(wish.targets, self._config.rig.joints)]
            return lambda: self._send(call, rows)
        checked_from, homes = (
            self._start(),
            [arm.limp_pose or arm.positions for arm in self._daemon.supervision.arms],
        )
        checked = self._planner.plan(wish, checked_from, homes) if checked_from else None

        def start() -> None:
            # The arm may have moved while the command waited.
            here = self._start()
            move = checked if checked and here == checked_from else self._planner.plan(wish, here, homes)
            self._supersede()
            self._moving = call, Mover(move, self._config.rig, self._rules[0], self._tick())
            self.on_tick(self._tick())

        return start

    def _send(self, call: _Call, rows: list[PartialRow]) -> None:
        self._supersede()
        self._keep_goals(rows)
        self._daemon.control.send(Sent(self._tick().state.engagement, rows))
        call.reply(None)

    def _keep_goals(self, rows: list[PartialRow]) -> None:
        """A loaded joint lies below its goal, and would sink if a script sent back what it had observed."""
        state = self._tick().state
        for joint, (position, goal) in enumerate(zip(state.positions, state.goals, strict=True)):
            if JOINTS[joint % len(JOINTS)] in HEAVY_JOINTS and goal and abs(goal - position) <= HOLDING_ERROR:
                for row in rows:
                    if (target := row[joint]) is None or abs(target - position) >= 0.5:
                        break
                    row[joint] = goal

    def _in_counts(self, row: PartialRow) -> PartialRow:
        calibration, units = self._config.calibration, self._config.settings.units
        return [
            None if each is None else calibration.to_count(at, each, units) for at, each in enumerate(row)
        ]

    def _start(self) -> list[float]:
        """Where the goals are, or are being eased to. Empty until the arm has answered."""
        start = []
        for rules, arm in zip(self._rules, self._daemon.supervision.arms, strict=False):
            for joint, (position, goal, watch) in enumerate(
                zip(arm.positions, arm.goals, arm.watches, strict=False)
            ):
                held = position if goal is None else goal
                start.append(short_of_block(rules, joint, watch.effort, held) if watch.effort else held)
        return start if len(start) == self._config.rig.width else []

    def _tick(self) -> Tick:
        assert self._daemon.supervision.tick
        return self._daemon.supervision.tick

    def _supersede(self) -> None:
        if self._moving:
            self._fail(Error("The move was stopped, since a later move or `send` has taken its place."))

    def _fail(self, error: Error) -> None:
        assert self._moving
        (call, mover), self._moving = self._moving, None
        self._daemon.control.send(Sent(mover.engagement, []))
        call.reply(error)
