"""The service for a long time, with faults: python soak.py PICK_PLACE_TAPE [MINUTES]

`nearest` drives an emulated arm with two cameras, and the dashboard is open in Chromium. A fault comes every
30 s and lasts for 5, and the script then resumes the arm as an operator would.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from itertools import cycle
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright
from timing import bare_loop

from so101d import Client
from tests.rig import Program
from tests.web.test_page import FLAGS

FAULTS = [
    ("follower lose 0.05\nfollower corrupt 0.05\nfollower late 0.02", "follower mend"),
    ("up unplug", "up plug"),
    ("follower unplug", "follower plug"),
    ("kill policies", ""),
    ("shoulder_pan block", "shoulder_pan free"),
    ("side stall", "side plug"),
    ("follower cut 3", "follower mend"),
    ("gripper trip", ""),
    ("leader unplug", "leader plug"),
    ("kill cameras", ""),
]
ROUND_SECONDS, FAULT_SECONDS = 30, 5


def report(minutes, daemon, client):
    status, megabytes, files = client.status(), {}, 0
    for process in [psutil.Process(daemon.process.pid), *daemon.children()]:
        with suppress(psutil.NoSuchProcess):
            name = next((word[7:] for word in process.cmdline() if word.startswith("so101d.")), "main")
            megabytes[name] = megabytes.get(name, 0) + round(process.memory_full_info().pss / 1e6)
            files += process.num_fds()
    counts = ", ".join(f"{key} {status[key]}" for key in ("mode", "ticks", "overruns", "skipped_slots"))
    print(
        f"{minutes:4.1f} min: {counts}; {files} files; PSS {sum(megabytes.values())} MB {megabytes}",
        flush=True,
    )


def inject(fault, folder, daemon):
    if fault.startswith("kill"):
        daemon.child(fault.split()[1]).kill()
    elif fault:
        (folder / "rig/faults").write_text(fault + "\n")


def start(stack, folder, *arguments):
    program = Program(arguments, folder)
    stack.callback(lambda: (program.process.poll() or 0) > 0 and print(program.log[-4000:], file=sys.stderr))
    stack.callback(program.kill)
    return program


def main(dataset, minutes, folder, stack):
    fit = ["fit", dataset, "--kind", "nearest", "--units", "percent", "--out", folder / "tape"]
    subprocess.run([sys.executable, "-m", "so101d", *fit], check=True)
    start(stack, folder, "emulate", "--dir", "rig").expect("Emulating")
    config = folder / "rig/so101d.yaml"
    config.write_text(config.read_text() + "tick_log: {folder: ticks}\n")
    daemon, client = start(stack, folder, "serve", "-c", config, "--http", 0), Client(config)
    browser = stack.enter_context(sync_playwright()).chromium.launch(
        executable_path=shutil.which("chromium"), args=FLAGS
    )
    page = browser.new_page()
    page.goto(daemon.expect(r"http://\S+")[0])
    client.policy(folder / "tape")
    with bare_loop() as bare:
        began = time.monotonic()
        for number, (fault, cure) in zip(
            range(round(minutes * 60 / ROUND_SECONDS)), cycle(FAULTS), strict=False
        ):
            time.sleep(10)
            if number == 0:
                report(10 / 60, daemon, client)
            inject(fault, folder, daemon)
            time.sleep(FAULT_SECONDS)
            inject(cure, folder, daemon)
            time.sleep(2)
            client.resume()
            time.sleep(max(began + (number + 1) * ROUND_SECONDS - time.monotonic(), 0))
            if number % len(FAULTS) == len(FAULTS) - 1:
                report((time.monotonic() - began) / 60, daemon, client)
    print(f"bare loop: {bare}; the page shows: {page.inner_text('header').split()}")
    print(
        f"exit status {daemon.stop()}\n{daemon.out}",
        *re.findall(r".*(?:overrun|declines).*", daemon.log),
        sep="\n",
    )
    logged = sum(file.stat().st_size for file in (folder / "rig/ticks").rglob("*.mcap"))
    print(f"tick log: {logged / 1e6:.1f} MB")


with tempfile.TemporaryDirectory() as name, ExitStack() as cleanup:
    main(Path(sys.argv[1]).absolute(), float(sys.argv[2]) if sys.argv[2:] else 30, Path(name), cleanup)
