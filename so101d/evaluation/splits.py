"""Which rows a policy is fitted on."""

from typing import NamedTuple

import numpy as np

from so101d.core.errors import InputError
from so101d.datasets.reading import Episode
from so101d.datasets.spans import numbers_in


class Split(NamedTuple):
    fitted: list[Episode]
    held_out: list[Episode]


def episodes_in(episodes: list[Episode], text: str) -> list[Episode]:
    wanted = numbers_in(text, episodes[-1].index + 1, "--episodes")
    # To `record`, a lone number is a count.
    if text.strip().isdigit():
        number = int(text)
        raise InputError(
            f"--episodes {number} could be a count or one episode. Give 0:{number}, or {number}:{number + 1}."
        )
    if chosen := [episode for episode in episodes if episode.index in wanted]:
        return chosen
    raise InputError(f"--episodes {text} names none of these episodes. `so101d dataset info` lists them.")


def split_episodes(episodes: list[Episode], holdout: int | None) -> Split:
    """The last episodes are held out: by default ten, or a fifth when there are under twenty."""
    if len(episodes) < 2:
        raise InputError("The dataset has one episode, so none can be held out. Record at least two.")
    if holdout is None:
        holdout = 10 if len(episodes) >= 20 else max(1, len(episodes) // 5)
    if holdout >= len(episodes):
        raise InputError(
            f"--holdout {holdout} leaves none of the {len(episodes)} episodes to fit on. "
            f"Give at most {len(episodes) - 1}."
        )
    return Split(episodes[:-holdout], episodes[-holdout:])


def split_frames(split: Split) -> Split:
    """As many rows held out, but drawn from all over. Their neighbours in time stay behind: a leak."""
    episodes = split.fitted + split.held_out
    held = np.random.default_rng(0).permutation(count_rows(episodes)) < count_rows(split.held_out)
    masks = np.split(held, np.cumsum([len(episode.states) for episode in episodes])[:-1])

    def rows_where(wanted: bool) -> list[Episode]:
        return [
            Episode(episode.index, episode.states[mask == wanted], episode.actions[mask == wanted])
            for episode, mask in zip(episodes, masks, strict=True)
            if wanted in mask
        ]

    return Split(rows_where(False), rows_where(True))


def count_rows(episodes: list[Episode]) -> int:
    return sum(len(episode.states) for episode in episodes)
