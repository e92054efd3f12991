"""The moving part of the self-test, on a virtual clock."""

from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from so101d.bringup.dialogue import AbortedError
from so101d.core.conditions import Condition, Finding
from so101d.core.errors import Error
from so101d.core.joints import COUNTS_PER_DEGREE, GRIPPER, JOINTS
from so101d.core.kinematics import end_effector
from so101d.core.limiter import within_range
from so101d.core.settings import LimitSettings
from so101d.core.state import Inputs, Mode
from so101d.files.profile import JointProfile, load_profile
from so101d.selftest import checklist
from so101d.selftest.driver import Driver, TroubleError
from so101d.selftest.exercise import Exercise
from so101d.selftest.plan import reach_moves, small_moves
from so101d.selftest.verdicts import judge
from so101d.servos import registers as reg
from so101d.servos.poller import read_block
from so101d.sim import arms
from so101d.sim.chain import Chain
from so101d.sim.likeness import build_like
from so101d.sim.script import REST
from tests.virtual import rules_for

pytestmark = pytest.mark.slow

RULES = rules_for(limits=LimitSettings(speed_deg_s=30))
HARSH = replace(arms.WEAK_STANDARD_KIT, supply_ohms=0.5, lag_seconds=0.13)


class Bench:
    """Both the link and the person. `at` maps a tick to what happens in it, `answers` a question's words."""

    def __init__(self, build=arms.TWELVE_VOLT, at=(), answers=()):
        self.servos = arms.assemble(arms.FOLLOWER, "follower", build)
        for servo in self.servos:
            servo[reg.P_GAIN], servo[reg.ACCELERATION] = 16, 254
        self.chain, self.at, self.answers = Chain(self.servos, build=build), dict(at), dict(answers)
        self.outputs, self.questions, self.now = [], [], 0.0
        self.signalled = self.pressed = self.unplugged = False
        self.lying = self.positions()
        self.profile = load_profile(Path(__file__).parent / "data/v1.json")
        self.arm = self.profile.arms["follower"]
        self.arm.volts, self.arm.lowest_volts = build.volts, None
        for name, row in self.arm.joints.items():
            self.arm.joints[name] = JointProfile(row.calibration, (3, 10), 4, build.max_volts, 25, 0)
        self.driver = Driver(self, RULES, self)

    def run(self, guided=False, leader=None):
        steps = partial(checklist.raised_steps, self.driver, self, self.arm, self.profile.steps)
        assert self.driver.connect()
        try:
            Exercise(self.driver, self.arm, guided, leader).run(small_moves(RULES, self.lying), steps)
        finally:
            self.driver.park()
        return self

    def positions(self):
        return [round(servo.position) for servo in self.servos]

    def torque(self):
        return [servo[reg.TORQUE_ENABLE] for servo in self.servos]

    def is_parked(self):
        return self.torque() == [0] * 6 and self.positions() == pytest.approx(self.lying, abs=10)

    def levels(self):
        return {each.subject: each.level for each in judge(self.profile, 30)}

    def read(self):
        self.now += 1 / 30
        self.chain.advance(self.now)
        self.at.get(len(self.outputs), lambda _: None)(self)
        if self.unplugged:
            return self.now, Inputs(False, findings=(Finding(Condition.FOLLOWER_LOST),))
        readings = tuple(read_block(servo.read) for servo in self.servos)
        return self.now, Inputs(True, readings, volt_limits=((40, 140),) * 6)

    def write(self, output):
        self.outputs.append(output)
        registers = (reg.GOAL_VELOCITY, reg.GOAL_POSITION, reg.TORQUE_ENABLE)
        for register, values in zip(registers, (output.speed_caps, output.goals, output.torque), strict=True):
            for joint, value in values.items():
                self.servos[joint].write(register.address, register.encode(value))
        return self.now

    def ask(self, question, meanwhile):
        self.questions.append(question)
        answer = next((each for words, each in self.answers.items() if words in question), "")
        self.unplugged = "Pull the" in question and answer != "forget"
        for _ in range(30):
            meanwhile()
        self.unplugged = False
        return (answer(self) if callable(answer) else answer) or ""

    def check(self):
        if self.signalled:
            raise AbortedError

    @contextmanager
    def stop_key(self):
        yield lambda: vars(self).pop("pressed", False)


def setting(name):
    return lambda bench: setattr(bench, name, True)


@pytest.mark.parametrize("build", [*arms.KITS.values(), HARSH])
def test_it_measures_the_arm_that_was_built_one_joint_at_a_time(build):
    bench = Bench(build).run()
    rows = bench.arm.rows
    assert [row.lag_ms for row in rows] == pytest.approx([build.lag_seconds * 1000] * 6, rel=0.1)
    assert [row.sag_counts for row in rows] == pytest.approx(build.sag, abs=3)
    assert all(abs(row.torque_on_counts) <= COUNTS_PER_DEGREE for row in rows)
    assert bench.is_parked() and "error" not in bench.levels().values()
    goals = [each.goals for each in bench.outputs[60:] if len(each.goals) == 6]
    for before, after in pairwise(goals):
        steps = [abs(after[joint] - before[joint]) for joint in range(6)]
        assert sum(map(bool, steps)) <= 1 and max(steps) <= COUNTS_PER_DEGREE


@pytest.mark.parametrize("every", [2, 3, 7])
def test_a_computer_that_skips_ticks_measures_the_same_lag(every):
    def skip(bench):
        bench.now += 1 / 30
        bench.chain.advance(bench.now)

    rows = Bench(HARSH, at=dict.fromkeys(range(0, 2000, every), skip)).run().arm.rows
    assert [row.lag_ms for row in rows] == pytest.approx([130] * 6, rel=0.1)


def test_an_arm_built_from_a_profile_gives_that_profile_again():
    first = Bench(HARSH).run()
    second = Bench(build_like(first.arm)).run()
    assert first.arm.lowest_volts == second.arm.lowest_volts < 4.5
    assert (
        first.levels() == second.levels() and first.levels()["supply"] == first.levels()["sag"] == "warning"
    )
    for one, other in zip(first.arm.rows, second.arm.rows, strict=True):
        assert (other.lag_ms, other.sag_counts) == pytest.approx(
            (one.lag_ms, one.sag_counts), rel=0.05, abs=2
        )


@given(st.tuples(*(st.integers(low, high) for low, high in zip(RULES.low, RULES.high, strict=True))))
def test_from_any_pose_no_move_leaves_the_range_or_lowers_the_hand_towards_the_table(lying):
    def height(pose):
        return end_effector(RULES.calibration.to_values(pose, "degrees"))[2]

    pose, moves = list(lying), small_moves(RULES, lying)
    assert len({move.joint for move in moves}) == len(moves)
    for plan in (lambda: moves, lambda: reach_moves(RULES, tuple(pose))):
        for move in plan():
            before, pose[move.joint] = height(pose), move.end
            assert height(pose) >= min(before - 1, 60) and within_range(RULES, pose) == tuple(pose)
            assert abs(move.end - move.start) <= 30 * COUNTS_PER_DEGREE


def test_a_folded_arm_lifts_its_hand_first_and_moves_only_inward():
    moves = small_moves(RULES, RULES.calibration.to_counts(REST, "degrees"))
    assert [JOINTS[move.joint] for move in moves[:3]] == ["elbow_flex", "wrist_flex", "shoulder_lift"]
    assert [move.rises(RULES) for move in moves[:3]] == [False, False, True] and len(moves) == 6


@pytest.mark.parametrize("tick", [5, 80, 200, 420])
def test_a_signal_at_any_time_parks(tick):
    bench = Bench(HARSH, at={tick: setting("signalled")})
    with pytest.raises(AbortedError):
        bench.run()
    assert bench.is_parked()


def test_a_stop_while_it_parks_holds():
    bench = Bench(at={250: setting("signalled"), 260: setting("pressed")})
    with pytest.raises(AbortedError):
        bench.run()
    assert bench.torque() == [1] * 6 and bench.driver.state.mode == Mode.HOLD


def test_space_holds_until_enter():
    bench = Bench(at={75: setting("pressed")}).run()
    assert "Holding" in bench.questions[0] and bench.is_parked()
    assert all(each.goals == bench.outputs[75].goals for each in bench.outputs[75:105])
    assert bench.arm.joints["elbow_flex"].moved_counts == pytest.approx(-341, abs=3)


def block(joint):
    def action(bench):
        motor = bench.servos[joint].motor
        motor.obstacle = (motor.shaft, motor.shaft)

    return action


@pytest.mark.parametrize("name", ["elbow_flex", "shoulder_pan", "gripper"])
def test_a_joint_that_cannot_move_ends_the_test_and_is_named(name):
    bench = Bench(at={0: block(JOINTS.index(name))})
    with pytest.raises(Error, match=name):
        bench.run()
    assert bench.is_parked()


@pytest.mark.parametrize(("joint", "torque"), [(0, [0] * 6), (2, [1, 1, 0, 1, 1, 1])])
def test_when_a_servo_restarts_the_others_park_unless_they_would_drag_it(joint, torque):
    bench = Bench(at={250: lambda bench: bench.servos[joint].reboot()})
    with pytest.raises(TroubleError, match=f"{JOINTS[joint]} has restarted"):
        bench.run()
    assert bench.torque() == torque
    last_goal = next(each.goals[3] for each in reversed(bench.outputs) if 3 in each.goals)
    assert (last_goal == bench.lying[3]) == (not any(torque))


@pytest.mark.parametrize("joint", range(6))
def test_a_hidden_turn_is_recorded_and_ends_the_test(joint):
    bench = Bench(at={0: lambda bench: bench.servos[joint].hide_turns(1)})
    with pytest.raises(TroubleError, match=JOINTS[joint]):
        bench.run()
    assert [row.ran_away for row in bench.arm.rows] == [at == joint for at in range(6)]
    assert abs(bench.arm.rows[joint].torque_on_counts) <= 10 * COUNTS_PER_DEGREE
    assert bench.levels()["torque on"] == "error"


def test_a_wrong_direction_that_the_person_saw_ends_the_test():
    bench = Bench(answers={"wrist_flex bends": "No"})
    with pytest.raises(Error, match="wrist_flex did not move as expected"):
        bench.run(guided=True)
    assert bench.is_parked() and bench.levels()["direction"] == "error"
    assert bench.arm.joints["shoulder_lift"].asked_counts is None


def test_a_leader_that_turns_the_other_way_twice_is_an_error():
    pose = [2000] * 6

    def moving(joint, *travels):
        remaining = iter(travels)
        return lambda _: pose.__setitem__(joint, pose[joint] + next(remaining))

    answers = {
        "only the leader's elbow_flex": moving(2, 300, -300),
        "only the leader's wrist_flex": moving(3, 300, 300),
        "only the leader's shoulder_pan": moving(1, 300),
    }
    bench = Bench(answers=answers).run(guided=True, leader=pose.copy)
    assert [row.leader_agrees for row in bench.arm.rows] == [None, None, True, False, None, None]
    assert bench.levels()["leader"] == "error"


def test_the_hands_on_steps_pass_on_the_standard_kit_within_three_minutes_of_motion():
    def hand_over(bench):
        motor = bench.servos[GRIPPER].motor
        motor.obstacle = (motor.shaft - 200, motor.shaft + 4000)

    def take(bench):
        bench.servos[GRIPPER].motor.obstacle = (-9000, 9000)

    answers = {"Optional": "y", "Hold something": hand_over, "Take it out": take}
    bench = Bench(arms.STANDARD_KIT, answers=answers).run(guided=True)
    assert bench.profile.steps == {"cable": True, "grip": True, "reach": True}
    assert [row.reach_sag_counts for row in bench.arm.rows] == pytest.approx(arms.STANDARD_KIT.sag, abs=3)
    assert bench.is_parked() and bench.now < 180


def test_a_cable_that_was_not_pulled_is_no_pass():
    bench = Bench(answers={"USB cable is pulled": "y", "Pull the": "forget"}).run(guided=True)
    assert bench.profile.steps == {}
