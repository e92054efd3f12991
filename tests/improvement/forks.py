"""A task for `nearest`: sweep the pan, and end with the lift raised. Half the demonstrations lower it."""

import numpy as np

from so101d import Observation
from so101d.datasets.commit import commit
from so101d.datasets.episodes import Episode
from so101d.datasets.journal import JournalWriter, Row, Setup, Slot, next_journal
from so101d.policies.answers import ask
from tests.kinds.sweeps import pose

ROWS = 60
GOOD, BAD = [1, 3], [0, 2]


def demonstration(index):
    """They part in mid-sweep. The first, which is the closest to the start, is a bad one."""
    side = 1 if index in GOOD else -1
    rows = np.array([pose(row, side * max(row - 20, 0), 0.1 * index) for row in range(ROWS + 1)], np.float32)
    return Episode(index, rows[:-1], rows[1:])


def attempt(policy, rng):
    """The rows of an arm that does just as it is told, and whether it succeeded."""
    policy.reset(rng)
    state, rows = pose(), []
    for tick in range(ROWS - 10):
        answer = ask(policy, policy.spec, Observation(state, time=tick / 30))
        decisions = (answer.decision,) if answer.decision else ()
        target = answer.rows[0]
        rows.append(row_of(state, target, tick, "policy", decisions))
        state = target
    return rows, bool(state[1] > 0)


def success(policy, trials=100):
    rng = np.random.default_rng(1)
    return np.mean([attempt(policy, rng)[1] for _ in range(trials)])


def row_of(state, action, tick, driver, decisions=()):
    return Row(
        state=state.tolist(), action=action.tolist(), time_s=tick / 30, driver=driver, decisions=decisions
    )


def append(root, rows, succeeded):
    journal = JournalWriter(next_journal(root), Setup("fork", 30, "degrees", {}))
    for row in rows:
        journal.append(Slot(row))
    if succeeded is not None:
        journal.mark("success" if succeeded else "failure")
    journal.finish()
    commit(root, journal.path)
    return root


def write_demonstrations(root, labelled=True, order=range(4)):
    for index in order:
        episode = demonstration(index)
        rows = [
            row_of(*pair, tick, "leader")
            for tick, pair in enumerate(zip(episode.states, episode.actions, strict=True))
        ]
        append(root, rows, index in GOOD if labelled else None)
    return root


def write_trials(root, policy, count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        append(root, *attempt(policy, rng))
    return root
