"""Writes what the importable so101d offers and stores into a folder. scripts/pin-release runs it."""

import json
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pyarrow.parquet as pq
import yaml

import so101d
from tests.compatibility.surface import PARTS, output, running
from tests.rig import wait_until


def store(folder, target):
    """Two episodes, the journal of a third that a kill cut short, and the daemon's tick log."""
    with running(folder, "emulate", "--dir", ".") as emulator:
        wait_until(lambda: "follower" in emulator.out)
        config = yaml.safe_load(emulator.out)
        config["cameras"] = {"up": config["cameras"]["up"] | {"width": 32, "height": 24}}
        (folder / "tiny.yaml").write_text(yaml.safe_dump(config | {"tick_log": {"folder": "log"}}))
        with running(folder, "serve", "-c", "tiny.yaml"):
            client = so101d.Client(folder / "tiny.yaml")
            wait_until(lambda: _is_ready(client), 120)
            client.record(folder / "dataset", task="Pick", episodes=2, episode_seconds=0.5, reset_seconds=0.5)
            wait_until(lambda: client.status()["recording"] is None)
            wait_until(lambda: not client.status()["episodes_being_saved"], 120)
            client.record(folder / "dataset", task="Cut short")
            wait_until(lambda: client.status()["recording"]["seconds"] > 0.7)
    output(folder, "dataset", "label", "dataset", "--success", 0, "--failure", 1)
    shutil.copytree(folder / "dataset", target / "dataset", ignore=shutil.ignore_patterns(".so101d"))
    shutil.copy(next(folder.glob("dataset/.so101d/*.journal")), target / "killed.journal")
    shutil.copy(min(folder.glob("log/**/*.mcap")), target / "killed.mcap")
    output(folder, "dataset", "recover", "dataset")
    rows = pq.read_table(
        max(folder.glob("dataset/data/*/*.parquet")), columns=["action", "observation.state"]
    )
    info = json.loads(output(folder, "dataset", "info", "dataset", "--json"))
    (target / "recovered.json").write_text(json.dumps({"info": info, "rows": rows.to_pydict()}) + "\n")


def _is_ready(client):
    with suppress(so101d.Error):
        status = client.status()
        return status["mode"] == "idle" and status["cameras"]["up"]["live"]
    return False


def main(target):
    target.mkdir()
    with tempfile.TemporaryDirectory() as folder:
        store(Path(folder), target)
    surface = {}
    for name, part in PARTS.items():
        with tempfile.TemporaryDirectory() as folder:
            surface[name] = sorted(set(part(Path(folder))))
        print(f"{name}: {len(surface[name])} facts")
    (target / "surface.json").write_text(json.dumps(surface, indent=0) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
