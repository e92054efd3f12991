"""The daemon's logic against each kit's motors, with the weight of the links."""

from random import Random

import pytest

from so101d.core.conditions import Condition
from so101d.core.joints import COUNTS_PER_DEGREE, JOINTS
from so101d.core.state import Mode, State, Verb
from so101d.sim.arms import FOLLOWER, KITS
from tests.core.test_hidden_turn import DRIVE, assert_caught
from tests.simulation import World
from tests.virtual import VirtualArm

pytestmark = pytest.mark.slow

UPRIGHT = (0, 0, -85, 0, 0, 30)
CARRIED = [("12v", 200), ("5v", 0), ("5v", 200), ("5v-weak", 0)]


def physical_arm(kit, grams=0):
    from so101d.sim.physics.physical_chain import PhysicalChain

    world = World()
    # The jaw's centre of mass lies about where an object would.
    world.model.body("jaw").mass += grams / 1000
    world.model.body("jaw").ipos[0] += 0.03 * bool(grams)
    world.data.qpos[6:9] = (0, -0.4, 0)
    arm = VirtualArm(chain=PhysicalChain(world, FOLLOWER, build=KITS[kit]))
    arm.run(1)
    return arm


def stretched(lift):
    return (0, lift, -85, 0, 0, 30)


def assert_stands(arm, seconds, *commands):
    start = arm.positions()
    arm.tick(*commands)
    for _ in range(arm.rules.ticks(seconds)):
        arm.tick()
        assert not arm.conditions
        assert arm.positions() == pytest.approx(start, abs=5)


@pytest.mark.parametrize(("kit", "grams"), CARRIED)
@pytest.mark.parametrize("path", [(60,), (75, 55)], ids=str)
def test_a_stretched_arm_is_not_blocked_and_does_not_sink(kit, grams, path):
    arm = physical_arm(kit, grams).drive_to(UPRIGHT)
    for lift in path:
        arm.target = arm.counts_of(stretched(lift))
        for _ in range(60):
            arm.tick()
            assert not arm.conditions
    assert_stands(arm, 3)
    assert arm.mode == Mode.ACTIVE


@pytest.mark.parametrize(("kit", "grams"), [("5v", 200), ("5v-weak", 0)])
@pytest.mark.parametrize("seed", range(6))
def test_an_arrival_that_leaves_the_overload_timer_running_does_not_lower_the_arm(kit, grams, seed):
    random = Random(seed)
    arm = physical_arm(kit, grams).drive_to(UPRIGHT).drive_to(stretched(random.uniform(20, 55)))
    arm.target = arm.counts_of(stretched(random.uniform(60, 75)))
    arm.run(0.7)
    arm.tick(*[Verb.HOLD] * (seed % 2))
    lifts = []
    for _ in range(90):
        # A lower count is a higher arm.
        assert arm.tick().goals[1] <= round(arm.target[1])
        assert not arm.conditions
        lifts.append(arm.positions()[1])
    assert lifts[-1] - min(lifts) < 7 * COUNTS_PER_DEGREE
    assert_stands(arm, 1)


@pytest.mark.parametrize(("kit", "grams"), CARRIED)
def test_it_stays_up_through_a_hold_and_a_restart_and_is_parked(kit, grams):
    arm = physical_arm(kit, grams)
    arm.drive_to(UPRIGHT).drive_to(stretched(60))
    assert_stands(arm, 2.5, Verb.HOLD)
    arm.state = State(limp_pose=arm.state.limp_pose)
    assert_stands(arm, 2.5)
    arm.tick(Verb.PARK)
    arm.run(7)
    assert (arm.mode, arm.state.fault) == (Mode.IDLE, None)


def test_too_much_weight_is_reported():
    arm = physical_arm("5v-weak", 200)
    arm.target = arm.counts_of(stretched(60))
    arm.tick(DRIVE)
    arm.run(6)
    assert Condition.BLOCKED in arm.conditions


@pytest.mark.parametrize("kit", KITS)
@pytest.mark.parametrize("turns", [-1, 1])
def test_a_hidden_turn_is_caught_despite_inertia(kit, turns):
    for joint in JOINTS:
        arm = physical_arm(kit)
        arm[joint].hide_turns(turns)
        assert_caught(arm, joint, DRIVE, seconds=0.8)
