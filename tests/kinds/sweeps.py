"""Small demonstrations with known answers, as episodes, as policies and as datasets."""

import numpy as np

from so101d.datasets.commit import commit
from so101d.datasets.episodes import Episode
from so101d.datasets.journal import JournalWriter, Row, Setup, Slot, next_journal
from so101d.kinds import fit, policy_of, recipe_for


def pose(*first):
    return np.array([*first, 0, 0, 0, 0, 0, 0][:6], float)


def line(index=0, lift=0.0, rows=60):
    """The pan grows by one a row, and each action is two ahead of its state."""
    states = np.array([pose(row, lift) for row in range(rows)], np.float32)
    return Episode(index, states, np.float32(states + pose(2)))


def fitted_policy(episodes, kind="nearest", **options):
    return policy_of(fit(episodes, "degrees", 30, recipe_for(kind, 30, **options)))


def write_dataset(root, episodes):
    for episode in episodes:
        journal = JournalWriter(next_journal(root), Setup("sweep", 30, "degrees", {}))
        rows = zip(episode.states.tolist(), episode.actions.tolist(), strict=True)
        for row, (state, action) in enumerate(rows):
            journal.append(Slot(Row(state=state, action=action, time_s=row / 30, driver="leader")))
        journal.finish()
        commit(root, journal.path)
    return root
