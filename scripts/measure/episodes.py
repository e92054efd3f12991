"""How soon 500 episodes open in the episode browser, and what browsing costs a running daemon.

Usage: python scripts/measure/episodes.py CACHE [--prepare]. It needs `chromium`.

CACHE keeps the datasets, which `--prepare` makes without measuring. Their motion and pictures are scripted.
"""

import http.client
import math
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import cv2
import numpy as np
import pyarrow as pa
import yaml
from playwright.sync_api import sync_playwright

from so101d import Client
from so101d.datasets import file_io, layout, sidecar
from so101d.datasets.commit import commit
from so101d.datasets.journal import JournalWriter, Row, Setup, Slot, next_journal
from so101d.sim.emulator import emulator_process

CACHE = Path(sys.argv[1]).absolute()
EPISODES, ROWS, SIZE, SECONDS = 500, 300, (640, 480), 20
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
SHOWN = "#episode:has(#plots figure):has(#pictures:not(.behind) canvas)"
COMMAND = [sys.executable, "-m", "so101d"]


def record_one(root):
    setup = Setup("Move", 30, "degrees", dict.fromkeys(("up", "side"), SIZE), codec="av1")
    scene = cv2.resize(np.random.default_rng(0).integers(0, 255, (12, 32, 3), np.uint8), (1280, 480))
    journal = JournalWriter(next_journal(root), setup)
    for row in range(ROWS):
        pose = tuple(40 + 30 * math.sin(row / ROWS * (3 + joint)) for joint in range(6))
        picture = cv2.imencode(".jpg", scene[:, 2 * row :][:, : SIZE[0]])[1].tobytes()
        journal.append(Slot(Row(state=pose, action=pose, time_s=row / 30, driver="leader"), (picture,) * 2))
    journal.finish()
    commit(root, journal.path)


def copy_with(file, number, additions):
    table = file_io.read_table(file)
    for name, more in additions.items():
        column = pa.array(table[name].to_numpy() + more, table[name].type)
        table = table.set_column(table.column_names.index(name), name, column)
    file_io.write_table(file.with_stem(f"file-{number:03d}"), table)


def multiply(root):
    """As the recorder leaves them, with every file once for each episode. That is the slowest to list."""
    (listing,), (data,) = layout.episode_files(root), layout.data_files(root)
    videos = list(root.rglob("*.mp4"))
    counters = [name for name in file_io.read_table(listing).column_names if name.endswith("/file_index")]
    for number in range(1, EPISODES):
        rows = dict.fromkeys(("dataset_from_index", "dataset_to_index"), number * ROWS)
        copy_with(listing, number, dict.fromkeys(("episode_index", *counters), number) | rows)
        copy_with(data, number, {"episode_index": number, "index": number * ROWS})
        for video in videos:
            os.link(video, video.with_stem(f"file-{number:03d}"))
        for file in (sidecar.notes_file, sidecar.rows_file):
            shutil.copy(file(root, 0), file(root, number))
    totals = {
        "total_episodes": EPISODES,
        "total_frames": EPISODES * ROWS,
        "splits": {"train": f"0:{EPISODES}"},
    }
    file_io.write_json(root / layout.INFO, file_io.read_json(root / layout.INFO) | totals)


@contextmanager
def running(*arguments):
    """Gives the port that it names."""
    process = subprocess.Popen(
        [*COMMAND, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    try:
        port = next(int(found[1]) for line in process.stdout if (found := re.search(r"0\.1:(\d+)/", line)))
        threading.Thread(target=process.stdout.read, daemon=True).start()
        yield port
    finally:
        process.terminate()
        process.wait()


def ask(port, method, path):
    began = time.monotonic()
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(method, f"/api/v1/{path}")
        response = connection.getresponse()
        body = response.read()
        assert response.status == 200, body
    return time.monotonic() - began, body


def open_page(page, port, query="", began=None):
    began = began or time.monotonic()
    page.goto(f"http://127.0.0.1:{port}/episodes{query}")
    page.wait_for_selector(SHOWN)
    first = time.monotonic() - began
    page.wait_for_selector(f"#episode-{EPISODES - 1}", state="attached")
    return f"first picture after {first:.2f} s, whole list after {time.monotonic() - began:.2f} s"


def play(page):
    began = time.monotonic()
    page.click("#play")
    page.wait_for_selector(f"#clock:has-text('row {ROWS - 1}')")
    return time.monotonic() - began


def browse(port, ending):
    """Without a pause, and so faster than any page: each episode's plots, and every frame."""
    frames = 0
    version = re.search(rb'"version":"(\w+)"', ask(port, "GET", "episodes?dataset=data/own")[1])[1].decode()
    while time.monotonic() < ending:
        episode, query = frames // ROWS, f"dataset=data/own&version={version}"
        if not frames % ROWS:
            ask(port, "GET", f"episodes/{episode}?{query}")
        ask(port, "GET", f"episodes/{episode}/pictures?{query}&row={frames % ROWS}&count=30")
        frames += 30
    return frames


def watch(title, client, work):
    before = client.status()
    done = work(time.monotonic() + SECONDS)
    after = client.status()
    ticks, overruns, skipped = (after[key] - before[key] for key in ("ticks", "overruns", "skipped_slots"))
    print(f"{title}: {ticks} ticks, {overruns} overruns, {skipped} skipped slots", flush=True)
    return done


def stop_ms(port):
    times = [time.sleep(0.1) or ask(port, "POST", "commands/hold")[0] * 1e3 for _ in range(30)]
    return f"median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms"


def main():
    if not (CACHE / "ready").exists():
        shutil.rmtree(CACHE / "own", ignore_errors=True)
        record_one(CACHE / "own")
        multiply(CACHE / "own")
        (CACHE / "ready").touch()
    if "--prepare" in sys.argv:
        return
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS).new_page()
        page.set_default_timeout(120_000)
        began = time.monotonic()
        with running("dataset", "view", CACHE / "own") as port:
            print(f"From the start of `dataset view`: {open_page(page, port, began=began)}")
            print(f"The page, loaded again: {open_page(page, port)}")
            print(f"An episode of {ROWS / 30:g} s played in {play(page):.1f} s", flush=True)
        with emulator_process(Path(folder)) as config:
            settings = yaml.safe_load(config.read_text()) | {"web": {"datasets": {"data": str(CACHE)}}}
            config.write_text(yaml.safe_dump(settings))
            with running("serve", "-c", config, "--http", "0") as port:
                ask(port, "POST", "commands/teleop")
                print(f"Under a daemon, the first time: {open_page(page, port, '?dataset=data/own')}")
                page.goto("about:blank")
                client = Client(config)
                watch("Teleoperating", client, lambda _: time.sleep(SECONDS))
                frames = watch("While browsing", client, lambda ending: browse(port, ending))
                print(f"It served {frames / SECONDS:.0f} rows of two cameras a second.")
                print(f"STOP: {stop_ms(port)}")
                (busy := threading.Thread(target=browse, args=(port, time.monotonic() + 6))).start()
                print(f"STOP while browsing: {stop_ms(port)}")
                busy.join()


if __name__ == "__main__":
    main()
