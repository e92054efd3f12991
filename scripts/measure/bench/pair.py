"""Teleoperation with two arms, beside one arm, an earlier release, LeRobot and a bare loop.

They take turns. Loops at one rate keep their phase, so two that ran together could collide in every tick.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import commands
from racing import race
from tables import cell, table

ONE, TWO = (commands.Scenario("", arms=arms) for arms in (1, 2))
PAIR, SINGLE, EARLIER = "so101d, two arms", "so101d, one arm", "Earlier release, one arm"
BARE_PAIR, BARE_SINGLE = "Bare loop, two arms", "Bare loop, one arm"
COLUMNS = {
    "Rate (Hz)": ("rate", 2),
    "Between the goal writes, median (ms)": ("median_apart", 3),
    "p99 (ms)": ("p99_apart", 2),
    "Read to write (ms)": ("read_to_write", 2),
    "CPU (%)": ("cpu", 1),
}
# Title, figure, whose, over whose, and the most that it may be.
RATIOS = [
    ("Read to write, two arms over one", "read_to_write", PAIR, SINGLE, "1.3"),
    ("The same for the bare loop", "read_to_write", BARE_PAIR, BARE_SINGLE, ""),
    ("Read to write of one arm, over the earlier release's", "read_to_write", SINGLE, EARLIER, "1"),
    ("CPU of one arm, over the earlier release's", "cpu", SINGLE, EARLIER, ""),
]


def measure(root, before, lerobot, scratch, seconds, repeats):
    """Gives each round's figures, by contender. LeRobot and the bare loops take part in the first only."""
    ours = {PAIR: (TWO, _teleop(root)), SINGLE: (ONE, _teleop(root))}
    if before:
        ours[EARLIER] = (ONE, _teleop(_checked_out(root, before, scratch)))
    others = {BARE_PAIR: (TWO, _bare), BARE_SINGLE: (ONE, _bare)}
    if lerobot:
        others["LeRobot, two arms"] = (TWO, lambda rig: commands.lerobot(TWO, rig, lerobot))
    for number in range(repeats):
        figures = {}
        for name, (scenario, command) in (ours if number else ours | others).items():
            print(f"Round {number + 1} of {repeats}: {name}", file=sys.stderr, flush=True)
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                figures[name] = race(scenario, {"rig": command}, Path(folder), seconds)["rig"]
        yield figures


def report(rounds):
    rows = [
        [name, *(cell(_of(rounds, name, key), digits) for key, digits in COLUMNS.values())]
        for name in rounds[0]
    ]
    ratios = [
        [title, target, cell([a / b for a, b in zip(*(_of(rounds, n, key) for n in names), strict=False)], 2)]
        for title, key, *names, target in RATIOS
    ]
    tables = [table(["Contender", *COLUMNS], rows), table(["Ratio", "Target", "Measured"], ratios)]
    refused = [] if rounds[0][PAIR]["realtime"] else ["Real-time priority was refused."]
    return "\n\n".join(tables + refused)


def _of(rounds, name, key):
    """One arm has no time between goal writes."""
    return [value for figures in rounds if (value := figures.get(name, {}).get(key))]


def _teleop(checkout):
    subprocess.run([sys.executable, "-m", "compileall", "-q", checkout / "so101d"], check=True)
    python = ["env", f"PYTHONPATH={checkout}", sys.executable, "-P"]
    return lambda rig: [*python, "-m", "so101d", "teleop", "-c", rig / "so101d.yaml"]


def _bare(rig):
    return [sys.executable, commands.HERE / "bare_rig.py", rig, TWO.rate]


def _checked_out(root, commit, scratch):
    archive = subprocess.run(["git", "-C", root, "archive", commit, "so101d"], stdout=subprocess.PIPE)
    if archive.returncode:
        sys.exit("error: --before takes a commit of this repository.")
    subprocess.run(["tar", "-x", "-C", scratch], input=archive.stdout, check=True)
    return scratch
