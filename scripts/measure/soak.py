"""Runs the service for a long time, with faults.

`nearest`, fitted to scripted demonstrations, drives one or two emulated arms with two cameras, and the
dashboard is open in Chromium. Each round has one fault, which lasts for a sixth of the round. The script then
resumes the arm as an operator would. In a pair, the faults go to the left and the right arm in turn.
"""

import argparse
import re
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import sync_playwright
from timing import bare_loop

from so101d import Client, Error
from so101d.datasets.episodes import Episode
from so101d.kinds import fit_to_file
from so101d.sim.demonstrations import RATE_HZ, scripted_episodes
from tests.rig import Program
from tests.web.browsing import launch_chromium

# Each fault, and what ends it. {arm} is empty, or the side of a pair.
FAULTS = [
    ("{arm}follower lose 0.05\n{arm}follower corrupt 0.05\n{arm}follower late 0.02", "{arm}follower mend"),
    ("up unplug", "up plug"),
    ("{arm}follower unplug", "{arm}follower plug"),
    ("kill policies", ""),
    ("{arm}shoulder_pan block", "{arm}shoulder_pan free"),
    ("side stall", "side plug"),
    ("{arm}follower cut 3", "{arm}follower mend"),
    ("{arm}gripper trip", ""),
    ("{arm}leader unplug", "{arm}leader plug"),
    ("kill cameras", ""),
]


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
    stack.push(lambda failure, *_: failure and print(program.log[-6000:], file=sys.stderr))
    stack.callback(program.kill)
    return program


def demonstrations(arms):
    """Both arms of a pair make the same motion."""
    return [
        Episode(each.index, np.tile(each.states, arms), np.tile(each.actions, arms))
        for each in scripted_episodes(20)
    ]


def play(options, folder, daemon, client):
    """Gives the number of faults, and how many of them met a policy that was driving."""
    seconds, began, driving = options.round_seconds, time.monotonic(), 0
    rounds = max(round(options.minutes * 60 / seconds), 1)
    for number in range(rounds):
        lap, place = divmod(number, len(FAULTS))
        arm = ("left_", "right_")[(lap + place // 2) % 2] if options.arms == 2 else ""
        fault, cure = (line.format(arm=arm) for line in FAULTS[place])
        time.sleep(seconds / 3)
        if number == 0:
            report(seconds / 3 / 60, daemon, client)
        if (status := client.status())["driver"] == "policy":
            driving += 1
        else:
            print(f"not driving before {fault!r}: {status['activity']}", flush=True)
        inject(fault, folder, daemon)
        time.sleep(seconds / 6)
        inject(cure, folder, daemon)
        time.sleep(2)
        try:
            client.resume()
        except Error as error:
            print(f"no resume after {fault!r}: {error}", flush=True)
        time.sleep(max(began + (number + 1) * seconds - time.monotonic(), 0))
        if place == len(FAULTS) - 1 or number == rounds - 1:
            report((time.monotonic() - began) / 60, daemon, client)
    return rounds, driving


def soak(options, folder, stack):
    fit_to_file(folder / "nearest", demonstrations(options.arms), "degrees", RATE_HZ)
    emulator = start(stack, folder, "emulate", "--dir", "rig", "--arms", options.arms)
    emulator.expect("Emulating")
    config = folder / "rig/so101d.yaml"
    config.write_text(config.read_text() + "tick_log: {folder: ticks}\n")
    daemon, client = start(stack, folder, "serve", "-c", config, "--http", 0), Client(config)
    page, page_errors = launch_chromium(stack.enter_context(sync_playwright())).new_page(), []
    page.on("pageerror", lambda error: page_errors.append(str(error)))
    page.goto(daemon.expect(r"http://\S+")[0], timeout=120_000)
    client.policy(folder / "nearest")
    with bare_loop() as bare:
        faults, driving = play(options, folder, daemon, client)
    assert "Write one of" not in emulator.log, emulator.log
    print(f"{faults} faults, {driving} of them while the policy was driving; bare loop: {bare}")
    print(f"the page shows: {' '.join(page.inner_text('header').split())}; its script errors: {page_errors}")
    print(
        f"exit status {daemon.stop()}\n{daemon.out}",
        *re.findall(r".*(?:overrun|declines).*", daemon.log),
        sep="\n",
    )
    logged = sum(file.stat().st_size for file in (folder / "rig/ticks").rglob("*.mcap"))
    print(f"tick log: {logged / 1e6:.1f} MB")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--arms", type=int, choices=(1, 2), default=1)
parser.add_argument("--minutes", type=float, default=30)
parser.add_argument("--round-seconds", type=float, default=30)
arguments = parser.parse_args()
with tempfile.TemporaryDirectory() as name, ExitStack() as cleanup:
    soak(arguments, Path(name), cleanup)
