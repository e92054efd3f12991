"""Outcomes given afterwards. They go in each episode's notes, where those of a recording are."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from so101d.core.errors import InputError
from so101d.datasets import file_io, sidecar
from so101d.datasets.journal import TrialOutcome
from so101d.datasets.layout import read_info
from so101d.datasets.ranges import chosen
from so101d.datasets.reader import Dataset
from so101d.datasets.transaction import locked
from so101d.files.disk import write_atomically


def read_outcomes(root: Path) -> dict[int, TrialOutcome | None]:
    """Of every episode, by its number."""
    notes = {episode: sidecar.read_notes(root, episode) for episode in _numbers(root)}
    return {episode: each.outcome if each else None for episode, each in notes.items()}


def label(root: Path, typed: Mapping[TrialOutcome | None, Sequence[str]]) -> None:
    """`typed` gives the episodes for each outcome, as text. All is checked before anything is written."""
    # For its message about a dataset that a drop has left elsewhere.
    read_info(root)
    with locked(root):
        present = set(_numbers(root))
        wanted = _by_episode(typed, present)
        # Damage elsewhere would otherwise show only in the listing, once the labels are written.
        for episode in present - wanted.keys():
            sidecar.read_notes(root, episode)
        write_outcomes(root, wanted)


def write_outcomes(root: Path, wanted: Mapping[int, TrialOutcome | None]) -> None:
    """The caller holds the lock."""
    changed = {}
    for episode, outcome in wanted.items():
        file = sidecar.notes_file(root, episode)
        notes = file_io.read_json(file) if file.exists() else {}
        if notes:
            with file_io.reading(file):
                msgspec.convert(notes | {"outcome": outcome}, sidecar.Notes)
        if notes.get("outcome") != outcome:
            changed[file] = notes | {"outcome": outcome}
    for file, notes in changed.items():
        write_atomically(file, f"{json.dumps(notes, indent=4)}\n".encode())


def _numbers(root: Path) -> list[int]:
    return [entry.index for entry in Dataset(root).entries]


def _by_episode(
    typed: Mapping[TrialOutcome | None, Sequence[str]], present: set[int]
) -> dict[int, TrialOutcome | None]:
    wanted: dict[int, TrialOutcome | None] = {}
    for outcome, texts in typed.items():
        option = f"--{outcome or 'clear'}"
        for episode in sorted(chosen(texts, present, option)) if texts else ():
            if wanted.setdefault(episode, outcome) != outcome:
                raise InputError(
                    f"Episode {episode} is under both --{wanted[episode] or 'clear'} and {option}. "
                    "Name it once. A range A:B ends at B-1."
                )
    return wanted
