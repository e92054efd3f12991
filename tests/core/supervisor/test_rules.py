"""The supervisor's two rules, under any order of commands, ticks, timers and failures."""

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from msgspec.structs import replace

from so101d.core.errors import Error
from so101d.core.messages import Acted
from so101d.core.state import DRIVEN, Mode, Verb
from so101d.core.supervisor import model as m
from so101d.core.supervisor.plans import MOTIONS, RULES
from so101d.ipc import commands
from tests.core.supervisor.virtual_daemon import PERIOD, VirtualDaemon

pytestmark = pytest.mark.slow
MOVING = [name for name, each in RULES.items() if each.verb in (Verb.DRIVE, Verb.PARK)]
OPENINGS = [[], ["teleop"], ["policy"], ["replay"], ["teleop", "record"], *[["policy", "record"]] * 3]
OPENINGS += [["send"], ["move_to", "record"]]
# Whatever a script sends in a loop, a stop stays.
LIFTING = set(MOVING) - set(MOTIONS)
SCRIPT = 7


def test_every_command_has_a_rule():
    assert (list(commands.COMMANDS), commands.MOTIONS) == (list(RULES), MOTIONS)


class Commanding(RuleBasedStateMachine):
    @initialize(opening=st.sampled_from(OPENINGS))
    def begin(self, opening):
        self.daemon = daemon = VirtualDaemon()
        assert not any(daemon.do(command) for command in opening)
        # By id: what was asked and when. Also the last hold, and the commands that are still on their way.
        self.asked, self.hold, self.delayed = {}, None, []

    def _ask(self, command, asked_at, caller=0):
        daemon = self.daemon
        before, accepted = daemon.s, command in daemon.status.accepts
        waiting = [
            order.id
            for order in before.orders
            if RULES[order.request.command].verb not in (None, Verb.HOLD, Verb.RELEASE)
        ]
        asked = daemon.ask(command, asked_at=asked_at, caller=caller)
        self.asked[asked] = command, asked_at
        if refusal := daemon.replies.get(asked):
            assert replace(daemon.s, last_id=before.last_id) == before
            assert daemon.effects == [m.Reply(asked, refusal)]
            assert not accepted or "was cancelled" in str(refusal)
        if command == "hold":
            assert all(daemon.replies[each] for each in waiting if each in self.asked)
            self.hold = asked, daemon.now
        elif self.hold and asked_at < self.hold[1]:
            assert refusal

    @rule(command=st.sampled_from([*RULES, "hold", "hold", "resume"]))
    def ask(self, command):
        self._ask(command, self.daemon.now)

    @rule(command=st.sampled_from([*MOTIONS, "send", "policy", "hold", "resume"]))
    def script(self, command):
        self.daemon.report(m.ScriptSeen())
        self._ask(command, self.daemon.now, SCRIPT)

    @rule(command=st.sampled_from(MOVING))
    def send_slowly(self, command):
        self.delayed.append((command, self.daemon.now))

    @precondition(lambda self: self.delayed)
    @rule()
    def arrive(self):
        self._ask(*self.delayed.pop(0))

    @rule()
    def control_tick(self):
        self.daemon.control_tick()

    @rule()
    def deliver(self):
        self.daemon.deliver()

    @rule(ticks=st.integers(1, 4))
    def run(self, ticks):
        self.daemon.run(ticks * PERIOD)

    @rule()
    def parts_get_ready(self):
        self.daemon.get_ready()

    @precondition(lambda self: self.daemon.running)
    @rule(which=st.integers(0, 2), error=st.sampled_from([None, Error("It broke.")]))
    def part_ends(self, which, error):
        self.daemon.report(m.PartEnded(self.daemon.running[which % len(self.daemon.running)], error))

    @precondition(lambda self: self.daemon.s.job.recording)
    @rule(news=st.sampled_from(["episode ends", "reset ends", "reset ends", "dies", "answers"]))
    def recorder(self, news):
        daemon = self.daemon
        if news == "episode ends":
            daemon.end_episode()
        elif news == "reset ends":
            daemon.end_reset()
        elif news == "dies":
            daemon.report(m.RecorderLost("The recorder's process died", died=True))
        while news == "answers" and daemon.acts:
            daemon.report(Acted(daemon.acts.pop(0).id, None))

    @rule(trouble=st.sampled_from(["leader", "control", "overload", "withdrawn"]))
    def trouble(self, trouble):
        daemon = self.daemon
        if trouble == "leader":
            daemon.feeds["leader"].lost ^= True
        elif trouble == "control":
            daemon.kill_control()
        elif trouble == "overload":
            daemon.arm.servos[0].forced_status ^= 0x20
        elif daemon.s.orders:
            daemon.report(m.Withdrawn(daemon.s.orders[-1].id))

    @rule(command=st.sampled_from(list(RULES)))
    def what_is_not_accepted_changes_nothing(self, command):
        daemon = self.daemon
        daemon.run(0.5)
        if command not in daemon.status.accepts and not daemon.s.orders and daemon.mode != Mode.PARKING:
            before = (
                daemon.s.job.policy,
                daemon.s.job.source,
                daemon.s.stop,
                daemon.mode in DRIVEN,
                [*daemon.running],
            )
            assert daemon.do(command)
            assert (
                daemon.s.job.policy,
                daemon.s.job.source,
                daemon.s.stop,
                daemon.mode in DRIVEN,
                daemon.running,
            ) == before

    @invariant()
    def nothing_moves_after_a_confirmed_stop(self):
        if self.hold and self.daemon.replies.get(self.hold[0], True) is None:
            later = [command for command, asked_at in self.asked.values() if asked_at > self.hold[1]]
            assert self.daemon.mode not in (*DRIVEN, Mode.PARKING) or set(later) & LIFTING

    @invariant()
    def a_failed_command_leaves_no_process(self):
        assert not any(self.daemon.replies.get(part.id) for part in self.daemon.running)
        assert len({part.feed for part in self.daemon.running if isinstance(part, m.PolicyPart)}) == sum(
            isinstance(part, m.PolicyPart) for part in self.daemon.running
        )

    @invariant()
    def a_recording_names_what_drives(self):
        job = self.daemon.s.job
        assert not job.recording or job.recording.policy == (job.policy and job.policy.choice)

    def teardown(self):
        """In the end each command has its reply, and what drives is what the status says."""
        if daemon := getattr(self, "daemon", None):
            for _ in range(8):
                daemon.get_ready()
                while daemon.acts:
                    daemon.report(Acted(daemon.acts.pop(0).id, None))
                daemon.run(0.4 if daemon.s.orders else PERIOD)
            assert daemon.replies.keys() >= self.asked.keys()
            job, tick = daemon.s.job, daemon.s.tick
            if daemon.mode in DRIVEN:
                assert daemon.s.stop is None
                assert tick.feed == (job.policy.feed if job.source == "policy" else job.source)


TestCommanding = Commanding.TestCase
TestCommanding.settings = settings(max_examples=80, stateful_step_count=30)
