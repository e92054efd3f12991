"""MuJoCo judges the workspace guard. See docs/measurements/workspace-and-scripting.md.

Usage: python scripts/measure/workspace.py {floor,expert,cost}
"""

import argparse
import gc
import sys
import time
from pathlib import Path

import numpy as np
from msgspec.structs import replace

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from so101d.core import coordinator
from so101d.sim.arms import KITS
from so101d.sim.table import HEIGHT_MM
from tests.guarded import GuardedRig, Scene, depth_below, expert_succeeds, wild_targets
from tests.virtual import config_for

FLOORS = (0, 30, 60)
ALLOWED_MM = 3
BOX = {"x_mm": [50, 400], "y_mm": [-250, 250], "z_mm": [-50, 400]}
RIGS = {
    "floor": ({"floor_mm": 30}, ()),
    "floor and box": ({"floor_mm": 30, "box": BOX}, ()),
    "a pair, floor and each other": ({"floor_mm": 30}, ({"y_mm": 150}, {"y_mm": -150})),
}


def floor(options: argparse.Namespace) -> bool:
    scene, seeds = Scene(), range(options.first, options.first + (options.count or 1000))

    def depths(seeds: range, guarded: bool) -> np.ndarray:
        build, rate = KITS[options.kit], options.rate
        return np.array([depth_below(FLOORS[seed % 3], seed, scene, build, rate, guarded) for seed in seeds])

    found, free = depths(seeds, True), depths(seeds[::10], False)
    print(f"{len(found)} sequences, kit {options.kit}, {options.rate} Hz. Below the floor, in mm:")
    print(f"  guarded: worst {found.max():.1f} (seed {seeds[found.argmax()]}), median {np.median(found):.1f}")
    print(f"  more than {ALLOWED_MM} mm: {[seeds[at] for at in np.flatnonzero(found > ALLOWED_MM)]}")
    print(
        f"  every tenth, unguarded: median {np.median(free):.0f}, {(free > ALLOWED_MM).mean():.0%} too deep"
    )
    return bool(found.max() <= ALLOWED_MM)


def expert(options: argparse.Namespace) -> bool:
    scene, seeds = Scene(free_air=False), range(options.first, options.first + (options.count or 200))
    failed = [seed for seed in seeds if not expert_succeeds({"floor_mm": HEIGHT_MM}, seed, scene)]
    print(
        f"With the floor at the table, {len(seeds) - len(failed)} of {len(seeds)} succeeded. Failed: {failed}"
    )
    return len(failed) <= 0.02 * len(seeds)


def cost(options: argparse.Namespace) -> bool:
    """The same ticks of wild sequences, through `step` with the guard and without it."""
    print("What the guard adds to a tick, in ms: median, p99, and the tick without it")
    for name, (workspace, bases) in RIGS.items():
        scenes, ticks = [Scene() for _ in bases or [0]], []
        for seed in range(options.count or 10):
            rig = GuardedRig(config_for(workspace, bases), scenes)
            rig.run(1)
            for rows in zip(*(wild_targets(seed + 1000 * at, 150) for at in range(len(scenes))), strict=True):
                rig.target, before = None if None in rows else np.concatenate(rows).tolist(), rig.states
                rig.tick()
                ticks.append((before, rig.inputs))
        unguarded = [replace(rules, workspace=None) for rules in rig.rules]
        gc.disable()
        both = (
            np.array([[_seconds(rules, *tick) for rules in (rig.rules, unguarded)] for tick in ticks]) * 1e3
        )
        gc.enable()
        median, high = np.percentile(both[:, 0] - both[:, 1], [50, 99])
        print(f"  {name}: {median:.3f}, {high:.3f}, {np.median(both[:, 1]):.3f}")
    return True


def _seconds(*arguments: object) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        coordinator.step(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


if __name__ == "__main__":
    parser, parts = (
        argparse.ArgumentParser(description=__doc__),
        {"floor": floor, "expert": expert, "cost": cost},
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--count", type=int, help="How many seeds.")
    parser.add_argument("--first", type=int, default=0, help="The first seed.")
    parser.add_argument("--kit", choices=KITS, default="12v")
    parser.add_argument("--rate", type=int, default=30)
    options = parser.parse_args()
    raise SystemExit(not parts[options.part](options))
