"""Which rows of which chunk are played, and when the policy is asked."""

import itertools

import numpy as np
import pytest

from so101d import Decline, Error, Spec
from so101d.policies.answers import checked_spec
from tests.policies.playback import StandIn, play

CALL, ROW = 0, 4


class Numbered:
    """Its pan is the number of the call, and its roll that of the row."""

    def __init__(self, length=100, **spec):
        self.spec, self.length, self.seen = Spec(units="degrees", **spec), length, []

    def __call__(self, obs):
        rows = np.zeros((self.length, len(obs.state)))
        rows[:, CALL], rows[:, ROW] = len(self.seen), np.arange(self.length)
        self.seen.append(obs)
        return rows


class Sweep(Numbered):
    """It goes on from the target that is due, so all its chunks lie on one line."""

    def __call__(self, obs):
        rows = super().__call__(obs)
        rows[:, ROW] += obs.unplayed[0, ROW] if len(obs.unplayed) else self.reached + 1
        rows[:, CALL], self.reached = 0, rows[-1, ROW]
        return rows

    reached = -1


@pytest.mark.parametrize("steps", [1, 7, 100])
def test_an_instant_policy_plays_the_first_rows_of_each_chunk(steps):
    run = play(Numbered(action_steps=steps), 250)
    assert run.asked_at == list(range(0, 250, steps))
    assert np.allclose(run.targets[:, [CALL, ROW]], [divmod(tick, steps) for tick in range(250)])


def test_a_policy_that_states_nothing_is_asked_whenever_it_is_free():
    policy = Numbered()
    assert play(policy, 20, latency=3).asked_at == list(range(0, 20, 3))
    assert not any(len(obs.unplayed) or obs.delay for obs in policy.seen)


@pytest.mark.parametrize("latency", [1, 3, 12, 30, 50])
@pytest.mark.parametrize("steps", [1, 10, 50, 100])
def test_no_row_is_lost_or_repeated_and_there_is_no_pause(steps, latency):
    run = play(Sweep(action_steps=steps), 400, latency)
    assert run.missed[:latency].all() and not run.missed[latency:].any()
    assert np.allclose(run.targets[latency:, ROW], np.arange(400 - latency))


@pytest.mark.parametrize("latency", [1, 3, 12])
def test_a_chunk_that_is_early_waits_for_its_turn(latency):
    calls = play(Numbered(action_steps=25), 200, latency).targets[latency:, CALL]
    # Within the blend, the number is already above that of the chunk before.
    assert np.array_equal(np.ceil(calls - 1e-6), np.arange(len(calls)) // 25)


def test_the_gap_between_two_chunks_closes_gradually():
    calls = play(Numbered(action_steps=25), 200, 6).targets[6:, CALL]
    assert np.diff(calls).max() < 0.15


def test_a_latency_that_varies_causes_no_pause():
    latencies = np.random.default_rng(0).uniform(8, 10.5, 100)
    assert not play(Sweep(50, action_steps=50), 1000, latencies.__getitem__).missed[11:].any()


@pytest.mark.parametrize("latency", [30, 150])
def test_a_model_too_slow_to_overlap_plays_whole_chunks_as_in_lerobot(latency):
    run = play(Numbered(50, action_steps=50), 3 * (latency + 50), latency)
    assert run.asked_at == [0, latency + 50, 2 * (latency + 50)]
    assert np.allclose(run.targets[~run.missed, ROW], np.tile(np.arange(50), 3))


def test_one_very_late_answer_loses_no_row():
    run = play(Sweep(50, action_steps=50), 500, lambda call: 120 if call == 2 else 3)
    played = run.targets[~run.missed, ROW]
    assert np.allclose(played, np.arange(len(played))) and run.missed.sum() < 125


@pytest.mark.parametrize("latency", [0, 5, 15, 24])
def test_a_model_is_not_asked_again_before_its_wait_has_ended(latency):
    def policy(obs):
        wait = 40 if obs.state[ROW] < 1 else 0
        return obs.state + np.outer((np.arange(50) - wait).clip(0), np.eye(6)[ROW])

    policy.spec = Spec(action_steps=50)
    assert play(policy, 200, latency).states[-1, ROW] > 50


def test_the_policy_is_told_the_unplayed_rows_and_the_delay():
    run = play(policy := Numbered(action_steps=30), 100, 4)
    first, second = policy.seen[:2]
    assert (first.unplayed.shape, first.delay) == ((0, 6), 0)
    assert run.asked_at[1] + second.delay == 4 + 30
    assert np.allclose(second.unplayed[:, ROW], np.arange(30 - second.delay, 100))


def test_a_new_engagement_asks_at_once_and_starts_at_the_first_row():
    run = play(policy := Numbered(action_steps=100), 60, 3, engagement=lambda tick: 1 + tick // 40)
    assert run.asked_at == [0, 40] and not len(policy.seen[1].unplayed)
    assert np.isnan(run.targets[40:43]).all() and np.allclose(run.targets[43:, ROW], np.arange(17))


def test_after_a_decline_the_arm_holds_and_the_policy_is_asked_again():
    calls = itertools.count()

    def policy(obs):
        if next(calls) in (1, 2):
            raise Decline("not now")
        return [obs.state] * 20

    policy.spec = Spec(action_steps=10)
    run = play(policy, 30)
    assert run.asked_at == [0, 10, 11, 12, 22] and list(np.flatnonzero(run.missed)) == [10, 11]


def test_a_lower_speed_plays_the_same_rows_for_longer():
    run = play(Numbered(action_steps=10), 80, speed=0.25)
    assert run.asked_at == [0, 40] and np.allclose(run.targets[:40, ROW], np.arange(40) / 4)


@pytest.mark.parametrize("speed", [0.3, 0.6, 0.7, 0.9])
@pytest.mark.parametrize("latency", [0, 2])
@pytest.mark.parametrize("spec", [{"action_steps": 1}, {"action_steps": 10}, {"temporal_ensemble": 0.01}])
def test_any_speed_gives_its_own_pace(spec, latency, speed):
    rows = play(Sweep(**spec), 100, latency, speed=speed).targets[latency:, ROW]
    assert np.allclose(rows, speed * np.arange(len(rows)))


@pytest.mark.parametrize("coefficient", [0.01, 0, -0.5, 10])
def test_an_ensemble_is_the_weighted_mean_of_the_chunks_that_cover_a_tick(coefficient):
    run = play(Numbered(20, temporal_ensemble=coefficient), 50)
    for tick, target in enumerate(run.targets):
        calls = np.arange(max(tick - 19, 0), tick + 1)
        mean = np.average(calls, weights=np.exp(-coefficient * (calls - calls[0])))
        assert np.allclose(target[[CALL, ROW]], [mean, tick - mean])


@pytest.mark.parametrize("latency", [1, 4])
def test_an_ensemble_is_asked_as_often_as_it_can_answer(latency):
    assert play(Sweep(temporal_ensemble=0.01), 40, latency).asked_at[2:] == list(range(0, 40, latency))[2:]


def test_a_slow_ensemble_keeps_its_chunks_in_step_and_starts_anew_with_each_engagement():
    assert np.allclose(play(Sweep(temporal_ensemble=0.01), 200, 7).targets[7:, ROW], np.arange(193))
    run = play(Numbered(temporal_ensemble=0.01), 21, engagement=lambda tick: 1 + tick // 20)
    assert np.allclose(run.targets[20, [CALL, ROW]], [20, 0])


@pytest.mark.parametrize(("speed", "expected"), [(1, [18, 19]), (0.5, [36, 38]), (0.1, [190, 190])])
def test_earlier_frames_are_those_of_the_ticks_before_while_the_ring_holds_them(speed, expected):
    policy = Numbered(action_steps=20, image_history=2, cameras=["up"])
    play(policy, 201, speed=speed, images=lambda tick: {"up": np.full((2, 2, 3), tick, np.uint8)})
    first, second = ([each["up"].max() for each in obs.image_history] for obs in policy.seen[:2])
    assert first == [0, 0] and second == expected


@pytest.mark.parametrize(
    "fields",
    [
        {"action_steps": 0},
        {"action_steps": 2.5},
        {"action_steps": True},
        {"temporal_ensemble": float("nan")},
        {"temporal_ensemble": 0.01, "action_steps": 5},
        {"image_history": 9},
    ],
)
def test_a_wrong_spec_is_refused(fields):
    with pytest.raises(Error, match=next(iter(fields))):
        checked_spec(Spec(**fields))


@pytest.mark.slow
def test_a_model_of_real_demonstrations_leaves_its_start_at_any_latency(shared):
    model = StandIn(shared / "datasets/pick_place_tape")
    assert model.departures(3, ticks=200) == 0
    assert [model.departures(latency, action_steps=100) for latency in (0, 3, 30, 90)] == [50] * 4
    assert model.departures(3, runs=5, temporal_ensemble=0.01) == 5
