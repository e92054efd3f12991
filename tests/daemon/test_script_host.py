"""A script's calls, from the supervisor to the emulated servos, on a virtual clock."""

from types import SimpleNamespace

import numpy as np
import pytest

from so101d.control.sent_feed import SentFeed
from so101d.core.kinematics import joints_for
from so101d.core.launch import ArmConfig, Config
from so101d.core.requests import JointMove, Request, Targets
from so101d.core.rules import rules_of
from so101d.core.settings import FollowerSettings, Settings
from so101d.core.state import Mode
from so101d.core.supervisor import model as m
from so101d.daemon.script_host import ScriptHost
from so101d.sim.arms import FOLLOWER
from tests.core.supervisor.virtual_daemon import PERIOD, VirtualDaemon
from tests.virtual import config_for

pytestmark = pytest.mark.slow

READY = (0, -30, 40, 50, 0, 20)
ME, OTHER = 7, 8


class Scripted(VirtualDaemon):
    def __init__(self):
        self._repliers, self._host = {}, None
        super().__init__()
        self.feeds["script"] = feed = SentFeed(1 / PERIOD)
        control = SimpleNamespace(send=lambda sent: feed.take(sent, self.s.tick.slot + 1))
        config = Config(Settings(FollowerSettings("port", "file")), (ArmConfig("", FOLLOWER),))
        self._face = SimpleNamespace(config=config, control=control, report=self.report, ask=self._ask)
        self._host = ScriptHost(self._face)

    def report(self, event):
        effects = super().report(event)
        if self._host:
            self._face.supervision = self.s
            for asked in self._repliers.keys() & self.replies.keys():
                self._repliers.pop(asked)(self.replies[asked])
            if event is self.s.tick:
                self._host.on_tick(event)
        return effects

    def _ask(self, request, replier):
        self._repliers[asked := self.s.last_id + 1] = replier
        self.report(request)
        return asked

    def begin(self, wish, caller=ME):
        """Gives the list that will hold the answer."""
        answers, command = [], "send" if isinstance(wish, Targets) else "move_to"
        self.withdraw = self._host.take(Request(command, self.now, wish, caller), answers.append)
        return answers

    def finish(self, answers):
        """Gives the error's text, or None."""
        for _ in range(600):
            if answers:
                return answers[0] and str(answers[0])
            self.run(PERIOD)
        raise AssertionError("no answer")

    def move_to(self, pose, caller=ME):
        return self.finish(self.begin(JointMove(pose), caller))

    def send(self, targets, caller=ME):
        return self.finish(self.begin(Targets(targets), caller))

    def start(self, command, caller):
        asked = self.ask(command, caller=caller)
        self.get_ready()
        self.run(0.5)
        assert self.replies[asked] is None

    @property
    def goals(self):
        return FOLLOWER.to_values(self.s.arm.goals, "degrees")

    @property
    def pose(self):
        return FOLLOWER.to_values(self.s.arm.positions, "degrees")

    def block(self, joint):
        motor = self.arm.servos[joint].motor
        motor.obstacle = (motor.shaft - 100, motor.shaft + 100)


@pytest.fixture
def ready():
    daemon = Scripted()
    assert daemon.move_to(READY) is None
    assert daemon.pose == pytest.approx(READY, abs=0.5) and daemon.status.driver == "script"
    return daemon


def test_a_move_that_fails_its_check_leaves_a_limp_arm_limp():
    daemon = Scripted()
    assert "out of range" in daemon.move_to({"gripper": 200})
    assert daemon.stays_still(0.3) and (daemon.mode, daemon.s.job) == (Mode.IDLE, m.Job())


def test_a_move_arrives_where_the_workspace_guard_holds_it_just_off(ready):
    ready.controller._rules = rules_of(config_for({"floor_mm": 60}))
    assert ready.move_to(joints_for((200, 0, 50, 80, 0, 20), READY)) is None
    assert "workspace guard keeps the arm above" in ready.move_to(joints_for((200, 0, 0, 80, 0, 20), READY))


def test_rows_are_goals_from_the_next_tick_on(ready):
    answers, pans = ready.begin(Targets({"shoulder_pan": [1, 2, 3]})), []
    assert answers == [None]
    for _ in range(4):
        ready.run(PERIOD)
        pans.append(ready.goals[0])
    assert pans == pytest.approx([1, 2, 3, 3], abs=0.05) and ready.goals[1:] == pytest.approx(
        READY[1:], abs=0.1
    )


def test_two_dicts_within_one_tick_both_count(ready):
    ready.send({"shoulder_pan": 5})
    ready.send({"gripper": 25})
    ready.run(0.2)
    assert (ready.goals[0], ready.goals[5]) == pytest.approx((5, 25), abs=0.1)


def test_a_row_expires_and_a_later_dict_does_not_revive_it(ready):
    ready.run(1)
    ready.send({"shoulder_pan": 90})
    ready.run(0.3)
    reached = ready.goals[0]
    ready.run(1)
    ready.send({"gripper": 25})
    ready.run(1)
    assert 5 < reached < 20 and ready.goals[0] == reached


def test_a_loaded_joint_does_not_sink_when_its_position_is_sent_back(ready):
    motor = ready.arm.servos[1].motor
    motor.weight, motor.falls_to = 0.2, 0
    ready.run(1)
    goal = ready.goals[1]
    assert abs(ready.pose[1] - goal) > 1
    for _ in range(30):
        ready.send(ready.pose)
        ready.run(PERIOD)
    assert ready.goals[1] == goal


@pytest.mark.parametrize(
    ("joint", "name", "end"), [(0, "shoulder_pan", 60), (0, "shoulder_pan", 15), (2, "elbow_flex", 0)]
)
def test_a_blocked_move_names_its_joint_and_the_arm_can_go_back(ready, joint, name, end):
    ready.block(joint)
    assert f"blocked, and the arm holds: {name} is" in ready.move_to({name: end})
    assert ready.move_to(READY) is None


def test_a_gripper_that_closes_on_something_has_arrived_and_keeps_its_grip(ready):
    ready.block(5)
    assert ready.move_to({"gripper": 0}) is None
    assert ready.move_to({"shoulder_pan": 20}) is None
    assert 2 < ready.pose[5] - ready.goals[5] < 6


@pytest.mark.parametrize("how", ["caller goes", "send", "teleop"])
def test_a_move_ends_early(ready, how):
    answers = ready.begin(JointMove({"shoulder_pan": 90}))
    ready.run(0.5)
    {
        "caller goes": ready.withdraw,
        "send": lambda: ready.send({"gripper": 20}),
        "teleop": lambda: ready.do("teleop"),
    }[how]()
    assert ready.finish(answers) and len(answers) == 1
    assert how == "teleop" or ready.stays_still(0.5)


@pytest.mark.parametrize("stop", ["hold", "park", "release", "fault", "control"])
def test_after_a_stop_nothing_that_a_script_sends_moves_the_arm(ready, stop):
    answers = ready.begin(JointMove({"shoulder_pan": 90}))
    ready.run(0.3)
    if stop == "fault":
        ready.arm.servos[0].forced_status = 0x20
        ready.run(0.3)
        ready.arm.servos[0].forced_status = 0
    elif stop == "control":
        ready.kill_control()
    else:
        ready.do(stop)
    assert "The move was stopped" in ready.finish(answers)
    ready.run(3)
    for caller in (ME, OTHER, 0):
        assert "Resume first" in ready.send(READY, caller) and "Resume first" in ready.move_to(READY, caller)
    assert ready.stays_still(0.5)
    assert (ready.do("resume"), ready.move_to(READY)) == (None, None)


def test_resume_does_not_revive_a_chunk(ready):
    ready.send({"shoulder_pan": np.linspace(0, 90, 300)})
    ready.run(0.5)
    ready.do("hold")
    ready.do("resume")
    assert ready.stays_still(1)


def test_a_stop_before_the_first_move_can_be_resumed():
    daemon = Scripted()
    daemon.do("hold")
    assert "Resume first" in daemon.move_to(READY)
    assert (daemon.do("resume"), daemon.move_to(READY)) == (None, None)


def test_a_stop_overtakes_a_first_send_that_is_on_its_way():
    daemon = Scripted()
    answers = daemon.begin(Targets([READY] * 99))
    daemon.ask("hold")
    assert "later command" in daemon.finish(answers) and daemon.stays_still(0.5)


@pytest.mark.parametrize("source", ["teleop", "policy", "replay"])
def test_a_script_takes_the_arm_only_from_what_it_started_itself(ready, source):
    ready.start(source, OTHER)
    assert "ctl script" in ready.send(READY)
    ready.start(source, 0)
    assert "ctl script" in ready.send(READY, 0)
    ready.start(source, ME)
    ready.do("hold")
    assert "ctl script" in ready.send(READY)
    ready.do("resume")
    assert "ctl script" in ready.send(READY)
    ready.start(source, ME)
    assert (ready.move_to(READY), ready.running) == (None, [])


def test_a_loop_does_not_take_the_arm_when_another_s_replay_ends(ready):
    ready.start("replay", OTHER)
    ready.report(m.PartEnded(ready.running[0]))
    assert "has ended. Give the arm to scripts" in ready.send(READY)
    assert (ready.do("script"), ready.move_to(READY)) == (None, None)


def test_a_loop_does_not_cancel_a_policy_that_is_loading(ready):
    asked = ready.ask("policy")
    assert ready.send(READY) is None
    ready.get_ready()
    assert "policy has the arm" in ready.send(READY) and ready.replies[asked] is None
