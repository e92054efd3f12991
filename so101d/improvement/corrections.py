"""What the operator drove in a policy's trials, as episodes of their own."""

from collections.abc import Sequence

from so101d.core.errors import InputError
from so101d.datasets.editing import selected
from so101d.datasets.plan import Part, Plan, source_of
from so101d.datasets.reader import Dataset
from so101d.kinds.fit_inputs import read_takeovers


def corrections_plan(trials: Dataset, episodes: Sequence[str]) -> Plan:
    source = source_of(trials, selected(trials, episodes))
    entries = {entry.index: entry for entry in source.entries}
    takeovers = read_takeovers(trials.root, trials.stored_units or "degrees", trials.fps)
    parts = [
        Part(source, entries[each.motion.index], each.rows, excerpt=True)
        for each in takeovers
        if each.motion.index in entries
    ]
    if not parts:
        raise InputError(f"These episodes of {trials.root} hold no take-over. Leave out --episodes.")
    return Plan.of(source, parts)
