"""Small datasets in any layout, as other programs write them, and ways to damage one."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from so101d.core.joints import JOINTS

NAMES = [f"{joint}.pos" for joint in JOINTS]
COUNTERS = ("timestamp", "frame_index", "episode_index", "index", "task_index")


def motion(episode, width=6, rows=20):
    """Each joint has values of its own."""
    return np.float32(np.linspace(0, 20, rows)[:, None] + 7 * np.arange(width) - 60 + episode)


def write_v21(root, columns=None, episodes=3, tasks=("pick",), rows=20):
    """`columns` maps each feature to its names, and to a function from an episode's number to its values."""
    columns = columns or dict.fromkeys(("action", "observation.state"), (NAMES, motion))
    features = {
        key: {"dtype": "float32", "shape": [values(0).shape[1]], "names": names}
        for key, (names, values) in columns.items()
    }
    features |= {
        key: {"dtype": "float32" if key == "timestamp" else "int64", "shape": [1]} for key in COUNTERS
    }
    (root / "meta").mkdir(parents=True)
    (root / "data/chunk-000").mkdir(parents=True)
    listing, statistics, steps = [], [], np.arange(rows)
    for episode in range(episodes):
        own, task = {key: values(episode) for key, (_, values) in columns.items()}, episode % len(tasks)
        counters = (np.float32(steps / 30), steps, [episode] * rows, episode * rows + steps, [task] * rows)
        table = {key: values.tolist() for key, values in own.items()} | dict(
            zip(COUNTERS, counters, strict=True)
        )
        pq.write_table(pa.table(table), root / f"data/chunk-000/episode_{episode:06d}.parquet")
        listing.append({"episode_index": episode, "tasks": [tasks[task]], "length": rows})
        figures = {
            key: {name: getattr(values, name)(0).tolist() for name in ("min", "max", "mean", "std")}
            | {"count": [rows]}
            for key, values in own.items()
        }
        statistics.append({"episode_index": episode, "stats": figures})
    sentences = [{"task_index": at, "task": task} for at, task in enumerate(tasks)]
    for name, lines in (("episodes", listing), ("episodes_stats", statistics), ("tasks", sentences)):
        (root / f"meta/{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    info = {"codebase_version": "v2.1", "fps": 30, "features": features, "total_episodes": episodes}
    info["data_path"] = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
    (root / "meta/info.json").write_text(json.dumps(info | {"total_frames": episodes * rows}))
    return root


def edit_json(file, change):
    document = json.loads(file.read_text())
    change(document)
    file.write_text(json.dumps(document))


def edit_info(root, **changes):
    edit_json(root / "meta/info.json", lambda info: info.update(changes))


def edit_feature(root, key, **changes):
    edit_json(root / "meta/info.json", lambda info: info["features"][key].update(changes))


def edit_text(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


def edit_cell(file, column, row, value):
    table = pq.read_table(file)
    cells = table[column].to_pylist()
    cells[row] = value
    at = table.column_names.index(column)
    pq.write_table(table.set_column(at, column, pa.array(cells)), file)
