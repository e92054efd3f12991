"""Keeping simulated trials: as a dataset's episodes, as a video, or as the demo's fitted policy."""

import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from pathlib import Path

import av
import numpy as np
from msgspec.structs import replace

from so101d.core.errors import Error, InputError
from so101d.core.policy import Image
from so101d.core.requests import RecordingOrder
from so101d.datasets.commit import commit_all
from so101d.datasets.episodes import Episode
from so101d.datasets.journal import JournalWriter, Setup, damage_reports, next_journal
from so101d.datasets.layout import INFO, read_info
from so101d.datasets.schema import admit
from so101d.datasets.sidecar import read_notes
from so101d.datasets.transaction import locked, open_for_writing
from so101d.files.policy_date import policy_date
from so101d.ipc.ring import Ring, create_ring
from so101d.kinds import fit, recipe_for
from so101d.kinds.base import Footage
from so101d.kinds.policy_file import write_fitted
from so101d.recording.assignment import Assignment
from so101d.recording.rows import Rows
from so101d.rollout.lockstep import GRID, RATE_HZ
from so101d.rollout.simulation import Simulation, Trial
from so101d.sim.arms import FOLLOWER
from so101d.sim.physics.world import TASK, Cameras
from so101d.sim.rig import CAMERA_SIZE

Keeper = Callable[[Trial], None]


@contextmanager
def dataset_keeper(
    root: Path, policy: str, cameras: Cameras, filmed: bool = True, task: str = TASK
) -> Iterator[Keeper]:
    """Appends each trial, with its outcome."""
    names = cameras.names if filmed else ()
    sizes = dict.fromkeys(names, CAMERA_SIZE)
    setup = Setup(task, RATE_HZ, "degrees", sizes, calibration=FOLLOWER, policy_date=policy_date(policy))

    def keep(trial: Trial) -> None:
        if not trial.moments:
            return
        started = datetime.now().astimezone().isoformat(timespec="seconds")
        own = replace(setup, codec=codec, policy=policy, seed=trial.seed, started=started)
        with _writing(root, Error):
            journal = JournalWriter(next_journal(root), own)
            rows.begin(0.0)
            for moment in trial.moments:
                for name, ring in rings.items():
                    ring.put(
                        cameras.picture(name, moment.qpos).data.cast("B"), *CAMERA_SIZE, moment.tick.time
                    )
                frames = tuple(ring.newest() for ring in rings.values())
                journal.append(rows.take(replace(moment.tick, frames=frames), False, with_pictures=True))
            journal.mark("success" if trial.outcome == "success" else "failure")
            journal.finish()
        list(commit_all(root))

    with ExitStack() as stack:
        descriptors = {name: create_ring(3 * math.prod(CAMERA_SIZE)) for name in names}
        for descriptor in descriptors.values():
            stack.callback(os.close, descriptor)
        rings = {name: Ring(descriptor) for name, descriptor in descriptors.items()}
        rows = Rows(Assignment(RecordingOrder(str(root), task), setup, "policy", GRID, descriptors, -1))
        with _writing(root, InputError):
            open_for_writing(root, lambda: stack.enter_context(locked(root)))
            codec = admit(root, setup, None, None)
        yield keep
        for report in damage_reports(root):
            print(f"{report}.", file=sys.stderr)


def recorded_seeds(root: Path) -> set[int | None]:
    """Each simulated episode's seed stands for its scene."""
    episodes = range(read_info(root).total_episodes if (root / INFO).exists() else 0)
    return {notes.seed for episode in episodes if (notes := read_notes(root, episode))}


@contextmanager
def video_keeper(path: Path, cameras: Cameras) -> Iterator[Keeper]:
    """All trials in a row, with the cameras side by side."""
    if path.suffix.lower() != ".mp4":
        raise InputError(f"Cannot write {path}. Give --video a name that ends in .mp4.")
    if os.path.lexists(path):
        raise InputError(f"{path} exists already. Give --video a new name, or remove that file.")

    def keep(trial: Trial) -> None:
        for moment in trial.moments:
            picture = np.hstack([cameras.picture(name, moment.qpos) for name in cameras.names])
            with _writing(path, Error):
                video.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))

    with _writing(path, InputError):
        file = path.open("xb")
    with file, av.open(file, "w", format="mp4") as video:
        stream = video.add_stream("libx264", RATE_HZ, {"preset": "superfast"})
        stream.width, stream.height = CAMERA_SIZE[0] * len(cameras.names), CAMERA_SIZE[1]
        yield keep
        with _writing(path, Error):
            video.mux(stream.encode())


@contextmanager
def _writing(path: Path, kind: type[Error]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise kind(f"Cannot write {path}: {error.strerror}. Give another place, with room.") from None


def fit_to_the_expert(path: Path, count: int, kind: str = "vision") -> None:
    """Writes a policy. The trials stay in memory, and only pictures that it asks for are drawn."""
    with closing(Cameras()) as cameras:
        simulation = Simulation("expert", cameras)
        trials = [simulation.trial(0, number, whole=True) for number in range(count)]

        def pictures(episode: int, camera: str, rows: Sequence[int]) -> Iterable[Image]:
            return (cameras.picture(camera, trials[episode].moments[row].qpos) for row in rows)

        episodes = [_episode(*each) for each in enumerate(trials)]
        footage = Footage(dict.fromkeys(cameras.names, CAMERA_SIZE), pictures)
        write_fitted(path, fit(episodes, "degrees", RATE_HZ, recipe_for(kind, RATE_HZ), footage))


def _episode(index: int, trial: Trial) -> Episode:
    counts = np.array([(each.tick.state.positions, each.tick.state.goals) for each in trial.moments], float)
    degrees = np.apply_along_axis(FOLLOWER.to_values, 2, counts, "degrees").astype(np.float32)
    return Episode(index, degrees[:, 0], degrees[:, 1])
