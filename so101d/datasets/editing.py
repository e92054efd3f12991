"""Making an edit: in place or as a new dataset, and all of it or nothing."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import av

from so101d.core.errors import Error, InputError
from so101d.core.text import counted, printable
from so101d.datasets import layout
from so101d.datasets.commit import finish_commits, sync_tree
from so101d.datasets.journal import journals
from so101d.datasets.layout import Entry
from so101d.datasets.plan import Plan
from so101d.datasets.ranges import as_text, chosen
from so101d.datasets.reader import Dataset
from so101d.datasets.transaction import clear_leftovers, creation, locked, replacement, restore
from so101d.datasets.writer import write


def edit(
    root: Path, out: Path | None, plan_for: Callable[[Dataset], Plan], given_up: Sequence[str] = ()
) -> Plan:
    """Without `out` it changes `root`. The plan leaves out `given_up`, whose files may be in any state."""
    if out:
        return create(out, [root], lambda: plan_for(_without(Dataset(root, show_progress=True), given_up)))
    root = root.resolve()
    restore(root)
    with locked(root), writing(root):
        clear_leftovers(root)
        finish_commits(root)
        dataset = Dataset(root, show_progress=True)
        if (version := dataset.info.codebase_version) != "v3.0":
            raise InputError(
                f"{root} is in format {version}, which so101d reads but does not change. "
                "Add --out NEW to write the result as a new dataset, in format v3.0."
            )
        plan = plan_for(_without(dataset, given_up, in_place=True))
        if plan.parts:
            with replacement(root) as draft:
                write(plan, draft, in_place=True)
                sync_tree(draft)
    return plan


def create(out: Path, roots: Sequence[Path], make_plan: Callable[[], Plan]) -> Plan:
    for root in roots:
        if out.resolve().is_relative_to(root.resolve()):
            raise InputError(f"--out {out} is {root}, or lies inside it. Give a new folder beside it.")
    check_new(out)
    plan = make_plan()
    with writing(out), creation(out) as draft:
        write(plan, draft, in_place=False)
        sync_tree(draft)
    return plan


def left_behind(dataset: Dataset) -> Iterator[str]:
    """What a copy lacks, though the user did not leave it out."""
    root = printable(dataset.root)
    if gone := [entry.index for entry in dataset.listing if not os.path.lexists(entry.data)]:
        yield f"{root} has no rows for these episodes, so they are left out: {as_text(gone)}."
    if unsaved := len(journals(dataset.root)):
        recover = f"`so101d dataset recover {layout.quoted(dataset.root)}`"
        yield f"Left out {counted(unsaved, 'unsaved episode')} of {root}. Save them with {recover}."


def check_new(out: Path) -> None:
    with writing(out):
        if os.path.lexists(layout.beside(out, "old")):
            raise InputError(f"An edit of {out} was interrupted. Run `so101d dataset recover {out}`.")
        if os.path.lexists(out) and not (out.is_dir() and not any(out.iterdir())):
            raise InputError(f"{out} exists, and is left as it is. Give a new folder with --out.")


def selected(dataset: Dataset, episodes: Sequence[str]) -> list[Entry]:
    """All of them, if none is named."""
    if not episodes:
        return dataset.entries
    numbers = chosen(episodes, {entry.index for entry in dataset.entries})
    return [entry for entry in dataset.entries if entry.index in numbers]


@contextmanager
def writing(root: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, av.FFmpegError) as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or error
        raise Error(
            f"Cannot write {root}: {cause}. Nothing was changed. An edit needs free space, and a parent "
            "folder that is writable and on the same disk."
        ) from error


def _without(dataset: Dataset, given_up: Sequence[str], in_place: bool = False) -> Dataset:
    root, listing = dataset.root, dataset.listing
    if not (in_place or given_up):
        return dataset
    held = layout.episodes_held(root, listing)
    unlisted = layout.unlisted(dataset.info, listing, held) if dataset.info.codebase_version == "v3.0" else []
    homes = {entry.index: entry.data for entry in listing}
    named = chosen(given_up, {*homes, *unlisted}) if given_up else set()
    if in_place:
        _require_listed(root, homes, held, set(unlisted) - named)
    # The reader refuses a dataset with unlisted episodes.
    entries = listing if unlisted else dataset.entries
    dataset.entries = [entry for entry in entries if entry.index not in named]
    return dataset


def _require_listed(
    root: Path, homes: dict[int, Path], held: dict[Path, set[int]], unnamed: Collection[int]
) -> None:
    """Only listed rows are carried over, so any others must be ones that the user gives up."""
    for file, indices in held.items():
        if strays := sorted(index for index in indices if homes.get(index, file) != file):
            raise InputError(
                f"{file} holds rows of episode {strays[0]}, which belongs in {homes[strays[0]]}. "
                "`so101d dataset check` says what to do."
            )
    if unnamed:
        raise InputError(
            f"{root} does not list all its episodes in meta/episodes/. Restore meta/ from a copy, or give "
            f"those up too: add --episode {as_text(unnamed)} to `so101d dataset drop`."
        )
