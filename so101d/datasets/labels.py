"""Outcomes given afterwards. They go in each episode's notes, where those of a recording are."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from so101d.core.errors import InputError
from so101d.datasets import layout, sidecar
from so101d.datasets.episodes import numbers_in
from so101d.datasets.journal import TrialOutcome
from so101d.datasets.layout import read_info, stored_units
from so101d.datasets.transaction import locked
from so101d.files.disk import write_atomically


def read_outcomes(root: Path) -> dict[int, TrialOutcome | None]:
    """Of every episode, by its number."""
    notes = {episode: sidecar.read_notes(root, episode) for episode in range(_count(root))}
    return {episode: each.outcome if each else None for episode, each in notes.items()}


def label(root: Path, typed: Mapping[TrialOutcome | None, Sequence[str]]) -> None:
    """`typed` gives the episodes for each outcome, as text. All is checked before anything is written."""
    # For its message about a dataset that a drop has left elsewhere.
    read_info(root)
    with locked(root):
        count, changed = _count(root), {}
        wanted = _by_episode(typed, count)
        # Damage elsewhere would otherwise show only in the listing, once the labels are written.
        for episode in set(range(count)) - wanted.keys():
            sidecar.read_notes(root, episode)
        for episode, outcome in wanted.items():
            file = sidecar.notes_file(root, episode)
            notes = layout.read_json(file) if file.exists() else {}
            if notes.get("outcome") != outcome:
                changed[file] = notes | {"outcome": outcome}
        for file, notes in changed.items():
            write_atomically(file, f"{json.dumps(notes, indent=4)}\n".encode())


def _count(root: Path) -> int:
    info = read_info(root)
    # It refuses a sidecar of a newer version.
    stored_units(root)
    if len(layout.list_entries(root, info)) < info.total_episodes:
        raise InputError(f"{root} does not list all its episodes. `so101d dataset check` says what to do.")
    return info.total_episodes


def _by_episode(
    typed: Mapping[TrialOutcome | None, Sequence[str]], count: int
) -> dict[int, TrialOutcome | None]:
    wanted: dict[int, TrialOutcome | None] = {}
    for outcome, texts in typed.items():
        option = f"--{outcome or 'clear'}"
        for episode in sorted(numbers_in(",".join(texts), count, option)) if texts else ():
            if wanted.setdefault(episode, outcome) != outcome:
                raise InputError(
                    f"Episode {episode} is under both --{wanted[episode] or 'clear'} and {option}. "
                    "Name it once. A range A:B ends at B-1."
                )
    return wanted
