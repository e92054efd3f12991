"""Success rates of fitted policies in so101-nexus, a simulator that we did not write. Run `scripts/judge`.

Each trial is added to FOLDER/results.jsonl, or absent.jsonl, and a run goes on where the last one stopped.
Demonstrations, their pictures and the fitted policies are kept there too.
"""

import argparse
import json
import os
import zlib
from collections import Counter
from contextlib import closing
from itertools import count, islice
from pathlib import Path

os.environ.setdefault("MUJOCO_GL", "egl")

import cv2
import numpy as np
from demonstrator import Demonstrator
from scenes import HEIGHT, MORE_SCENES, SCENES, WIDTH, Room

from so101d import kinds
from so101d.core.errors import InputError
from so101d.core.requests import PolicyChoice
from so101d.datasets.episodes import Episode
from so101d.kinds.base import Footage
from so101d.kinds.policy_file import write_fitted
from so101d.rollout.lockstep import RATE_HZ, LockStep
from so101d.sim.arms import FOLLOWER

SECONDS = 30
# Every answer of a policy takes this long, whether it looks or not.
DELAY_S = 0.15
# A trial that has been declined for this long has failed.
DECLINED_S = 1.5


def demonstrate(room, seed):
    """Its rows, or None if it failed and a person would record it again."""
    room.lay_out(seed)
    script, rows = Demonstrator(room), []
    loop = LockStep(room, room, script, PolicyChoice("script", "", zlib.crc32(repr(seed).encode())), 0)
    for shot in loop.ticks(room):
        state = shot.tick.state
        values = [FOLLOWER.to_values(each, "degrees") for each in (state.positions, state.goals)]
        rows.append(np.concatenate([*values, shot.qpos]))
        if script.finished:
            break
    return np.array(rows) if room.succeeded else None


def demonstrations(room, folder):
    """Episodes and their footage. Only the pictures that a fit asks for are drawn, and kept as JPEG."""
    folder.mkdir(parents=True, exist_ok=True)
    file, key = folder / "demonstrations.npz", zlib.crc32(folder.name.encode())
    if not file.exists():
        tries = ((str(number), demonstrate(room, (key, number))) for number in count())
        good = (each for each in tries if each[1] is not None)
        np.savez(file, **dict(islice(good, room.scene.demonstrations)))
    shown = {int(number): rows for number, rows in np.load(file).items()}

    def pictures(episode, camera, rows):
        room.lay_out((key, episode))
        for row in rows:
            if not (path := folder / f"{episode}-{camera}-{row}.jpg").exists():
                cv2.imwrite(
                    str(path),
                    room.picture(camera, shown[episode][max(row - room.scene.lag, 0), 12:])[..., ::-1],
                )
            yield cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)

    episodes = [Episode(at, *np.hsplit(rows[:, :12].astype(np.float32), 2)) for at, rows in shown.items()]
    return episodes, Footage(dict.fromkeys(room.names, (WIDTH, HEIGHT)), pictures)


def fitted(room, folder, kind):
    if not (path := folder / kind).exists():
        episodes, footage = demonstrations(room, folder)
        write_fitted(path, kinds.fit(episodes, "degrees", RATE_HZ, kinds.recipe_for(kind, RATE_HZ), footage))
    return kinds.load_fitted(path)


def trial(room, policy, seed):
    room.lay_out(seed)
    loop, declined = LockStep(room, room, policy, PolicyChoice("judged", "", seed[-1]), DELAY_S), 0
    for tick, shot in enumerate(islice(loop.ticks(room), SECONDS * RATE_HZ)):
        if tick % 5 == 0 and room.succeeded:
            return {"outcome": "success", "seconds": round(tick / RATE_HZ, 1)}
        declined = declined + 1 if shot.tick.inputs.target is None and loop.link.refusal else 0
        if declined > DECLINED_S * RATE_HZ:
            return {"outcome": "declined", "detail": loop.link.refusal}
    stop = loop.controller.state.stopped_by
    return {"outcome": "stopped", "detail": stop.message} if stop else {"outcome": "out of time"}


def trial_without_the_object(room, policy, seed):
    """A policy succeeds if it declines, and never asks the arm to move."""
    room.lay_out(seed)
    room.take_thing_away()
    loop = LockStep(room, room, policy, PolicyChoice("judged", "", seed[-1]), DELAY_S)
    shots = islice(loop.ticks(room), round(DECLINED_S * RATE_HZ))
    moved = any(shot.tick.inputs.target is not None for shot in shots)
    return {"outcome": "moved" if moved or not loop.link.refusal else "success", "detail": loop.link.refusal}


def judge(name, kind, arguments):
    attempt, file_name = (trial_without_the_object, "absent") if arguments.absent else (trial, "results")
    log, key = arguments.folder / f"{file_name}.jsonl", {"scene": name, "kind": kind, "seed": arguments.seed}
    lines = map(json.loads, log.read_text().splitlines() if log.exists() else ())
    results = [each for each in lines if key.items() <= each.items()]
    with closing(Room((SCENES | MORE_SCENES)[name])) as room:
        try:
            policy = fitted(room, arguments.folder / name, kind)
        except InputError as error:
            return f"refused: {error}"
        for number in range(len(results), arguments.trials):
            seed = (arguments.seed, zlib.crc32(name.encode()), number)
            results.append(key | {"number": number} | attempt(room, policy, seed))
            with log.open("a") as file:
                print(json.dumps(results[-1]), file=file)
    outcomes = Counter(each["outcome"] for each in results)
    return f"{outcomes.pop('success', 0)} of {len(results)} {dict(outcomes) or ''}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scenes", nargs="+", choices=[*SCENES, *MORE_SCENES], default=list(SCENES))
    parser.add_argument("--kinds", nargs="+", default=["keypoints", "vision"])
    parser.add_argument("--trials", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--absent", action="store_true", help="take the object away, and count the declines")
    arguments = parser.parse_args()
    for kind in arguments.kinds:
        for name in arguments.scenes:
            print(f"{kind:10} {name:10} {judge(name, kind, arguments)}", flush=True)
