"""How often a stand-in for ACT leaves its start pose. See docs/measurements/policies.md.

Usage: python scripts/measure/playback.py PICK_PLACE_TAPE
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from tests.policies.playback import StandIn

LATENCIES = (0, 3, 10, 30, 90)
WAYS = {
    "Nothing stated": {},
    "`action_steps=100`": {"action_steps": 100},
    "`temporal_ensemble=0.01`": {"temporal_ensemble": 0.01},
}

if __name__ == "__main__":
    model = StandIn(Path(sys.argv[1]))
    print("| Ticks for each answer |", " | ".join(map(str, LATENCIES)), "|")
    print("|---" * (len(LATENCIES) + 1) + "|")
    for name, spec in WAYS.items():
        counts = (model.departures(latency, ticks=300 + latency, **spec) for latency in LATENCIES)
        print(f"| {name} |", " | ".join(map(str, counts)), "|")
