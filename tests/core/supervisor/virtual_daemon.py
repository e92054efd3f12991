"""The supervisor, the controller and emulated servos on a virtual clock. Messages travel when told to."""

import math
from itertools import count

from so101d.control.controller import Controller
from so101d.core.conditions import Condition, Finding
from so101d.core.messages import Act, Progress, Stages, Tick
from so101d.core.modes import disconnect
from so101d.core.requests import PolicyChoice, RecordingOrder, Request
from so101d.core.state import POLICY_FEEDS, SENDERS, Command, Inputs, State
from so101d.core.supervisor import model as m
from so101d.core.supervisor.activity import describe
from so101d.core.supervisor.transitions import supervise
from so101d.sim import arms
from so101d.sim.chain import Chain
from so101d.sim.wire import DirectArm
from tests.virtual import rules_for

PERIOD = 1 / 30
START = tuple(round(each) for each in arms.FOLLOWER.to_counts((5, -95, 92, 68, 0, 5), "degrees"))
OPTIONS = {
    "policy": PolicyChoice("wave", seed=1),
    "replay": PolicyChoice("/data", seed=1, episode=0),
    "record": RecordingOrder("/set", "Wave"),
}
_SWAY = 200


class Waving:
    """A feed that never stands still."""

    def __init__(self):
        self.lost = False

    def target(self, moment):
        return (START[0] + _SWAY * math.sin(moment.now * 3), *START[1:]), None

    def findings(self, moment, asked):
        return [Finding(Condition.LEADER_LOST, detail="It is unplugged.")] if self.lost else []


class VirtualDaemon:
    def __init__(self, job=None):
        self.arm = DirectArm(Chain(arms.assemble(arms.FOLLOWER, "follower")))
        self.feeds = {name: Waving() for name in ("leader", *SENDERS, *POLICY_FEEDS)}
        self.controller = Controller([rules_for()], self.feeds, [State()])
        self.s = m.Supervision(has_leader=True, has_rest_pose=(False,))
        self.commands, self.ticks, self.acts, self.running = [], [], [], []
        self.replies, self.findings = {}, ()
        self._slots, self._events = count(), count()
        if job:
            self.report(job)
        self.run(0.1)

    @property
    def now(self):
        """No two things happen at once."""
        return 100 + self.arm.now + next(self._events) * 1e-7

    @property
    def mode(self):
        return self.controller.state.mode

    @property
    def status(self):
        return describe(self.s)

    def report(self, event):
        self.s, effects = supervise(self.s, event, self.now)
        for effect in effects:
            match effect:
                case Command():
                    self.commands.append(effect)
                case Act():
                    self.acts.append(effect)
                case m.Reply():
                    assert effect.id not in self.replies
                    self.replies[effect.id] = effect.error
                case m.Launch():
                    self.running.append(effect.part)
                case m.Close():
                    self.running.remove(effect.part)
        return effects

    def ask(self, command, options=None, asked_at=None, caller=0):
        """Gives the command's id."""
        asked = self.s.last_id + 1
        self.effects = self.report(
            Request(command, asked_at or self.now, options or OPTIONS.get(command), caller)
        )
        return asked

    def do(self, command, options=None):
        """Asks, lets its parts get ready, and gives the error's text or None."""
        asked = self.ask(command, options)
        for _ in range(100):
            if asked in self.replies:
                return self.replies[asked] and str(self.replies[asked])
            self.get_ready()
            self.run(PERIOD)
        raise AssertionError(f"no reply to {command}")

    def get_ready(self):
        for part in list(self.running):
            if isinstance(part, m.PolicyPart) and part.id not in self.s.starts and part in self.running:
                self.report(m.PolicyReady(part.id, START))
            elif isinstance(part, m.RecordingPart) and self.s.progress is None and part in self.running:
                self.report(Progress("recording", open=True))

    def end_episode(self, reset=3):
        self.report(Progress("resetting", done=1, open=True, seconds_wanted=reset))
        self.report(m.EpisodeEnded())

    def end_reset(self):
        self.report(Progress("starting", done=1, open=True))

    def control_tick(self):
        self.arm.wait(PERIOD)
        slot, now, controller = next(self._slots), self.now, self.controller
        commands, self.commands = tuple(self.commands), []
        inputs, use = controller.choose(
            slot, now, Inputs(True, self.arm.read(), None, commands, self.findings), ()
        )
        output = controller.step(slot, inputs)
        self.arm.write(output)
        seen = {"heard": tuple(each.id for each in commands), "feed": controller.feed}
        stages = Stages(0, 0, 0, 0, 0)
        self.ticks.append(
            Tick(
                slot,
                now,
                stages,
                0,
                inputs,
                controller.state,
                output,
                (),
                use,
                **seen,
                obstacles=controller.obstacles(),
            )
        )

    def deliver(self):
        while self.ticks:
            self.report(self.ticks.pop(0))

    def run(self, seconds):
        for _ in range(round(seconds / PERIOD)):
            self.control_tick()
            self.deliver()

    def kill_control(self):
        self.deliver()
        self.report(m.ControlLost("The control process was ended by signal 9"))
        self.controller = Controller([rules_for()], self.feeds, [disconnect(self.controller.state)])
        self.commands = []

    def stays_still(self, seconds=2.5):
        self.run(2 * PERIOD)
        goals = self.controller.state.goals
        for _ in range(round(seconds / PERIOD)):
            self.run(PERIOD)
            if self.controller.state.goals != goals:
                return False
        return True
