"""Fitting time, held-out error and whole motions in closed loop: python closed_loop.py PICK_PLACE_TAPE

The arm is emulated servos on a virtual clock, and starts from the first pose of each held-out episode.
Only the times depend on the machine's load.
"""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from so101d.datasets.episodes import read_episodes
from so101d.evaluation.scores import score
from so101d.kinds import fit, policy_of, recipe_for
from so101d.kinds.policy_file import Recipe
from tests.kinds.closed_loop import PHASES, RATE, drive, phases_done

SECONDS = 12
DEFAULTS = {kind: recipe_for(kind, RATE) for kind in ("nearest", "mlp")}
OTHERS = {
    "nearest, plain": Recipe("nearest"),
    "nearest -k 5": recipe_for("nearest", RATE, neighbours=5),
    "nearest --select softmax": recipe_for("nearest", RATE, select="softmax"),
    "nearest --action-space delta": recipe_for("nearest", RATE, action_space="delta"),
    "nearest --action-space delta -k 5": recipe_for("nearest", RATE, action_space="delta", neighbours=5),
    **{f"mlp --seed {seed}": recipe_for("mlp", RATE, seed=seed) for seed in range(1, 5)},
}
# Half the servos' gain doubles their lag, to about that of the recorded arm.
CONDITIONS = {
    "with ramp": {},
    "no ramp": {"ramp": False},
    "no ramp, twice the lag": {"ramp": False, "gain": 8},
}


def whole(paths):
    done = [phases_done(path) for path in paths]
    missed = sorted({PHASES[count] for count in done if count < len(PHASES)})
    return f"{done.count(len(PHASES))}/{len(done)}" + (f" (failed at {', '.join(missed)})" if missed else "")


def compare(recipes, fitted, held_out):
    print(f"Episodes {held_out[0].index}-{held_out[-1].index} held out")
    for name, recipe in recipes.items():
        began = time.perf_counter()
        policy = policy_of(fit(fitted, "percent", RATE, recipe))
        seconds = time.perf_counter() - began
        scored = score(name, policy, held_out, RATE)
        print(f"  {name}: fit {seconds:.1f} s, error {scored.error:.3f}, {scored.ms_per_call:.3f} ms a call")
        for condition, options in CONDITIONS.items():
            paths = (drive(policy, each.states[0], SECONDS, seed=each.index, **options) for each in held_out)
            print(f"    {condition}: {whole(paths)}", flush=True)


def main(root):
    episodes = read_episodes(root)
    print(f"The demonstrations themselves: {whole(episode.states for episode in episodes)}")
    compare(DEFAULTS | OTHERS, episodes[:40], episodes[40:])
    # The defaults were chosen on the split above, so here is another.
    compare(DEFAULTS, episodes[10:], episodes[:10])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
