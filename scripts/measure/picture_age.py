"""The age of the pictures behind a policy's goals, without privilege: python picture_age.py [SECONDS]"""

import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from bench.commands import unprivileged

from so101d import Client
from tests.rig import Bench, wait_until

POLICY = """
import time

def quick(obs):
    return [obs.images["up"][0, 0, 0] / 99, obs.images["side"][0, 0, 0] / 99, 0, 0, 0, 30]

def slow(obs):
    time.sleep(0.1)
    return [quick(obs)] * 15
"""


def start(cleanup, *command):
    process = cleanup.enter_context(
        subprocess.Popen(command, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    )
    cleanup.callback(process.kill)


def measure(policy, hogs, seconds):
    with tempfile.TemporaryDirectory() as folder, Bench(Path(folder)) as bench, ExitStack() as cleanup:
        (file := Path(folder, "looking.py")).write_text(POLICY)
        start(cleanup, *unprivileged([sys.executable, "-m", "so101d", "serve", "-c", bench.config]))
        wait_until(lambda: bench.follower.requests)
        client = Client(bench.config)
        client.policy(f"{file}:{policy}")
        for _ in range(hogs):
            start(cleanup, sys.executable, "-c", "while True: pass")
        time.sleep(seconds)
        status = client.status()
    age, tick = status["picture_age_ms"], status["tick_ms"]
    print(f"| {policy} | {hogs} | {age['p50']:.0f} | {age['p99']:.0f} | {tick['p99']:.1f} |", flush=True)


print("| Policy | Hogs | Picture age, median (ms) | p99 (ms) | Whole tick, p99 (ms) |")
for case in (("quick", 0), ("quick", 4), ("slow", 0)):
    measure(*case, float(sys.argv[1]) if sys.argv[1:] else 15)
