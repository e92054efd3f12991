"""Times so101d, LeRobot and a bare loop at the same moment, each at the wire of its own emulated rig.

LeRobot's interpreter is LEROBOT_PYTHON, or the one that scripts/interop made. Linux only.

Example: scripts/bench --only hogs --repeats 1
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import commands
import pair
import tables
from racing import race

ROOT = commands.HERE.parents[2]
COMPILE = "import compileall, sysconfig; compileall.compile_dir(sysconfig.get_path('purelib'), quiet=2)"


def positive(text):
    if not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError("give a whole number above 0")
    return int(text)


def parse():
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=commands.SCENARIOS, help="these scenarios, not all")
    parser.add_argument("--pair", action="store_true", help="compare two arms with one, instead")
    parser.add_argument("--before", metavar="COMMIT", help="with --pair: also time one arm on this commit")
    parser.add_argument("--seconds", type=positive, default=30, help="of a run (default 30)")
    parser.add_argument("--repeats", type=positive, default=3, help="runs of each case (default 3)")
    tape = ROOT.parent / "shared/data/datasets/pick_place_tape"
    parser.add_argument("--dataset", type=Path, default=tape, help="for `nearest`, in percent")
    parser.add_argument("--save", type=Path, help="keep every run's figures here, as lines of JSON")
    parser.add_argument("--load", type=Path, help="report on saved runs, and time nothing")
    parser.add_argument("--plot", type=Path, help="draw the period errors here")
    return parser.parse_args()


def notice(text):
    print(text, file=sys.stderr, flush=True)


def find_lerobot():
    python = Path(os.environ.get("LEROBOT_PYTHON") or ROOT / ".interop/lerobot/bin/python").absolute()
    if not python.with_name("lerobot-teleoperate").exists():
        notice(f"LeRobot is skipped: it is not installed for {python}. Run scripts/interop to get it.")
        return None
    return python


def fit(dataset, out):
    if not dataset.is_dir():
        notice(f"`nearest` is skipped: {dataset} is absent. Give --dataset.")
        return None
    arguments = ["fit", dataset, "--kind=nearest", "--units=percent", "--out", out]
    if subprocess.run([sys.executable, "-m", "so101d", *arguments], stdout=subprocess.DEVNULL).returncode:
        sys.exit(2)
    return out


def contenders(scenario, privileged, lerobot, fitted):
    """The bare loop has so101d's privilege. LeRobot has none, since only its encoder would take it."""
    allow = list if privileged else commands.unprivileged
    entered = {
        "so101d": lambda rig: allow(commands.so101d(scenario, rig, fitted)),
        "bare": lambda rig: allow(commands.bare_loop(scenario, rig)),
    }
    if lerobot and scenario.with_lerobot:
        entered["lerobot"] = lambda rig: commands.unprivileged(commands.lerobot(scenario, rig, lerobot))
    return entered


def measure(options, scratch):
    lerobot, names = find_lerobot(), options.only or list(commands.SCENARIOS)
    for python in filter(None, (lerobot, sys.executable)):
        subprocess.run([python, "-W", "ignore", "-c", COMPILE], check=True)
    fitted = fit(options.dataset, scratch / "fitted") if "nearest" in names else None
    names = [name for name in names if fitted or name != "nearest"]
    # Repeats are spread over the whole time, so that one noisy minute spoils one of each.
    cases = [(name, allowed) for _ in range(options.repeats) for name in names for allowed in (True, False)]
    for number, (name, privileged) in enumerate(cases, 1):
        scenario = commands.SCENARIOS[name]
        notice(f"{number} of {len(cases)}: {scenario.title}, {'with' if privileged else 'without'} privilege")
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            entered = contenders(scenario, privileged, lerobot, fitted)
            figures = race(scenario, entered, Path(folder), options.seconds * scenario.share)
        if privileged and not figures["bare"]["realtime"]:
            notice(
                "Real-time priority was refused, so this run counts as without. See docs/guides/real-time.md."
            )
        yield {"scenario": name, "realtime": figures["bare"]["realtime"], "figures": figures}


def measure_pair(options, scratch):
    return pair.measure(ROOT, options.before, find_lerobot(), scratch, options.seconds, options.repeats)


def main():
    options, runs = parse(), []
    if options.load:
        runs = [json.loads(line) for line in options.load.read_text().splitlines()]
    else:
        with tempfile.TemporaryDirectory() as scratch, (options.save or Path(os.devnull)).open("w") as saved:
            for run in (measure_pair if options.pair else measure)(options, Path(scratch)):
                runs.append(run)
                print(json.dumps(run), file=saved, flush=True)
    if options.pair:
        print(pair.report(runs))
        return
    print(tables.targets(runs), tables.timing(runs), tables.costs(runs), sep="\n\n")
    if options.plot:
        tables.plot(runs, options.plot)


try:
    main()
except KeyboardInterrupt:
    sys.exit(130)
except json.JSONDecodeError:
    sys.exit("error: --load takes a file that --save wrote.")
except OSError as error:
    sys.exit(f"error: {error}")
