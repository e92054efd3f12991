"""Measures `so101d record` on an emulated rig with two 640x480 cameras. It needs the `test` extra.

It records one episode, and goes straight on into a second while the first is encoded.

Example: python scripts/measure/recording.py --seconds 600
"""

import argparse
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import psutil

from so101d.servos.registers import GOAL_POSITION
from so101d.sim.rig import Rig

NEWS = {"began": "Episode 0 is being", "ended": "Episode 0 has ended", "saved": "Episode 0 is saved"}


def memory_mb(main):
    """PSS, and RSS as an upper bound: PSS shares out the libraries that the emulator has loaded too."""
    each = [process.memory_full_info() for process in (main, *main.children(recursive=True))]
    return sum(info.pss for info in each) / 1e6, sum(info.rss for info in each) / 1e6


def record(rig, root, seconds, codec):
    """Gives the times of the news and of the goal writes at the wire, and samples of memory."""
    times, goals, memory = {}, [], []

    def on_request(request):
        if any(address == GOAL_POSITION.address for _, address, _ in request.writes()):
            goals.append(request.time)

    def read_log():
        for line in daemon.stderr:
            print(line, end="", file=sys.stderr)
            times.update({name: time.monotonic() for name, words in NEWS.items() if words in line})

    rig.follower.chain.on_request = on_request
    command = [sys.executable, "-m", "so101d", "record", root, "-c", rig.config, "--task", "measure"]
    flags = ["--episode-seconds", str(seconds), "--reset-seconds", "0", "--codec", codec]
    daemon = psutil.Popen([*command, *flags], stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    threading.Thread(target=read_log, daemon=True).start()
    while "saved" not in times:
        if daemon.poll() is not None:
            sys.exit("The recording ended early.")
        with suppress(psutil.Error):
            memory.append((time.monotonic(), *memory_mb(daemon)))
        time.sleep(0.25)
    daemon.send_signal(signal.SIGINT)
    if daemon.wait():
        sys.exit("The recording failed.")
    return times, goals, memory


def report_recording(root, times, goals, memory):
    # Imported late, so that this process shares none of its pages with the saver.
    import pyarrow.parquet as pq

    began, ended, saved = (times[name] for name in NEWS)

    def gap_ms(start, end):
        return max(b - a for a, b in pairwise(goals) if start <= b and a <= end) * 1e3

    def pss(start, end):
        return [sample for moment, sample, _ in memory if start <= moment <= end]

    print(f"largest gap in goal writes, within the episode   {gap_ms(began, ended):.1f} ms")
    print(f"  in the two seconds around its end              {gap_ms(ended - 1, ended + 1):.1f} ms")
    print(f"  while it was encoded, for {saved - ended:5.1f} s              {gap_ms(ended, saved):.1f} ms")
    for episode, file in enumerate(sorted(root.glob("meta/so101d/*.parquet"))):
        rows = pq.read_table(file).to_pylist()
        lost, repeated = (sum(sum(row[key]) for row in rows) for key in ("frame_lost", "frame_repeated"))
        missed = sum(row["repeated"] for row in rows)
        print(
            f"episode {episode}: {len(rows)} rows, {missed} missed; frames: {lost} lost, {repeated} repeated"
        )
    tenth = (ended - began) / 10
    first, last = (statistics.median(pss(start, start + tenth)) for start in (began, ended - tenth))
    print(f"PSS in the episode's first and last tenth        {first:.0f} and {last:.0f} MB")
    print(f"peak PSS, with the encoder                       {max(pss(0, saved)):.0f} MB")
    print(f"peak of the summed RSS                           {max(rss for *_, rss in memory):.0f} MB")


def report_commits(root, codec):
    """One-second episodes with small pictures, so that any cost which grows with the dataset shows."""
    import cv2
    import numpy as np

    from so101d.datasets.commit import commit
    from so101d.datasets.journal import JournalWriter, Row, Setup, Slot, next_journal

    setup = Setup("measure", 30, "degrees", dict.fromkeys(("up", "side"), (64, 64)), codec)
    picture = cv2.imencode(".jpg", np.full((64, 64, 3), 128, np.uint8))[1].tobytes()
    slot = Slot(Row(state=(0.0,) * 6, action=(0.0,) * 6, time_s=0, driver="leader"), (picture, picture))
    seconds = []
    for _ in range(502):
        journal = JournalWriter(next_journal(root), setup)
        for _ in range(30):
            journal.append(slot)
        journal.finish()
        started = time.perf_counter()
        commit(root, journal.path)
        seconds.append(time.perf_counter() - started)
    early, late = (statistics.median(seconds[nth - 3 : nth + 2]) * 1e3 for nth in (5, 500))
    print(f"commit of the 5th and the 500th (medians of 5)   {early:.0f} and {late:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="the episode's length")
    parser.add_argument("--codec", choices=["h264", "av1"], default="h264")
    parser.add_argument("--skip-commits", action="store_true", help="do not time 500 commits")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with Rig(folder / "rig") as rig:
            measured = record(rig, folder / "long", options.seconds, options.codec)
        report_recording(folder / "long", *measured)
        if not options.skip_commits:
            report_commits(folder / "many", options.codec)


main()
