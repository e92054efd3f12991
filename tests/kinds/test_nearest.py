from collections import Counter

import numpy as np
import pytest

from so101d import Decline, Observation
from so101d.datasets.episodes import Episode
from so101d.kinds import nearest
from tests.kinds.sweeps import fitted_policy, line, pose

PLAIN = {"horizon": 1, "history": 0, "keep_idle": True}
LIFTS = np.array([0.5, 1.0, 2.0, 3.0])
DRAWS = 2000


def points(*states):
    """One episode for each pose, whose action is its number."""
    return [Episode(at, np.float32([state]), np.float32([pose(at)])) for at, state in enumerate(states)]


def test_the_chunk_is_what_the_closest_demonstration_did_next():
    policy = fitted_policy([line(3), line(7, lift=4)], horizon=3, history=0)
    action = policy(Observation(pose(10.2, 3)))
    assert action.targets.tolist() == [pose(pan, 4).tolist() for pan in (12, 13, 14)]
    assert (action.source, action.probability) == (7, 1)


@pytest.mark.parametrize(("space", "target"), [("absolute", pose(12, 1)), ("delta", pose(12.125, 0.5))])
def test_neighbours_are_averaged_as_poses_or_as_offsets(space, target):
    policy = fitted_policy([line(0, 0.75), line(1, 1.25)], neighbours=2, action_space=space, **PLAIN)
    assert policy(Observation(pose(10.125, 0.5))).targets[0] == pytest.approx(target)


def test_scaling_makes_a_joint_that_hardly_moves_count():
    episodes = points(pose(0, 2), pose(5, 0), pose(-100, 0), pose(100, 0))
    sources = [
        fitted_policy(episodes, scaled=on, **PLAIN)(Observation(pose())).source for on in (False, True)
    ]
    assert sources == [0, 1]


def test_history_tells_the_way_out_from_the_way_back():
    out = line(0)
    back = Episode(1, out.states[::-1], np.float32(out.states[::-1] - pose(2)))
    for direction, source in ((1, 0), (-1, 1)):
        history = [pose(30 - direction * ago) for ago in (3, 2, 1)]
        action = fitted_policy([out, back], history=3)(Observation(pose(30), history=history))
        assert action.source == source
        assert action.targets[0, 0] == 30 + 2 * direction


def test_it_advances_while_the_arm_lags():
    policy = fitted_policy([line()], horizon=3, history=0)
    pans = [policy(Observation(pose(10), time=tick / 30)).targets[0, 0] for tick in range(5)]
    assert pans == [12, 13, 14, 15, 16]


def softmax(temperature):
    return np.exp(-LIFTS / temperature) / np.exp(-LIFTS / temperature).sum()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"select": "greedy"}, [1, 0, 0, 0]),
        ({"select": "epsilon-greedy", "epsilon": 0.4}, [0.7, 0.1, 0.1, 0.1]),
        ({"select": "softmax"}, softmax(1)),
        ({"select": "softmax", "temperature": 3.0}, softmax(3)),
        ({"select": "softmax", "temperature": 1e-6}, [1, 0, 0, 0]),
    ],
)
@pytest.mark.slow
def test_choices_are_as_frequent_as_the_formula_says(options, expected):
    episodes = [line(index, lift) for index, lift in enumerate([*LIFTS, 4.0])]
    policy, rng, counts = (
        fitted_policy(episodes, neighbours=4, **options),
        np.random.default_rng(0),
        Counter(),
    )
    for _ in range(DRAWS):
        policy.reset(rng)
        action = policy(Observation(pose(10)))
        assert action.probability == pytest.approx(expected[action.source])
        counts[action.source] += 1
    for source, chance in enumerate(expected):
        assert abs(counts[source] - DRAWS * chance) <= 4 * np.sqrt(DRAWS * chance * (1 - chance))


def test_two_ways_round_an_obstacle_are_not_averaged():
    detour = np.outer(20 * np.sin(np.linspace(0, np.pi, 60)), pose(0, 1))
    paths = [np.float32(line().states + side * detour) for side in (1, -1)]
    episodes = [Episode(index, path[:-1], path[1:]) for index, path in enumerate(paths)]

    def lift_at_the_obstacle(policy, seed):
        policy.reset(np.random.default_rng(seed))
        state = pose()
        for tick in range(30):
            state = policy(Observation(state, time=tick / 30)).targets[0]
        return round(state[1])

    assert lift_at_the_obstacle(fitted_policy(episodes, neighbours=2, horizon=30), 0) == 0
    choosing = fitted_policy(episodes, select="softmax")
    lifts = [lift_at_the_obstacle(choosing, seed) for seed in range(12)]
    assert set(lifts) == {20, -20}
    assert lifts == [lift_at_the_obstacle(choosing, seed) for seed in range(12)]


def test_it_declines_far_from_the_data_and_goes_on_when_the_arm_is_back():
    policy = fitted_policy([line(0), line(1, lift=1)])
    assert policy(Observation(pose(10))).source == 0
    with pytest.raises(Decline, match=r"far from every demonstration \(40, limit .*elbow_flex"):
        policy(Observation(pose(11, 0, 40), time=1 / 30))
    assert policy(Observation(pose(30), time=2 / 30)).targets[0, 0] == 32


def test_how_far_is_too_far_comes_from_the_data():
    small = line()
    large = Episode(0, small.states * 5, small.actions * 5)
    beside = Observation(pose(10, 15))
    assert fitted_policy([large])(beside).source == 0
    with pytest.raises(Decline):
        fitted_policy([small])(beside)


def test_at_its_end_it_starts_again_only_where_a_demonstration_starts():
    def pans(episode):
        policy, state = fitted_policy([episode]), pose()
        for tick in range(150):
            state = policy(Observation(state, time=tick / 30)).targets[0]
            yield state[0]

    with pytest.raises(Decline, match="has ended"):
        list(pans(line()))
    circle = np.float32([pose(20 - 20 * np.cos(at), 20 * np.sin(at)) for at in np.linspace(0, 2 * np.pi, 61)])
    assert max(list(pans(Episode(0, circle[:-1], circle[1:])))[90:]) == pytest.approx(40)


def test_the_inexact_search_of_a_large_table_still_finds_a_pose_that_it_holds(monkeypatch):
    monkeypatch.setattr(nearest, "EXACT_ROWS", 100)
    states = np.random.default_rng(0).uniform(-50, 50, (5000, 6)).astype(np.float32)
    policy = fitted_policy([Episode(0, states, -states)], neighbours=1, **PLAIN)
    for state in states[::100]:
        assert policy(Observation(state)).targets[0] == pytest.approx(-state)
    with pytest.raises(Decline):
        policy(Observation([150] * 6))


@pytest.mark.parametrize("exact_rows", [nearest.EXACT_ROWS, 5])
def test_the_end_of_a_demonstration_is_not_far_from_it(monkeypatch, exact_rows):
    monkeypatch.setattr(nearest, "EXACT_ROWS", exact_rows)
    shown = line()
    policy = fitted_policy([shown], horizon=50, history=0)
    for state, action in zip(shown.states[20:], shown.actions[20:], strict=True):
        policy.reset(np.random.default_rng(0))
        assert policy(Observation(state)).targets[0] == pytest.approx(action)
    with pytest.raises(Decline, match="far from every"):
        policy(Observation(pose(59, 0, 40)))


def test_a_demonstration_that_ends_in_motion_is_followed_to_its_end():
    states = np.float32([pose(row / 10 + 5 * max(row - 185, 0)) for row in range(201)])
    policy, state = fitted_policy([Episode(0, states[:-1], states[1:])], keep_idle=True), pose()
    with pytest.raises(Decline, match="has ended"):
        for tick in range(300):
            state = policy(Observation(state, time=tick / 30)).targets[0]
    assert state == pytest.approx(states[-1])
