"""The rig as a program of its own, which takes faults from a named pipe."""

import fcntl
import math
import os
import select
import shlex
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec

from so101d.core.errors import Error, InputError
from so101d.ipc.child import kill_and_wait, spawn
from so101d.ipc.realtime import take_priority
from so101d.sim.faults import inject, usage
from so101d.sim.rig import CONFIG_NAME, Rig
from so101d.sim.wire import PRIORITY

_MARKER = ".emulator"


class EmulatorLaunch(msgspec.Struct):
    folder: str
    physics: bool


def serve(folder: Path, make_rig: Callable[[Path], Rig], duration: float | None) -> None:
    """Until a signal, or the end of `duration`."""
    stopped: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: stopped.append(received))
    with _claimed(folder), make_rig(folder) as rig, ExitStack() as cleanup:
        pipe = rig.folder / "faults"
        pipe.unlink(missing_ok=True)
        os.mkfifo(pipe)
        cleanup.callback(pipe.unlink, missing_ok=True)
        # Open for writing too, so that a writer's leaving is no end of file.
        faults = cleanup.enter_context(pipe.open("r+b", buffering=0))
        print(f"# Saved as {rig.config}\n{rig.config.read_text()}", end="", flush=True)
        print(f"Emulating until Ctrl-C. To inject a fault, write a line to {pipe}:", file=sys.stderr)
        print(usage(rig), file=sys.stderr)
        if rig.hands:
            print(_rehearsal(rig), file=sys.stderr)
        take_priority(PRIORITY)
        end = time.monotonic() + (duration or math.inf)
        while not stopped and time.monotonic() < end:
            if select.select([faults], [], [], 0.1)[0]:
                _inject_all(rig, faults.read(4096).decode(errors="replace"))


@contextmanager
def emulator_process(folder: Path, physics: bool = False) -> Iterator[Path]:
    """A rig whose timing does not depend on this process. Gives its configuration's path."""
    process = spawn("so101d.sim", EmulatorLaunch(str(folder), physics), [])
    try:
        while not (folder / CONFIG_NAME).exists():
            if process.poll() is not None:
                raise Error("The emulator did not start. Run `so101d emulate` to see why.")
            time.sleep(0.02)
        yield folder / CONFIG_NAME
    finally:
        kill_and_wait(process)


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    """The rig's files have the names that a real arm's might, and must never replace those."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()) and not (folder / _MARKER).exists():
            raise InputError(f"{folder} holds other files. Give --dir a new or empty folder.")
        marker = (folder / _MARKER).open("w")
    except OSError as error:
        raise InputError(f"Cannot use {folder}: {error.strerror}. Give --dir another folder.") from None
    with marker:
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Error(
                f"Another emulator is using {folder}. Stop it, or give --dir another folder."
            ) from None
        yield


def _rehearsal(rig: Rig) -> str:
    cameras = "".join(f" --camera {name}={pipe.name}" for name, pipe in rig.cameras.items())
    ports = "".join(f" --port {name}" for name in rig.wires)
    commands = [
        f"cd {shlex.quote(str(rig.folder))}",
        *(f"so101d setup-motors --port {name}" for name in rig.wires),
        f"so101d init --force{' --arms 2' * (len(rig.stations) > 1)}{ports}{cameras}",
        *(f"so101d calibrate --arm {name} -c {CONFIG_NAME}" for name in rig.wires),
        f"so101d doctor -c {CONFIG_NAME}",
        f"so101d teleop -c {CONFIG_NAME}",
    ]
    return (
        "\nThe servos are new, and a hand does what each command asks. "
        "In another terminal, run these and press Enter:\n  " + "\n  ".join(commands)
    )


def _inject_all(rig: Rig, text: str) -> None:
    for line in filter(str.strip, text.splitlines()):
        try:
            inject(rig, line)
            print(f"Injected: {line}", file=sys.stderr)
        except InputError as error:
            print(error, file=sys.stderr)
