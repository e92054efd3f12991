"""Changing task sentences."""

from collections.abc import Sequence
from dataclasses import replace

from so101d.core.errors import InputError
from so101d.core.text import listed, sentence_key
from so101d.datasets.editing import selected
from so101d.datasets.plan import Plan, source_of
from so101d.datasets.reader import Dataset


def retask_plan(dataset: Dataset, episodes: Sequence[str], task: str, old: str | None) -> Plan:
    """With `old`, only the rows that have that sentence change."""
    if not (task := task.strip()):
        raise InputError('A task cannot be blank. Give one, as in --task "Pick up the tape".')
    wanted = {entry.index for entry in selected(dataset, episodes)}
    reworded: dict[str | None, str] = {None: task}
    if old is not None:
        present = {index: dataset.tasks_of(index) for index in dataset.progress(sorted(wanted), "Reading")}
        known = dict.fromkeys(sentence for sentences in present.values() for sentence in sentences)
        reworded = {it: task for it in known if sentence_key(it) == sentence_key(old)}
        if not reworded:
            quoted = listed(f'"{sentence}"' for sentence in known)
            raise InputError(f"None of these episodes has the task given with --from. They have: {quoted}.")
        wanted = {index for index, sentences in present.items() if reworded.keys() & sentences}
    source = source_of(dataset, dataset.entries)
    parts = (replace(it, reworded=reworded) if it.entry.index in wanted else it for it in source.parts())
    return Plan.of(source, parts)
