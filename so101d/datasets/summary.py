"""What `dataset info` shows. It reads the metadata and the joint values, and no picture."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from so101d.core.text import printable
from so101d.datasets import sidecar, trials
from so101d.datasets.features import Camera
from so101d.datasets.file_io import FileError
from so101d.datasets.health import verdict
from so101d.datasets.journal import journals
from so101d.datasets.layout import Entry
from so101d.datasets.reader import CONVENTIONS, Dataset

_ORIGINS = {"old": ", under LeRobot's old names", "phosphobot": ", under phosphobot's names"}


@dataclass
class _Listing:
    episodes: list[dict[str, Any]] = field(default_factory=list)
    tried: list[trials.Trial] = field(default_factory=list)
    failures: list[FileError] = field(default_factory=list)


def summarize(root: Path, show_progress: bool = False) -> dict[str, Any]:
    dataset, listing = Dataset(root, show_progress), _Listing()
    joints, remarks = None, []
    entries = dataset.entries
    try:
        joints, remarks = dataset.joints, list(dataset.remarks())
    except FileError as error:
        listing.failures.append(error)
    sound = []
    for entry in dataset.progress(entries, "Reading"):
        try:
            sound += [dataset.episode(entry.index)] if joints else []
        except FileError as error:
            listing.failures.append(error)
        _add(listing, dataset, entry)
    if sound and (doubt := dataset.doubt(sound)):
        remarks.append(". ".join(doubt))
    if failures := listing.failures:
        more = " `so101d dataset check` lists all that is wrong." if len(failures) > 1 else ""
        remarks.append(f"{failures[0]}{more}")
    results = trials.results(listing.tried)
    return {
        "format": dataset.info.codebase_version,
        "robot_type": dataset.info.robot_type,
        "fps": dataset.fps,
        "units": dataset.stored_units,
        "looks_like": dataset.convention(sound) if sound else None,
        "arms": len(joints.rig.arms) if joints else None,
        "names": joints.origin if joints else None,
        "rows": sum(entry.length for entry in entries),
        "cameras": {name: _camera(camera) for name, camera in dataset.cameras.items()},
        "unsaved_episodes": len(journals(root)),
        "notes": remarks,
        "episodes": listing.episodes,
        "trials": [asdict(each) for each in results],
        "comparisons": [asdict(each) for each in trials.verdicts(results)],
    }


def _camera(camera: Camera) -> dict[str, Any]:
    storage = "images" if camera.in_rows else "video"
    return {"size": list(camera.size or ()), "codec": camera.codec, "depth": camera.depth, "storage": storage}


def _add(listing: _Listing, dataset: Dataset, entry: Entry) -> None:
    tasks, notes, helped = dataset.tasks_of(entry.index), sidecar.Notes(), False
    try:
        notes = dataset.notes(entry.index) or notes
        if notes.policy and notes.outcome and (rows := dataset.sidecar_rows(entry.index)):
            helped = notes.taken_over(rows["driver"].unique().to_pylist())
    except FileError as error:
        listing.failures.append(error)
    listing.tried.append(
        trials.Trial(notes.policy, next(iter(tasks), ""), notes.outcome, helped, notes.policy_date)
    )
    listing.episodes.append(
        {
            "episode": entry.index,
            "rows": entry.length,
            "tasks": tasks,
            "verdict": None if notes.problems is None else verdict(notes.problems),
            "outcome": notes.outcome,
            "policy": notes.policy,
        }
    )


def as_lines(summary: dict[str, Any]) -> Iterator[str]:
    fps, episodes = summary["fps"], summary["episodes"]
    yield from map(printable, _heading(summary))
    yield f"\n{'episode':>7}{'rows':>7}{'seconds':>9}  task"
    for each in episodes:
        tasks = "; ".join(each["tasks"])
        notes = "".join(f"  [{each[key]}]" for key in ("outcome", "verdict") if each[key])
        yield printable(f"{each['episode']:>7}{each['rows']:>7}{each['rows'] / fps:>9.1f}  {tasks}{notes}")
    results = [trials.Result(**each) for each in summary["trials"]]
    yield from trials.as_lines(results, [trials.Verdict(**each) for each in summary["comparisons"]])


def _heading(summary: dict[str, Any]) -> Iterator[str]:
    fps, episodes = summary["fps"], summary["episodes"]
    yield f"format    LeRobot {summary['format']}, {summary['robot_type']}"
    yield f"episodes  {len(episodes)}, {summary['rows']} rows, {summary['rows'] / fps:.1f} s at {fps:g} Hz"
    if summary["arms"]:
        yield f"arms      {summary['arms']}{_ORIGINS.get(summary['names'], '')}"
    guess = f"; the values look like {CONVENTIONS[summary['looks_like']]}" if summary["looks_like"] else ""
    yield f"units     {summary['units'] or 'not stated'}{guess}"
    for name, camera in summary["cameras"].items():
        storage = (
            "pictures in the rows" if camera["storage"] == "images" else camera["codec"] or "unknown codec"
        )
        size = "x".join(map(str, camera["size"])) or "unknown size"
        unused = ", left out of fitting" * camera["depth"]
        yield f"{'depth' if camera['depth'] else 'camera':<10}{name}, {size}, {storage}{unused}"
    if any(outcomes := [each["outcome"] for each in episodes]):
        counts = (f"{outcomes.count(kind)} {kind or 'none'}" for kind in ("success", "failure", None))
        yield f"outcomes  {', '.join(counts)}"
    if summary["unsaved_episodes"]:
        yield f"unsaved   {summary['unsaved_episodes']}; unless recording, run `so101d dataset recover`"
    yield from (f"note      {note}" for note in summary["notes"])
