"""Asking the system for a steady beat, and running on without it."""

import ctypes
import os
import resource
import struct
import subprocess
import sys
import time
from contextlib import suppress

from so101d.core.messages import Privileges

# Below the kernel's interrupt threads at 50, which carry our USB traffic.
CONTROL_PRIORITY = 40
GRANT_COMMAND = (
    f'printf "$USER - %s\\n" "rtprio {CONTROL_PRIORITY}" "memlock unlimited" '
    "| sudo tee /etc/security/limits.d/so101d.conf"
)
_MCL_CURRENT, _MCL_FUTURE, _MCL_ONFAULT = 1, 2, 4
# The most that RealtimeKit allows by default. A process that computes for longer without a pause is killed.
_RTKIT_PRIORITY, _RTKIT_MICROSECONDS = 20, 200_000
_RTKIT = "org.freedesktop.RealtimeKit1"
_RTKIT_PATIENCE_SECONDS = 2
# The least that the kernel allows.
_SLICE_NANOSECONDS = 100_000
# sched_setattr and sched_getattr, which neither Python nor older C libraries wrap.
_SYSCALLS = {"x86_64": (314, 315), "aarch64": (274, 275)} if sys.maxsize > 2**32 else {}
# Size, policy, flags, nice, priority, runtime, deadline and period.
_SCHED_ATTR = struct.Struct("IIQiIQQQ")
_PR_SET_TIMERSLACK = 29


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


def ask_realtimekit() -> bool:
    """Most Linux desktops give real-time priority to the person who sits at them."""
    if sys.platform != "linux":
        return False
    pid = str(os.getpid())
    method = [_RTKIT, f"/{_RTKIT.replace('.', '/')}", _RTKIT, "MakeThreadRealtimeWithPID"]
    with suppress(OSError, ValueError, subprocess.TimeoutExpired):
        resource.setrlimit(resource.RLIMIT_RTTIME, (_RTKIT_MICROSECONDS, _RTKIT_MICROSECONDS))
        command = ["busctl", "--allow-interactive-authorization=no", "call", *method]
        arguments = ["ttu", pid, pid, str(_RTKIT_PRIORITY)]
        subprocess.run([*command, *arguments], capture_output=True, timeout=_RTKIT_PATIENCE_SECONDS)
    return os.sched_getparam(0).sched_priority > 0


def take_short_slice() -> bool:
    """Since Linux 6.12 a thread with a short time slice runs sooner when it wakes. It needs no privilege."""
    if sys.platform != "linux" or not (calls := _SYSCALLS.get(os.uname().machine)):
        return False
    libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(_SCHED_ATTR.size)
    libc.prctl(_PR_SET_TIMERSLACK, ctypes.c_ulong(1))
    wanted = os.sched_getscheduler(0), 0, os.nice(0), 0, _SLICE_NANOSECONDS, 0, 0
    libc.syscall(calls[0], 0, _SCHED_ATTR.pack(_SCHED_ATTR.size, *wanted), 0)
    # An older kernel accepts the request, and ignores it.
    libc.syscall(calls[1], 0, attributes, _SCHED_ATTR.size, 0)
    return _SCHED_ATTR.unpack(attributes.raw)[1:] == wanted


def take_privileges() -> Privileges:
    """The best that the control process can get."""
    realtime = take_priority(CONTROL_PRIORITY) or ask_realtimekit()
    return Privileges(realtime, lock_memory(), not realtime and take_short_slice())


def lock_memory() -> bool:
    """Locks pages as they are touched, so that the unused parts of libraries stay out."""
    if sys.platform != "linux":
        return False
    # Under a finite limit, locking future pages could make a later allocation fail.
    unlimited = os.geteuid() == 0 or resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] == resource.RLIM_INFINITY
    flags = _MCL_CURRENT | _MCL_ONFAULT | (_MCL_FUTURE if unlimited else 0)
    return bool(ctypes.CDLL(None).mlockall(flags) == 0)
