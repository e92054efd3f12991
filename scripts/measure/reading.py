"""How `dataset info`, `dataset check` and `eval --policy` grow with the episodes.

Usage: python scripts/measure/reading.py CACHE [--prepare]

CACHE keeps the datasets, which `--prepare` makes without measuring.
"""

import json
import resource
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from so101d.datasets import file_io, layout, stats
from so101d.datasets.draft import write_tasks
from so101d.datasets.journal import Setup
from so101d.datasets.schema import new_info

SIZES, ROWS, SIDE, FPS = (500, 5000), 10, 32, 30
CAMERA = "observation.images.up"
POLICY = "def policy(obs):\n    return obs.state + 0 * obs.images['up'].mean()\n"


def film(file, frames):
    file.parent.mkdir(parents=True)
    rng = np.random.default_rng(0)
    pictures = [av.VideoFrame.from_ndarray(rng.integers(0, 255, (SIDE, SIDE, 3), np.uint8)) for _ in range(7)]
    pictures = [each.reformat(format="yuv420p") for each in pictures]
    with av.open(str(file), "w") as container:
        stream = container.add_stream("libx264", FPS, {"g": "2", "preset": "ultrafast", "threads": "1"})
        stream.width = stream.height = SIDE
        for number in range(frames):
            (frame := pictures[number % 7]).pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def make(root, episodes):
    """As LeRobot lays it out, with all episodes in one file of each kind."""
    index, numbers = np.arange(episodes * ROWS), np.arange(episodes)
    values = np.float32(50 * np.sin(index[:, None] / 40 + np.arange(6)))
    vectors = pa.FixedSizeListArray.from_arrays(values.ravel(), 6)
    rows = {"action": vectors, "observation.state": vectors, "timestamp": np.float32(index % ROWS / FPS)}
    rows |= {
        "frame_index": index % ROWS,
        "episode_index": index // ROWS,
        "index": index,
        "task_index": 0 * index,
    }
    (root / "data/chunk-000").mkdir(parents=True)
    pq.write_table(pa.table(rows), root / "data/chunk-000/file-000.parquet", row_group_size=ROWS)
    listing = {"episode_index": numbers, "tasks": [["wave"]] * episodes, "length": [ROWS] * episodes}
    for prefix in ("data", f"videos/{CAMERA}", "meta/episodes"):
        listing |= {f"{prefix}/chunk_index": 0 * numbers, f"{prefix}/file_index": 0 * numbers}
    for end, first in (("from", numbers * ROWS), ("to", (numbers + 1) * ROWS)):
        listing |= {f"dataset_{end}_index": first, f"videos/{CAMERA}/{end}_timestamp": first / FPS}
    file_io.write_table(root / "meta/episodes/chunk-000/file-000.parquet", pa.table(listing))
    film(root / f"videos/{CAMERA}/chunk-000/file-000.mp4", len(index))
    write_tasks(root, ["wave"])
    file_io.write_json(
        root / layout.STATS, dict.fromkeys(("action", "observation.state"), stats.of_column(values))
    )
    info = new_info(Setup("wave", FPS, "percent", {"up": (SIDE, SIDE)}))
    totals = {"total_episodes": episodes, "total_frames": len(index), "total_tasks": 1}
    (root / layout.INFO).write_text(json.dumps(info | totals))


def seconds(*arguments):
    """Of processor time."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(
        [sys.executable, "-m", "so101d", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(cache):
    for size in SIZES:
        if not (cache / str(size) / layout.INFO).exists():
            make(cache / str(size), size)
    if "--prepare" in sys.argv:
        return
    (policy := cache / "policy.py").write_text(POLICY)
    print(f"| Command | {SIZES[0]:,} episodes | {SIZES[1]:,} episodes | Ratio |\n|---|---|---|---|")
    for command in ("dataset info", "dataset check", "eval --policy"):
        times = []
        for size in SIZES:
            options = [f"{policy}:policy", "--holdout", size // 5] if command.startswith("eval") else []
            times.append(seconds(*command.split(), *options, cache / str(size)))
        print(
            f"| `{command}` | {times[0]:.1f} s | {times[1]:.1f} s | {times[1] / times[0]:.1f} |", flush=True
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
