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

from so101d.ipc.reaper import fork_under_reaper

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_PR_SET_PDEATHSIG = 1

Launch = TypeVar("Launch")


def spawn(
    module: str,
    launch: msgspec.Struct,
    fds: Sequence[int],
    nice: int = 0,
    output: int | None = None,
    own_session: bool = False,
) -> subprocess.Popen[bytes]:
    """Runs `module` in its own process group, where the terminal's Ctrl-C does not reach it.

    `output` is the descriptor that takes its standard output and error, in place of our standard error.
    Where Linux shares the processor among sessions, one with its `own_session` has a whole share to itself.
    """
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", module, str(os.getpid())],
        stdin=subprocess.PIPE,
        # Standard output is for results, so what a policy prints goes with the logs.
        stdout=sys.__stderr__ if output is None else output,
        stderr=output,
        pass_fds=fds,
        process_group=None if own_session else 0,
        start_new_session=own_session,
        env=_ONE_THREAD | dict(os.environ),
    )
    assert process.stdin
    with suppress(OSError), process.stdin:
        process.stdin.write(msgspec.msgpack.encode(launch))
        os.setpriority(os.PRIO_PROCESS, process.pid, os.getpriority(os.PRIO_PROCESS, 0) + nice)
    return process


def kill(process: subprocess.Popen[bytes]) -> None:
    """Ends a child and whatever it started, and never waits. It is reaped whenever it has gone."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    threading.Thread(target=process.wait, name="reaping", daemon=True).start()


def await_the_killed(seconds: float = 1.0) -> None:
    """Before exiting, so that their locks and devices are free when we have gone."""
    for thread in threading.enumerate():
        if thread.name == "reaping":
            thread.join(seconds)


def kill_and_wait(process: subprocess.Popen[bytes], seconds: float = 1.0) -> bool:
    """For a caller that needs the child's port or lock. False if it is still stuck inside a driver.

    A caller that may not block uses `kill`, and then `process.poll()` until that is not None.
    """
    kill(process)
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def read_launch(kind: type[Launch]) -> Launch:
    return msgspec.msgpack.decode(sys.stdin.buffer.read(), type=kind)


def orphaned() -> bool:
    return os.getppid() != int(sys.orig_argv[-1])


def die_with_parent() -> None:
    _die_with(int(sys.orig_argv[-1]))


def die_with_descendants() -> None:
    """As `die_with_parent`, and whatever this process starts ends with it. It forks, so call it early."""
    _die_with(fork_under_reaper(int(sys.orig_argv[-1])))


def _die_with(parent: int) -> None:
    if sys.platform == "linux":
        # The kernel does it even while native code holds the GIL.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            sys.exit(1)
    else:
        threading.Thread(target=_watch_parent, args=(parent,), daemon=True).start()


def _watch_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)
