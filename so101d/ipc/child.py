"""Starting a child process, from both sides. Its settings travel as one typed message on its stdin."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

import msgspec

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_PR_SET_PDEATHSIG = 1

Launch = TypeVar("Launch")


def spawn(module: str, launch: msgspec.Struct, fds: Sequence[int], nice: int = 0) -> subprocess.Popen[bytes]:
    """Runs `module` in its own process group, where the terminal's Ctrl-C does not reach it."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", module, str(os.getpid())],
        stdin=subprocess.PIPE,
        # Standard output is for results, so what a policy prints goes with the logs.
        stdout=sys.__stderr__,
        pass_fds=fds,
        process_group=0,
        env=_ONE_THREAD | dict(os.environ),
    )
    assert process.stdin
    with suppress(OSError), process.stdin:
        process.stdin.write(msgspec.msgpack.encode(launch))
        os.setpriority(os.PRIO_PROCESS, process.pid, os.getpriority(os.PRIO_PROCESS, 0) + nice)
    return process


def kill(process: subprocess.Popen[bytes]) -> None:
    """Ends a child and whatever it started. One stuck inside a driver is not waited for."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    with suppress(subprocess.TimeoutExpired):
        process.wait(timeout=1)


def read_launch(kind: type[Launch]) -> Launch:
    return msgspec.msgpack.decode(sys.stdin.buffer.read(), type=kind)


def orphaned() -> bool:
    return os.getppid() != int(sys.orig_argv[-1])


def die_with_parent() -> None:
    if sys.platform == "linux":
        # The kernel does it even while native code holds the GIL.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if orphaned():
            sys.exit(1)
    else:
        threading.Thread(target=_watch_parent, daemon=True).start()


def _watch_parent() -> None:
    while not orphaned():
        time.sleep(0.5)
    os._exit(1)
