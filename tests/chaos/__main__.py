"""Runs the chaos test for longer: random commands among random faults, judged at the wire."""

import argparse
import random
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from tests.chaos.session import survive

parser = argparse.ArgumentParser("scripts/chaos", description=__doc__)
parser.add_argument("--minutes", type=float, default=20, help="default: 20")
parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="default: a random one")
options = parser.parse_args()
if not 0 < options.minutes <= 120:
    parser.error("give --minutes above 0, and up to 120")

# A shell's background job ignores Ctrl-C, and the daemon would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
folder = Path(tempfile.mkdtemp(prefix="chaos-"))
print(f"Seed {options.seed}, for {options.minutes:g} minutes.", file=sys.stderr)
try:
    counts = survive(folder, options.seed, options.minutes * 60)
except AssertionError as error:
    sys.exit(f"{error}\n\nThe whole history and the tick log are in {folder}.")
shutil.rmtree(folder)
print(f"Survived {counts.pop('commands', 0)} commands and {counts.pop('faults', 0)} faults.")
print(*(f"{count:8}  {name}" for name, count in sorted(counts.items())), sep="\n")
