"""Time and peak memory of editing: beside `lerobot-edit-dataset`, and from 50 to 500 episodes.

Usage: python scripts/measure/editing.py CACHE LEROBOT_PYTHON [--prepare]

CACHE keeps the datasets, which `--prepare` makes without measuring. Their motion and pictures are scripted.
"""

import json
import math
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

CACHE, LEROBOT = Path(sys.argv[1]).absolute(), Path(sys.argv[2]).absolute().with_name("lerobot-edit-dataset")
OUT = CACHE / "out"
ROWS = 300


def measured(*command):
    """Seconds, and the peak resident memory in MB."""
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(CACHE / "hf")}
    with (CACHE / "log").open("w") as log:
        started = time.monotonic()
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit((CACHE / "log").read_text()[-2000:])
    return time.monotonic() - started, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def ours(*arguments, out=OUT):
    shutil.rmtree(out, ignore_errors=True)
    return measured(sys.executable, "-m", "so101d", "dataset", *arguments, "--out", out)


def theirs(*arguments, out=OUT):
    shutil.rmtree(out, ignore_errors=True)
    return measured(LEROBOT, "--new_repo_id=local/out", f"--new_root={out}", *arguments)


def their_merge(roots, out=OUT):
    names = json.dumps([f"local/part{at}" for at in range(len(roots))])
    places = json.dumps(list(map(str, roots)))
    return theirs(
        "--operation.type=merge", f"--operation.repo_ids={names}", f"--operation.roots={places}", out=out
    )


def their_drop(root):
    which = ("--operation.type=delete_episodes", "--operation.episode_indices=[3]")
    return theirs("--repo_id=local/set", f"--root={root}", *which)


def record_one(root, size):
    """In a process of its own: a child's peak memory counts from its parent's."""
    import cv2
    import numpy as np

    from so101d.datasets.commit import commit
    from so101d.datasets.journal import JournalWriter, Row, Setup, Slot, next_journal

    setup = Setup("Move", 30, "degrees", dict.fromkeys(("up", "side"), size), codec="av1")
    scene = cv2.resize(
        np.random.default_rng(0).integers(0, 255, (24, 64, 3), np.uint8), (2 * size[0], size[1])
    )
    journal = JournalWriter(next_journal(root), setup)
    for row in range(ROWS):
        share = min(max((row - 45) / 210, 0), 1)
        pose = tuple(40 + 30 * math.sin(share * (3 + joint)) for joint in range(6))
        picture = cv2.imencode(".jpg", scene[:, int(share * size[0]) :][:, : size[0]])[1].tobytes()
        journal.append(
            Slot(Row(state=pose, action=pose, time_s=row / 30, driver="leader"), (picture, picture))
        )
    journal.finish()
    commit(root, journal.path)


def prepare():
    for name, size in (("large", (640, 480)), ("small", (160, 120))):
        shutil.rmtree(CACHE / name, ignore_errors=True)
        if not (child := os.fork()):
            record_one(CACHE / name, size)
            os._exit(0)
        os.waitpid(child, 0)
    for name, seed, count in (("own-50", "large", 50), ("own-5", "large", 5), ("25", "small", 25)):
        ours("merge", *[CACHE / seed] * count, out=CACHE / name)
    # LeRobot's merge puts many episodes in each file, as its recorder does.
    for name, part, count in (("shared-10", "own-5", 2), ("50", "25", 2), ("500", "50", 10)):
        their_merge([CACHE / part] * count, CACHE / name)
    (CACHE / "ready").touch()


def main():
    CACHE.mkdir(parents=True, exist_ok=True)
    if not (CACHE / "ready").exists():
        prepare()
    if "--prepare" in sys.argv:
        return
    print(
        "| Edit | Data | so101d | LeRobot | Times as fast | Share of the memory |\n|---|---|---|---|---|---|"
    )
    for name, label in (("shared-10", "10 episodes in shared files"), ("own-50", "50 episodes, a file each")):
        root = CACHE / name
        for edit, (a, b) in (
            ("Merge with itself", (ours("merge", root, root), their_merge([root, root]))),
            ("Drop one episode", (ours("drop", root, "--episodes", 3), their_drop(root))),
        ):
            cells = (f"{seconds:.1f} s, {memory:.0f} MB" for seconds, memory in (a, b))
            print(
                f"| {edit} | {label} | {' | '.join(cells)} | {b[0] / a[0]:.1f} | {a[1] / b[1]:.2f} |",
                flush=True,
            )
    print("\n| Edit | 50 episodes | 500 episodes | Time grows | Memory grows |\n|---|---|---|---|---|")
    for edit, *flags in (("merge",), ("drop", "--episodes", 3), ("trim",)):
        a, b = (ours(edit, *[CACHE / name] * (1 + (edit == "merge")), *flags) for name in ("50", "500"))
        cells = (f"{seconds:.1f} s, {memory:.0f} MB" for seconds, memory in (a, b))
        print(f"| `{edit}` | {' | '.join(cells)} | {b[0] / a[0]:.1f} | {b[1] / a[1]:.2f} |", flush=True)
    shutil.rmtree(OUT)


if __name__ == "__main__":
    main()
