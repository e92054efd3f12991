"""Numbered episodes, and the folder as a crash would leave it at each step of a change."""

import os
import shutil
from contextlib import contextmanager

import cv2
import numpy as np
import pytest

from so101d.datasets.commit import commit
from so101d.datasets.frames import pictures
from so101d.datasets.journal import JournalWriter, Row, Setup, Slot, next_journal
from so101d.datasets.reader import Dataset

SIZE = (160, 64)
STEPS = ("replace", "unlink", "mkdir", "rmdir", "link", "fsync")


def setup_of(**changes):
    return Setup(
        **{"task": "pick", "fps": 30, "units": "percent", "cameras": {"up": SIZE, "side": SIZE}} | changes
    )


def numbered(number, size=SIZE):
    """An RGB picture in the style of the shared datasets: eight bits, then a red square."""
    picture = np.full((size[1], size[0], 3), (60, 120, 180), np.uint8)
    for bit in range(8):
        picture[:16, 16 * bit : 16 * bit + 16] = 255 * (number >> bit & 1)
    picture[:16, 128:144] = (255, 0, 0)
    return picture


def number_in(picture):
    red, green, blue = picture[8, 136]
    assert red > 200 and green < 60 and blue < 60
    return sum(1 << bit for bit in range(8) if picture[8, 16 * bit + 8].mean() > 128)


def jpeg(picture):
    return cv2.imencode(".jpg", picture[..., ::-1])[1].tobytes()


def row_of(number, **changes):
    """The gripper's state and action hold the picture's number, in quarters."""
    state = (number % 7 * 3.3, 1.0, 2.0, 3.0, 4.0, number / 4)
    return Row(**{"state": state, "action": state, "time_s": number / 30, "driver": "leader"} | changes)


def slot_of(number, setup):
    return Slot(row_of(number), tuple(jpeg(numbered(number, size)) for size in setup.cameras.values()))


def write_journal(root, numbers, **changes):
    setup = setup_of(**changes)
    journal = JournalWriter(next_journal(root), setup)
    for number in numbers:
        journal.append(slot_of(number, setup))
    journal.finish()
    return journal.path


def record(root, *episodes, **changes):
    for numbers in episodes:
        commit(root, write_journal(root, numbers, **changes))
    return root


def contents(root):
    """Each episode's numbers, which its rows and both cameras must agree on."""
    found, dataset = [], Dataset(root)
    for episode in dataset.episodes():
        numbers = (episode.states[:, 5] * 4).round().astype(int).tolist()
        for camera in ("up", "side"):
            assert [number_in(frame) for frame in pictures(dataset, episode.index, camera)] == numbers
        found.append(numbers)
    dataset.release()
    return found


def writable_copy(source, target):
    shutil.copytree(source, target, copy_function=shutil.copyfile)
    for folder, _, _ in os.walk(target):
        os.chmod(folder, 0o755)  # noqa: PTH101
    return target


@contextmanager
def before_each_step(action):
    """Calls `action(name, arguments)` before every call that changes or syncs the file system."""
    busy = False

    def wrapped(name, real):
        def call(*arguments, **keywords):
            nonlocal busy
            if not busy:
                busy = True
                try:
                    action(name, arguments)
                finally:
                    busy = False
            return real(*arguments, **keywords)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in STEPS:
            patch.setattr(os, name, wrapped(name, getattr(os, name)))
        yield


def crashes(root, change, into, power_cut=False):
    """Runs `change`, and gives a copy of `root` as it was at each distinct step.

    A killed process leaves just that. After a power cut, a file not yet synced is empty as well.
    """
    copies, seen = [], set()

    def identity(status):
        return status.st_ino, status.st_size, status.st_mtime_ns

    def files():
        return [path for path in root.parent.rglob("*") if path.is_file()]

    synced = {identity(path.stat()) for path in files()}

    def copy(name, arguments):
        lost = frozenset(path for path in files() if power_cut and identity(path.stat()) not in synced)
        waiting = tuple(sorted(root.glob(".so101d/*")))
        # A draft of hard links is thrown away whole, so a few of its states stand for all.
        state = (
            frozenset((path, identity(path.stat())) for path in files() if "so101d-" not in str(path)),
            waiting,
        )
        state = (state, len(files()) // 6, len(lost) // 3, tuple(sorted(root.parent.iterdir())))
        if state not in seen:
            seen.add(state)
            target = shutil.copytree(root.parent, into / f"{len(copies):03d}")
            for path in lost:
                (target / path.relative_to(root.parent)).write_bytes(b"")
            copies.append(target / root.name)
        if name == "fsync":
            synced.add(identity(os.fstat(arguments[0])))

    with before_each_step(copy):
        change()
        copy("end", ())
    return copies
