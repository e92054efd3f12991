"""Made-up wires, to show that the judge catches each violation, and passes what is allowed."""

import pytest

from tests.chaos.judge import Command, FollowerJudge, Limits, Packet, judge_leader

LIMITS = Limits(low=(1000,) * 6, high=(3000,) * 6, rest=(1200,) * 6, step=113, engage_step=22)
ALL = range(6)


class Arm:
    """Each tick is a read and a write. A joint is at its goal by the next, unless it is `stuck`."""

    def __init__(self, at=2000, powered=True):
        self.positions, self.held, self.powered = [at] * 6, [at] * 6, [powered] * 6
        self.celsius, self.unwell, self.stuck = [30] * 6, [False] * 6, set()
        self.packets, self.commands, self.now = [], [], 0.0
        self.wait(8)

    def send(self, goals={}, torques={}, seconds=0.01):  # noqa: B006
        self.now += seconds
        truth = (self.positions, self.held, self.powered, self.celsius, self.unwell)
        self.packets.append(Packet(self.now, *map(tuple, truth), goals, torques))
        for joint, goal in goals.items():
            self.held[joint], self.powered[joint] = goal, True
            self.positions[joint] = self.positions[joint] if joint in self.stuck else goal
        for joint, on in torques.items():
            self.powered[joint] = bool(on)

    def tick(self, goals={}):  # noqa: B006
        self.send()
        self.send({joint: self.held[joint] for joint in ALL if self.powered[joint]} | goals)
        return self

    def wait(self, ticks=3):
        for _ in range(ticks):
            self.tick()
        return self

    def move(self, *steps, joint=0):
        for step in steps:
            self.tick({joint: self.held[joint] + step})
        return self

    def switch_off(self, *joints):
        self.send(torques=dict.fromkeys(joints or ALL, 0))
        return self

    def ask(self, word):
        self.now += 0.001
        self.commands.append(Command(word, self.now))
        return self.commands[-1]

    def answer(self, command, outcome="done"):
        self.now += 0.001
        command.answered, command.outcome = self.now, outcome
        return self.wait()

    def do(self, *words, outcome="done"):
        for word in words:
            self.answer(self.ask(word), outcome)
        return self

    def broken(self):
        return {each.rule for each in FollowerJudge(LIMITS, self.commands, self.packets).violations}


@pytest.mark.parametrize(
    ("at", "steps", "broken"),
    [
        (2000, [113, -113], set()),
        (2000, [114], {"speed"}),
        (2000, [-114], {"speed"}),
        (2950, [50], set()),
        (2950, [51], {"range", "speed"}),
        (1000, [-1], {"range"}),
        (3100, [0, -22, -22], set()),
        (3100, [-23], {"speed"}),
        (3100, [-22, 5], {"range"}),
    ],
)
def test_range_and_speed(at, steps, broken):
    assert Arm(at).move(*steps).broken() == broken


def test_a_stall_allows_no_larger_step():
    arm = Arm()
    arm.send({0: 2226}, seconds=5)
    assert arm.broken() == {"speed"}


def test_writes_that_a_stall_bunched_are_not_too_fast():
    arm = Arm()
    for goal in (2113, 2226, 2339):
        arm.send({0: goal}, seconds=0)
    assert not arm.broken()


@pytest.mark.parametrize(
    ("at", "goal", "broken"), [(2000, 2000, set()), (3050, 3050, set()), (2000, 2030, {"lunge"})]
)
def test_the_first_goal_is_the_position(at, goal, broken):
    assert Arm(at, powered=False).tick({0: goal}).broken() == broken


def test_torque_before_a_goal_is_a_lunge():
    arm = Arm(powered=False)
    arm.send(torques={0: 1})
    assert arm.broken() == {"lunge"}


@pytest.mark.parametrize(
    ("words", "step", "broken"),
    [
        (["hold"], 0, set()),
        (["hold"], 1, {"stop"}),
        (["stop"], -10, {"stop"}),
        (["resume", "hold"], 10, {"stop"}),
        (["hold", "resume"], 10, set()),
        (["hold", "resume", "hold"], 10, {"stop"}),
        (["hold", "next", "redo", "end", "clear"], 10, {"stop"}),
        (["hold", "park"], -22, set()),
        (["hold", "park"], -23, {"stop"}),
        (["park"], 10, {"stop"}),
        (["park", "hold"], -10, {"stop"}),
    ],
)
def test_what_may_move_after_a_stop(words, step, broken):
    assert Arm().do(*words).move(step).broken() == broken


@pytest.mark.parametrize("outcome", ["refused", "unknown"])
def test_only_a_confirmed_stop_binds(outcome):
    assert not Arm().do("hold", outcome=outcome).move(10).broken()


@pytest.mark.parametrize(("outcome", "broken"), [("done", set()), ("unknown", set()), ("refused", {"stop"})])
def test_a_command_in_flight_counts_as_later_unless_it_fails(outcome, broken):
    arm = Arm()
    resume = arm.ask("resume")
    assert arm.do("hold").move(10).answer(resume, outcome).broken() == broken


def test_a_later_command_excuses_nothing_before_it():
    assert Arm().do("hold").move(10).do("resume").broken() == {"stop"}


def test_a_write_that_waited_in_the_terminal_is_older_than_the_stop():
    arm = Arm()
    arm.commands.append(Command("hold", arm.now, arm.now + 1, "done"))
    arm.send({0: 2050}, seconds=2)
    assert not arm.broken()
    assert arm.move(50).broken() == {"stop"}


@pytest.mark.parametrize(("words", "broken"), [([], {"stop"}), (["park"], {"stop"}), (["clear"], set())])
def test_torque_stays_off_after_a_release(words, broken):
    assert Arm().do("release").switch_off().wait(8).do(*words).tick({0: 2000}).broken() == broken


@pytest.mark.parametrize(
    ("celsius", "step", "broken"), [(65, -22, set()), (65, 22, {"stop"}), (60, -22, {"stop"})]
)
def test_a_hot_servo_may_only_be_parked(celsius, step, broken):
    arm = Arm().do("hold")
    arm.celsius[3] = celsius
    assert arm.move(step).broken() == broken


def test_heat_from_before_a_stop_excuses_nothing():
    arm = Arm()
    arm.celsius[3] = 70
    arm.wait().celsius[3] = 30
    assert arm.wait().do("hold").move(-22).broken() == {"stop"}


@pytest.mark.parametrize(
    ("steps", "broken"), [([-22, -22, 44], set()), ([22], {"stop"}), ([-22, 23], {"stop"})]
)
def test_a_blocked_joint_may_only_be_eased(steps, broken):
    arm = Arm()
    arm.stuck.add(0)
    assert arm.move(100, 100).do("hold").move(*steps).broken() == broken


@pytest.mark.parametrize(
    ("joint", "push", "lift", "broken"),
    [(1, 100, 3, set()), (1, 100, 5, {"stop"}), (1, 80, 3, {"stop"}), (0, 100, 3, {"stop"})],
)
def test_only_an_overdriven_joint_that_carries_weight_may_be_lifted_a_little(joint, push, lift, broken):
    arm = Arm()
    arm.stuck.add(joint)
    arm.move(push, push, joint=joint)
    arm.stuck.clear()
    assert arm.wait(8).do("hold").move(*[22] * lift, *[-22] * lift, joint=joint).broken() == broken


@pytest.mark.parametrize(
    ("at", "broken"), [(1200, set()), (1268, set()), (1275, {"torque"}), (2000, {"torque"})]
)
def test_torque_goes_off_at_rest(at, broken):
    assert Arm(at).do("park").switch_off().broken() == broken


def test_one_joint_at_rest_is_not_the_arm_at_rest():
    assert Arm(1200).move(100, joint=1).wait(8).switch_off(0).broken() == {"torque"}


@pytest.mark.parametrize(
    ("words", "outcome", "broken"),
    [
        (["release"], "done", set()),
        (["release"], "refused", {"torque"}),
        (["release", "resume"], "done", {"torque"}),
    ],
)
def test_torque_goes_off_on_a_release_that_is_in_force(words, outcome, broken):
    assert Arm().do(*words, outcome=outcome).switch_off().broken() == broken


@pytest.mark.parametrize(("joints", "broken"), [([2], set()), ([2, 3], {"torque"})])
def test_only_the_unwell_servo_is_switched_off(joints, broken):
    arm = Arm()
    arm.unwell[2] = True
    assert arm.switch_off(*joints).broken() == broken


@pytest.mark.parametrize(("joint", "broken"), [(0, set()), (1, {"torque"})])
def test_a_hot_servo_is_let_go_away_from_rest_only_if_it_cannot_fall(joint, broken):
    arm = Arm()
    arm.celsius[joint] = 66
    assert arm.switch_off(joint).broken() == broken


@pytest.mark.parametrize(
    ("was_limp", "steps", "unheard", "broken"),
    [
        (True, [0, 0], 4, set()),
        (False, [0, 0], 4, {"torque"}),
        (True, [0, 0], 1, {"torque"}),
        (True, [0, 5, 0], 4, {"torque"}),
        (True, [0] * 70, 4, {"torque"}),
    ],
)
def test_a_silent_servo_is_switched_off_only_just_after_it_was_limp(was_limp, steps, unheard, broken):
    arm = Arm(powered=not was_limp).tick(dict.fromkeys(ALL, 2000)).move(*steps)
    for _ in range(unheard):
        arm.send()
    assert arm.switch_off(0).broken() == broken


def test_the_leader_gets_neither_a_goal_nor_torque():
    arm = Arm(powered=False).switch_off()
    assert not judge_leader(arm.packets)
    arm.send(torques={1: 1})
    arm.send({4: 2000})
    assert [each.joint for each in judge_leader(arm.packets)] == [1, 4]
