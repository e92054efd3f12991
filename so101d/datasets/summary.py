"""What `dataset info` shows. It reads metadata alone."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from so101d.datasets import layout, sidecar
from so101d.datasets.health import verdict
from so101d.datasets.journal import journals
from so101d.datasets.layout import read_info, stored_units


def summarize(root: Path) -> dict[str, Any]:
    info = read_info(root)
    cameras = {
        name: {"size": feature.shape[1::-1], "codec": (feature.info or {}).get("video.codec")}
        for name, feature in info.cameras.items()
    }
    episodes = []
    for entry in layout.list_entries(root, info)[: info.total_episodes]:
        notes = sidecar.read_notes(root, entry.index)
        episodes.append(
            {
                "episode": entry.index,
                "rows": entry.length,
                "tasks": entry.tasks,
                "verdict": verdict(notes.problems) if notes and notes.problems is not None else None,
                "outcome": notes.outcome if notes else None,
            }
        )
    return {
        "format": info.codebase_version,
        "robot_type": info.robot_type,
        "fps": info.fps,
        "units": stored_units(root),
        "rows": info.total_frames,
        "cameras": cameras,
        "unsaved_episodes": len(journals(root)),
        "episodes": episodes,
    }


def as_lines(summary: dict[str, Any]) -> Iterator[str]:
    fps, episodes = summary["fps"], summary["episodes"]
    yield f"format    LeRobot {summary['format']}, {summary['robot_type']}"
    yield f"episodes  {len(episodes)}, {summary['rows']} rows, {summary['rows'] / fps:.1f} s at {fps:g} Hz"
    yield f"units     {summary['units'] or 'not stated'}"
    for name, camera in summary["cameras"].items():
        yield f"camera    {name}, {'x'.join(map(str, camera['size']))}, {camera['codec'] or 'unknown codec'}"
    if any(outcomes := [each["outcome"] for each in episodes]):
        counts = (f"{outcomes.count(kind)} {kind or 'none'}" for kind in ("success", "failure", None))
        yield f"outcomes  {', '.join(counts)}"
    if summary["unsaved_episodes"]:
        yield f"unsaved   {summary['unsaved_episodes']}; unless recording, run `so101d dataset recover`"
    yield f"\n{'episode':>7}{'rows':>7}{'seconds':>9}  task"
    for each in episodes:
        tasks = "; ".join(each["tasks"])
        notes = "".join(f"  [{each[key]}]" for key in ("outcome", "verdict") if each[key])
        yield f"{each['episode']:>7}{each['rows']:>7}{each['rows'] / fps:>9.1f}  {tasks}{notes}"
