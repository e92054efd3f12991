"""The small trained ACT in torch, float32 and int8: its action error, and its success in the same scenes.

Usage: LEROBOT_PYTHON scripts/measure/act/success.py FOLDER [TRIALS]
"""

import json
import subprocess
import sys
from pathlib import Path

from so101d import load_policy
from so101d.export.accuracy import difference
from so101d.export.samples import dataset_samples
from so101d.sim.rig import CAMERAS


def main(folder, trials="50"):
    specs = {
        "torch": f"{folder}/small#units=degrees&rate_hz=30&resize=stretch&threads=1",
        "float32": f"{folder}/small-float32.onnx#threads=1",
        "int8": f"{folder}/small-int8.onnx#threads=1",
    }
    policies = {name: load_policy(spec) for name, spec in specs.items()}
    _, held_out = dataset_samples(
        Path(folder, "demos"), policies["torch"].spec, {name: name for name in CAMERAS}
    )
    chunks = {name: [policy(each.observation) for each in held_out] for name, policy in policies.items()}
    print(
        "| Runtime | Successes | Scenes with another result than torch | Error | From torch: mean | Largest |"
    )
    print("|---|---|---|---|---|---|")
    won = {}
    for name, spec in specs.items():
        rollout = ["rollout", "--policy", spec, "--trials", trials, "--seed=2", "--json"]
        results = json.loads(subprocess.check_output([sys.executable, "-m", "so101d", *rollout]))["results"]
        won[name] = {number for number, each in enumerate(results) if each["outcome"] == "success"}
        error = difference(chunks[name], [each.actions for each in held_out], "degrees")
        gap = difference(chunks[name], chunks["torch"], "degrees")
        print(
            f"| {name} | {len(won[name])} of {trials} | {len(won[name] - won['torch'])} won, "
            f"{len(won['torch'] - won[name])} lost | {error.mean_deg:.2f}° | {gap.mean_deg:.2g}° "
            f"| {gap.largest_deg:.2g}° |",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
