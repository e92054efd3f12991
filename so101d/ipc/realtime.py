"""Asking the system for a steady beat, and running on without it."""

import ctypes
import os
import resource
import sys

# Below the kernel's interrupt threads at 50, which carry our USB traffic.
CONTROL_PRIORITY = 40
_MCL_CURRENT, _MCL_FUTURE, _MCL_ONFAULT = 1, 2, 4
_CAPABILITY_VERSION_3, _CAP_SYS_NICE = 0x20080522, 23


def take_priority(priority: int) -> bool:
    """SCHED_FIFO for the calling thread."""
    if sys.platform != "linux":
        return False
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(priority))
    except OSError:
        return False
    return True


def renounce_priority() -> None:
    """For a process that encodes: SVT-AV1 takes SCHED_FIFO 99 if it may, and would starve the loop."""
    if sys.platform != "linux":
        return
    resource.setrlimit(resource.RLIMIT_RTPRIO, (0, 0))
    libc = ctypes.CDLL(None)
    header, capabilities = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3), (ctypes.c_uint32 * 6)()
    if libc.capget(header, capabilities) == 0:
        # The first word is the effective set.
        capabilities[0] &= ~(1 << _CAP_SYS_NICE)
        libc.capset(header, capabilities)


def lock_memory() -> bool:
    """Locks pages as they are touched, so that the unused parts of libraries stay out."""
    if sys.platform != "linux":
        return False
    # Under a finite limit, locking future pages could make a later allocation fail.
    unlimited = os.geteuid() == 0 or resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] == resource.RLIM_INFINITY
    flags = _MCL_CURRENT | _MCL_ONFAULT | (_MCL_FUTURE if unlimited else 0)
    return bool(ctypes.CDLL(None).mlockall(flags) == 0)
