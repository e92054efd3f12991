"""A very noisy bus, switches and recovery, at the wire: python wire.py PICK_PLACE_TAPE"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import bare_loop, exchanges, slots_without_goal

from so101d import Client
from tests.rig import Bench, wait_until

SECONDS = 45


def watch(bench, title, meanwhile=lambda: time.sleep(SECONDS)):
    with bare_loop() as bare:
        since = time.monotonic()
        meanwhile()
        ticks = exchanges(bench.follower, since)
    rate = (len(ticks) - 1) / (ticks[-1, 0] - ticks[0, 0])
    median, p99 = np.percentile(ticks[:, 1] - ticks[:, 0], [50, 99]) * 1e3
    print(
        f"{title}: {len(ticks)} goal writes, {rate:.3f} Hz; read to write {median:.2f} ms median, "
        f"{p99:.2f} p99; slots without a goal {slots_without_goal(ticks)}, bare loop {bare['skipped']}",
        flush=True,
    )


def seconds_until(condition):
    started = time.monotonic()
    wait_until(condition)
    return time.monotonic() - started


def policy(bench, dataset):
    fit = ("fit", dataset, "--kind", "nearest", "--units", "percent", "--out", "tape")
    assert bench.start(*fit, config=False).wait() == 0
    run = bench.start("run", "--policy", "tape")
    run.expect("Mode: active")
    faults = bench.follower.chain.faults
    faults.lose = faults.corrupt = 0.05
    watch(bench, "nearest, two cameras, 5% lost and 5% corrupt")
    faults.lose = faults.corrupt = 0
    client = Client(bench.config)

    def switch():
        for _ in range(5):
            client.takeover()
            client.handback()
            client.replay(dataset, episode=0, units="percent")
            client.teleop()
            client.record(bench.folder / "data", task="Switching")
            time.sleep(1)
            client.end()
            wait_until(lambda: client.status()["recording"] is None)
            client.policy(bench.folder / "tape")
            client.hold()
            client.resume()

    watch(bench, "45 switches", switch)
    recover(bench, client)
    run.stop()


def recover(bench, client):
    arm, camera = [], []
    for attempt in range(5):
        bench.rig.follower.unplug()
        bench.rig.unplug_camera("up")
        time.sleep(2 + attempt * 0.13)
        bench.rig.follower.plug()
        arm.append(seconds_until(lambda: client.status()["mode"] == "hold"))
        bench.rig.plug_camera("up")
        camera.append(seconds_until(lambda: client.status()["cameras"]["up"]["frame_age_ms"] < 100))
    print(f"read again after replugging, worst of 5: arm {max(arm):.2f} s, camera {max(camera):.2f} s")


with tempfile.TemporaryDirectory() as folder, Bench(Path(folder)) as bench:
    policy(bench, Path(sys.argv[1]).absolute())
