"""Decision processes small enough to solve by hand."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax

from so101d.improvement import tabular
from so101d.improvement.tabular import DecisionProcess, Experience, Step, offers

pytestmark = pytest.mark.slow


def process(offered, actions, discount):
    """Each action is its reward, and its chance of leading to each state."""
    moves = [[leads.get(state, 0) for state in range(len(offered))] for _, leads in actions]
    rewards = np.array([reward for reward, _ in actions], float)
    return DecisionProcess(offers(offered), rewards, sparse.csr_array(np.array(moves, float)), discount)


# Take 0.5 now, or go on to a state with a prize and two traps. A random walker should take the 0.5.
LEDGE = process([[0, 1], [2, 3, 4]], [(0.5, {}), (0, {1: 1}), (0, {}), (1, {}), (0, {})], 0.9)
LEDGE_BEST, LEDGE_RANDOM = [0.5, 0.9, 0, 1, 0], [0.5, 0.3, 0, 1, 0]
# Take 0.6, or try for 1 with an even chance, again and again: q = 0.9 * (1 + q) / 2.
RETRY = process([[0, 1], [2]], [(0.6, {}), (0, {0: 0.5, 1: 0.5}), (1, {})], 0.9)
RETRY_BEST = [0.6, 9 / 11, 1]
SOLVED = [(LEDGE, LEDGE_BEST), (RETRY, RETRY_BEST)]


def play(game, chances_of, episodes, rng):
    moves, played = game.moves.toarray(), []
    for _ in range(episodes):
        state, steps = 0, []
        while state < len(game.offered):
            offered = np.unique(game.offered[state])
            chances = chances_of(offered)
            taken = chances.cumsum().searchsorted(rng.random())
            steps.append(Step(offered, chances, taken, game.rewards[offered[taken]]))
            state = moves[offered[taken]].cumsum().searchsorted(rng.random())
        played.append(steps)
    return Experience(played, game.discount)


def at_random(game):
    return play(game, lambda offered: softmax(0.0 * offered), 3000, np.random.default_rng(0))


@pytest.mark.parametrize("method", [tabular.value_iteration, tabular.policy_iteration])
@pytest.mark.parametrize(("game", "best"), SOLVED)
def test_planning_finds_the_optimal_values(method, game, best):
    assert method(game) == pytest.approx(best, abs=1e-7)


def test_the_planners_agree_on_a_random_process():
    rng = np.random.default_rng(0)
    moves = sparse.csr_array(rng.dirichlet(np.full(21, 0.1), 60)[:, :20])
    game = DecisionProcess(np.arange(60).reshape(20, 3), rng.normal(size=60), moves, 0.95)
    assert tabular.policy_iteration(game) == pytest.approx(tabular.value_iteration(game), abs=1e-6)


@pytest.mark.parametrize(("game", "best"), SOLVED)
def test_q_learning_finds_the_optimal_values_from_a_random_walk(game, best):
    assert tabular.q_learning(at_random(game), np.zeros(len(best))) == pytest.approx(best, abs=0.02)


@pytest.mark.parametrize("method", [tabular.monte_carlo, tabular.sarsa])
def test_an_on_policy_method_finds_the_values_of_the_walk_itself(method):
    assert method(at_random(LEDGE), np.zeros(5)) == pytest.approx(LEDGE_RANDOM, abs=0.02)


@pytest.mark.parametrize("method", [tabular.monte_carlo, tabular.sarsa])
@pytest.mark.parametrize(("game", "best"), SOLVED)
def test_rounds_of_control_reach_the_optimal_values(method, game, best):
    table, rng = np.zeros(len(best)), np.random.default_rng(0)
    for epsilon in (1, 0.5, 0.2, 0.02):

        def chances(offered, epsilon=epsilon, table=table):
            return epsilon / len(offered) + (1 - epsilon) * (offered == offered[table[offered].argmax()])

        table = method(play(game, chances, 1000, rng), table)
    assert table == pytest.approx(best, abs=0.03)


@pytest.mark.parametrize(("game", "best"), SOLVED)
def test_rounds_of_reinforce_reach_the_optimal_return(game, best):
    table, rng = np.zeros(len(best)), np.random.default_rng(0)
    for _ in range(25):
        experience = play(game, lambda offered, table=table: softmax(table[offered]), 200, rng)
        table = tabular.reinforce(experience, table)
    assert softmax(table[:2])[1] > 0.95
    assert experience.returns[experience.taken == 1].mean() == pytest.approx(best[1], abs=0.02)


@pytest.mark.parametrize(
    "method", [tabular.monte_carlo, tabular.sarsa, tabular.q_learning, tabular.reinforce]
)
def test_an_action_that_was_never_offered_keeps_its_value(method):
    experience = Experience([[Step(np.array([0, 1]), np.array([0.5, 0.5]), 0, 1.0)]], 0.9)
    assert method(experience, np.array([0, 0, 0.7]))[2] == pytest.approx(0.7)
