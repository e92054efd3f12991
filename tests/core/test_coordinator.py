"""A pair of emulated arms on a virtual clock."""

import math
import random
from itertools import pairwise

import pytest
from msgspec.structs import replace

from so101d.core import coordinator
from so101d.core.conditions import Condition, Finding
from so101d.core.effort import GRIP_ERROR
from so101d.core.joints import JOINTS
from so101d.core.kinematics import joints_for
from so101d.core.messages import Stages, Tick
from so101d.core.rules import make_rules, rules_of
from so101d.core.settings import FollowerSettings, Settings
from so101d.core.state import DRIVEN, NO_READINGS, Command, Inputs, Mode, Output, Source, State, Verb
from so101d.core.supervisor.activity import describe
from so101d.core.supervisor.model import Supervision
from so101d.servos import registers as reg
from so101d.sim import arms
from so101d.sim.chain import Chain
from so101d.sim.script import REST
from so101d.sim.wire import DirectArm
from tests.rig import ENGAGE_STEP, STEP
from tests.virtual import RAISED, config_for

pytestmark = pytest.mark.slow

SIDES = ("left", "right")
DRIVE = Command(Verb.DRIVE, Source.LEADER)
NEAR = (REST[0] + 20, *REST[1:])
either = pytest.mark.parametrize("side", [0, 1], ids=SIDES)


def counts(*degrees):
    return tuple(count for pose in degrees for count in arms.FOLLOWER.to_counts(pose, "degrees"))


class Pair:
    def __init__(self):
        settings = Settings(FollowerSettings("port", "file"))
        self.rules = [make_rules(settings, arms.FOLLOWER, None, side) for side in SIDES]
        self.arms = [DirectArm(Chain(arms.assemble(arms.FOLLOWER, "follower"))) for _ in SIDES]
        self.states, self.target, self.findings = (State(), State()), None, ()
        self.unplugged, self.unpowered, self.ticks = set(), set(), 0
        self.tick()

    @property
    def modes(self):
        return [state.mode for state in self.states]

    @property
    def goals(self):
        return [state.goals for state in self.states]

    def servo(self, side, joint):
        return self.arms[side].servos[JOINTS.index(joint)]

    def torque(self):
        return [sum(servo[reg.TORQUE_ENABLE] for servo in arm.servos) for arm in self.arms]

    def tick(self, *commands):
        self.ticks += 1
        gone, readings = self.unplugged | self.unpowered, ()
        for side, arm in enumerate(self.arms):
            arm.wait(1 / 30)
            readings += NO_READINGS if side in gone else arm.read()
        lost = tuple(Finding(Condition.FOLLOWER_LOST, arm=SIDES[side]) for side in self.unplugged)
        commands = tuple(Command(each) if isinstance(each, Verb) else each for each in commands)
        target = self.target(self.ticks / 30) if callable(self.target) else self.target
        inputs = Inputs(not lost, readings, target, commands, (*lost, *self.findings), ((40, 140),) * 12)
        self.states, self.output = coordinator.step(self.rules, self.states, inputs)
        for side, arm in enumerate(self.arms):
            if side not in gone:
                arm.write(coordinator.own_output(self.output, side))

    def until(self, condition, seconds=10):
        """Gives each arm's goals before the first tick, and after every one."""
        seen = [self.goals]
        while not condition():
            assert len(seen) < seconds * 30, self.modes
            self.tick()
            seen.append(self.goals)
        return seen

    def run(self, seconds):
        end = self.ticks + seconds * 30
        return self.until(lambda: self.ticks >= end, seconds + 1)

    def drive(self):
        """As the supervisor does, it asks again while the command is refused."""
        for _ in range(30):
            self.tick(DRIVE)
            if not self.output.refused:
                return
        pytest.fail(self.output.refused.message)

    def engaged(self, target=None):
        self.target = target or counts(RAISED, RAISED)
        self.drive()
        self.until(lambda: self.modes == [Mode.ACTIVE] * 2)
        return self

    def waving(self):
        self.engaged()
        start = self.ticks / 30
        self.target = lambda now: counts(*[(10 + 50 * math.sin(now - start), *RAISED[1:])] * 2)
        self.run(0.3)
        return self


def block(servo):
    servo.motor.obstacle = (servo.motor.shaft, servo.motor.shaft)


def moved(seen, side):
    """The ticks in which an arm's goals changed."""
    pairs = enumerate(pairwise(seen))
    return [tick for tick, (a, b) in pairs if None not in a[side] + b[side] and a[side] != b[side]]


@either
def test_both_engage_in_one_tick_and_arrive_together_however_short_one_way_is(side):
    pair = Pair()
    pair.target = counts(*[RAISED, NEAR][:: 1 - 2 * side])
    pair.tick(DRIVE)
    assert pair.torque() == [6, 6]
    seen = pair.until(lambda: Mode.ACTIVE in pair.modes)
    assert pair.modes == [Mode.ACTIVE] * 2
    far, near = moved(seen, side), moved(seen, 1 - side)
    assert near[0] == far[0] and near[-1] >= far[-1] - 1 and len(far) > 40
    rows = [left + right for left, right in seen]
    assert max(abs(b - a) for x, y in pairwise(rows) for a, b in zip(x, y, strict=True)) == ENGAGE_STEP
    assert rows[-1] == pytest.approx(pair.target, abs=1)


@either
def test_a_joint_that_lags_to_the_lead_limit_slows_the_other_arms_ramp(side):
    pair, far = Pair(), (100, *REST[1:])
    pair.target = counts(far, far)
    pair.tick(DRIVE)
    slow, lead = pair.servo(side, "shoulder_pan"), pair.rules[0].lead
    for _ in range(70):
        # It gives way, so it is not blocked, but at a third of the engaging speed.
        slow.motor.obstacle = (-math.inf, slow.motor.shaft + 7)
        pair.tick()
        assert abs(pair.goals[0][0] - pair.goals[1][0]) <= 3
    assert pair.modes == [Mode.ENGAGING] * 2
    assert pair.goals[1 - side][0] - slow.position == pytest.approx(lead, abs=10)


def ramp_near_the_floor(side, height):
    """One arm ramps down to this height while the other turns in free air. Gives the goals of each tick."""
    pair = Pair().engaged(counts(*[joints_for((250, 0, 150, 45, 0, 0), REST)] * 2))
    pair.rules = rules_of(config_for({"floor_mm": 0}, ({"y_mm": 600}, {"y_mm": -600})))
    pair.tick(Verb.HOLD)
    low, aside = (joints_for(pose, REST) for pose in ((250, 0, height, 45, 0, 0), (200, 150, 150, 45, 0, 0)))
    pair.target = counts(*[low, aside][:: 1 - 2 * side])
    pair.tick(DRIVE)
    seen = pair.until(lambda: pair.modes == [Mode.ACTIVE] * 2)
    # A ramp ends within one step of its target.
    assert pair.goals[1 - side] == pytest.approx(counts(aside), abs=STEP)
    return seen


@either
def test_a_boundary_that_brakes_one_arm_slows_the_others_ramp(side):
    seen = ramp_near_the_floor(side, 20)
    for goals in seen:
        low, free = (
            math.dist(goals[at], seen[-1][at]) / math.dist(seen[0][at], seen[-1][at])
            for at in (side, 1 - side)
        )
        assert free == pytest.approx(low, abs=0.05)


@either
def test_an_arm_that_stands_at_a_boundary_does_not_keep_the_other_waiting(side):
    assert len(ramp_near_the_floor(side, -50)) < 90


def test_a_start_pose_is_left_together():
    pair = Pair()
    start = tuple(map(round, counts(REST, RAISED)))
    pair.target = counts(NEAR, RAISED)
    pair.tick(Command(Verb.DRIVE, Source.POLICY, start))
    seen = pair.until(lambda: not all(state.approach for state in pair.states))
    assert not any(state.approach for state in pair.states)
    assert seen[-1][0] + seen[-1][1] == start


def test_restless_targets_do_not_keep_a_pair_in_its_ramp():
    pair = Pair()
    pair.engaged(lambda now: counts(*[[at + 12 * math.sin(k * now + at) for at in RAISED] for k in (4, 7)]))
    before = pair.goals
    pair.target = counts(*[(60, *RAISED[1:]), (-60, *RAISED[1:])])
    pair.tick()
    assert [new[0] - old[0] for old, new in zip(before, pair.goals, strict=True)] == [STEP, -STEP]


MISHAPS = {
    Condition.REBOOTED: lambda pair, side: pair.servo(side, "elbow_flex").reboot(),
    Condition.TORQUE_LOST: lambda pair, side: pair.servo(side, "wrist_flex").trip_overcurrent(),
    Condition.BLOCKED: lambda pair, side: block(pair.servo(side, "shoulder_pan")),
    Condition.FOLLOWER_LOST: lambda pair, side: pair.unplugged.add(side),
    Condition.LEADER_LOST: lambda pair, side: setattr(
        pair, "findings", (Finding(Condition.LEADER_LOST, arm=SIDES[side]),)
    ),
}


@either
@pytest.mark.parametrize("condition", MISHAPS)
def test_a_mishap_of_either_holds_both_in_the_same_tick(condition, side):
    pair = Pair().waving()
    MISHAPS[condition](pair, side)
    seen = pair.until(lambda: pair.modes[side] not in DRIVEN)
    assert pair.modes[1 - side] == Mode.HOLD
    held = [seen[-2], *pair.run(1)]
    assert not moved(held, 1 - side) and pair.torque()[1 - side] == 6
    cause = coordinator.joined(pair.states).stopped_by
    assert (cause.condition, cause.arm) == (condition, SIDES[side])
    assert cause.message.startswith(f"{SIDES[side].title()} arm: ")


@either
def test_an_arm_without_power_stops_the_other_as_soon_as_it_gets_no_goals(side):
    pair = Pair().waving()
    pair.unpowered.add(side)
    seen = pair.run(1)
    assert moved(seen, 0) == moved(seen, 1) == [0]
    assert pair.modes == [Mode.HOLD] * 2


@either
def test_neither_drives_while_one_cannot_and_both_resume_together(side):
    pair = Pair().waving()
    pair.unplugged.add(side)
    pair.tick()
    pair.tick(DRIVE)
    assert pair.output.refused.arm == SIDES[side] and pair.modes[1 - side] == Mode.HOLD
    pair.unplugged.clear()
    pair.run(0.5)
    assert pair.modes == [Mode.HOLD] * 2
    pair.engaged()
    assert pair.states[0].engagement == pair.states[1].engagement


@either
def test_a_block_is_pushed_again_after_a_resume(side):
    pair = Pair().waving()
    block(servo := pair.servo(side, "shoulder_pan"))
    pair.until(lambda: pair.modes == [Mode.HOLD] * 2)
    servo.motor.obstacle = (-math.inf, math.inf)
    pair.engaged()


@either
@pytest.mark.parametrize(("joint", "way"), [(0, 1), (1, -1), (2, -1)])
def test_moving_back_at_once_after_a_block_is_no_new_block(side, joint, way):
    def moved_by(degrees):
        return [at + way * degrees * (each == joint) for each, at in enumerate(RAISED)]

    pair = Pair().engaged()
    motor = pair.servo(side, JOINTS[joint]).motor
    motor.obstacle = tuple(sorted((motor.shaft, -way * math.inf)))
    pair.target = counts(*[moved_by(40), RAISED][:: 1 - 2 * side])
    pair.until(lambda: pair.modes == [Mode.HOLD] * 2)
    # The other arm's long way makes this one's way back slow.
    pair.engaged(counts(*[moved_by(-10), (100, *RAISED[1:])][:: 1 - 2 * side]))


@either
def test_a_pair_that_holds_an_object_gets_back_to_full_speed_and_keeps_its_grip(side):
    pair = Pair().engaged(counts(*[(*RAISED[:5], 60)] * 2))
    block(gripper := pair.servo(side, "gripper"))
    pair.target = counts(*[(*RAISED[:5], 0)] * 2)
    pair.run(2)
    pair.tick(Verb.HOLD)
    pair.engaged(counts(*[(40, *RAISED[1:5], 0)] * 2))
    pair.run(1)
    assert pair.modes == [Mode.ACTIVE] * 2
    assert gripper.position - pair.goals[side][5] == pytest.approx(GRIP_ERROR, abs=1)


@pytest.mark.parametrize("bad", [(*counts(RAISED), *[math.nan] * 6), counts(NEAR), counts(NEAR, NEAR, NEAR)])
def test_a_bad_target_for_either_holds_both(bad):
    pair = Pair().waving()
    pair.target = bad
    seen = pair.run(0.3)
    assert not moved(seen, 0) and not moved(seen, 1)
    assert [each.condition for each in coordinator.joined(pair.states).findings] == [Condition.BAD_TARGET]


def test_a_parking_pair_can_be_told_to_drive():
    pair = Pair().engaged()
    pair.tick(Verb.PARK)
    pair.run(0.3)
    pair.engaged()


def test_they_park_together_and_end_when_both_are_limp():
    pair = Pair().engaged(counts(RAISED, NEAR))
    pair.tick(Verb.FINISH)
    seen = pair.until(lambda: pair.output.done)
    assert abs(moved(seen, 0)[-1] - moved(seen, 1)[-1]) <= 2
    assert pair.torque() == [0, 0]


@either
@pytest.mark.parametrize("condition", [Condition.REBOOTED, Condition.BLOCKED, Condition.FOLLOWER_LOST])
def test_a_mishap_while_parking_holds_the_other_until_it_is_told_to_park_again(condition, side):
    pair = Pair().engaged(counts(*[(80, *RAISED[1:])] * 2))
    pair.tick(Verb.PARK)
    MISHAPS[condition](pair, side)
    seen = pair.until(lambda: pair.modes[side] != Mode.PARKING)
    assert pair.modes[1 - side] == Mode.HOLD
    assert not moved([seen[-2], *pair.run(0.5)], 1 - side)
    if condition == Condition.FOLLOWER_LOST:
        pair.tick(Verb.PARK)
        pair.until(lambda: pair.torque()[1 - side] == 0)


@either
@pytest.mark.parametrize("condition", [Condition.REBOOTED, Condition.FOLLOWER_LOST])
def test_the_daemons_end_does_not_pull_one_arm_away_from_one_that_must_stay(condition, side):
    pair = Pair().waving()
    MISHAPS[condition](pair, side)
    pair.run(0.5)
    pair.tick(Verb.FINISH)
    assert pair.output.done and pair.modes[1 - side] == Mode.HOLD and pair.torque()[1 - side] == 6


@either
def test_a_hot_servo_parks_both(side):
    pair = Pair().waving()
    pair.servo(side, "shoulder_lift").motor.celsius = 67
    pair.until(lambda: Mode.PARKING in pair.modes)
    assert pair.modes == [Mode.PARKING] * 2
    pair.until(lambda: pair.torque() == [0, 0])


@either
@pytest.mark.parametrize("mishap", [*MISHAPS.values(), lambda pair, side: pair.unpowered.add(side)])
def test_a_hot_arm_parks_whatever_happens_to_the_other(side, mishap):
    pair = Pair().waving()
    pair.servo(side, "shoulder_lift").motor.celsius = 67
    pair.until(lambda: Mode.PARKING in pair.modes)
    mishap(pair, 1 - side)
    pair.until(lambda: pair.torque()[side] == 0, seconds=6)


def test_a_new_fault_of_one_arm_is_a_stop_beside_an_old_fault_of_the_other():
    pair = Pair().waving()
    pair.servo(0, "elbow_flex").reboot()
    pair.run(0.5)
    before = pair.states
    pair.servo(1, "elbow_flex").reboot()
    pair.run(0.5)
    assert coordinator.new_stop(before, pair.states).arm == "right"


@pytest.mark.parametrize("seed", range(2))
def test_under_random_commands_and_faults_neither_is_driven_alone_or_too_fast(seed):
    chance, pair = random.Random(seed), Pair().waving()
    commands = [DRIVE, DRIVE, DRIVE, Verb.HOLD, Verb.PARK, Verb.CLEAR, Verb.RELEASE]
    for _ in range(600):
        if chance.random() < 0.02:
            chance.choice(list(MISHAPS.values()))(pair, chance.randrange(2))
        if chance.random() < 0.05:
            pair.unplugged, pair.findings = set(), ()
            for side, arm in enumerate(pair.arms):
                pair.servo(side, "shoulder_pan").motor.obstacle = (-math.inf, math.inf)
                arm.configure()
        before = pair.goals
        pair.tick(*[chance.choice(commands)] * (chance.random() < 0.05))
        left, right = pair.states
        assert left.engagement == right.engagement
        assert left.mode == right.mode or not {left.mode, right.mode} & set(DRIVEN)
        for old, new in zip(sum(before, ()), sum(pair.goals, ()), strict=True):
            assert old is None or new is None or abs(new - old) <= STEP


def test_a_pair_parks_only_if_each_arm_has_a_configured_or_a_remembered_rest_pose():
    left, right = Pair().engaged().states
    states = (left, replace(right, limp_pose=None))
    tick = Tick(0, 0, Stages(0, 0, 0, 0, 0), 0, Inputs(), coordinator.joined(states), Output(), (), None)
    s = Supervision(has_leader=True, has_rest_pose=(True, False), tick=replace(tick, pair=states))
    assert "`rest_pose` for both followers" in describe(s).refusals["park"]
    assert "park" not in describe(replace(s, has_rest_pose=(False, True))).refusals
