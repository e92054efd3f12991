"""Removing episodes. The later ones are renumbered, since LeRobot finds everything by position."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from so101d.core.errors import Error, InputError
from so101d.datasets import layout, sidecar, stats
from so101d.datasets.commit import finish_commits, sync_tree
from so101d.datasets.draft import episode_table, with_totals
from so101d.datasets.layout import INFO, STATS, Entry, read_info, stored_units
from so101d.datasets.schema import require_v3
from so101d.datasets.transaction import clear_leftovers, locked, replacement, restore


def drop(root: Path, episodes: Collection[int]) -> int:
    """Returns how many episodes are left. A dropped episode's files may be missing or damaged."""
    root = root.resolve()
    restore(root)
    with locked(root):
        clear_leftovers(root)
        finish_commits(root)
        info = read_info(root)
        require_v3(root, info)
        stored_units(root)
        entries = layout.list_entries(root, info)
        held = layout.episodes_held(root, entries)
        _require_named(root, episodes, entries, held, layout.unlisted(info, entries, held))
        kept = [entry for entry in entries if entry.index not in episodes]
        if not kept:
            raise InputError(f"That would leave {root} empty, which LeRobot cannot load. Delete it instead.")
        try:
            with replacement(root) as draft:
                _rewrite(root, draft, entries, kept, held)
                _renumber_sidecar(draft, episodes, kept)
                sync_tree(draft)
        except OSError as error:
            raise Error(
                f"Cannot drop from {root}: {os.strerror(error.errno) if error.errno else error}. That needs "
                "free space, and a parent folder that is writable and on the same disk."
            ) from error
    return len(kept)


def _require_named(
    root: Path, named: Collection[int], entries: list[Entry], held: dict[Path, set[int]], unlisted: list[int]
) -> None:
    """Only listed rows are carried over, so any others must be ones that the user gives up."""
    homes = {entry.index: entry.data for entry in entries}
    if unknown := sorted(set(named) - {*homes, *unlisted}):
        raise InputError(f"{root} has no episode {unknown[0]}. `so101d dataset info` lists them.")
    for file, indices in held.items():
        if strays := sorted(index for index in indices if homes.get(index, file) != file):
            raise InputError(
                f"{file} holds rows of episode {strays[0]}, which belongs in {homes[strays[0]]}. "
                "`so101d dataset check` says what to do."
            )
    if unnamed := [index for index in unlisted if index not in named]:
        raise InputError(
            f"{root} does not list all its episodes in meta/episodes/. Restore meta/ from a copy, or give "
            f"those up too: add {' '.join(f'--episode {index}' for index in unnamed)}."
        )


def _rewrite(
    root: Path, draft: Path, entries: list[Entry], kept: list[Entry], readable: Iterable[Path]
) -> None:
    def copy_of(file: Path) -> Path:
        return draft / file.relative_to(root)

    starts = np.cumsum([0, *(entry.length for entry in kept)]).tolist()
    numbers = {entry.index: number for number, entry in enumerate(kept)}
    # A video that still holds a kept episode stays whole: cutting it would mean encoding it again.
    videos = [{clip.file for entry in some for clip in entry.clips.values()} for some in (entries, kept)]
    videos[1] |= {file.resolve() for file in videos[1]}
    rewritten = [*readable, *(entry.data for entry in entries), *layout.episode_files(root), root / INFO]
    for file in (*(videos[0] - videos[1]), *rewritten):
        copy_of(file).unlink(missing_ok=True)

    renumbered: dict[int, dict[str, stats.Stats]] = {}
    for file in dict.fromkeys(entry.data for entry in kept):
        table, parts = layout.read_table(file), []
        for entry in (entry for entry in kept if entry.data == file):
            number = numbers[entry.index]
            columns = {
                "episode_index": np.full(entry.length, number),
                "index": starts[number] + np.arange(entry.length),
            }
            with layout.reading(file):
                parts.append(_renumber(table, entry, columns))
            renumbered[number] = {name: stats.of_column(column) for name, column in columns.items()}
        layout.write_table(copy_of(file), pa.concat_tables(parts))

    every: list[dict[str, stats.Stats]] = []
    for file in layout.episode_files(root):
        table = layout.read_table(file)
        rows = [row for row in table.to_pylist() if row["episode_index"] in numbers]
        for row in rows:
            number = row["episode_index"] = numbers[row["episode_index"]]
            row["dataset_from_index"], row["dataset_to_index"] = starts[number : number + 2]
            for feature, values in renumbered[number].items():
                row.update(
                    {key: values[name] for name in values if (key := f"stats/{feature}/{name}") in row}
                )
        if rows:
            layout.write_table(copy_of(file), episode_table(rows, table.schema))
        every += map(stats.of_episode, rows)
    with layout.reading(root / INFO):
        if pooled := stats.pooled(every):
            (draft / STATS).unlink(missing_ok=True)
            layout.write_json(draft / STATS, pooled)
    layout.write_json(draft / INFO, with_totals(layout.read_json(root / INFO), len(kept), starts[-1]))


def _renumber(table: Any, entry: Entry, columns: dict[str, Any]) -> Any:
    own = table.filter(table["episode_index"].to_numpy() == entry.index)
    if len(own) != entry.length:
        raise InputError(f"Episode {entry.index} has {len(own)} of its {entry.length} rows. Drop it too.")
    for name, values in columns.items():
        field = own.schema.field(name)
        own = own.set_column(own.schema.get_field_index(name), field, pa.array(values, field.type))
    return own


def _renumber_sidecar(draft: Path, dropped: Collection[int], kept: list[Entry]) -> None:
    for file_of in (sidecar.notes_file, sidecar.rows_file):
        for index in dropped:
            file_of(draft, index).unlink(missing_ok=True)
        for number, entry in enumerate(kept):
            if (file := file_of(draft, entry.index)).exists():
                file.replace(file_of(draft, number))
