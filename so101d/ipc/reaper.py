"""The parent of a process that runs users' code. When that or the daemon ends, it ends all that was started.

On Linux every orphan below it becomes its child, even after `setsid`. Elsewhere it ends the process group.
It runs as a script with the standard library alone, so that it costs little memory.
"""

import ctypes
import os
import resource
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36
_WATCH_SECONDS = 0.1


def fork_under_reaper(daemon: int) -> int:
    """Returns only in a new child, with the reaper's ID. Call it before any thread is started."""
    reaper = os.getpid()
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if child := os.fork():
        _leave_group()
        os.execv(sys.executable, [sys.executable, "-I", "-S", __file__, str(child), str(daemon)])
    return reaper


def _leave_group() -> None:
    """The daemon kills our group, which we must outlive. Its leader can only move to a group that exists."""
    if not (founder := os.fork()):
        time.sleep(5)
        os._exit(0)
    os.setpgid(founder, founder)
    os.setpgid(0, founder)
    os.kill(founder, signal.SIGKILL)


def _reap(child: int, daemon: int) -> None:
    def end_child(*_: object) -> None:
        _kill(child)

    def watch_daemon(*_: object) -> None:
        if os.getppid() != daemon:
            end_child()

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, end_child)
    signal.signal(signal.SIGALRM, watch_daemon)
    signal.setitimer(signal.ITIMER_REAL, _WATCH_SECONDS, _WATCH_SECONDS)
    while (ended := os.wait())[0] != child:
        pass
    signal.setitimer(signal.ITIMER_REAL, 0)
    _kill(-os.getpid())
    while killed := list(filter(_kill, _children())):
        for orphan in killed:
            os.waitpid(orphan, 0)
    _exit_as(os.waitstatus_to_exitcode(ended[1]))


def _kill(pid: int) -> bool:
    try:
        os.kill(pid, signal.SIGKILL)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _children() -> list[int]:
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            if int((process / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(process.name))
    return found


def _exit_as(status: int) -> None:
    """The daemon reports how its child ended."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status)


if __name__ == "__main__":
    _reap(*map(int, sys.argv[1:]))
