"""What `dataset info` shows. It reads metadata alone."""

from pathlib import Path
from typing import Any

from so101d.datasets import layout, sidecar
from so101d.datasets.health import verdict
from so101d.datasets.journal import journals
from so101d.datasets.layout import read_info, stored_units


def summarize(root: Path) -> dict[str, Any]:
    info = read_info(root)
    cameras = {
        key.removeprefix(layout.CAMERA_PREFIX): {
            "size": info.features[key].shape[1::-1],
            "codec": (info.features[key].info or {}).get("video.codec"),
        }
        for key in layout.video_keys(info)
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
