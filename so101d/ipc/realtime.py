"""Asking the system for a steady beat, and running on without it."""

import ctypes
import os
import resource
import sys
import time

# Below the kernel's interrupt threads at 50, which carry our USB traffic.
CONTROL_PRIORITY = 40
_MCL_CURRENT, _MCL_FUTURE, _MCL_ONFAULT = 1, 2, 4


def lived_seconds() -> float:
    """A clock that goes on while the computer is suspended, and is never set."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def take_priority(priority: int) -> bool:
    """SCHED_FIFO for the calling thread."""
    if sys.platform != "linux":
        return False
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(priority))
    except OSError:
        return False
    return True


def lock_memory() -> bool:
    """Locks pages as they are touched, so that the unused parts of libraries stay out."""
    if sys.platform != "linux":
        return False
    # Under a finite limit, locking future pages could make a later allocation fail.
    unlimited = os.geteuid() == 0 or resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] == resource.RLIM_INFINITY
    flags = _MCL_CURRENT | _MCL_ONFAULT | (_MCL_FUTURE if unlimited else 0)
    return bool(ctypes.CDLL(None).mlockall(flags) == 0)
