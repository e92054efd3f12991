import pytest

from so101d.core.calibration import LeaderMap
from so101d.core.readings import Reading
from so101d.sim.arms import FOLLOWER, LEADER

MIDDLE = (2047,) * 6


def readings(*positions):
    return tuple(None if position is None else Reading(position) for position in positions)


@pytest.mark.parametrize("units", ["degrees", "percent"])
def test_the_follower_takes_the_leaders_values(units):
    leader = (1000, 1500, 2000, 2500, 3000, 3100)
    target = LeaderMap(LEADER, FOLLOWER, units, MIDDLE).target(readings(*leader), patience=3)
    assert FOLLOWER.to_values(target, units) == pytest.approx(LEADER.to_values(leader, units))


def test_a_leader_crossing_the_seam_does_not_send_the_follower_the_long_way():
    following = LeaderMap(LEADER, FOLLOWER, "degrees", MIDDLE)
    rolls = [
        following.target(readings(*MIDDLE[:4], roll, 2500), 3)[4] for roll in (3500, 4090, 20, 300, 4000)
    ]
    assert rolls == pytest.approx([3500, 4090, 4116, 4396, 4000])


def test_a_briefly_silent_joint_keeps_its_value_and_a_long_silent_one_holds_the_arm():
    following = LeaderMap(LEADER, FOLLOWER, "degrees", MIDDLE)
    first = following.target(readings(*MIDDLE), 2)
    assert [following.target(readings(None, *MIDDLE[1:]), 2) for _ in range(3)] == [first, first, None]


@pytest.mark.parametrize(("leader", "wanted"), [(450, 450), (30, 4126)])
def test_only_a_leader_near_the_seam_is_taken_to_be_on_the_followers_side_of_it(leader, wanted):
    following = LeaderMap(LEADER, FOLLOWER, "degrees", (*MIDDLE[:4], 3640, 2500))
    assert following.target(readings(*MIDDLE[:4], leader, 2500), 3)[4] == pytest.approx(wanted)
